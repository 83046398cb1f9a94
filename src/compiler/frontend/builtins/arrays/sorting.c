/* Sorting and medians.
 *
 * Items are compared by integer keys. The keys' order is total, so every algorithm here gives the same bits, and a
 * specialisation may choose among them. As in NumPy, NaN and NaT sort last. */
#include "compiler/frontend/builtins/arrays/reductions.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/fusion.h"
#include "compiler/frontend/values/memory.h"
#include "compiler/frontend/values/temporary_arrays.h"
#include "compiler/ir/bits.h"
#include "compiler/ir/interval.h"

#include <math.h>

enum { MAX_NETWORK_LENGTH = MAX_UNROLLED_EXTENT };

static Node *add_constant(Builder *b, Node *x, int64_t constant) {
    return build_binary(b, OP_ADD, x, build_int(b, constant));
}

static void store_item(Builder *b, Value array, Node *index, Value item) {
    store_value(b, array.type->element, get_element_address(b, array, &index), array.type->is_unaligned, item);
}

/* ---- Keys ---- */

static Node *get_lowest_key(Builder *b, ScalarType key_type) {
    return build_constant(b, key_type, (uint64_t)get_type_range(key_type).low);
}

/* Maps the bits of a float to a signed integer with the same order, and back. */
static Node *flip_negative_bits(Builder *b, Node *bits) {
    Node *magnitude_mask = build_unary(b, OP_NOT, get_lowest_key(b, bits->type));
    Node *sign_mask =
        build_binary(b, OP_SHR, bits, build_constant(b, bits->type, 8 * (uint64_t)get_scalar_size(bits->type) - 1));
    return build_binary(b, OP_XOR, bits, build_binary(b, OP_AND, sign_mask, magnitude_mask));
}

/* The number of bit patterns below the least value: NaT, or the negative NaNs. Subtracting it wraps them to the top. */
static Node *count_patterns_below(Builder *b, const Type *type, ScalarType key_type) {
    if (type_is_time(type)) return build_int(b, 1);
    double least_value = type == type_fp8_e4m3 ? -get_max_finite(SCALAR_E4M3) : -HUGE_VAL;
    Node *least = flip_negative_bits(b, build_bitcast(b, key_type, build_real(b, type->scalar_type, least_value)));
    return build_binary(b, OP_SUB, least, get_lowest_key(b, key_type));
}

static Node *encode_key(Builder *b, Value item) {
    if (type_is_integral(item.type)) return convert_to_scalar(b, item, item.type == type_bool ? type_uint8 : item.type);
    Node *bits = build_bitcast(b, get_integer_scalar((int)item.type->size, true), item.components[0]);
    if (item.type->kind == TYPE_FLOAT) bits = flip_negative_bits(b, bits);
    return build_binary(b, OP_SUB, bits, count_patterns_below(b, item.type, bits->type));
}

static Value decode_key(Builder *b, Node *key, const Type *type) {
    if (type_is_integral(type)) return convert_value(b, value_from_node(b, key), type);
    Node *bits = build_binary(b, OP_ADD, key, count_patterns_below(b, type, key->type));
    if (type->kind == TYPE_FLOAT) bits = flip_negative_bits(b, bits);
    return value_new(b, type, NODES(build_bitcast(b, type->scalar_type, bits)));
}

static Value encode_element(Builder *b, const ArrayExpression *expression, Value *elements) {
    (void)expression;
    return value_from_node(b, encode_key(b, elements[0]));
}

static Value decode_element(Builder *b, const ArrayExpression *expression, Value *elements) {
    return decode_key(b, elements[0].components[0], expression->context);
}

static const ArrayExpression *get_keys(Builder *b, const ArrayExpression *items) {
    return make_elementwise_expression(b, encode_element, NULL, 1, &items);
}

/* ---- Sorting an array of one dimension ---- */

/* Returns the at most MAX_NETWORK_LENGTH `keys` as a sorted array of one dimension, by Batcher's odd-even merge sort.
 * Its indices are constants. It sorts a shorter array if each comparison beyond the end is omitted. */
