/* Runs each logical block on one warp, for a kernel whose barriers are in loops or under conditions.
 *
 * Unlike warp_blocks.h, this interleaves the logical warps node by node, and they share all control flow that is the
 * same for each. They also share loads: in a tiled product, a lane computes several rows, and loads their common
 * operand from shared memory once. */
#pragma once

#include "compiler/analysis/thread_values.h"

/* Returns an obstacle like find_remapping_obstacle, and then changes nothing. Otherwise sets the hardware geometry,
 * leaves the entry unclean, and returns NULL. */
const char *interleave_warps(PassContext *p, const LaunchGeometry *geometry, const ThreadValues *values);
