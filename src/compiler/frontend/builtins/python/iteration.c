/* Every iterable has a length and random access to its items, so a loop is a counter. A loop directly over a range is
 * the exception: it steps the range's value itself, which avoids the division that computes the length. */
#include "compiler/frontend/builtins/python/iteration.h"

#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/slices.h"
#include "compiler/frontend/builtins/python/strings.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/bounds.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/extended_integers.h"
#include "compiler/frontend/values/memory.h"

#include <string.h>

enum { START, STOP, STEP };                     /* The members of a range. */
enum { COUNTER, ITERABLE, LIMIT, UNROLL_HINT }; /* The members of a loop state. The last is optional. */

typedef enum IterableKind {
    RANGE,
    FLAT,
    ENUMERATE,
    ZIP,
    REVERSED,
    NDINDEX,
    NDENUMERATE,
    ARRAY,
    TUPLE,
    STRING,
    NOT_ITERABLE
} IterableKind;
static const char *const tags[] = {"range", "flat", "enumerate", "zip", "reversed", "ndindex", "ndenumerate"};

static IterableKind classify_iterable(const Type *type) {
    for (int i = 0; type->kind == TYPE_STRUCT && i < COUNT_OF(tags); i++)
        if (!strcmp(type->tag, tags[i])) return (IterableKind)i;
    if (type_is_string(type)) return STRING;
    return type->kind == TYPE_TUPLE ? TUPLE : type->kind == TYPE_ARRAY && type->ndim ? ARRAY : NOT_ITERABLE;
}

bool is_iterator(const Type *type) {
    if (type_is_struct(type, "$hinted")) type = type->members[0].type;
    return is_generator(type) || (classify_iterable(type) >= ENUMERATE && classify_iterable(type) <= NDENUMERATE);
}

static Value require_iterable(Builder *b, Value value) {
    if (value.type->kind == TYPE_OPTIONAL) value = unwrap_value(b, value);
    if (type_is_struct(value.type, "$hinted")) return get_member(value, 0);
    if (is_generator(value.type))
        throw_unsupported(b, "a generator expression in a kernel can only be reduced\n"
                             "Pass it to sum, min, max, any, all or math.prod, or write a 'for' loop.");
    if (classify_iterable(value.type) == NOT_ITERABLE)
        throw_type_error(b, "%s is not iterable", describe_value(b, value));
    if (value.type->identity) {
        reject_special_method(b, value.type, "__iter__");
        /* Iteration reads the items themselves, whatever __getitem__ the class defines. */
        return make_tuple(b, value.type->member_count, list_members(b, value));
    }
    return value;
}

/* ---- Lengths and items ---- */

static Node *build_product(Builder *b, int count, Node *const *factors) {
    Node *result = build_int(b, 1);
    for (int i = 0; i < count; i++) result = build_binary(b, OP_MUL, result, factors[i]);
    return result;
}

static Node *get_length(Builder *b, Value value) {
    switch (classify_iterable(value.type)) {
    case RANGE: return compute_range_length(b, value.components[START], value.components[STOP], value.components[STEP]);
    case FLAT:
    case NDENUMERATE: return get_array_size(b, get_member(value, 0));
    case ENUMERATE:
    case REVERSED: return get_length(b, get_member(value, 0));
    case NDINDEX: return build_product(b, value.type->component_count, value.components);
    case ARRAY: return get_array_shape(value)[0];
    case TUPLE: return build_int(b, value.type->member_count);
    case STRING: return get_string_length(b, value);
    default: break;
    }
    Node *min_length = value.type->member_count ? get_length(b, get_member(value, 0)) : build_int(b, 0);
    for (int i = 1; i < value.type->member_count; i++)
        min_length = build_binary(b, OP_MIN, min_length, get_length(b, get_member(value, i)));
    return min_length;
}

/* The tuple of indices into `shape` that corresponds to `flat_index` in C order. */
static Value unravel_index(Builder *b, Node *flat_index, int ndim, Node *const *shape) {
    Value indices = make_zero(b, get_homogeneous_tuple_type(b->arena, type_int64, ndim));
    for (int axis = ndim - 1; axis >= 0; axis--) {
        indices.components[axis] = axis ? build_binary(b, OP_REM, flat_index, shape[axis]) : flat_index;
        if (axis) flat_index = build_binary(b, OP_DIV, flat_index, shape[axis]);
    }
    return indices;
}

