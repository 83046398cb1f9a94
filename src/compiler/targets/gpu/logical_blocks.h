/* Support for the passes that run the user's (logical) blocks on other hardware blocks. */
#pragma once

#include "compiler/program/pass_context.h"

/* The value that replaces each special register below SPECIAL_LANE, or NULL to keep it. */
typedef struct LogicalIndices {
    Node *specials[SPECIAL_LANE];
} LogicalIndices;

/* NULL if the entry's blocks may run on other hardware threads, and in any order. Otherwise the obstacle, as a phrase
 * that follows "the kernel". */
const char *find_remapping_obstacle(PassContext *p);

static inline int64_t multiply_extents(const unsigned extents[3]) {
    return (int64_t)extents[0] * extents[1] * extents[2];
}

static inline int get_line(const Node *node) { return node->location ? node->location->line : 0; }

/* Sets threadIdx and blockDim, or blockIdx and gridDim, for the i32 `rank` in a block or grid of `extents`. `family` is
 * SPECIAL_THREAD_INDEX or SPECIAL_BLOCK_INDEX. */
void set_logical_indices(Builder *b, LogicalIndices *indices, SpecialRegister family, Node *rank,
                         const unsigned extents[3]);
void apply_logical_indices(const LogicalIndices *indices, Block *block);

/* Adds a new entry block to the kernel, and returns a builder at its end. The caller adds its terminator. */
Builder prepend_entry_block(PassContext *p);
/* Adds `x * factor + y` in 32 bits. It must not overflow. */
Node *build_multiply_add(Builder *b, Node *x, int64_t factor, Node *y);
/* A shuffle among all lanes of a `value` of 32 or 64 bits. `lane_operand` is an integer. */
Node *build_warp_shuffle(Builder *b, IntrinsicId id, Node *value, Node *lane_operand);
void build_warp_barrier(Builder *b);
