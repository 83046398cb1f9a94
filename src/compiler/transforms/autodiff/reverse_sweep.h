/* Builds the reverse sweep: a block for each block of the forward sweep, whose successors are the reverses of its
 * predecessors. Each return of the forward sweep becomes a jump to the reverse of its block. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* The result still has variables (variables.h). */
void build_reverse_sweep(Differentiator *d);
