/* Gives the reverse sweep the values of the forward sweep.
 *
 * A value is recomputed if it is arithmetic, a load from memory that does not change, an induction variable, or a phi
 * whose branches can be retraced. Otherwise it is saved in a variable. In a loop, each execution first pushes the
 * variable's old value onto the tape, and its reverse pops that. So at any point of the reverse sweep, the variables
 * are what they were at the same point of the forward sweep. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* Sets `is_saved`. Call it after the last node was added to the forward sweep. */
void classify_primal_values(Differentiator *d);
/* `node` must dominate the point whose reverse is being built. */
Node *get_primal(ReverseSweep *sweep, Node *node);
/* Forgets the results of get_primal after the first `count`, when the code that computed them no longer dominates. */
void forget_primals(ReverseSweep *sweep, int count);
/* The variable that holds the iteration of `loop` in the reverse sweep. */
Node *get_iteration_variable(const Differentiator *d, const Loop *loop);
