/* Tuples, named tuples and lists. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/builtins/python/slices.h"
#include "compiler/frontend/builtins/python/strings.h"
#include "compiler/frontend/values/bounds.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/memory.h"

#include <string.h>

enum { MAX_SELECTED_CONSTANTS = 16 }; /* A run-time index into more constants than this loads from a table. */

static bool is_tuple(Value value) { return value.type->kind == TYPE_TUPLE; }

static Value convert_to_list(Builder *b, Value tuple) {
    tuple.type = get_list_type(b->arena, tuple.type);
    return tuple;
}

/* A list of `items` if `source` is a list, and otherwise a plain tuple. */
static Value make_sequence_like(Builder *b, Value source, int count, const Value *items) {
    Value tuple = make_tuple(b, count, items);
    return type_is_list(source.type) ? convert_to_list(b, tuple) : tuple;
}

/* ---- Indexing ---- */

static bool is_callable(Value value) {
    const ConstantInfo *info = get_constant_info(value);
    if (info) return info->kind == CONSTANT_OTHER ? info->function != NULL : info->kind != CONSTANT_ELLIPSIS;
    return type_is_struct(value.type, "$closure") || type_is_struct(value.type, "$method") ||
           type_is_struct(value.type, "$choice") || value.type->kind == TYPE_DATACLASS;
}

static bool has_only_callables(Value tuple) {
    for (int i = 0; i < tuple.type->member_count; i++)
        if (!is_callable(get_member(tuple, i))) return false;
    return tuple.type->member_count > 0;
}

/* Component `component` of items[index], from a table. Returns NULL unless it is a constant in every item. */
static Node *load_from_table(Builder *b, int count, const Value *items, int component, Node *index) {
    ScalarType type = items[0].components[component]->type;
    size_t size = (size_t)get_scalar_size(type);
    char *table = NEW_ARRAY(b->arena, char, (size_t)count *size);
    for (int i = 0; i < count; i++) {
        const Node *node = items[i].components[component];
        if (!node_is_constant(node)) return NULL;
        memcpy(table + (size_t)i * size, &node->bits, size);
    }
    /* Without bounds checks, any index must still give an item, as the selects do. */
    Node *last = build_constant(b, SCALAR_U64, (uint64_t)count - 1);
    index = build_convert(b, SCALAR_I64, build_binary(b, OP_MIN, build_convert(b, SCALAR_U64, index), last));
    Node *address = intern_constant_data(b, table, (size_t)count * size);
    return build_load(b, type, build_offset(b, address, index, build_int(b, (int64_t)size)));
}

static Node *select_component(Builder *b, int count, const Value *items, int component, Node *index) {
    Node *selected = items[count - 1].components[component];
    bool is_uniform = true;
    for (int i = 0; i < count; i++) is_uniform &= items[i].components[component] == selected;
    if (is_uniform) return selected;
    Node *loaded = count > MAX_SELECTED_CONSTANTS ? load_from_table(b, count, items, component, index) : NULL;
    if (loaded) return loaded;
    for (int i = count - 2; i >= 0; i--)
        selected =
            build_select(b, build_binary(b, OP_EQ, index, build_int(b, i)), items[i].components[component], selected);
    return selected;
}

/* A run-time `index` selects among the items, whose types must then unify, or which must all be callable. */
static Value select_item(Builder *b, Value tuple, Value index) {
    int count = tuple.type->member_count;
    const Type *type = count ? type_undefined : NULL;
    for (int i = 0; type && i < count; i++) type = type_unify(b->arena, type, tuple.type->members[i].type);
    for (int i = 0; type && i < count; i++)
        if (!type_is_number(type) && classify_conversion(tuple.type->members[i].type, type) > CONVERSION_SAFE)
            type = NULL;
    for (int i = 0; type && i < type->component_count; i++)
        if (type->component_types[i] == SCALAR_STATIC) type = NULL;
    if (!type && !has_only_callables(tuple))
        require_integer(b, index, arena_format(b->arena, "the index of %s", tuple.type->name));

    Node *unwrapped = saturate_to_int64(b, index), *extent = build_int(b, count),
         *wrapped = build_binary(b, OP_WRAP, unwrapped, extent);
    if (get_options(b)->debug)
        raise_if(b, build_binary(b, OP_LE, build_convert(b, SCALAR_U64, extent), build_convert(b, SCALAR_U64, wrapped)),
                 "IndexError", "tuple index out of range", 0, NULL);
    else
        add_bounds_check(b, wrapped, extent, "tuple index out of range", 0, NULL);
    if (!type) {
        /* A constant index would give the function itself, and the type of its own result. */
        get_lowering_context(b)->prefers_constants = true;
        return make_struct(b, "$choice", VALUES(value_from_node(b, wrapped), tuple));
    }
    Value *items = list_members(b, tuple);
    for (int i = 0; i < count; i++) items[i] = convert_value(b, items[i], type);
    Value item = {type, NEW_ARRAY(b->arena, Node *, type->component_count), tuple.is_strong};
    for (int i = 0; i < type->component_count; i++) item.components[i] = select_component(b, count, items, i, wrapped);
    return item;
}

