/* The state of one thread block of a running kernel, which the CPU back end's files share. */
#pragma once

#include "runtime/hal/cpu/execute.h"

enum { WARP_SIZE = 32 };

typedef struct RaceDetector RaceDetector;

/* A cluster's outcome is the greatest of its blocks'. */
typedef enum BlockOutcome { BLOCK_EXITED, BLOCK_AT_GRID_BARRIER, BLOCK_SPINNING } BlockOutcome;

typedef struct CpuBlock {
    kl_cpu_work work; /* The first member, so that a callback can cast its kl_cpu_work to the CpuBlock. */
    const CpuLaunch *launch;
    uint64_t linear_index; /* In the grid, with x varying fastest. */
    int thread_count;
    bool has_raised;
    uint64_t max_private_item_count; /* Larger arrays would cost more to merge than their atomics do. */
    size_t memory_size;              /* Of this struct and the block's memory, which follows it. */
    const void *stack_top;           /* The threads' stacks lie below it. */
    struct CpuBlock *next;           /* In a list of suspended blocks. */
    RaceDetector *race_detector;     /* NULL unless KERNLET_CHECK lists `races`. */
    struct BlockClocks *clocks;
    /* The blocks of a cluster share one allocation, in order of rank. Without KL_USES_CLUSTERS, it has one block. */
    struct CpuBlock *cluster_first, *cluster_next;
    BlockOutcome outcome; /* For cluster.c. BLOCK_SPINNING if the block can run. */
} CpuBlock;

#define EACH_CLUSTER_BLOCK(block, first) for (CpuBlock *block = (first); block; block = block->cluster_next)

/* ---- block.c ---- */

/* Runs the kernel's first region. */
void block_start(CpuBlock *block);
/* Resumes the block's threads, until they have all exited or must wait for other blocks. */
BlockOutcome block_advance(CpuBlock *block);
void block_pass_grid_barrier(CpuBlock *block);

/* ---- cluster.c: as for a block, given the first block of a cluster ---- */

/* `cluster_index` is in the grid of clusters, with x varying fastest. */
void cluster_start(CpuBlock *first, uint64_t cluster_index);
/* Never returns BLOCK_AT_GRID_BARRIER. */
BlockOutcome cluster_advance(CpuBlock *first);

/* ---- execute.c ---- */

void delinearise_index(uint64_t linear_index, const unsigned size[3], unsigned out_index[3]);
/* These implement `raise` and `stack_limit` of a kl_cpu_work that runs on this thread. */
void cpu_raise(kl_cpu_work *work, int thread, int site, int count, ...);
void cpu_raise_values(kl_cpu_work *work, int thread, int site, int count, const long long *values);
const char *cpu_get_stack_limit(void);

/* ---- private_arrays.c ---- */

/* Implements `privatise` of a kl_cpu_work. */
void cpu_privatise(kl_cpu_work *work, int index, char *base, unsigned long long item_count, int item_size,
                   int is_float);
/* Adds the private sums of `work` to their arrays, and frees them. */
void merge_private_arrays(kl_cpu_work *work);

/* ---- race_detector.c: single-threaded ---- */

RaceDetector *race_detector_create(void); /* NULL if out of memory. */
/* Fails if an allocation failed during detection. */
kl_status race_detector_destroy(RaceDetector *race_detector);
void race_detector_begin_block(CpuBlock *block);
void race_detector_end_block(CpuBlock *block);
/* Each records that all earlier accesses of these threads happen before all their later ones. */
void race_detector_sync_lanes(CpuBlock *block, int first_thread, uint32_t lanes);
void race_detector_sync_block(CpuBlock *block);
void race_detector_sync_cluster(CpuBlock *first);
void race_detector_sync_grid(RaceDetector *race_detector);
