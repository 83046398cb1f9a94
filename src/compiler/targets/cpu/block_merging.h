/* Lets one call of a kernel run several blocks that are adjacent along the axis of its lanes, as if they were one wide
 * block. Small blocks then fill their SIMD groups, and a kernel that streams through memory reads whole rows. */
#pragma once

#include "compiler/program/pass_context.h"

/* Whether `node` is `blockIdx * blockDim + threadIdx` along `axis`, and whether it is `gridDim * blockDim`. */
bool is_global_index(const PassContext *p, const Node *node, int axis);
bool is_grid_size(const PassContext *p, const Node *node, int axis);

/* Whether `kernel` cannot tell the difference: it has no memory that belongs to a block, and it uses threadIdx and
 * blockIdx along `axis` only in `blockIdx * blockDim + threadIdx`. */
bool can_merge_blocks(const PassContext *p, const Function *kernel, int axis);
