/* Parameters whose arguments must be compile-time constants: `size: cuda.Constant`, and `literally(size)`.
 *
 * A failure for such a value names the parameters that it derives from, in `required_constants`. Each caller maps those
 * to its own, so the dispatcher learns which arguments of a launch to compile in. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* Whether every component of `value` is known at compile time. */
bool is_constant_value(Value value);
/* Returns a mask of the current function's parameters that would have to be constant for `value` to be. It is 0 if no
 * such parameters exist, as for a value that is loaded from memory. */
uint64_t find_source_parameters(Builder *b, Value value);
/* The builtin `literally`. Throws unless `value` is constant. */
void require_constant_value(Builder *b, Value value);
/* Throws unless each of `arguments` whose parameter is annotated cuda.Constant is constant. */
void check_constant_arguments(Builder *b, const CallTarget *callee, int count, const Value *arguments);
