/* Whether a kernel may spin until the host, or another kernel, changes memory.
 *
 * If so, an array that it never writes is still not constant, and its loads must not be moved or merged. The
 * evidence is a fence, or a loop with no induction variable in an exit condition that reads an invariant address and
 * has a side effect. Without a side effect, any C compiler reads that address once. */
#pragma once

#include "compiler/program/pass_context.h"

bool may_poll_memory(PassContext *p);
