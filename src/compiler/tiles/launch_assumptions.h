/* The assumptions that lower_tiles adds. Each is made only if it holds for the launch that caused this compilation. */
#pragma once

#include "compiler/program/pass_context.h"

/* Fixes the shape of the block, and stores it in `out_block`. With no launch, it is `default_thread_count` along x. */
void assume_block_shape(PassContext *p, int default_thread_count, int *out_block);
/* The largest power of two, up to `limit`, that the integer or address `node` can be assumed to be a multiple of.
 * If an argument keeps it below `limit`, a launch in which that is better aligned gets another specialisation. */
int find_alignment(PassContext *p, const Node *node, int limit);
/* `alignment` must be at most the result of find_alignment. */
void assume_alignment(PassContext *p, const Node *node, int alignment);
/* Whether the parameter can be assumed to be from `low` to `high`. */
bool may_assume_range(const PassContext *p, const Node *parameter, int64_t low, int64_t high);
void assume_range(PassContext *p, const Node *parameter, int64_t low, int64_t high);
/* Returns whether the base addresses `x` and `y` never point into the same array, which it assumes if it can. */
bool try_assume_disjoint(PassContext *p, const Node *x, const Node *y);
