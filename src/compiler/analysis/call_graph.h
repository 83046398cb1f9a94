/* The call graph: which functions are reachable, their order, and their effects. */
#pragma once

#include "compiler/program/pass_context.h"

/* Drops the functions that the entry does not reach, puts callees first, and sets each function's effects. One function
 * of every cycle becomes INLINE_NEVER. The functions need not be clean. */
void order_functions(PassContext *p);

/* Whether `call` closes a cycle. Needs order_functions. */
static inline bool is_recursive_call(const Function *caller, const Node *call) {
    return call->callee->id >= caller->id;
}
