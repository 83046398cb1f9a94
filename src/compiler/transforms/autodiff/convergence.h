/* Keeps the barriers and warp operations of the two sweeps apart.
 *
 * A thread that has returned counts as having arrived at every later barrier. In a backward kernel it goes on to its
 * reverse sweep instead, whose barriers would pair with the other threads' forward ones. That is harmless if it returns
 * before it has anything to do with other threads. Any other branch that decides whether a thread synchronises must be
 * uniform. Where that is not evident, the threads vote on it, and raise if they disagree. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* Sets the `variance` of each value. */
void analyse_variance(Differentiator *d);
Variance get_variance(const Differentiator *d, Node *node);
/* Whether the reverse sweep synchronises where the forward sweep runs `node`. */
bool is_reversed_synchronisation(const Differentiator *d, Node *node);
/* Needs analyse_activity and analyse_variance. */
void add_convergence_checks(Differentiator *d);