static Value slice_tuple(Builder *b, Value tuple, Value slice) {
    SliceRange range = resolve_slice(b, slice, build_int(b, tuple.type->member_count));
    int64_t start = require_integer(b, value_from_node(b, range.start), "the start of a tuple's slice");
    int64_t step = require_integer(b, value_from_node(b, range.step), "the step of a tuple's slice");
    int count = (int)require_integer(b, value_from_node(b, range.length), "the stop of a tuple's slice");
    Value *items = NEW_ARRAY(b->arena, Value, count);
    for (int i = 0; i < count; i++) items[i] = get_member(tuple, (int)(start + i * step));
    return make_sequence_like(b, tuple, count, items);
}

static Value lower_getitem(Builder *b, const BuiltinCall *call) {
    Value tuple = call->args[0], index = call->args[1];
    if (!is_tuple(tuple)) return NO_VALUE;
    if (is_slice(index.type)) return slice_tuple(b, tuple, index);
    if (!type_is_integral(index.type)) return NO_VALUE;
    int64_t constant_index, count = tuple.type->member_count;
    if (!get_constant_integer(index, &constant_index)) return select_item(b, tuple, index);
    if (constant_index < -count || constant_index >= count)
        throw_type_error(b, "tuple index out of range: %s has no item %lld", tuple.type->name,
                         (long long)constant_index);
    return get_member(tuple, (int)(constant_index < 0 ? constant_index + count : constant_index));
}

/* ---- Other operations ---- */

static Value reject_list_mutation(Builder *b, const BuiltinCall *call) {
    if (!type_is_list(call->args[0].type)) return NO_VALUE;
    throw_unsupported(
        b, "lists cannot be built up or changed in kernels\nUse a tuple for fixed values, or a cuda.local.array.");
}

static Value lower_setitem(Builder *b, const BuiltinCall *call) {
    reject_list_mutation(b, call);
    if (is_tuple(call->args[0]))
        throw_type_error(b, "a tuple's items cannot be assigned\nUse cuda.local.array for values that change.");
    return NO_VALUE;
}

static Value concatenate_tuples(Builder *b, int count, const Value *tuples, int64_t repeat_count) {
    LIST(Value) items = {0};
    for (int64_t repeat = 0; repeat < repeat_count && repeat <= MAX_COMPONENTS && items.count <= MAX_COMPONENTS;
         repeat++)
        for (int t = 0; t < count; t++)
            for (int i = 0; i < tuples[t].type->member_count; i++) PUSH(b->arena, items, get_member(tuples[t], i));
    return make_sequence_like(b, tuples[0], items.count, items.items);
}

static bool is_same_sequence_class(Value x, Value y) {
    return is_tuple(x) && is_tuple(y) && type_is_list(x.type) == type_is_list(y.type);
}

static Value lower_add(Builder *b, const BuiltinCall *call) {
    return is_same_sequence_class(call->args[0], call->args[1]) ? concatenate_tuples(b, 2, call->args, 1) : NO_VALUE;
}

static Value lower_repeat(Builder *b, const BuiltinCall *call) {
    Value tuple = call->args[!is_tuple(call->args[0])], repeat_count = call->args[is_tuple(call->args[0])];
    if (!is_tuple(tuple) || !type_is_integral(repeat_count.type)) return NO_VALUE;
    return concatenate_tuples(b, 1, &tuple, require_integer(b, repeat_count, "the number of a tuple's repeats"));
}

