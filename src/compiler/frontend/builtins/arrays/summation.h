/* The order and the precision of sums, which reductions and products share. */
#pragma once

#include "compiler/frontend/values/array_expressions.h"

/* Sums are accumulated in 64-bit integers, or in floats of at least 32 bits. */
const Type *get_accumulator_type(const Type *element);
/* The sum of all the elements of `terms`, as a `type`. */
Value sum_elements(Builder *b, const ArrayExpression *terms, const Type *type);
