/* Keeps a shared array in the registers of the warp that runs the whole block (see warp_blocks.h).
 *
 * Element e is in variable e / 32 of lane e % 32. That is possible if each thread stores only to its own lane, and no
 * two threads conflict within a phase. A load from another lane then gives the value that the element had at the last
 * barrier, so it becomes a shuffle directly after that barrier, where all lanes take part. */
#pragma once

#include "compiler/analysis/barrier_phases.h"
#include "compiler/analysis/thread_values.h"

typedef struct PromotedArray {
    ScalarType type;
    int variable_count;
    Node **variables; /* LOCAL nodes, set by declare_promoted_array. */
} PromotedArray;

/* NULL if the shared array at `base` cannot be promoted. */
PromotedArray *plan_promotion(PassContext *p, const BarrierPhases *phases, const ThreadValues *values,
                              const Node *base);
void declare_promoted_array(Builder *b, PromotedArray *array);
/* Rewrites `copy`, which performs the load or store `access` for the logical `warp`. Adds any shuffle at `shuffles`. */
void promote_access(Builder *shuffles, const PromotedArray *array, const ThreadValues *values, const Node *access,
                    int warp, Node *copy);
