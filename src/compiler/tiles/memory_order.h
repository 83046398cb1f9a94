/* A tile's access to an array is ordered with every other access of its block, although other threads make it. */
#pragma once

#include "compiler/tiles/context.h"

/* Whether `node` may write what the tile's `access` reads, or access what it writes. */
bool may_conflict(TileLowering *l, const Node *access, const Node *node);
/* Adds a barrier before or after each access of a tile that needs one. Call it after the anchors are inserted. */
void order_tile_accesses(TileLowering *l);
