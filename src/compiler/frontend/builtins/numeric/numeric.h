/* Helpers that the numeric builtins share. */
#pragma once

#include "compiler/frontend/values/value.h"

enum { SWAPS_OPERANDS = 1 << 8 }; /* A flag in the `int_data` of a comparison: x > y is y < x. */

static inline bool type_is_narrow_float(const Type *type) { return type->kind == TYPE_FLOAT && type->size <= 2; }
static inline bool type_is_time(const Type *type) {
    return type->kind == TYPE_DATETIME || type->kind == TYPE_TIMEDELTA;
}

bool all_types_match(bool (*predicate)(const Type *), int count, const Value *values);
/* float32 or float64, as Numba selects for a math function of `values`; NULL unless all are real. */
const Type *get_common_float(int count, const Value *values);
/* complex64 or complex128, likewise; NULL unless all are numbers. */
const Type *get_common_complex(int count, const Value *values);
/* Converts each of `values` to `type`, and returns all their components in one array. */
Node **convert_to_components(Builder *b, const Type *type, int count, const Value *values);
Value make_real(Builder *b, const Type *type, double real);

/* An intrinsic whose result has the type of its first operand. */
Node *build_math(Builder *b, IntrinsicId id, int count, Node *const *args);
Node *build_is_nan(Builder *b, Node *x);
Node *build_is_infinite(Builder *b, Node *x);
Node *build_is_finite(Builder *b, Node *x);
Node *build_is_negative(Builder *b, Node *x);
Node *build_is_zero(Builder *b, Node *x);
/* The absolute value of the integer `x`, in the unsigned type of the same size. */
Node *build_magnitude(Builder *b, Node *x);
/* Raises ZeroDivisionError if `condition` is true, in code that is compiled with debug=True. */
void check_divisor(Builder *b, Node *condition, const char *text);
