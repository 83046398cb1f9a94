/* Describes a load as a TMA copy, whose tensor map a launch can compute from its arguments. */
#pragma once

#include "abi/tensor_maps.h"
#include "compiler/tiles/context.h"

/* `load` has two axes and aligned rows, and `layout` is that of its destination. Sets `out_map`, and the i64 node that
 * gives each coordinate, innermost first. Returns false if TMA cannot make the copy. */
bool try_describe_tensor(TileLowering *l, const Node *load, const SharedLayout *layout, TensorMapSpec *out_map,
                         Node **out_coordinates);
/* Adds the map to the specialisation with the assumptions that make it valid, and returns its index. */
int add_tensor_map(TileLowering *l, const TensorMapSpec *map);
