/* The handlers through which XLA runs launch plans. They run on XLA's threads, and never take the GIL.
 *
 * A call's only attribute is the key of a registered plan. Under vmap its buffers have leading batch axes, of extent 1
 * in an operand that is not batched, and the plan runs once for each index. */
#pragma once

#include "jit/operator_plan.h"
#include "python/frameworks/xla_abi.h"

/* Registers `plan`, which must never be freed, under `*key`, or under the next free key, which replaces `*key`. */
kl_status register_xla_plan(const OperatorPlan *plan, int64_t *key);

XlaError *handle_xla_cpu_call(XlaCallFrame *frame);
XlaError *handle_xla_gpu_call(XlaCallFrame *frame);