static Node *get_flat_address(Builder *b, Value array, Node *index) {
    if (array.type->layout == 'C')
        return build_offset(b, get_array_data(array), index, build_int(b, (int64_t)array.type->element->size));
    return get_element_address(b, array, unravel_index(b, index, array.type->ndim, get_array_shape(array)).components);
}

static Value load_flat_item(Builder *b, Value array, Node *index) {
    return load_subobject(b, array.type, array.type->element, get_flat_address(b, array, index));
}

static Value get_item(Builder *b, Value value, Node *index);

static Value get_zipped_item(Builder *b, Value zip, Node *index) {
    Value *items = NEW_ARRAY(b->arena, Value, zip.type->member_count);
    for (int i = 0; i < zip.type->member_count; i++) items[i] = get_item(b, get_member(zip, i), index);
    return make_tuple(b, zip.type->member_count, items);
}

static Value get_item(Builder *b, Value value, Node *index) {
    IterableKind kind = classify_iterable(value.type);
    if (kind == ARRAY) return get_array_row(b, value, index);
    if (kind == TUPLE) return call_builtin(b, "operator.getitem", VALUES(value, value_from_node(b, index)));
    if (kind == STRING) return get_string_item(b, value, index);
    if (kind == ZIP) return get_zipped_item(b, value, index);
    if (kind == NDINDEX) return unravel_index(b, index, value.type->component_count, value.components);
    Value inner = get_member(value, 0), first;
    switch (kind) {
    case RANGE: {
        Node *distance =
            build_binary(b, OP_MUL, build_convert(b, inner.type->scalar_type, index), value.components[STEP]);
        return value_from_node(b, build_binary(b, OP_ADD, value.components[START], distance));
    }
    case FLAT: return load_flat_item(b, inner, index);
    case REVERSED:
        return get_item(b, inner,
                        build_binary(b, OP_SUB, build_binary(b, OP_SUB, get_length(b, inner), build_int(b, 1)), index));
    case ENUMERATE:
        first = value_from_node(b, build_binary(b, OP_ADD, get_member(value, 1).components[0], index));
        return make_tuple(b, VALUES(first, get_item(b, inner, index)));
    default:
        first = unravel_index(b, index, inner.type->ndim, get_array_shape(inner));
        return make_tuple(b, VALUES(first, load_flat_item(b, inner, index)));
    }
}

static Value *get_first_items(Builder *b, Value iterable, int count) {
    Value *items = NEW_ARRAY(b->arena, Value, count);
    for (int i = 0; i < count; i++) items[i] = get_item(b, iterable, build_int(b, i));
    return items;
}

Value *unpack_all_items(Builder *b, Value iterable, int *out_count) {
    iterable = require_iterable(b, iterable);
    int64_t count = require_integer(b, value_from_node(b, get_length(b, iterable)), "the number of items to unpack");
    if (count > MAX_COMPONENTS / 2) throw_unsupported(b, "at most %d items can be unpacked", MAX_COMPONENTS / 2);
    return get_first_items(b, iterable, *out_count = (int)count);
}

Value *unpack_items(Builder *b, Value iterable, int count) {
    iterable = require_iterable(b, iterable);
    Node *length = get_length(b, iterable);
    if (node_is_constant(length) && length->bits != (uint64_t)count)
        throw_type_error(b, "cannot unpack %lld values of %s into %d", (long long)length->bits,
                         describe_value(b, iterable), count);
    raise_if(b, build_binary(b, OP_NE, length, build_int(b, count)), "ValueError",
             arena_format(b->arena, "cannot unpack {} values into %d", count), NODES(length));
    return get_first_items(b, iterable, count);
}

/* ---- Loops ---- */

static Value make_loop_state(Builder *b, Node *index, Value iterable, Node *length) {
    return make_struct(b, "$loop", VALUES(value_from_node(b, index), iterable, value_from_node(b, length)));
}

static bool is_range_loop(Value state) { return classify_iterable(get_member(state, ITERABLE).type) == RANGE; }

bool is_loop_variant_component(const Type *type, int component_index) {
    return !component_index || !type_is_struct(type, "$loop");
}

