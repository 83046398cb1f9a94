/* Sums, maxima and minima of tiles: within each thread, then across lanes, and then across warps. */
#pragma once

#include "compiler/tiles/context.h"

/* Maps an index of the operand of the reduction `node` to one of its result. */
BitMap make_reduction_map(const TileLowering *l, const Node *node);
/* The result's layout is that of `source`, composed with make_reduction_map. A scalar result is its one element. */
const TileRegisters *reduce_tile(TileLowering *l, const Node *node, const TileRegisters *source);
