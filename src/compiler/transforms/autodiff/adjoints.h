/* The adjoints of values, and the derivatives of the operations that access no memory.
 *
 * A term whose adjoint is 0 contributes 0, even if its partial derivative is infinite or NaN. So a value that the
 * kernel computes and then discards, such as sqrt(0) before a test for 0, adds no NaN to the gradient. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* Gives a variable to each active value that is used outside its block. */
void create_adjoint_variables(Differentiator *d);
/* Returns the sum so far, and resets it to 0 for the previous execution of `node`. */
Node *take_adjoint(ReverseSweep *sweep, Node *node);
/* Does nothing unless `node` is active. */
void add_adjoint(ReverseSweep *sweep, Node *node, Node *term);
/* Must precede a jump or a branch that leaves the block's reverse. */
void flush_adjoints(ReverseSweep *sweep);
/* Adds the adjoint of the active `node` to those of its operands. It is neither a phi nor a load. */
void propagate_adjoint(ReverseSweep *sweep, Node *node);
