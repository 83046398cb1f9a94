/* NumPy's functions that create an array: from a shape, from nested tuples, or as a copy. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/builtins/python/slices.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/fusion.h"
#include "compiler/frontend/values/memory.h"
#include "compiler/frontend/values/rounded_floats.h"
#include "compiler/frontend/values/temporary_arrays.h"

static const Type *get_dtype(Builder *b, Value dtype, const Type *default_type) {
    return is_given(dtype) ? require_type(b, dtype, "the dtype") : default_type;
}

static Node *require_extent(Builder *b, Value value) {
    value = unwrap_value(b, promote_to_integers(b, value, OVERFLOW_SATURATES));
    if (value.type->kind != TYPE_INTEGER)
        throw_type_error(b, "the length of an axis must be an integer, not %s", describe_value(b, value));
    Node *extent = saturate_to_int64(b, value);
    raise_if(b, build_is_negative(b, extent), "ValueError",
             "negative dimensions are not allowed: an axis has length {}", NODES(extent));
    return build_binary(b, OP_MAX, extent, build_int(b, 0));
}

/* `value` is an integer, or a tuple of them. */
static ArrayShape require_shape(Builder *b, Value value) {
    int ndim = 1;
    const Value *items = value.type->kind == TYPE_TUPLE ? unpack_all_items(b, value, &ndim) : &value;
    Node **extents = NEW_ARRAY(b->arena, Node *, ndim);
    for (int axis = 0; axis < ndim; axis++) extents[axis] = require_extent(b, items[axis]);
    return (ArrayShape){ndim, extents};
}

/* ---- Filled arrays ---- */

enum { ZEROS, ONES, EMPTY, FULL, FILL_MASK = 3, LIKE = 4 };

static Value compute_broadcast(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    return evaluate_broadcast_element(b, expression->operands[0], expression->shape, indices);
}

/* The arguments are a shape or a prototype, the value for FULL, and the dtype. */
static Value lower_filled_array(Builder *b, const BuiltinCall *call) {
    int fill = call->builtin->int_data & FILL_MASK;
    const ArrayExpression *prototype = call->builtin->int_data & LIKE ? get_expression(b, call->args[0]) : NULL;
    ArrayShape shape = prototype ? prototype->shape : require_shape(b, call->args[0]);
    const ArrayExpression *source = fill == FULL ? get_expression(b, call->args[1]) : NULL;
    const Type *element = get_dtype(b, call->args[call->count - 1],
                                    prototype ? prototype->element
                                    : source  ? get_nominal_type(source->element)
                                              : type_float64);
    if (fill == EMPTY) return make_temporary_array(b, element, shape);
    if (!type_is_number(element) && !(type_is_time(element) && fill != ONES))
        throw_unsupported(b, "%s() cannot fill an array of %s\nUse numpy.empty, and assign its elements.",
                          call->builtin->name, element->name);
    if (!source) source = make_leaf_expression(b, fill == ONES ? make_real(b, element, 1) : make_zero(b, element));
    check_broadcast_shape(b, source->shape, shape);
    source = convert_expression(b, source, element);
    return materialise_as_array(
        b, make_indexed_expression(b, (ArrayExpression){element, shape, .compute = compute_broadcast,
                                                        .operand_count = 1, .operands = &source}));
}

static Value compute_identity_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    Node *const *diagonal = expression->context;
    Node *is_on_diagonal = build_binary(b, OP_EQ, build_binary(b, OP_SUB, indices[1], indices[0]), *diagonal);
    return convert_value(b, value_from_node(b, is_on_diagonal), expression->element);
}

