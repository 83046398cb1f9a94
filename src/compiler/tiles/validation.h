/* Finds the nodes that are tiles, and rejects the programs that a block cannot run. */
#pragma once

#include "compiler/tiles/context.h"

/* Gives a TileInfo to each node that is a tile or that consumes one, and clears every other `scratch`. */
void find_tile_nodes(TileLowering *l);
/* The threads that the largest tile needs. */
int count_required_threads(const Function *function);
void check_tile_shapes(TileLowering *l);
/* Rejects a tile operation that only some threads reach, or that has an operand which differs between them. Sets
 * `may_raise_alone` and `may_lose_threads`. */
void check_uniformity(TileLowering *l);
