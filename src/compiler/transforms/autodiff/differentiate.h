/* Reverse-mode differentiation: turns the entry into a backward kernel.
 *
 * Each thread runs the kernel again (the forward sweep), and then visits the same blocks in the opposite order (the
 * reverse sweep), where it propagates adjoints: the derivatives of the loss with respect to each value. The forward
 * sweep writes to no argument. The reverse sweep recomputes the values that it needs, or reads them from a tape. Most
 * of the forward sweep is then dead code. What has no rule here is rejected. */
#pragma once

#include "compiler/program/pass_context.h"

/* Makes inline_calls inline all that it can, and decide_overlaps treat the arguments as disjoint. */
void prepare_differentiation(PassContext *p);
/* Needs `p->program->gradient`, and sets its `plan`. The entry already has the parameters of the gradient arrays. */
void differentiate_kernel(PassContext *p);