static Value lower_identity(Builder *b, const BuiltinCall *call) {
    Node *row_count = require_extent(b, call->args[0]);
    Node *column_count = call->count > 2 && is_given(call->args[1]) ? require_extent(b, call->args[1]) : row_count;
    if (call->count > 2 && is_given(call->args[2]) && call->args[2].type->kind != TYPE_INTEGER) return NO_VALUE;
    Node *diagonal = call->count > 2 && is_given(call->args[2]) ? saturate_to_int64(b, call->args[2]) : build_int(b, 0);
    ArrayExpression identity = {get_dtype(b, call->args[call->count - 1], type_float64),
                                make_shape(b, NODES(row_count, column_count)), .compute = compute_identity_element,
                                .context = arena_copy(b->arena, &diagonal, sizeof(Node *))};
    return materialise_as_array(b, make_indexed_expression(b, identity));
}

static Value compute_range_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    Node *const *start_and_step = expression->context;
    Node *item = build_binary(b, OP_ADD, start_and_step[0], build_binary(b, OP_MUL, indices[0], start_and_step[1]));
    return convert_value(b, value_from_node(b, item), expression->element);
}

static Value lower_arange(Builder *b, const BuiltinCall *call) {
    Node *bounds[] = {build_int(b, 0), NULL, build_int(b, 1)};
    for (int i = 0; i < COUNT_OF(bounds); i++) {
        if (!is_given(call->args[i])) continue;
        Value bound = unwrap_value(b, promote_to_integers(b, call->args[i], OVERFLOW_SATURATES));
        if (bound.type->kind != TYPE_INTEGER)
            throw_unsupported(b, "numpy.arange() takes only integers, not %s\nScale a range of integers.",
                              describe_value(b, bound));
        bounds[i || is_given(call->args[1]) ? i : 1] = saturate_to_int64(b, bound);
    }
    if (!bounds[1]) return NO_VALUE;
    raise_if(b, build_is_zero(b, bounds[2]), "ZeroDivisionError", "the step of numpy.arange() is zero", 0, NULL);
    Node *start_and_step[] = {bounds[0], bounds[2]};
    Node *length = require_extent(b, value_from_node(b, compute_range_length(b, bounds[0], bounds[1], bounds[2])));
    ArrayExpression range = {get_dtype(b, call->args[3], type_int64),
                             {1, &length},
                             .compute = compute_range_element,
                             .context = arena_copy(b->arena, start_and_step, sizeof start_and_step)};
    return materialise_as_array(b, make_indexed_expression(b, range));
}

/* ---- Arrays from nested tuples ---- */

/* The dtype that NumPy infers, or NULL unless `type` holds only numbers, or only times of one type. */
static const Type *infer_dtype(const Type *type) {
    if (type->kind == TYPE_ARRAY || type->kind == TYPE_VECTOR || type->is_int_enum) return infer_dtype(type->element);
    if (type->kind != TYPE_TUPLE) {
        type = get_nominal_type(type);
        return type_is_number(type) || type_is_time(type) ? type : NULL;
    }
    const Type *result = type->member_count ? infer_dtype(type->members[0].type) : type_float64;
    for (int i = 1; result && i < type->member_count; i++) {
        const Type *item = infer_dtype(type->members[i].type);
        if (item != result)
            result = item && type_is_number(item) && type_is_number(result) ? type_promote(result, item) : NULL;
    }
    return result;
}

static bool has_members(const Type *type) { return type->kind == TYPE_TUPLE || type->kind == TYPE_VECTOR; }

static ArrayShape infer_shape(Builder *b, Value value) {
    if (!has_members(value.type)) return get_value_shape(value);
    ArrayShape first = value.type->member_count ? infer_shape(b, get_member(value, 0)) : (ArrayShape){0};
    for (int i = 1; i < value.type->member_count; i++) {
        ArrayShape other = infer_shape(b, get_member(value, i));
        if (other.ndim != first.ndim)
            throw_value_error(b, "the items of an array must have one shape, but have %d and %d axes", first.ndim,
                              other.ndim);
        for (int axis = 0; axis < first.ndim; axis++)
            raise_if(b, compare_extents(b, OP_NE, first.extents[axis], other.extents[axis]), "ValueError",
                     "the items of an array must have one shape, but an axis has lengths {} and {}",
                     NODES(first.extents[axis], other.extents[axis]));
    }
    Node **extents = NEW_ARRAY(b->arena, Node *, first.ndim + 1);
    extents[0] = build_int(b, value.type->member_count);
    for (int axis = 0; axis < first.ndim; axis++) extents[axis + 1] = first.extents[axis];
    return (ArrayShape){first.ndim + 1, extents};
}

