/* Calls of a function that cuda.derivative has given partial derivatives. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* The function that computes the partial derivatives of `callee`, or NO_VALUE if it has none or they are not needed. */
Value find_derivative_function(Builder *b, const ConstantInfo *callee);
/* Wraps each float of `result` in a custom_derivative. `partials` is the result of the derivative function for the same
 * `arguments`, which are in the order of the parameters. */
Value attach_partial_derivatives(Builder *b, const char *name, Value result, int count, const Value *arguments,
                                 Value partials);
