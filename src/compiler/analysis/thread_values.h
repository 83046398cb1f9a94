/* Evaluates, for each thread of a block of constant shape, the integers that depend only on threadIdx and constants.
 * That gives exact answers where intervals cannot: which threads pass `t % 8 == 0`, and which element each accesses. */
#pragma once

#include "compiler/program/pass_context.h"

enum { LANE_COUNT = 32, MAX_WARP_COUNT = 32 };

typedef struct ThreadSet { /* A bit for each thread, by its rank in the block. */
    uint32_t warps[MAX_WARP_COUNT];
} ThreadSet;

typedef struct ThreadValues {
    Builder builder;
    unsigned block_shape[3];
    int thread_count;
    ThreadSet *active; /* By block id: the threads that may run the block. */
    Node ***values;    /* By node id and thread: a constant for each active thread. NULL for a node that has none. */
} ThreadValues;

ThreadValues *analyse_thread_values(PassContext *p, Function *function, const unsigned block_shape[3]);

/* NULL unless `node` is such an integer, and `thread` may run it. */
Node *get_thread_value(const ThreadValues *values, Node *node, int thread);
/* The value of `node` if that is the same in each of `count` threads from `first_thread` that may run it; or NULL. */
Node *get_common_value(const ThreadValues *values, Node *node, int first_thread, int count);
/* Gives the distance in bytes of `address` from its base, in a thread that may compute it. False if it is unknown. */
bool get_thread_offset(const ThreadValues *values, const Node *address, int thread, int64_t *out_offset);
/* Whether the CHECK or BOUNDS `check` provably passes in every thread. */
bool passes_in_every_thread(const ThreadValues *values, const Node *check);

static inline bool may_thread_run(const ThreadValues *values, const Block *block, int thread) {
    return values->active[block->id].warps[thread / LANE_COUNT] >> thread % LANE_COUNT & 1;
}
