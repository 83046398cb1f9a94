/* Shapes, and NumPy's broadcasting. An extent is an i64 node, so the rules serve constant and run-time shapes alike. */
#pragma once

#include "compiler/frontend/values/value.h"

typedef struct ArrayShape {
    int ndim;
    Node *const *extents;
} ArrayShape;

/* Copies `extents`. */
ArrayShape make_shape(Builder *b, int ndim, Node *const *extents);
/* A value that is not an array has no axes. */
static inline ArrayShape get_value_shape(Value value) {
    return value.type->kind == TYPE_ARRAY ? (ArrayShape){value.type->ndim, value.components + 1} : (ArrayShape){0};
}
Node *get_shape_size(Builder *b, ArrayShape shape);
/* The size of `shape`, or `limit` if that is less. The product cannot overflow. */
Node *get_saturated_size(Builder *b, ArrayShape shape, int64_t limit);
/* Like build_binary, but lets a specialisation take `x` and `y` from the launch. */
Node *compare_extents(Builder *b, Op op, Node *x, Node *y);

/* Records that `extent`, a new node, is at most `bound` and usually equal to it, as for the window a[i - 1 : i + 2]. */
void set_extent_bound(Builder *b, Node *extent, int64_t bound);
/* Replaces each extent that has such a bound by that constant. */
ArrayShape get_shape_bounds(Builder *b, ArrayShape shape);
/* A constant if `shape` or its bounds decide it. */
Node *is_size_at_most(Builder *b, ArrayShape shape, int64_t limit);

/* These two raise ValueError at run time if the shapes are incompatible. */
ArrayShape broadcast_shapes(Builder *b, ArrayShape x, ArrayShape y);
void check_broadcast_shape(Builder *b, ArrayShape source, ArrayShape target);

/* These two do not check that broadcasting to `target` is possible. */
Value make_broadcast_view(Builder *b, Value array, ArrayShape target);
/* The indices in `source` of the element that is at `indices` in `target`. */
Node **get_source_indices(Builder *b, ArrayShape source, ArrayShape target, Node *const *indices);