Value start_loop(Builder *b, Value iterable) {
    if (type_is_struct(iterable.type, "$loop")) return iterable; /* A generator expression may start its loop twice. */
    if (type_is_struct(iterable.type, "$hinted")) {
        Value *state = list_members(b, start_loop(b, get_member(iterable, 0)));
        return make_struct(b, "$loop", VALUES(state[COUNTER], state[ITERABLE], state[LIMIT], get_member(iterable, 1)));
    }
    iterable = require_iterable(b, iterable);
    if (classify_iterable(iterable.type) == RANGE)
        return make_loop_state(b, iterable.components[START], iterable, iterable.components[STOP]);
    return make_loop_state(b, build_int(b, 0), iterable, get_length(b, iterable));
}

void attach_unroll_hint(Builder *b, Node *branch, Value state) {
    int64_t count;
    if (state.type->member_count <= UNROLL_HINT || !get_constant_integer(get_member(state, UNROLL_HINT), &count))
        return;
    SourceLocation location = *b->location;
    location.unroll_count = (int)count;
    branch->location = arena_copy(b->arena, &location, sizeof location);
}

Node *has_next_item(Builder *b, Value state) {
    Node *index = state.components[COUNTER], *end = get_member(state, LIMIT).components[0];
    if (!is_range_loop(state))
        return node_is_constant(end) && !end->bits ? build_bool(b, false) : build_binary(b, OP_LT, index, end);
    Node *step = get_member(state, ITERABLE).components[STEP];
    Node *is_descending = build_binary(b, OP_LT, step, build_constant(b, step->type, 0)),
         *is_below_end = build_binary(b, OP_LT, index, end);
    return build_select(b, is_descending, build_binary(b, OP_LT, end, index), is_below_end);
}

Value get_loop_item(Builder *b, Value state, int unrolled_index) {
    if (is_range_loop(state)) return get_member(state, COUNTER);
    return get_item(b, get_member(state, ITERABLE),
                    unrolled_index < 0 ? state.components[COUNTER] : build_int(b, unrolled_index));
}

Value advance_loop(Builder *b, Value state) {
    Node *step = is_range_loop(state) ? get_member(state, ITERABLE).components[STEP] : build_int(b, 1);
    /* A step of one cannot pass the end, so it cannot overflow. */
    bool is_unit_step =
        node_is_constant(step) && (step->bits == 1 || (scalar_is_signed(step->type) && step->bits == UINT64_MAX));
    Value next = value_new(b, state.type, state.type->component_count, state.components);
    next.components[COUNTER] = build_binary(b, is_unit_step ? OP_ADD : OP_STEP, state.components[COUNTER], step);
    return next;
}

static bool has_heterogeneous_items(const Type *tuple) {
    for (int i = 0; i < tuple->member_count; i++)
        if (tuple->members[i].type != tuple->members[0].type || tuple->members[i].type == type_string) return true;
    for (int i = 0; i < tuple->component_count; i++)
        if (tuple->component_types[i] == SCALAR_STATIC) return true;
    return tuple->member_count > 0 && type_is_tuple_or_dataclass(tuple->members[0].type) &&
           has_heterogeneous_items(tuple->members[0].type);
}

/* Lowers `*min_length` to the length of the shortest tuple in `type`. Returns whether any of them is heterogeneous. */
static bool analyse_tuples(const Type *type, int *min_length) {
    IterableKind kind = classify_iterable(type);
    if (kind == TUPLE && type->member_count < *min_length) *min_length = type->member_count;
    if (kind == TUPLE) return has_heterogeneous_items(type);
    bool is_heterogeneous = false;
    for (int i = 0; (kind == ZIP || kind == ENUMERATE || kind == REVERSED) && i < type->member_count; i++)
        is_heterogeneous |= analyse_tuples(type->members[i].type, min_length);
    return is_heterogeneous;
}

int get_unroll_count(Value state) {
    int min_length = MAX_COMPONENTS;
    const Type *type = get_member(state, ITERABLE).type;
    /* literal_unroll requests unrolling even if the items have one type, so that each is a constant. */
    bool is_heterogeneous = analyse_tuples(type, &min_length);
    return is_heterogeneous || (type->kind == TYPE_TUPLE && type->tag && !strcmp(type->tag, "$unrolled")) ? min_length
                                                                                                          : 0;
}

/* ---- Builtins that create iterables ---- */

