/* Runs the blocks of a cluster in turn on one core, and implements their barrier. */
#include "runtime/hal/cpu/block.h"

void cluster_start(CpuBlock *first, uint64_t cluster_index) {
    const CpuLaunch *launch = first->launch;
    const unsigned *size = first->work.cluster;
    unsigned cluster_counts[3], cluster_position[3], block_position[3];
    for (int axis = 0; axis < 3; axis++) cluster_counts[axis] = launch->grid[axis] / size[axis];
    delinearise_index(cluster_index, cluster_counts, cluster_position);
    EACH_CLUSTER_BLOCK (block, first) {
        unsigned *index = block->work.block_index;
        delinearise_index(block->work.cluster_rank, size, block_position);
        for (int axis = 0; axis < 3; axis++) index[axis] = cluster_position[axis] * size[axis] + block_position[axis];
        block->linear_index = ((uint64_t)index[2] * launch->grid[1] + index[1]) * launch->grid[0] + index[0];
        block->outcome = BLOCK_SPINNING;
        if (block->race_detector) race_detector_begin_block(block);
    }
    /* Only now, since a block may write the shared memory that race_detector_begin_block poisons. */
    EACH_CLUSTER_BLOCK (block, first) block_start(block);
}

BlockOutcome cluster_advance(CpuBlock *first) {
    bool has_frame = first->launch->kernel->plan->frame_size;
    for (;;) {
        BlockOutcome outcome = BLOCK_EXITED;
        EACH_CLUSTER_BLOCK (block, first) {
            block->work.stop = first->work.stop;
            if (block->outcome == BLOCK_SPINNING) block->outcome = has_frame ? block_advance(block) : BLOCK_EXITED;
            if (block->outcome > outcome) outcome = block->outcome;
        }
        if (outcome != BLOCK_AT_GRID_BARRIER) return outcome;
        if (first->race_detector) race_detector_sync_cluster(first);
        EACH_CLUSTER_BLOCK (block, first) {
            if (block->outcome == BLOCK_EXITED) continue;
            block_pass_grid_barrier(block);
            block->outcome = BLOCK_SPINNING;
        }
    }
}