static void store_items(Builder *b, Value array, Value items) {
    if (!has_members(items.type)) {
        store_expression(b, array, make_leaf_expression(b, items));
        return;
    }
    for (int i = 0; i < items.type->member_count; i++) {
        Node *index = build_int(b, i);
        if (array.type->ndim > 1)
            store_items(b, get_array_row(b, array, index), get_member(items, i));
        else
            store_value(b, array.type->element, get_element_address(b, array, &index), false, get_member(items, i));
    }
}

/* Implements array, copy, astype and flatten. `string_data` is NULL, or a builtin to apply to the copy. */
static Value lower_copy(Builder *b, const BuiltinCall *call) {
    Value source = call->args[0], dtype = call->count > 1 ? call->args[1] : NO_VALUE, copy;
    if (source.type->kind == TYPE_ARRAY) {
        const Type *element = get_dtype(b, dtype, source.type->element);
        const ArrayExpression *expression = get_expression(b, source);
        if (type_is_number(element) || element == source.type->element)
            copy = materialise_as_array(b, convert_expression(b, expression, element));
        else
            store_expression(b, copy = make_temporary_array(b, element, expression->shape), expression);
    } else {
        if (call->builtin->name[0] == '.' || !infer_dtype(source.type)) return NO_VALUE;
        copy = make_temporary_array(b, get_dtype(b, dtype, infer_dtype(source.type)), infer_shape(b, source));
        store_items(b, copy, source);
    }
    return call->builtin->string_data ? call_builtin(b, call->builtin->string_data, 1, &copy) : copy;
}

static Value lower_asarray(Builder *b, const BuiltinCall *call) {
    const Type *type = call->args[0].type;
    bool needs_copy = type->kind != TYPE_ARRAY || get_dtype(b, call->args[1], type->element) != type->element;
    return needs_copy ? lower_copy(b, call) : call->args[0];
}

const Builtin creation_builtins[] = {
    {"numpy.zeros", "shape, dtype=", lower_filled_array, NULL, ZEROS},
    {"numpy.ones", "shape, dtype=", lower_filled_array, NULL, ONES},
    {"numpy.empty", "shape, dtype=", lower_filled_array, NULL, EMPTY},
    {"numpy.full", "shape, fill_value, dtype=", lower_filled_array, NULL, FULL},
    {"numpy.zeros_like", "a, dtype=", lower_filled_array, NULL, ZEROS | LIKE},
    {"numpy.ones_like", "a, dtype=", lower_filled_array, NULL, ONES | LIKE},
    {"numpy.empty_like", "prototype, dtype=", lower_filled_array, NULL, EMPTY | LIKE},
    {"numpy.full_like", "a, fill_value, dtype=", lower_filled_array, NULL, FULL | LIKE},
    {"numpy.eye", "N, M=, k=, dtype=", lower_identity},
    {"numpy.identity", "n, dtype=", lower_identity},
    {"numpy.arange", "start, stop=, step=, dtype=", lower_arange},
    {"numpy.array", "object, dtype=", lower_copy},
    {"numpy.asarray", "a, dtype=", lower_asarray},
    {"$tuple_to_array", "object", lower_copy},
    {".copy()", "self", lower_copy},
    {"numpy.copy", "a", lower_copy},
    {".astype()", "self, dtype", lower_copy},
    {".flatten()", "self", lower_copy, ".ravel()"},
    {0},
};