static const Type *choose_range_type(const BuiltinCall *call, int count) {
    const Type *const choices[] = {type_int32, type_int64, type_uint64};
    const Type *types[3] = {0}, *candidates[9] = {0};
    bool may_be_negative = false;
    for (int i = 0; i < count; i++) {
        int64_t constant;
        types[i] = type_is_exact_integer(call->args[i].type) ? type_int64 : call->args[i].type;
        may_be_negative |= !scalar_is_unsigned(types[i]->scalar_type) &&
                           !(get_constant_integer(call->args[i], &constant) && constant >= 0);
        for (int row = 0; row < COUNT_OF(choices); row++) candidates[row * count + i] = choices[row];
    }
    const Type *type = choices[choose_overload(types, count, candidates, COUNT_OF(choices))];
    for (int i = 0; i < count; i++)
        if (types[i]->kind == TYPE_FLOAT) return type_int64;
    return type == type_uint64 && may_be_negative ? type_int64 : type;
}

static Value lower_range(Builder *b, const BuiltinCall *call) {
    int count = 0;
    for (; count < call->count && call->args[count].type; count++)
        if (!type_is_real(get_nominal_type(call->args[count].type))) return NO_VALUE;
    const Type *type = choose_range_type(call, count);
    Value members[] = {make_zero(b, type), NO_VALUE, value_from_node(b, build_constant(b, type->scalar_type, 1))};
    for (int i = 0; i < count; i++) {
        Value bound = type == type_int64 ? narrow_to_int64(b, call->args[i], OVERFLOW_RAISES) : call->args[i];
        members[count == 1 ? STOP : i] = value_from_node(b, convert_to_scalar(b, bound, type));
    }
    raise_if(b, build_binary(b, OP_EQ, members[STEP].components[0], build_constant(b, type->scalar_type, 0)),
             "ValueError", "range() arg 3 must not be zero", 0, NULL);
    return make_struct(b, "range", COUNT_OF(members), members);
}

static Value lower_prange(Builder *b, const BuiltinCall *call) {
    Value range = lower_range(b, call);
    if (range.type && get_options(b)->parallel)
        range.components[STOP] =
            build_intrinsic(b, INTRINSIC_PRANGE_STOP, range.components[STOP]->type, 1, &range.components[STOP]);
    return range;
}

static Value lower_enumerate(Builder *b, const BuiltinCall *call) {
    Value start = call->args[1].type ? call->args[1] : make_zero(b, type_int64);
    if (!type_is_integral(start.type)) return NO_VALUE;
    return make_struct(b, "enumerate", VALUES(require_iterable(b, call->args[0]), convert_value(b, start, type_int64)));
}

static Value lower_zip_or_reversed(Builder *b, const BuiltinCall *call) {
    Value *members = NEW_ARRAY(b->arena, Value, call->count);
    for (int i = 0; i < call->count; i++) members[i] = require_iterable(b, call->args[i]);
    if (call->builtin->int_data == REVERSED) {
        const char *const methods[] = {"__reversed__", "__getitem__", "__len__"};
        for (int i = 0; i < COUNT_OF(methods); i++) reject_special_method(b, call->args[0].type, methods[i]);
    }
    return make_struct(b, tags[call->builtin->int_data], call->count, members);
}

static Value lower_element_iterator(Builder *b, const BuiltinCall *call) {
    return call->args[0].type->kind == TYPE_ARRAY ? make_struct(b, tags[call->builtin->int_data], 1, call->args)
                                                  : NO_VALUE;
}

static Value lower_ndindex(Builder *b, const BuiltinCall *call) {
    int count = call->count;
    Value *extents = arena_copy(b->arena, call->args, (size_t)count * sizeof *extents);
    if (count == 1 && extents[0].type->kind == TYPE_TUPLE) extents = unpack_all_items(b, extents[0], &count);
    for (int i = 0; i < count; i++) {
        if (!type_is_integral(extents[i].type)) return NO_VALUE;
        extents[i] = value_from_node(b, build_binary(b, OP_MAX, saturate_to_int64(b, extents[i]), build_int(b, 0)));
    }
    return make_struct(b, "ndindex", count, extents);
}

static Value lower_literal_unroll(Builder *b, const BuiltinCall *call) {
    Value iterable = require_iterable(b, call->args[0]);
    if (iterable.type->kind != TYPE_TUPLE) return iterable;
    Type prototype = *iterable.type;
    prototype.tag = "$unrolled";
    iterable.type = type_intern(b->arena, &prototype);
    return iterable;
}

