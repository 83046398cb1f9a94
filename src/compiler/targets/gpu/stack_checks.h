/* Makes recursion raise RecursionError before it overflows a thread's stack, which would destroy the context.
 *
 * The kernel computes the lowest address at which a frame may still make a call, and passes it to every function. The
 * runtime supplies the stack's size: see KL_RECURSION_STACK_SIZE. */
#pragma once

#include "compiler/program/pass_context.h"

void add_stack_checks(PassContext *p);
