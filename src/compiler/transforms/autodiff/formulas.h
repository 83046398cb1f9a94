/* The partial derivatives that intrinsics.def states for a function.
 *
 * There is a formula for each operand, and they are separated by `;`. In a formula, `x` and `y` are the operands and
 * `r` is the result. It may have numbers, + - * /, parentheses, calls of intrinsics by name, and `a == b ? c : d`. */
#pragma once

#include "compiler/ir/builder.h"

typedef struct FormulaScope {
    Builder *b;
    ScalarType type;
    Node *(*get_variable)(void *context, char name); /* Called only for the variables that the formula has. */
    void *context;
} FormulaScope;

bool is_zero_formula(const char *formulas, int operand_index);
Node *build_formula(const FormulaScope *scope, const char *formulas, int operand_index);