/* `int_data` is the default count. */
static Value lower_unroll_hint(Builder *b, const BuiltinCall *call) {
    int64_t count = call->builtin->int_data;
    if (call->count > 1 && is_given(call->args[1])) {
        count = require_integer(b, call->args[1], "the unroll count");
        if (count < 1 || count > INT32_MAX)
            throw_value_error(b, "the unroll count must be from 1 to %d, not %lld", INT32_MAX, (long long)count);
    }
    return make_struct(b, "$hinted",
                       VALUES(require_iterable(b, call->args[0]), value_from_node(b, build_int(b, count))));
}

/* ---- Builtins that consume iterables ---- */

static Value lower_len(Builder *b, const BuiltinCall *call) {
    const Type *type = call->args[0].type;
    return classify_iterable(type) == NOT_ITERABLE || is_iterator(type)
               ? NO_VALUE
               : value_from_node(b, get_length(b, call->args[0]));
}

static Value lower_is_nonempty(Builder *b, const BuiltinCall *call) {
    IterableKind kind = call->args[0].type ? classify_iterable(call->args[0].type) : NOT_ITERABLE;
    return kind == TUPLE || kind == RANGE
               ? value_from_node(b, build_convert(b, SCALAR_BOOL, get_length(b, call->args[0])))
               : NO_VALUE;
}

/* Indexes a range, or reads or assigns an item of array.flat. */
static Value lower_item(Builder *b, const BuiltinCall *call) {
    Value owner = call->args[0];
    IterableKind kind = classify_iterable(owner.type);
    bool is_store = call->count == 3;
    if ((kind != FLAT && (kind != RANGE || is_store)) || !type_is_integral(call->args[1].type)) return NO_VALUE;
    Node *index = wrap_and_check_index(b, call->args[1], get_length(b, owner));
    if (!is_store) return get_item(b, owner, index);
    Value array = get_member(owner, 0);
    require_writable(b, array);
    store_value(b, array.type->element, get_flat_address(b, array, index), array.type->is_unaligned, call->args[2]);
    return NONE_VALUE;
}

typedef Value (*CombineFunction)(Builder *b, const BuiltinCall *call, Value accumulator, Value item);

/* Folds the items from `start_index` onwards into `result`. */
static Value reduce_items(Builder *b, const BuiltinCall *call, Value iterable, int start_index, Value result,
                          CombineFunction combine) {
    if (classify_iterable(iterable.type) == TUPLE) {
        for (int i = start_index; i < iterable.type->member_count; i++)
            result = combine(b, call, result, get_member(iterable, i));
        return result;
    }
    /* The body is built first, to infer the accumulator's type. Its initial store is then inserted in the preheader. */
    Node *count = build_binary(b, OP_SUB, get_length(b, iterable), build_int(b, start_index));
    Block *preheader = b->block;
    LoopNest loops = build_loops(b, 1, &count);
    Value item = get_item(b, iterable, build_binary(b, OP_ADD, loops.indices[0], build_int(b, start_index)));
    const Type *type = combine(b, call, result, item).type;
    if (!type->size || type->kind == TYPE_RECORD || classify_conversion(result.type, type) == CONVERSION_NONE)
        throw_type_error(b, "%s() needs numbers, not %s", call->builtin->name, describe_value(b, item));
    Block *body = b->block;
    b->block = preheader;
    b->before = preheader->last;
    Node *slot = build_local(b, type->size, type->alignment);
    store_value(b, type, slot, false, result);
    b->block = body;
    b->before = NULL;
    store_value(b, type, slot, false, combine(b, call, load_value(b, type, slot, false), item));
    build_end_loops(b, &loops);
    return load_value(b, type, slot, false);
}

static Value combine_pair(Builder *b, const BuiltinCall *call, Value accumulator, Value item) {
    return call_builtin(b, call->builtin->string_data, VALUES(accumulator, item));
}

static Value combine_truth(Builder *b, const BuiltinCall *call, Value accumulator, Value item) {
    if (call->count == 2) item = call_builtin(b, "operator.eq", VALUES(item, call->args[1]));
    return value_from_node(
        b, build_binary(b, (Op)call->builtin->int_data, accumulator.components[0], convert_to_bool(b, item)));
}

