/* Operations on constants. */
#pragma once

#include "compiler/ir/builder.h"

/* The constant that the operation gives at run time, or NULL if it must be computed there. Every operand is a
 * constant. */
Node *evaluate_constant(Builder *b, Op op, ScalarType type, Node *const *args);
