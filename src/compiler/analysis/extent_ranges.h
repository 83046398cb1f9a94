/* An interval for each integer, for finding the extents of arrays.
 *
 * Unlike ranges.h, it ignores conditions, and is optimistic: a phi is a constant if that is consistent with its back
 * edges, as the extent of `total` is in a loop that runs `total = total + x[i]`. */
#pragma once

#include "compiler/ir/interval.h"

/* Returns intervals by node id. `parameters` has one for each parameter. A node that never runs may get an empty one.
 */
Interval *compute_extent_ranges(Arena *arena, const Function *function, const Interval *parameters);

static inline Interval get_extent_range(const Interval *ranges, const Node *node) {
    if (node_is_constant(node)) return (Interval){get_integer_value(node), get_integer_value(node)};
    return node_is_interned(node) ? get_type_range(node->type) : ranges[node->id];
}
