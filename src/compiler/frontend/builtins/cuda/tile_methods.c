/* The attributes, views and reductions of tiles. Their ufuncs and operators are those of arrays/ufuncs.c. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/slices.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/tiles.h"

/* ---- Attributes ---- */

enum { SHAPE, SIZE, NDIM, DTYPE };

static Node *build_extent(Builder *b, int64_t extent) {
    if (extent != BLOCK_EXTENT) return build_int(b, extent);
    Node *count = build_i32(b, 1);
    for (int axis = 0; axis < 3; axis++)
        count = build_binary(b, OP_MUL, count, get_special_register(b, SPECIAL_BLOCK_SIZE + axis));
    return build_convert(b, SCALAR_I64, count);
}

static Value lower_attribute(Builder *b, const BuiltinCall *call) {
    const Type *type = call->args[0].type;
    if (!type_is_tile(type)) return NO_VALUE;
    Node *extents[MAX_TILE_NDIM];
    for (int axis = 0; axis < type->ndim; axis++) extents[axis] = build_extent(b, type->shape[axis]);
    switch (call->builtin->int_data) {
    case SHAPE: return value_new(b, get_homogeneous_tuple_type(b->arena, type_int64, type->ndim), type->ndim, extents);
    case SIZE: return value_from_node(b, get_shape_size(b, (ArrayShape){type->ndim, extents}));
    case NDIM: return value_from_node(b, build_int(b, type->ndim));
    default: return make_type_value(b, type->element);
    }
}

static Value lower_astype(Builder *b, const BuiltinCall *call) {
    if (!type_is_tile(call->args[0].type)) return NO_VALUE;
    return convert_tile(b, call->args[0], require_type(b, call->args[1], "the dtype"));
}

/* ---- Views ---- */

/* The view with those axes of `tile`, in that order. */
static Value select_axes(Builder *b, Value tile, int ndim, const int *source_axes) {
    int64_t *shape = NEW_ARRAY(b->arena, int64_t, ndim);
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = source_axes[axis] == NEW_AXIS ? 1 : tile.type->shape[source_axes[axis]];
    return make_tile_view(b, tile, ndim, shape, source_axes);
}

static Value lower_transpose(Builder *b, const BuiltinCall *call) {
    Value tile = call->args[0];
    if (!type_is_tile(tile.type)) return NO_VALUE;
    int source_axes[MAX_TILE_NDIM];
    for (int axis = 0; axis < tile.type->ndim; axis++) source_axes[axis] = tile.type->ndim - 1 - axis;
    return select_axes(b, tile, tile.type->ndim, source_axes);
}

static Value lower_getitem(Builder *b, const BuiltinCall *call) {
    Value tile = call->args[0], index = call->args[1];
    if (!type_is_tile(tile.type)) return NO_VALUE;
    if (index.type->kind != TYPE_TUPLE) index = make_tuple(b, 1, &index);
    LIST(int) source_axes = {0};
    int next_axis = 0;
    for (int i = 0; i < index.type->member_count; i++) {
        const Type *item = index.type->members[i].type;
        bool is_whole_axis = is_slice(item) && !item->component_count && next_axis < tile.type->ndim;
        if (item != type_none && !is_whole_axis)
            throw_unsupported(b, "the index of a tile may have only None, and a `:` for each axis\n"
                                 "Load a smaller tile, or use np.where() or cuda.tile.to_threads().");
        PUSH(b->arena, source_axes, is_whole_axis ? next_axis++ : NEW_AXIS);
    }
    while (next_axis < tile.type->ndim) PUSH(b->arena, source_axes, next_axis++);
    return select_axes(b, tile, source_axes.count, source_axes.items);
}

