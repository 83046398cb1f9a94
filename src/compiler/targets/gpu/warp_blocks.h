/* Runs each logical block on one warp, so that every barrier becomes a warp barrier.
 *
 * Lane n runs the logical threads n, n + 32, n + 64... Each phase is copied for each logical warp, and the copies run
 * in sequence. So logical warps keep their lanes, and a lane has the loads of all its threads in flight at once. A
 * branch on threadIdx is decided in most copies, which removes the idle warps of a tree reduction. Shared arrays move
 * to registers where shared_promotion.h allows it; see also warp_layout.h. */
#pragma once

#include "compiler/analysis/barrier_phases.h"
#include "compiler/analysis/thread_values.h"

/* Returns an obstacle like find_remapping_obstacle, and then changes nothing. Otherwise sets the hardware geometry,
 * leaves the entry unclean, and returns NULL. */
const char *map_blocks_to_warps(PassContext *p, const LaunchGeometry *geometry, const BarrierPhases *phases,
                                const ThreadValues *values);
