/* What one logical thread computes and accesses, as the cost model needs it. */
#pragma once

#include "compiler/analysis/counted_loop.h"
#include "compiler/targets/gpu/thread_space.h"

/* The loads, or the stores, of one block whose addresses differ by constants. */
typedef struct AccessPattern {
    AffineForm form;
    const Node *base;
    bool is_store;
    int element_size;
    LIST(int64_t) offsets;
    int64_t strides[AXIS_COUNT]; /* In bytes, for each axis. */
    int64_t loop_stride;         /* For each iteration of the innermost loop. */
    unsigned scattered_mask;     /* The axes on which the address also depends in a way that is not affine. */
    int alignment;               /* Of the base and of the other terms. */
} AccessPattern;

typedef struct BlockWorkload {
    const Block *block;
    double frequency;   /* The estimated number of runs for each thread. */
    bool is_unrollable; /* It is the whole body of a loop that suits unroll_counted_loop. */
    int64_t trip_count; /* Of that loop. */
    LIST(AccessPattern) patterns;
    double serial_instructions;            /* Those of functions with internal branches, which cannot be interleaved. */
    double instructions[1 << AXIS_COUNT];  /* The arithmetic, by the mask of the axes that it depends on. */
    double carried_words[1 << AXIS_COUNT]; /* Likewise, the 32-bit words in the block's phis. */
} BlockWorkload;

typedef struct Workload {
    const ThreadSpace *space;
    BlockWorkload *blocks; /* By id. */
    double memory_bytes;   /* The distinct bytes that all the threads load, plus those that they store. */
    size_t local_bytes;
    bool may_raise;
} Workload;

/* `space->function` must suit find_divergent_regions. */
Workload measure_workload(PassContext *p, const ThreadSpace *space);
/* The number of iterations, or 0 if that is not a constant. */
int64_t get_constant_trip_count(const CountedLoop *loop);
/* Whether the loop has a constant trip count, and a body of one block. */
bool is_unrollable_loop(const CountedLoop *loop);
