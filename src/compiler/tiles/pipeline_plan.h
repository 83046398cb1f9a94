/* Decides which of a loop's loads pipelining.h makes early, in how many stages, and by which instructions. */
#pragma once

#include "abi/tensor_maps.h"
#include "compiler/analysis/counted_loop.h"
#include "compiler/tiles/context.h"

enum { MIN_STAGE_COUNT = 2, MAX_STAGE_COUNT = 4 };

typedef struct EarlyLoad {
    Node *node;
    SharedLayout layout;
    int offset; /* In its stage. */
    TensorMapSpec map;
    int map_index;
    Node *coordinates[MAX_TENSOR_RANK];
    Node *is_multicast; /* A bool: whether the partner loads the same tile. NULL if it never does. */
    /* The coordinates for TMA, or else the operands: for each iteration of the prologue, and then for the iteration
     * that the loop's body loads. */
    Node **inputs[MAX_STAGE_COUNT];
} EarlyLoad;

typedef struct Pipeline {
    CountedLoop loop;
    LIST(EarlyLoad *) loads;
    LIST(Node *) products;
    LIST(Node *) checks, check_anchors;
    int stage_size, transfer_size, stage_count;
    int distance; /* The number of iterations by which the loads are early. */
    bool uses_tma;
    Node *is_paired; /* A bool: whether any load is multicast. NULL if none ever is. */
    Node *entry_anchor, *body_anchor, *exit_anchor;
    SharedBuffer *stages, *barriers;
    Node *stage, *parity; /* Phis: the current iteration's stage, and the parity of that barrier's phase. */
} Pipeline;

/* The counter's value `count` iterations after `counter`. It saturates, so it is below the stop only if that runs. */
static inline Node *build_later_counter(Builder *b, const CountedLoop *loop, Node *counter, int count) {
    return build_with_constant(b, OP_STEP, counter, count * (int64_t)loop->step->bits);
}

/* Returns NULL if no load qualifies. It adds only arithmetic and anchors, so that `loop` stays valid. The loop's entry,
 * body and exit must each have a block of their own. */
Pipeline *plan_pipeline(TileLowering *l, const CountedLoop *loop, int max_stage_count);
