/* The hardware layout for running each logical block on one warp: a block of (32, n) threads, whose row `threadIdx.y`
 * runs one logical block and has its own copy of each shared array. */
#pragma once

#include "compiler/targets/gpu/logical_blocks.h"
#include "compiler/targets/gpu/shared_promotion.h"

typedef struct SharedArray {
    Node *base;
    PromotedArray *promoted;
    size_t size;     /* If it is not promoted: the bytes of each warp's copy, */
    Node *warp_base; /* and the address of this warp's. */
} SharedArray;

typedef struct WarpLayout {
    LaunchGeometry logical;
    LIST(SharedArray) arrays;
    int warps_per_block;
    LogicalIndices indices; /* blockIdx and gridDim. Set by begin_warp_kernel. */
} WarpLayout;

/* Returns an obstacle like find_remapping_obstacle, or else fills `out_layout`. With `phases`, which may be NULL, it
 * promotes the shared arrays that it can. A grid of under `min_block_count` blocks would leave a GPU partly idle. */
const char *plan_warp_layout(PassContext *p, const LaunchGeometry *geometry, const ThreadValues *values,
                             const BarrierPhases *phases, int min_block_count, WarpLayout *out_layout);
/* Adds a new entry block, and sets the hardware geometry. The result is where a warp starts its logical block. */
Builder begin_warp_kernel(PassContext *p, WarpLayout *layout);
/* NULL unless `base` is that of a shared array. */
const SharedArray *find_shared_array(const WarpLayout *layout, const Node *base);
/* Replaces each operand of `node` that is a shared array in memory by the warp's copy. */
void relocate_shared_operands(const WarpLayout *layout, Node *node);
