/* Moving tiles between arrays and a block. Each access is masked, and is as wide as the launch's alignment allows. */
#pragma once

#include "compiler/analysis/counted_loop.h"
#include "compiler/tiles/context.h"

/* The number of axes of the array that the load, store or atomic addition `access` uses. */
static inline int count_array_axes(const Node *access) {
    return (access->arg_count - FIRST_AXIS_OPERAND) / AXIS_OPERAND_COUNT;
}
/* The operands for an axis of the tile. A negative `axis` is one of the array's leading axes. */
Node *const *get_axis_operands(const Node *access, Node *const *operands, int axis);
/* The axis of the tile along which the array is contiguous, or else the most likely one. */
int get_contiguous_axis(const Node *access);
/* Whether `load` reads an argument or a captured array in every iteration of `loop` itself, with operands that
 * build_for_iteration can compute. */
bool is_predictable_load(const CountedLoop *loop, const Node *load);
/* Returns whether every row along that axis starts at a multiple of VECTOR_SIZE bytes, which it assumes if it can. */
bool try_assume_aligned_rows(TileLowering *l, const Node *access);

const TileRegisters *load_tile(TileLowering *l, const Node *load, const RegisterLayout *layout);
/* Asks the L2 cache for the tile of `next_load`, if `load` has one. */
void prefetch_next_tile(TileLowering *l, const Node *load);
/* `access` is a store or an atomic addition. */
void write_tile(TileLowering *l, const Node *access, const TileRegisters *registers);
/* Starts the asynchronous copies for `load`, with `operands` in place of its own. It must have aligned rows. */
void copy_tile_to_shared(TileLowering *l, const Node *load, Node *const *operands, const SharedTile *destination);
