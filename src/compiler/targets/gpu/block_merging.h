/* Runs several logical blocks on each hardware block, so that a grid has only about as many blocks as a GPU holds.
 *
 * A hardware block loops over logical blocks, and a `return` continues with the next. If the kernel has shared memory,
 * a barrier separates the iterations. If it has neither shared memory nor a barrier, several logical blocks also run
 * side by side, along z. */
#pragma once

#include "compiler/program/pass_context.h"

typedef struct MergingPlan {
    LaunchGeometry logical, hardware;
    int parallel_count;      /* The logical blocks that run side by side. */
    int64_t iteration_count; /* The most that any hardware thread runs in sequence. */
} MergingPlan;

/* Like find_remapping_obstacle, which the caller also needs. */
const char *find_merging_obstacle(PassContext *p, const LaunchGeometry *geometry);
MergingPlan plan_block_merging(PassContext *p, const LaunchGeometry *geometry);
/* Sets the hardware geometry, and leaves the entry unclean. The entry's nodes keep their identity. Code that is added
 * later reads the hardware's special registers. Returns the only RETURN, which every thread reaches unless it raises.
 */
Node *merge_blocks(PassContext *p, const MergingPlan *plan);
