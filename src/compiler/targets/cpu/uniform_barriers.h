/* In most kernels with barriers, all the threads of a block reach the same barriers in the same order. The block then
 * has one state instead of one for each thread, and a uniform value crosses a barrier as one scalar. If a default
 * bounds check fails, the whole block ends, since the thread that ended has no values for the next region. */
#pragma once

#include "compiler/analysis/uniformity.h"
#include "compiler/targets/cpu/plan.h"

/* Whether plain barriers are the only convergent operations of `kernel`, and only default checks can end a thread. */
bool has_only_plain_barriers(const PassContext *p, const Function *kernel);

/* For a region under KL_UNIFORM_BARRIERS. Runs only one thread if no thread has an effect of its own. Otherwise sets
 * `region->x_limit` if only those with `threadIdx.x < limit` have, as at each level of a tree reduction. */
void restrict_region_threads(PassContext *p, CpuRegion *region);