/* Also implements math.prod. `string_data` is the operator, and `int_data` is the default start. */
static Value lower_sum(Builder *b, const BuiltinCall *call) {
    Value start = call->args[1].type ? call->args[1] : value_from_node(b, build_int(b, call->builtin->int_data));
    return reduce_items(b, call, require_iterable(b, call->args[0]), 0, start, combine_pair);
}

static Value lower_min_max(Builder *b, const BuiltinCall *call) {
    Value iterable = require_iterable(b, call->args[0]);
    Node *is_empty = build_binary(b, OP_EQ, get_length(b, iterable), build_int(b, 0));
    const char *message = arena_format(b->arena, "%s() argument is an empty sequence", call->builtin->name);
    if (node_is_constant(is_empty) && is_empty->bits) throw_type_error(b, "%s", message);
    raise_if(b, is_empty, "ValueError", message, 0, NULL);
    return reduce_items(b, call, iterable, 1, get_item(b, iterable, build_int(b, 0)), combine_pair);
}

/* Implements any, all and `in`. `int_data` is the Op that combines the results. */
static Value lower_search(Builder *b, const BuiltinCall *call) {
    Value iterable = call->args[0];
    if (classify_iterable(iterable.type) == NOT_ITERABLE || (call->count == 2 && type_is_string(iterable.type)))
        return NO_VALUE;
    if (call->count == 2 && classify_iterable(iterable.type) == ARRAY) iterable = make_struct(b, "flat", 1, &iterable);
    return reduce_items(b, call, iterable, 0, value_from_node(b, build_bool(b, call->builtin->int_data == OP_AND)),
                        combine_truth);
}

static Value lower_in_range(Builder *b, const BuiltinCall *call) {
    Value range = call->args[0], x = call->args[1];
    if (classify_iterable(range.type) != RANGE || !type_is_integral(x.type)) return NO_VALUE;
    Value distance = call_builtin(b, "operator.sub", VALUES(x, get_member(range, START)));
    Value parts = call_builtin(b, "divmod", VALUES(distance, get_member(range, STEP)));
    Node *index = build_convert(b, SCALAR_U64, parts.components[0]),
         *length = build_convert(b, SCALAR_U64, get_length(b, range));
    Node *is_on_step = build_unary(b, OP_NOT, convert_to_bool(b, get_member(parts, 1)));
    return value_from_node(b, build_binary(b, OP_AND, is_on_step, build_binary(b, OP_LT, index, length)));
}

const Builtin iteration_builtins[] = {
    {"range", "start, stop=, step=", lower_range},
    {"prange", "start, stop=, step=", lower_prange},
    {"enumerate", "iterable, start=", lower_enumerate},
    {"zip", "*iterables", lower_zip_or_reversed, NULL, ZIP},
    {"reversed", "sequence", lower_zip_or_reversed, NULL, REVERSED},
    {".flat", "self", lower_element_iterator, NULL, FLAT},
    {"numpy.ndenumerate", "arr", lower_element_iterator, NULL, NDENUMERATE},
    {"numpy.ndindex", "*shape", lower_ndindex},
    {"literal_unroll", "container", lower_literal_unroll,
     .doc = "Loop over a tuple with one copy of the body for each item."},
    {"cuda.unroll", "iterable, count=", lower_unroll_hint, NULL, UNROLL_FULLY,
     .doc =
         "`iterable`, with a hint that the GPU's compiler unroll the loop over it: fully, or by the factor `count`."},
    {"cuda.nounroll", "iterable", lower_unroll_hint, NULL, 1,
     .doc = "`iterable`, with a hint that the GPU's compiler not unroll the loop over it."},
    {"len", "obj", lower_len},
    {"bool", "x", lower_is_nonempty},
    {"operator.getitem", "a, b", lower_item},
    {"operator.setitem", "a, b, c", lower_item},
    {"sum", "iterable, start=", lower_sum, "operator.add"},
    {"math.prod", "iterable, start=", lower_sum, "operator.mul", 1},
    {"min", "iterable", lower_min_max, "min"},
    {"max", "iterable", lower_min_max, "max"},
    {"any", "iterable", lower_search, NULL, OP_OR},
    {"all", "iterable", lower_search, NULL, OP_AND},
    {"operator.contains", "a, b", lower_in_range},
    {"operator.contains", "a, b", lower_search, NULL, OP_OR},
    {0},
};
