/* Inserts safepoints. On the CPU, a block's threads share one core in the user's own process, so a thread that never
 * ends would block the others and the process. A loop that may be a spin-wait therefore yields in each iteration, other
 * loops check for an interrupt (Ctrl-C), and a recursive call checks for stack overflow. */
#pragma once

#include "compiler/program/pass_context.h"

/* Before inline_calls: marks for inlining each function in which a thread may spin, or that has a prange loop. */
void mark_functions_to_inline(PassContext *p);
void add_safepoints(PassContext *p, Function *function);
/* For a host function, after parallelise_loops. */
void add_interrupt_polls(PassContext *p, Function *function);
