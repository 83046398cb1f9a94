/* Computes tiles on demand, in registers or in shared memory. Call these outside begin_code and end_code. */
#pragma once

#include "compiler/tiles/context.h"

/* Sets the `priority` and `layout` of each tile. Any choice is correct: it only decides where conversions go. */
void choose_layouts(TileLowering *l);
/* The layout in which `node` costs least. It may be a scalar that serves as a tile of `shape`. */
RegisterLayout get_own_layout(const TileLowering *l, const Node *node, const PaddedShape *shape);
/* Whether `node` is a view or a reshape that only renumbers index bits. If so, it sets the shape of the operand, and a
 * map from an index of the result to one of the operand. */
bool get_index_map(const TileLowering *l, const Node *node, PaddedShape *out_source_shape, BitMap *out_map);

const TileRegisters *compute_registers(TileLowering *l, Node *node, const PaddedShape *shape,
                                       const RegisterLayout *layout);
/* Adds the code of a node that has effects, or that turns a tile into a scalar. */
void lower_consumer(TileLowering *l, Node *node);
