/* Removes each barrier that orders no conflicting accesses, and replaces one whose conflicts all lie within a warp by a
 * warp barrier. */
#pragma once

#include "compiler/analysis/barrier_phases.h"
#include "compiler/analysis/thread_values.h"

/* Returns the number of block barriers that it removed or replaced. Leaves the entry unclean. */
int eliminate_barriers(PassContext *p, const BarrierPhases *phases, const ThreadValues *values);
