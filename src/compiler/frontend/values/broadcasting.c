#include "compiler/frontend/values/broadcasting.h"

#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/errors.h"

ArrayShape make_shape(Builder *b, int ndim, Node *const *extents) {
    return (ArrayShape){ndim, arena_copy(b->arena, extents, (size_t)ndim * sizeof(Node *))};
}

Node *get_shape_size(Builder *b, ArrayShape shape) {
    Node *size = build_int(b, 1);
    for (int axis = 0; axis < shape.ndim; axis++) size = build_binary(b, OP_MUL, size, shape.extents[axis]);
    return size;
}

Node *get_saturated_size(Builder *b, ArrayShape shape, int64_t limit) {
    Node *size = build_int(b, 1);
    for (int axis = 0; axis < shape.ndim; axis++) {
        size = build_binary(b, OP_MUL, size, build_binary(b, OP_MIN, shape.extents[axis], build_int(b, limit)));
        if (axis) size = build_binary(b, OP_MIN, size, build_int(b, limit));
    }
    return size;
}

Node *compare_extents(Builder *b, Op op, Node *x, Node *y) {
    Node *result = build_binary(b, op, x, y);
    if (result->op == op) result->flags |= NODE_ARRAY;
    return result;
}

void set_extent_bound(Builder *b, Node *extent, int64_t bound) { extent->scratch = build_int(b, bound); }

static Node *get_extent_bound(Node *extent) { return extent->scratch ? extent->scratch : extent; }

ArrayShape get_shape_bounds(Builder *b, ArrayShape shape) {
    Node **bounds = NEW_ARRAY(b->arena, Node *, shape.ndim);
    for (int axis = 0; axis < shape.ndim; axis++) bounds[axis] = get_extent_bound(shape.extents[axis]);
    return (ArrayShape){shape.ndim, bounds};
}

Node *is_size_at_most(Builder *b, ArrayShape shape, int64_t limit) {
    Node *bound = get_saturated_size(b, get_shape_bounds(b, shape), limit + 1);
    if (node_is_constant(bound) && (int64_t)bound->bits <= limit) return build_bool(b, true);
    return build_binary(b, OP_LE, get_shape_size(b, shape), build_int(b, limit));
}

/* Shapes are aligned at their last axes. `axis` is an axis of a shape with `ndim` axes. */
static Node *get_aligned_extent(Builder *b, ArrayShape shape, int ndim, int axis) {
    axis += shape.ndim - ndim;
    return axis < 0 ? build_int(b, 1) : shape.extents[axis];
}

static Node *cannot_broadcast(Builder *b, Node *extent, Node *target_extent) {
    Node *differs = compare_extents(b, OP_NE, extent, target_extent);
    return build_binary(b, OP_AND, differs, compare_extents(b, OP_NE, extent, build_int(b, 1)));
}

static Node *broadcast_extents(Builder *b, Node *x, Node *y) {
    Node *one = build_int(b, 1);
    if (x == y || y == one) return x;
    if (x == one) return y;
    Node *is_incompatible = cannot_broadcast(b, x, y);
    raise_if(b, build_binary(b, OP_AND, is_incompatible, compare_extents(b, OP_NE, y, one)), "ValueError",
             "operands could not be broadcast together: an axis has lengths {} and {}", NODES(x, y));
    if (node_is_constant(x) || node_is_constant(y)) return node_is_constant(x) ? x : y;
    Node *extent = build_intrinsic(b, INTRINSIC_BROADCAST_EXTENT, SCALAR_I64, NODES(x, y));
    if (x->scratch && y->scratch)
        set_extent_bound(b, extent, (int64_t)build_binary(b, OP_MAX, get_extent_bound(x), get_extent_bound(y))->bits);
    return extent;
}

ArrayShape broadcast_shapes(Builder *b, ArrayShape x, ArrayShape y) {
    int ndim = x.ndim > y.ndim ? x.ndim : y.ndim;
    Node **extents = NEW_ARRAY(b->arena, Node *, ndim);
    for (int axis = 0; axis < ndim; axis++)
        extents[axis] =
            broadcast_extents(b, get_aligned_extent(b, x, ndim, axis), get_aligned_extent(b, y, ndim, axis));
    return (ArrayShape){ndim, extents};
}

void check_broadcast_shape(Builder *b, ArrayShape source, ArrayShape target) {
    for (int axis = 0; axis < source.ndim; axis++) {
        Node *extent = source.extents[axis], *target_extent = get_aligned_extent(b, target, source.ndim, axis);
        raise_if(b, cannot_broadcast(b, extent, target_extent), "ValueError",
                 "cannot broadcast an axis of length {} to length {}", NODES(extent, target_extent));
    }
}

/* Returns 0 if an axis of `extent` is repeated to reach `target_extent`, and otherwise `value`. */
static Node *zero_if_repeated(Builder *b, Node *extent, Node *target_extent, Node *value) {
    return build_select(b,
                        build_binary(b, OP_AND, compare_extents(b, OP_NE, extent, target_extent),
                                     compare_extents(b, OP_EQ, extent, build_int(b, 1))),
                        build_int(b, 0), value);
}

Value make_broadcast_view(Builder *b, Value array, ArrayShape target) {
    Node **strides = NEW_ARRAY(b->arena, Node *, target.ndim);
    for (int axis = 0; axis < target.ndim; axis++) {
        int source_axis = axis + array.type->ndim - target.ndim;
        strides[axis] = source_axis < 0 ? build_int(b, 0)
                                        : zero_if_repeated(b, get_array_shape(array)[source_axis], target.extents[axis],
                                                           get_array_stride(b, array, source_axis));
    }
    return array_new(b, get_view_type(b->arena, array.type, target.ndim, 'A'), get_array_data(array), target.extents,
                     strides);
}

Node **get_source_indices(Builder *b, ArrayShape source, ArrayShape target, Node *const *indices) {
    Node **result = NEW_ARRAY(b->arena, Node *, source.ndim);
    for (int axis = 0; axis < source.ndim; axis++) {
        int target_axis = axis + target.ndim - source.ndim;
        result[axis] =
            target_axis < 0 || source.extents[axis] == build_int(b, 1)
                ? build_int(b, 0)
                : zero_if_repeated(b, source.extents[axis], target.extents[target_axis], indices[target_axis]);
    }
    return result;
}
