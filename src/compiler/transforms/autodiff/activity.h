/* Finds the active values and memory objects: those that depend on an input, and that an output depends on. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* Rejects an active value that has no derivative. */
void analyse_activity(Differentiator *d);
/* Whether the derivative of `node`, which is not an access, by its operand `index` may be other than 0. */
bool carries_derivative(const Node *node, int index);