static Value sort_by_network(Builder *b, const ArrayExpression *keys) {
    Value copy = make_bounded_array(b, keys->element, keys->shape, MAX_NETWORK_LENGTH);
    store_expression(b, copy, keys);
    Node *length = get_shape_size(b, keys->shape);
    Value array = array_new(b, get_array_type(b->arena, keys->element, 1, 'C'), get_array_data(copy), &length, NULL);
    int count = node_is_constant(length) ? (int)length->bits : MAX_NETWORK_LENGTH;
    for (int run = 1; run < count; run *= 2)
        for (int gap = run; gap; gap /= 2)
            for (int low = 0; low + gap < count; low++) {
                bool is_in_one_merge = low / (2 * run) == (low + gap) / (2 * run);
                if (!is_in_one_merge || (low / gap % 2 == 1) == (gap == run)) continue;
                Node *low_index = build_int(b, low), *high_index = build_int(b, low + gap);
                IfBlocks if_blocks = build_if(b, build_binary(b, OP_LT, high_index, length));
                Node *x = load_element(b, array, &low_index).components[0];
                Node *y = load_element(b, array, &high_index).components[0];
                store_item(b, array, low_index, value_from_node(b, build_binary(b, OP_MIN, x, y)));
                store_item(b, array, high_index, value_from_node(b, build_binary(b, OP_MAX, x, y)));
                build_end_if(b, &if_blocks);
            }
    return array;
}

static Node *is_less_item(Builder *b, Value x, Value y) {
    Node *x_key = encode_key(b, x);
    return build_binary(b, OP_LT, x_key, encode_key(b, y));
}

/* Moves the item at `start` down the max-heap array[:end], to where it is no less than its children. */
static void sift_down(Builder *b, Value array, Node *start, Node *end) {
    Accumulator parent = make_accumulator(b, value_from_node(b, start));
    LoopNest levels = build_loops(b, NODES(CALL(b, ".bit_length()", value_from_node(b, end)).components[0]));
    Node *parent_index = load_accumulator(b, parent).components[0];
    Node *left = add_constant(b, build_binary(b, OP_MUL, parent_index, build_int(b, 2)), 1);
    IfBlocks if_has_child = build_if(b, build_binary(b, OP_LT, left, end));
    Node *right = build_binary(b, OP_MIN, add_constant(b, left, 1), add_constant(b, end, -1));
    Value left_item = load_element(b, array, &left), right_item = load_element(b, array, &right);
    Node *prefers_right = is_less_item(b, left_item, right_item),
         *child_index = build_select(b, prefers_right, right, left);
    Value child_item = value_select(b, prefers_right, right_item, left_item);
    Value parent_item = load_element(b, array, &parent_index);
    Node *exchanges = is_less_item(b, parent_item, child_item);
    store_item(b, array, parent_index, value_select(b, exchanges, child_item, parent_item));
    store_item(b, array, child_index, value_select(b, exchanges, parent_item, child_item));
    store_accumulator(b, parent, value_from_node(b, build_select(b, exchanges, child_index, end)));
    build_end_if(b, &if_has_child);
    build_end_loops(b, &levels);
}

static void sort_by_heap(Builder *b, Value array) {
    Node *length = get_array_shape(array)[0], *zero = build_int(b, 0);
    Node *parent_count = build_binary(b, OP_SHR, length, build_int(b, 1));
    LoopNest parents = build_loops(b, 1, &parent_count);
    sift_down(b, array, build_binary(b, OP_SUB, add_constant(b, parent_count, -1), parents.indices[0]), length);
    build_end_loops(b, &parents);
    Node *last = add_constant(b, length, -1);
    LoopNest removals = build_loops(b, 1, &last);
    Node *end = build_binary(b, OP_SUB, last, removals.indices[0]);
    Value greatest = load_element(b, array, &zero);
    store_item(b, array, zero, load_element(b, array, &end));
    store_item(b, array, end, greatest);
    sift_down(b, array, zero, end);
    build_end_loops(b, &removals);
}

static void sort_in_place(Builder *b, Value array) {
    Node *is_small = is_small_constant(b, get_array_shape(array)[0], MAX_NETWORK_LENGTH);
    IfBlocks if_blocks = build_if(b, is_small);
    if (is_small != build_bool(b, false)) {
        const ArrayExpression *keys =
            make_leaf_expression(b, sort_by_network(b, get_keys(b, make_leaf_expression(b, array))));
        store_expression(b, array, make_elementwise_expression(b, decode_element, array.type->element, 1, &keys));
    }
    build_else(b, &if_blocks);
    if (is_small != build_bool(b, true)) sort_by_heap(b, array);
    build_end_if(b, &if_blocks);
}