/* Lexicographic order: the first pair of unequal items decides, and otherwise the lengths do. */
static Value lower_compare(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0], y = call->args[1];
    if (!is_tuple(x) || !is_tuple(y)) return NO_VALUE;
    if (!is_same_sequence_class(x, y)) /* A list never equals a tuple, and the two have no order. */
        return call->builtin->int_data ? value_from_node(b, build_bool(b, call->builtin->int_data == OP_NE)) : NO_VALUE;
    int x_count = x.type->member_count, y_count = y.type->member_count;
    const char *name = call->builtin->name;
    Node *result = convert_to_bool(
        b, call_builtin(b, name,
                        VALUES(value_from_node(b, build_int(b, x_count)), value_from_node(b, build_int(b, y_count)))));
    for (int i = (x_count < y_count ? x_count : y_count) - 1; i >= 0; i--) {
        Value pair[] = {get_member(x, i), get_member(y, i)};
        Node *is_equal = convert_to_bool(b, call_builtin(b, "operator.eq", 2, pair));
        Node *if_different = call->builtin->int_data ? build_bool(b, call->builtin->int_data == OP_NE)
                                                     : convert_to_bool(b, call_builtin(b, name, 2, pair));
        result = build_select(b, is_equal, result, if_different);
    }
    return value_from_node(b, result);
}

/* min and max of values that are not numbers. `string_data` is the comparison by which a later value wins. */
static Value lower_min_max(Builder *b, const BuiltinCall *call) {
    const Type *type = call->count > 1 ? type_undefined : NULL;
    for (int i = 0; type && i < call->count; i++) {
        const Type *item = call->args[i].type;
        if (!type_is_tuple_or_dataclass(item) && !type_is_string(item)) return NO_VALUE;
        type = type_unify(b->arena, type, item);
    }
    if (!type) return NO_VALUE;
    Value best = convert_value(b, call->args[0], type);
    for (int i = 1; i < call->count; i++) {
        Node *is_better = convert_to_bool(b, CALL(b, call->builtin->string_data, call->args[i], best));
        best = value_select(b, is_better, convert_value(b, call->args[i], type), best);
    }
    return best;
}

static Value lower_index(Builder *b, const BuiltinCall *call) {
    Value tuple = call->args[0];
    if (!is_tuple(tuple)) return NO_VALUE;
    Node *index = build_int(b, -1);
    for (int i = tuple.type->member_count - 1; i >= 0; i--)
        index = build_select(
            b, convert_to_bool(b, call_builtin(b, "operator.eq", VALUES(get_member(tuple, i), call->args[1]))),
            build_int(b, i), index);
    raise_if(b, build_binary(b, OP_LT, index, build_int(b, 0)), "ValueError", "tuple.index(x): x not in tuple", 0,
             NULL);
    return value_from_node(b, index);
}

static Value lower_tuple(Builder *b, const BuiltinCall *call) {
    int count = 0;
    const Value *items = call->args[0].type ? unpack_all_items(b, call->args[0], &count) : NULL;
    return make_tuple(b, count, items);
}

static Value lower_list(Builder *b, const BuiltinCall *call) { return convert_to_list(b, call->args[0]); }

const Builtin tuple_builtins[] = {
    {"operator.getitem", "a, b", lower_getitem},
    {"operator.setitem", "a, b, c", lower_setitem},
    {"operator.add", "a, b", lower_add},
    {"operator.mul", "a, b", lower_repeat},
    {"operator.eq", "a, b", lower_compare, NULL, OP_EQ},
    {"operator.ne", "a, b", lower_compare, NULL, OP_NE},
    {"operator.lt", "a, b", lower_compare},
    {"operator.le", "a, b", lower_compare},
    {"operator.gt", "a, b", lower_compare},
    {"operator.ge", "a, b", lower_compare},
    {".index()", "self, value", lower_index},
    {"min", "*values", lower_min_max, "operator.lt"},
    {"max", "*values", lower_min_max, "operator.gt"},
    {"tuple", "iterable=", lower_tuple},
    {"$list", "tuple", lower_list},
    {"operator.iadd", "a, b", reject_list_mutation},
    {"operator.imul", "a, b", reject_list_mutation},
    {".append", "self", reject_list_mutation},
    {".clear", "self", reject_list_mutation},
    {".extend", "self", reject_list_mutation},
    {".insert", "self", reject_list_mutation},
    {".pop", "self", reject_list_mutation},
    {".remove", "self", reject_list_mutation},
    {".reverse", "self", reject_list_mutation},
    {".sort", "self", reject_list_mutation},
    {0},
};
