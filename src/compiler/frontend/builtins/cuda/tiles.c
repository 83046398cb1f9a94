/* The functions of cuda.tile. */
#include "compiler/frontend/values/tiles.h"

#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/slices.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/extended_integers.h"
#include "compiler/frontend/values/rounded_floats.h"

/* The members of a tuple, or else `value` alone. */
static const Value *list_axis_values(Builder *b, const Value *value, int *out_count) {
    *out_count = value->type->kind == TYPE_TUPLE ? value->type->member_count : 1;
    return value->type->kind == TYPE_TUPLE ? list_members(b, *value) : value;
}

static const Type *parse_tile_type(Builder *b, Value shape, const Type *element) {
    int ndim;
    const Value *items = list_axis_values(b, &shape, &ndim);
    int64_t *extents = NEW_ARRAY(b->arena, int64_t, ndim);
    require_constant(b, shape);
    for (int axis = 0; axis < ndim; axis++) {
        extents[axis] = require_integer(b, items[axis], "the shape of a tile");
        if (extents[axis] < 1)
            throw_value_error(b, "each extent of a tile must be at least 1, not %lld", (long long)extents[axis]);
    }
    return get_checked_tile_type(b, element, ndim, extents);
}

/* ---- Memory ---- */

/* `value` is the fill value of a load, or the tile to write. */
static Node *build_access(Builder *b, const BuiltinCall *call, const Type *type, Node *value) {
    Value array = call->args[0], offset = promote_to_integers(b, call->args[1], OVERFLOW_SATURATES);
    int ndim;
    const Value *offsets = list_axis_values(b, &offset, &ndim);
    if (ndim != array.type->ndim || type->ndim > ndim)
        throw_type_error(b,
                         "%s() needs an offset for each axis of the array, and a tile with no more axes\n"
                         "The array has %d, the offset has %d, and the tile has %d.",
                         call->builtin->name, array.type->ndim, ndim, type->ndim);
    if (array.type->is_unaligned) throw_unsupported(b, "%s() needs an aligned array", call->builtin->name);
    int count = FIRST_AXIS_OPERAND + ndim * AXIS_OPERAND_COUNT;
    Node **operands = NEW_ARRAY(b->arena, Node *, count);
    operands[TILE_VALUE_OPERAND] = value;
    operands[TILE_DATA_OPERAND] = get_array_data(array);
    for (int axis = 0; axis < ndim; axis++) {
        Value index = unwrap_value(b, narrow_exact_integer(b, offsets[axis], OVERFLOW_SATURATES));
        if (!type_is_integral(index.type))
            throw_type_error(b, "the offset of a tile must be integers, not %s", describe_value(b, index));
        Node **axis_operands = &operands[FIRST_AXIS_OPERAND + axis * AXIS_OPERAND_COUNT];
        axis_operands[AXIS_OFFSET] = saturate_to_int64(b, index);
        axis_operands[AXIS_EXTENT] = get_array_shape(array)[axis];
        axis_operands[AXIS_STRIDE] = get_array_stride(b, array, axis);
    }
    bool is_load = call->builtin->intrinsic == INTRINSIC_TILE_LOAD;
    TileOperation access = {.result = is_load ? type : NULL,
                            .source = is_load ? NULL : type,
                            .inner_axis = array.type->layout == 'F' ? 0 : type->ndim - 1};
    return build_tile_operation(b, call->builtin->intrinsic, access, is_load ? value->type : SCALAR_VOID, count,
                                operands);
}

static Value lower_load(Builder *b, const BuiltinCall *call) {
    if (call->args[0].type->kind != TYPE_ARRAY) return NO_VALUE;
    const Type *element = call->args[0].type->element, *type = parse_tile_type(b, call->args[2], element);
    Value fill = call->args[3].type ? convert_for_store(b, call->args[3], element) : make_zero(b, element);
    return make_tile(b, type, build_access(b, call, type, fill.components[0]));
}

static Value lower_store(Builder *b, const BuiltinCall *call) {
    if (call->args[0].type->kind != TYPE_ARRAY || !type_is_tile(call->args[2].type)) return NO_VALUE;
    require_writable(b, call->args[0]);
    const Type *element = call->args[0].type->element;
    bool has_atomic = element->size >= (element->kind == TYPE_FLOAT ? 2 : 4);
    if (call->builtin->intrinsic == INTRINSIC_TILE_ATOMIC_ADD && !has_atomic)
        throw_type_error(b, "%s() needs an array of floats with at least 16 bits or integers with at least 32, not %s",
                         call->builtin->name, element->name);
    Value tile = convert_tile(b, call->args[2], element);
    build_access(b, call, tile.type, tile.components[0]);
    return NONE_VALUE;
}

/* ---- Creation ---- */

static Value lower_full(Builder *b, const BuiltinCall *call) {
    const Type *element = require_type(b, call->args[call->count - 1], "the dtype");
    const Type *type = parse_tile_type(b, call->args[0], element);
    Value value = call->count == 3 ? convert_for_store(b, call->args[1], element) : make_zero(b, element);
    return make_tile(b, type, value.components[0]);
}

static Value lower_arange(Builder *b, const BuiltinCall *call) {
    if (call->args[0].type->kind == TYPE_TUPLE) return NO_VALUE;
    TileOperation range = {.result = parse_tile_type(b, call->args[0], type_int32)};
    return make_tile(b, range.result, build_tile_operation(b, INTRINSIC_TILE_ARANGE, range, SCALAR_I32, 0, NULL));
}

