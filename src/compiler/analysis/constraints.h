/* Proves inequalities between integers, at the node that range analysis is visiting.
 *
 * A goal, like each known constraint, states that a polynomial is not negative. A goal holds if the intervals of its
 * atoms imply it, either directly or after atoms have been eliminated by constraints and by their definitions. The
 * search is bounded, so a failure proves nothing. */
#pragma once

#include "compiler/analysis/polynomial.h"

/* Assume `larger - smaller >= margin`, or prove `scale * larger - smaller >= margin`. A NULL node is zero. */
void assume_relation(Ranges *r, Node *larger, Node *smaller, int margin);
bool prove_relation(Ranges *r, int scale, Node *larger, Node *smaller, int margin);

/* Proves all the `goals`, in the entry. It may assume relations between the launch's values, and then adds them to
 * `r->p->assumptions`. If it fails, it assumes nothing. */
bool prove_with_guards(Ranges *r, const Polynomial *goals, int goal_count);
