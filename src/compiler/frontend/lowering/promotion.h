/* Weakly typed scalars.
 *
 * By Numba's rules, float32 * 2.0 is float64, and each such widening is recorded. Under promotion="numpy" a Python
 * number is weakly typed, as in NumPy 2: it takes the type of the other operand. A number is weak unless it is loaded
 * from an array, constructed by calling a type, or computed from such a strong number. */
#pragma once

#include "compiler/frontend/values/value.h"

/* Under promotion="numpy", returns `args` with the weak numbers converted to the float type of the others. */
const Value *narrow_arguments(Builder *b, const char *builtin, int count, const Value *args);
/* Sets `result.is_strong`, and records the location if `builtin` widened float32 to float64. */
Value annotate_result(Builder *b, const char *builtin, int count, const Value *args, Value result);
/* The type of a phi of `x` and `y`, or NULL if there is none. */
const Type *get_merged_type(Builder *b, Value x, Value y);