static Value lower_from_threads(Builder *b, const BuiltinCall *call) {
    Value value = call->args[0];
    if (!type_is_real(value.type)) return NO_VALUE;
    TileOperation gather = {.result = get_tile_type(b->arena, value.type, 1, &(int64_t){BLOCK_EXTENT})};
    return make_tile(
        b, gather.result,
        build_tile_operation(b, INTRINSIC_TILE_FROM_THREADS, gather, value.type->scalar_type, 1, value.components));
}

static Value lower_to_threads(Builder *b, const BuiltinCall *call) {
    Value tile = call->args[0];
    if (!type_is_tile(tile.type)) return NO_VALUE;
    mark_tile_use(b);
    Node *element = build_tile_operation(b, INTRINSIC_TILE_TO_THREADS, (TileOperation){.source = tile.type},
                                         tile.type->scalar_type, 1, tile.components);
    return (Value){tile.type->element, arena_copy(b->arena, &element, sizeof(Node *)), .is_strong = true};
}

/* ---- Arithmetic ---- */

static bool is_matrix(const Type *type) { return type->ndim == 2 && type->shape[0] > 0 && type->shape[1] > 0; }

static Value lower_mma(Builder *b, const BuiltinCall *call) {
    const Type *left = call->args[0].type, *right = call->args[1].type, *total = call->args[2].type;
    if (!type_is_tile(left) || !type_is_tile(right) || !type_is_tile(total)) return NO_VALUE;
    if (!is_matrix(left) || !is_matrix(right) || !is_matrix(total) || left->shape[1] != right->shape[0] ||
        total->shape[0] != left->shape[0] || total->shape[1] != right->shape[1])
        throw_type_error(b, "cuda.tile.mma() needs constant shapes (M, K), (K, N) and (M, N), not %s, %s and %s",
                         left->name, right->name, total->name);
    bool has_float = left->element->kind == TYPE_FLOAT || right->element->kind == TYPE_FLOAT;
    if (total->element == type_bool || (has_float && total->element->kind != TYPE_FLOAT))
        throw_type_error(b, "an accumulator of %s cannot hold the products of %s and %s", total->element->name,
                         left->element->name, right->element->name);
    const Type *sum_type = total->element;
    if (sum_type->kind == TYPE_FLOAT && sum_type != type_float64)
        sum_type = left->element == type_float64 || right->element == type_float64 ? type_float64 : type_float32;
    Value sum = convert_tile(b, call->args[2], sum_type);
    TileOperation product = {.result = sum.type, .source = left};
    product.allows_tf32 = call->args[3].type && require_integer(b, call->args[3], "tf32");
    Node *result =
        build_tile_operation(b, INTRINSIC_TILE_MMA, product, sum_type->scalar_type,
                             NODES(call->args[0].components[0], call->args[1].components[0], sum.components[0]));
    return convert_tile(b, make_tile(b, sum.type, result), total->element);
}

static Value call_mapped_function(Builder *b, const ArrayExpression *expression, Value *elements) {
    return call_value(b, *(const Value *)expression->context, expression->operand_count, elements);
}

static Value lower_map(Builder *b, const BuiltinCall *call) {
    int count = call->count - 1;
    if (!has_tile(count, call->args + 1)) return NO_VALUE;
    const Type *shape;
    const ArrayExpression **operands = get_tile_elements(b, count, call->args + 1, &shape);
    return map_tile_elements(b, shape,
                             make_elementwise_expression(b, call_mapped_function, call->args, count, operands));
}

const Builtin tile_builtins[] = {
    {"cuda.tile.load", "array, offset, shape, fill=", lower_load, .intrinsic = INTRINSIC_TILE_LOAD,
     .doc = "The tile of a constant `shape` that starts at index `offset`. Elements outside the array are `fill`."},
    {"cuda.tile.store", "array, offset, tile", lower_store, .intrinsic = INTRINSIC_TILE_STORE,
     .doc = "Writes the tile at index `offset`, and skips elements outside the array."},
    {"cuda.tile.atomic_add", "array, offset, tile", lower_store, .intrinsic = INTRINSIC_TILE_ATOMIC_ADD,
     .doc = "Adds the tile atomically at index `offset`, and skips elements outside the array."},
    {"cuda.tile.zeros", "shape, dtype", lower_full, .doc = "A tile of zeros."},
    {"cuda.tile.full", "shape, value, dtype", lower_full, .doc = "A tile whose elements are all `value`."},
    {"cuda.tile.arange", "count", lower_arange, .doc = "The int32 tile 0, 1, ..., count - 1."},
    {"cuda.tile.mma", "a, b, accumulator, tf32=", lower_mma,
     .doc = "a @ b + accumulator, in the accumulator's dtype. With `tf32`, float32 operands may keep only 11 bits."},
    {"cuda.tile.map", "function, *operands", lower_map,
     .doc = "Calls a device function of scalars for each element of the broadcast operands."},
    {"cuda.tile.from_threads", "value", lower_from_threads,
     .doc = "A tile with one axis, which holds the value of each thread of the block."},
    {"cuda.tile.to_threads", "tile", lower_to_threads,
     .doc = "This thread's element of a tile that has one for each thread of the block, in C order."},
    {0},
};
