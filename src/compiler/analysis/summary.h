/* Records in the specialisation what the runtime needs to know about the code. */
#pragma once

#include "compiler/program/pass_context.h"

bool uses_intrinsic(const Module *module, IntrinsicId id);
/* Sets `may_read`, `may_write`, `is_cooperative`, `prints` and `assumptions`, with their guards. It runs after the last
 * pass that adds an assumption, and before the CPU's passes remove the convergent operations. */
void summarise_kernel(PassContext *p);
/* Sets `branch_count`. */
void count_branches(PassContext *p, Function *function);