static bool is_sortable(const Type *type) { return type_is_real(type) || type_is_time(type); }

/* `int_data` is true for numpy.sort, which sorts a copy, and flattens it if the axis is None. */
static Value lower_sort(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0], axis = call->args[1].type ? call->args[1] : value_from_node(b, build_int(b, -1));
    bool sorts_copy = call->builtin->int_data;
    if (sorts_copy) array = try_builtin(b, "numpy.copy", 1, &array);
    if (!array.type || array.type->kind != TYPE_ARRAY || !is_sortable(array.type->element)) return NO_VALUE;
    if (sorts_copy && axis.type == type_none) array = CALL(b, ".ravel()", array), axis = make_zero(b, type_int64);
    require_writable(b, array);
    Value lanes = CALL(b, "numpy.swapaxes", array, axis, value_from_node(b, build_int(b, -1)));
    LoopNest loops = build_array_loops(b, (ArrayShape){lanes.type->ndim - 1, get_array_shape(lanes)});
    for (int i = 0; i < loops.ndim; i++) lanes = get_array_row(b, lanes, loops.indices[i]);
    sort_in_place(b, lanes);
    build_end_loops(b, &loops);
    return sorts_copy ? array : NONE_VALUE;
}

/* ---- Selection without storage. A key's rank is its index in sorted order. ---- */

/* Whether the key of `rank` is at least `candidate`. */
static Node *is_lower_bound(Builder *b, const ArrayExpression *keys, Node *rank, Node *candidate) {
    Accumulator count = make_accumulator(b, make_zero(b, type_int64));
    LoopNest items = build_array_loops(b, keys->shape);
    Node *is_less = build_binary(b, OP_LT, evaluate_element(b, keys, items.indices).components[0], candidate);
    Node *sum =
        build_binary(b, OP_ADD, load_accumulator(b, count).components[0], build_convert(b, SCALAR_I64, is_less));
    store_accumulator(b, count, value_from_node(b, sum));
    build_end_loops(b, &items);
    return build_binary(b, OP_LE, load_accumulator(b, count).components[0], rank);
}

/* Raises `bound` to `candidate` if that is greater, and `condition` is true. */
static void raise_bound_if(Builder *b, Node *condition, Accumulator bound, Node *candidate) {
    Node *old = load_accumulator(b, bound).components[0];
    store_accumulator(b, bound,
                      value_from_node(b, build_select(b, condition, build_binary(b, OP_MAX, old, candidate), old)));
}

/* Finds the greatest lower bound, with a pass over `keys` for each key or for each bit, whichever is fewer. */
static Node *select_key(Builder *b, const ArrayExpression *keys, Node *rank) {
    ScalarType key_type = keys->element->scalar_type;
    int64_t bit_count = 8 * (int64_t)keys->element->size;
    Accumulator bound = make_accumulator(b, value_from_node(b, get_lowest_key(b, key_type)));
    IfBlocks if_few = build_if(b, is_size_at_most(b, keys->shape, bit_count));
    LoopNest items = build_array_loops(b, keys->shape);
    Node *candidate = evaluate_element(b, keys, items.indices).components[0];
    raise_bound_if(b, is_lower_bound(b, keys, rank, candidate), bound, candidate);
    build_end_loops(b, &items);
    build_else(b, &if_few);
    LoopNest bits = build_loops(b, NODES(build_int(b, bit_count)));
    Node *shift = build_convert(b, key_type, build_binary(b, OP_SUB, build_int(b, bit_count - 1), bits.indices[0]));
    Node *bit = build_binary(b, OP_SHL, build_constant(b, key_type, 1), shift);
    candidate = build_binary(b, OP_XOR, load_accumulator(b, bound).components[0], bit);
    raise_bound_if(b, is_lower_bound(b, keys, rank, candidate), bound, candidate);
    build_end_loops(b, &bits);
    build_end_if(b, &if_few);
    return load_accumulator(b, bound).components[0];
}

/* ---- Medians ---- */

enum { LOW_MIDDLE, HIGH_MIDDLE, GREATEST, RANK_COUNT }; /* A median depends on the keys of these ranks. */

