/* Converts between values and array expressions, and so fuses an array operation into its consumers.
 *
 * Each operation stores its result in a temporary at once, which gives it Python's semantics whatever follows. The
 * temporary remembers its expression. A consumer evaluates that again if memory cannot have changed since, and
 * remove_unread_temporaries deletes a temporary that no consumer loads from. This happens before any specialisation,
 * so that all of them fuse the same multiply-adds. */
#pragma once

#include "compiler/frontend/values/array_expressions.h"

/* Whether `type` is an array that has an axis, or a vector. */
static inline bool has_axes(const Type *type) {
    return type->kind == TYPE_VECTOR || (type->kind == TYPE_ARRAY && type->ndim);
}

/* Whether a call of the complete `function` may write memory other than its own, or synchronise. */
bool may_function_change_memory(Arena *arena, const Function *function);

/* `value` is a scalar, an array, a vector, or a tuple, which is converted as by numpy.array. Any other value is treated
 * as a scalar. The result is valid until the next store to the user's memory. */
const ArrayExpression *get_expression(Builder *b, Value value);
/* A new array with the elements of `expression`, or its one element if it has no axes. */
Value materialise_expression(Builder *b, const ArrayExpression *expression);
/* Likewise, but an array even with no axes. */
Value materialise_as_array(Builder *b, const ArrayExpression *expression);
/* `expression` has real elements, and broadcasts to `length` of them. */
Value make_vector(Builder *b, const ArrayExpression *expression, int length);
/* Like materialise_expression, but gives a vector if the arguments of the operation include a vector and no array. */
Value materialise_like(Builder *b, const ArrayExpression *expression, int count, const Value *arguments);