static Value lower_reshape(Builder *b, const BuiltinCall *call) {
    Value tile = call->args[0];
    if (!type_is_tile(tile.type)) return NO_VALUE;
    bool has_tuple = call->count == 2 && call->args[1].type->kind == TYPE_TUPLE;
    Value extents = has_tuple ? call->args[1] : make_tuple(b, call->count - 1, call->args + 1);
    require_constant(b, extents);
    int ndim = extents.type->member_count, inferred_axis = -1;
    int64_t *shape = NEW_ARRAY(b->arena, int64_t, ndim), size = 1, source_size = 1;
    bool has_constant_size = true; /* Otherwise lower_tiles compares the sizes. */
    for (int axis = 0; axis < tile.type->ndim; axis++) {
        source_size *= tile.type->shape[axis];
        has_constant_size &= tile.type->shape[axis] != BLOCK_EXTENT;
    }
    for (int axis = 0; axis < ndim; axis++) {
        shape[axis] = require_integer(b, get_member(extents, axis), "the shape of a tile");
        if (shape[axis] == -1 && inferred_axis < 0 && has_constant_size) shape[inferred_axis = axis] = 1;
        if (shape[axis] < 1)
            throw_value_error(b, "cannot reshape %s to an extent of %lld", tile.type->name, (long long)shape[axis]);
    }
    TileOperation reshape = {.result = get_checked_tile_type(b, tile.type->element, ndim, shape), .source = tile.type};
    for (int axis = 0; axis < ndim; axis++) size *= shape[axis];
    if (inferred_axis >= 0 && source_size % size == 0) {
        size *= shape[inferred_axis] = source_size / size;
        reshape.result = get_checked_tile_type(b, tile.type->element, ndim, shape);
    }
    if (has_constant_size && size != source_size)
        throw_value_error(b, "cannot reshape %s to a shape of %lld elements", tile.type->name, (long long)size);
    return make_tile(
        b, reshape.result,
        build_tile_operation(b, INTRINSIC_TILE_RESHAPE, reshape, tile.type->scalar_type, 1, tile.components));
}

/* ---- Reductions ---- */

static unsigned parse_reduced_axes(Builder *b, Value axes, int ndim) {
    if (!is_given(axes)) return (1U << ndim) - 1;
    if (axes.type->kind != TYPE_TUPLE) axes = make_tuple(b, 1, &axes);
    unsigned mask = 0;
    for (int i = 0; i < axes.type->member_count; i++) {
        unsigned bit = 1U << require_axis(b, get_member(axes, i), ndim);
        if (mask & bit) throw_value_error(b, "duplicate value in 'axis'");
        mask |= bit;
    }
    return mask;
}

static Value lower_reduction(Builder *b, const BuiltinCall *call) {
    Value tile = call->args[0];
    if (!type_is_tile(tile.type)) return NO_VALUE;
    int ndim = tile.type->ndim, kept_axes[MAX_TILE_NDIM], kept_count = 0;
    TileOperation operation = {.reduced_axes = parse_reduced_axes(b, call->args[1], ndim),
                               .reduction = call->builtin->int_data};
    bool keeps_axes = call->args[2].type && require_integer(b, call->args[2], "keepdims");
    int64_t shape[MAX_TILE_NDIM];
    for (int axis = 0; axis < ndim; axis++) {
        bool is_reduced = operation.reduced_axes >> axis & 1;
        shape[axis] = is_reduced ? 1 : tile.type->shape[axis];
        if (keeps_axes || !is_reduced) kept_axes[kept_count++] = axis;
    }
    const Type *element = tile.type->element;
    if (operation.reduction == TILE_SUM && type_is_integral(element))
        element = scalar_is_unsigned(element->scalar_type) ? type_uint64 : type_int64;
    const Type *wide_type = element->size >= 4 ? element : element->kind == TYPE_FLOAT ? type_float32 : type_int32;
    tile = convert_tile(b, tile, wide_type);
    operation.source = tile.type;
    operation.result = kept_count ? get_tile_type(b->arena, wide_type, ndim, shape) : NULL;
    Node *result =
        build_tile_operation(b, INTRINSIC_TILE_REDUCE, operation, wide_type->scalar_type, 1, tile.components);
    if (kept_count)
        return select_axes(b, convert_tile(b, make_tile(b, operation.result, result), element), kept_count, kept_axes);
    Value scalar = convert_value(b, value_from_node(b, result), element);
    scalar.is_strong = true;
    return scalar;
}

const Builtin tile_method_builtins[] = {
    {".shape", "self", lower_attribute, NULL, SHAPE},
    {".size", "self", lower_attribute, NULL, SIZE},
    {".ndim", "self", lower_attribute, NULL, NDIM},
    {".dtype", "self", lower_attribute, NULL, DTYPE},
    {".astype()", "self, dtype", lower_astype},
    {".T", "self", lower_transpose},
    {"operator.getitem", "a, b", lower_getitem},
    {".reshape()", "self, *shape", lower_reshape},
    {".sum()", "self, axis=, keepdims=", lower_reduction, NULL, TILE_SUM},
    {".max()", "self, axis=, keepdims=", lower_reduction, NULL, TILE_MAX},
    {".min()", "self, axis=, keepdims=", lower_reduction, NULL, TILE_MIN},
    {"numpy.sum", "a, axis=, keepdims=", lower_reduction, NULL, TILE_SUM},
    {"numpy.max", "a, axis=, keepdims=", lower_reduction, NULL, TILE_MAX},
    {"numpy.min", "a, axis=, keepdims=", lower_reduction, NULL, TILE_MIN},
    {0},
};