static Value find_keys_by_sorting(Builder *b, const ArrayExpression *keys, Node *const *ranks) {
    Value sorted = sort_by_network(b, keys), found[RANK_COUNT];
    for (int i = 0; i < RANK_COUNT; i++) found[i] = load_element(b, sorted, &ranks[i]);
    return make_tuple(b, RANK_COUNT, found);
}

static Value find_keys_by_selection(Builder *b, const ArrayExpression *keys, Node *const *ranks) {
    Node *low = select_key(b, keys, ranks[LOW_MIDDLE]);
    IfBlocks if_even = build_if(b, build_binary(b, OP_NE, ranks[LOW_MIDDLE], ranks[HIGH_MIDDLE]));
    Node *high = select_key(b, keys, ranks[HIGH_MIDDLE]);
    build_end_if(b, &if_even);
    high = build_if_result(b, high, low);
    Accumulator greatest = make_accumulator(b, value_from_node(b, high));
    LoopNest items = build_array_loops(b, keys->shape);
    raise_bound_if(b, build_bool(b, true), greatest, evaluate_element(b, keys, items.indices).components[0]);
    build_end_loops(b, &items);
    Value greatest_key = load_accumulator(b, greatest);
    return make_tuple(b, VALUES(value_from_node(b, low), value_from_node(b, high), greatest_key));
}

/* `source` is not empty. The result is a `type`. */
static Node *compute_median(Builder *b, const ArrayExpression *source, const Type *type) {
    const ArrayExpression *keys = get_keys(b, source);
    Node *size = get_shape_size(b, source->shape), *last = add_constant(b, size, -1), *items[RANK_COUNT];
    Node *ranks[RANK_COUNT] = {build_binary(b, OP_SHR, last, build_int(b, 1)), NULL, last};
    ranks[HIGH_MIDDLE] = build_binary(b, OP_SHR, size, build_int(b, 1));
    Node *is_small = is_small_constant(b, size, MAX_NETWORK_LENGTH);
    Value found;
    if (node_is_constant(is_small)) {
        found = (is_small->bits ? find_keys_by_sorting : find_keys_by_selection)(b, keys, ranks);
    } else {
        IfBlocks if_small = build_if(b, is_small);
        Value sorted = find_keys_by_sorting(b, keys, ranks);
        build_else(b, &if_small);
        Value selected = find_keys_by_selection(b, keys, ranks);
        build_end_if(b, &if_small);
        found = merge_if_values(b, sorted, selected);
    }
    for (int i = 0; i < RANK_COUNT; i++)
        items[i] = convert_to_scalar(b, decode_key(b, found.components[i], source->element), type);
    Node *sum = build_binary(b, OP_ADD, items[LOW_MIDDLE], items[HIGH_MIDDLE]);
    Node *mean = build_binary(b, OP_DIV, sum, build_real(b, type->scalar_type, 2));
    Node *median =
        build_select(b, build_binary(b, OP_EQ, ranks[LOW_MIDDLE], ranks[HIGH_MIDDLE]), items[LOW_MIDDLE], mean);
    if (source->element->kind != TYPE_FLOAT) return median;
    return build_select(b, build_is_nan(b, items[GREATEST]), items[GREATEST], median);
}

/* As in NumPy, the median of an empty array is NaN. */
static Value reduce_median(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    (void)call;
    const Type *element = source->element;
    const Type *type = element->kind == TYPE_FLOAT && element != type_float64 ? type_float32 : type_float64;
    IfBlocks if_nonempty = build_if(b, build_binary(b, OP_LT, build_int(b, 0), get_shape_size(b, source->shape)));
    Node *median = compute_median(b, source, type);
    build_end_if(b, &if_nonempty);
    median = build_if_result(b, median, build_real(b, type->scalar_type, NAN));
    return convert_value(b, value_from_node(b, median), type_is_narrow_float(element) ? element : type);
}

static Value lower_median(Builder *b, const BuiltinCall *call) {
    const ArrayExpression *source = get_expression(b, call->args[0]);
    if (!type_is_real(source->element)) return NO_VALUE;
    if (source->is_costly) source = prefer_stored(b, source);
    return materialise_expression(
        b, make_reduction_expression(b, call, source, call->args[1], call->args[2], reduce_median));
}

const Builtin sorting_builtins[] = {
    {".sort()", "self, axis=", lower_sort},
    {"numpy.sort", "a, axis=", lower_sort, NULL, true},
    {"numpy.median", "a, axis=, keepdims=", lower_median},
    {0},
};
