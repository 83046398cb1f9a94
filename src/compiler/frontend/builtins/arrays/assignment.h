/* Assigning an expression to an array. */
#pragma once

#include "compiler/frontend/values/array_expressions.h"

/* Broadcasts `source` and converts it into `target`, as if all its operands had been read first. */
void assign_expression(Builder *b, Value target, const ArrayExpression *source);
