/* NumPy's reductions. The calling thread visits every element, in C order. */
#include "compiler/frontend/builtins/arrays/reductions.h"

#include "compiler/frontend/builtins/arrays/summation.h"
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/fusion.h"
#include "compiler/frontend/values/temporary_arrays.h"

/* A row's `int_data` has these flags, and a ReductionKind. */
enum { SKIPS_NAN = 1 << 8, TAKES_ROOT = 1 << 9, STARTS_AT_ONE = 1 << 10, KIND_MASK = SKIPS_NAN - 1 };

/* ---- Axes ---- */

typedef struct AxisReduction {
    ReductionFunction reduce;
    BuiltinCall call;
    uint64_t axes; /* A bit for each axis that is reduced. */
    bool keeps_axes;
} AxisReduction;

static uint64_t require_axes(Builder *b, Value axis, int ndim) {
    if (!is_given(axis)) return ndim ? UINT64_MAX >> (MAX_DIMENSIONS - ndim) : 0;
    int count = 1;
    const Value *items = axis.type->kind == TYPE_TUPLE ? unpack_all_items(b, axis, &count) : &axis;
    uint64_t axes = 0;
    for (int i = 0; i < count; i++) {
        uint64_t bit = 1ULL << require_axis(b, items[i], ndim);
        if (axes & bit) throw_value_error(b, "duplicate value in 'axis'");
        axes |= bit;
    }
    return axes;
}

Value apply_reduction(Builder *b, const BuiltinCall *call, const ArrayExpression *source, ReductionFunction reduce) {
    ArrayShape bounds = get_shape_bounds(b, source->shape);
    Node *is_whole = build_bool(b, true);
    for (int axis = 0; axis < bounds.ndim; axis++) {
        Node *bound = bounds.extents[axis];
        if (bound != source->shape.extents[axis] && bound->bits > MAX_UNROLLED_EXTENT) return reduce(b, call, source);
        is_whole = build_binary(b, OP_AND, is_whole, build_binary(b, OP_EQ, source->shape.extents[axis], bound));
    }
    if (node_is_constant(is_whole)) return reduce(b, call, source);
    IfBlocks if_blocks = build_if(b, is_whole);
    Value whole_result = reduce(b, call, replace_shape(b, source, bounds));
    build_else(b, &if_blocks);
    Value partial_result = reduce(b, call, source);
    build_end_if(b, &if_blocks);
    return merge_if_values(b, whole_result, partial_result);
}

static Value compute_reduced_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    const AxisReduction *reduction = expression->context;
    const ArrayExpression *source = expression->operands[0];
    Node *fixed_indices[MAX_DIMENSIONS];
    for (int axis = 0; axis < source->shape.ndim; axis++) {
        bool is_reduced = reduction->axes >> axis & 1;
        fixed_indices[axis] = is_reduced ? NULL : *indices;
        indices += !is_reduced || reduction->keeps_axes;
    }
    return apply_reduction(b, &reduction->call, select_subexpression(b, source, fixed_indices), reduction->reduce);
}

const ArrayExpression *make_reduction_expression(Builder *b, const BuiltinCall *call, const ArrayExpression *source,
                                                 Value axis, Value keepdims, ReductionFunction reduce) {
    AxisReduction reduction = {reduce, *call, require_axes(b, axis, source->shape.ndim),
                               is_given(keepdims) && require_integer(b, keepdims, "keepdims")};
    Node *extents[MAX_DIMENSIONS];
    int ndim = 0;
    for (int i = 0; i < source->shape.ndim; i++) {
        bool is_reduced = reduction.axes >> i & 1;
        if (!is_reduced || reduction.keeps_axes)
            extents[ndim++] = is_reduced ? build_int(b, 1) : source->shape.extents[i];
    }
    return make_indexed_expression(b, (ArrayExpression){.shape = {ndim, extents},
                                                        .compute = compute_reduced_element,
                                                        .context = arena_copy(b->arena, &reduction, sizeof reduction),
                                                        .operand_count = 1,
                                                        .operands = &source,
                                                        .is_costly = true});
}

/* ---- Loops ---- */

/* A loop over the elements of an array. A scalar is treated as an array of one element. */
typedef struct ElementLoop {
    LoopNest loops;
    Value item;
    IfBlocks if_not_nan;
    bool skips_nan;
} ElementLoop;

static ElementLoop begin_element_loop(Builder *b, const ArrayExpression *source, int flags) {
    ElementLoop loop = {build_array_loops(b, source->shape), .skips_nan = flags & SKIPS_NAN};
    loop.item = evaluate_element(b, source, loop.loops.indices);
    if (loop.skips_nan)
        loop.if_not_nan = build_if(b, build_unary(b, OP_NOT, CALL(b, "numpy.isnan", loop.item).components[0]));
    return loop;
}

static void end_element_loop(Builder *b, ElementLoop *loop) {
    if (loop->skips_nan) build_end_if(b, &loop->if_not_nan);
    build_end_loops(b, &loop->loops);
}

static Value reduce_elements(Builder *b, const ArrayExpression *source, const char *operator, Value initial,
                             int flags) {
    Accumulator total = make_accumulator(b, initial);
    ElementLoop loop = begin_element_loop(b, source, flags);
    store_accumulator(b, total, CALL(b, operator, load_accumulator(b, total), convert_value(b, loop.item, total.type)));
    end_element_loop(b, &loop);
    return load_accumulator(b, total);
}

/* ---- Sums ---- */

static void accumulate_sum(Builder *b, Accumulator total, Value term) {
    store_accumulator(b, total, CALL(b, "operator.add", load_accumulator(b, total), term));
}

static Value replace_nan_with_zero(Builder *b, const ArrayExpression *expression, Value *elements) {
    (void)expression;
    return value_select(b, CALL(b, "numpy.isnan", elements[0]).components[0], make_zero(b, elements[0].type),
                        elements[0]);
}

/* A product has STARTS_AT_ONE in `int_data`. */
static Value reduce_sum_or_product(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    const Type *type = type_is_narrow_float(source->element) ? source->element : get_accumulator_type(source->element);
    if (is_given(call->args[2])) type = require_type(b, call->args[2], "the dtype");
    int flags = call->builtin->int_data;
    if (flags & STARTS_AT_ONE)
        return convert_value(
            b, reduce_elements(b, source, "operator.mul", make_real(b, get_accumulator_type(type), 1), flags), type);
    if (flags & SKIPS_NAN) source = make_elementwise_expression(b, replace_nan_with_zero, NULL, 1, &source);
    return sum_elements(b, source, type);
}

static Value reduce_all_or_any(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    Accumulator result =
        make_accumulator(b, value_from_node(b, build_bool(b, call->builtin->int_data & STARTS_AT_ONE)));
    ElementLoop loop = begin_element_loop(b, source, 0);
    store_accumulator(b, result, CALL(b, call->builtin->string_data, load_accumulator(b, result), loop.item));
    end_element_loop(b, &loop);
    return load_accumulator(b, result);
}

static Value reduce_count_nonzero(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    (void)call;
    Accumulator count = make_accumulator(b, make_zero(b, type_int64));
    ElementLoop loop = begin_element_loop(b, source, 0);
    accumulate_sum(b, count, value_from_node(b, convert_to_bool(b, loop.item)));
    end_element_loop(b, &loop);
    return load_accumulator(b, count);
}

/* ---- Means. As in Numba, they are computed as float64 or complex128. ---- */

static Value compute_mean(Builder *b, const ArrayExpression *source, int flags, Value *out_count) {
    bool is_complex = source->element->kind == TYPE_COMPLEX;
    Accumulator sum = make_accumulator(b, make_zero(b, is_complex ? type_complex128 : type_float64));
    Accumulator count = make_accumulator(b, make_zero(b, type_int64));
    ElementLoop loop = begin_element_loop(b, source, flags);
    accumulate_sum(b, sum, loop.item);
    accumulate_sum(b, count, value_from_node(b, build_int(b, 1)));
    end_element_loop(b, &loop);
    *out_count = load_accumulator(b, count);
    return CALL(b, "numpy.divide", load_accumulator(b, sum), *out_count);
}

static Value reduce_mean(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    Value count;
    return compute_mean(b, source, call->builtin->int_data, &count);
}

static Value reduce_variance(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    Value count, mean = compute_mean(b, source, call->builtin->int_data, &count);
    Accumulator squares = make_accumulator(b, make_zero(b, type_float64));
    ElementLoop loop = begin_element_loop(b, source, call->builtin->int_data);
    Value deviation = CALL(b, "operator.sub", loop.item, mean);
    for (int i = 0; i < deviation.type->component_count; i++)
        accumulate_sum(b, squares,
                       value_from_node(b, build_binary(b, OP_MUL, deviation.components[i], deviation.components[i])));
    end_element_loop(b, &loop);
    if (is_given(call->args[2]))
        count = CALL(b, "max", CALL(b, "operator.sub", count, call->args[2]), make_zero(b, type_int64));
    Value result = CALL(b, "numpy.divide", load_accumulator(b, squares), count);
    return call->builtin->int_data & TAKES_ROOT ? CALL(b, "math.sqrt", result) : result;
}

/* ---- Minima and maxima ---- */

static Value load_first_element(Builder *b, const ArrayExpression *source) {
    raise_if(b, build_is_zero(b, get_shape_size(b, source->shape)), "ValueError",
             "an empty array has no least or greatest element", 0, NULL);
    Node *indices[MAX_DIMENSIONS];
    for (int axis = 0; axis < source->shape.ndim; axis++) indices[axis] = build_int(b, 0);
    return evaluate_element(b, source, indices);
}

/* `string_data` is the ufunc that selects one of two elements. */
static Value reduce_min_max(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    return reduce_elements(b, source, call->builtin->string_data, load_first_element(b, source), 0);
}

static Value reduce_ptp(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    (void)call;
    Value first = load_first_element(b, source), max_value = reduce_elements(b, source, "numpy.maximum", first, 0);
    return CALL(b, "numpy.subtract", max_value, reduce_elements(b, source, "numpy.minimum", first, 0));
}

/* `string_data` is the ufunc that tests whether an element is better than the best so far. Without SKIPS_NAN, the
 * result is the index of the first NaN, if there is one. */
static Value reduce_argmin_argmax(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    bool skips_nan = call->builtin->int_data & SKIPS_NAN;
    Accumulator best = make_accumulator(b, load_first_element(b, source)),
                best_index = make_accumulator(b, make_zero(b, type_int64));
    Accumulator index = make_accumulator(b, make_zero(b, type_int64));
    ElementLoop loop = begin_element_loop(b, source, 0);
    Value best_value = load_accumulator(b, best);
    Node *prefers_nan = CALL(b, "operator.gt", CALL(b, "numpy.isnan", skips_nan ? best_value : loop.item),
                             CALL(b, "numpy.isnan", skips_nan ? loop.item : best_value))
                            .components[0];
    Node *is_better =
        build_binary(b, OP_OR, prefers_nan, CALL(b, call->builtin->string_data, loop.item, best_value).components[0]);
    store_accumulator(b, best, value_select(b, is_better, loop.item, best_value));
    store_accumulator(b, best_index,
                      value_select(b, is_better, load_accumulator(b, index), load_accumulator(b, best_index)));
    accumulate_sum(b, index, value_from_node(b, build_int(b, 1)));
    end_element_loop(b, &loop);
    if (skips_nan)
        raise_if(b, CALL(b, "numpy.isnan", load_accumulator(b, best)).components[0], "ValueError",
                 "All-NaN slice encountered", 0, NULL);
    return load_accumulator(b, best_index);
}

/* ---- Dispatch ---- */

typedef enum ReductionKind {
    SUM,
    ALL_OR_ANY,
    COUNT_NONZERO,
    MEAN,
    VARIANCE,
    MIN_MAX,
    PTP,
    ARGMIN_ARGMAX
} ReductionKind;

static bool can_reduce(const Builtin *row, const Type *element) {
    ReductionKind kind = row->int_data & KIND_MASK;
    if (!type_is_time(element)) return type_is_number(element);
    if (kind == SUM) return element->kind == TYPE_TIMEDELTA && !(row->int_data & STARTS_AT_ONE);
    return kind == COUNT_NONZERO || kind >= MIN_MAX;
}

/* The second argument is the axis, and the last is keepdims. An array of means has NumPy's dtype. */
static Value lower_reduction(Builder *b, const BuiltinCall *call) {
    static const ReductionFunction functions[] = {
        reduce_sum_or_product, reduce_all_or_any, reduce_count_nonzero, reduce_mean,
        reduce_variance,       reduce_min_max,    reduce_ptp,           reduce_argmin_argmax};
    if (call->builtin->name[0] == '.' && call->args[0].type->kind == TYPE_TUPLE) return NO_VALUE;
    const ArrayExpression *source = get_expression(b, call->args[0]);
    const Type *element = source->element;
    if (!can_reduce(call->builtin, element)) return NO_VALUE;
    ReductionKind kind = call->builtin->int_data & KIND_MASK;
    const ArrayExpression *result =
        make_reduction_expression(b, call, source, call->args[1], call->args[call->count - 1], functions[kind]);
    if (result->shape.ndim && (kind == MEAN || kind == VARIANCE) && !type_is_integral(element))
        result = convert_expression(b, result, kind == VARIANCE && element->element ? element->element : element);
    return materialise_expression(b, result);
}

/* ---- Comparisons of two arrays ---- */

static Value lower_array_equal(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0], y = call->args[1];
    if (x.type->kind != TYPE_ARRAY || y.type->kind != TYPE_ARRAY) return NO_VALUE;
    if (x.type->ndim != y.type->ndim) return value_from_node(b, build_bool(b, false));
    IfBlocks if_blocks =
        build_if(b, convert_to_bool(b, CALL(b, "operator.eq", CALL(b, ".shape", x), CALL(b, ".shape", y))));
    Node *is_equal = CALL(b, "numpy.all", CALL(b, "numpy.equal", x, y)).components[0];
    build_end_if(b, &if_blocks);
    return value_from_node(b, build_if_result(b, is_equal, build_bool(b, false)));
}

static Value lower_allclose(Builder *b, const BuiltinCall *call) {
    Value *args = arena_copy(b->arena, call->args, (size_t)call->count * sizeof *args);
    for (int i = 2; i < call->count; i++)
        if (!args[i].type) args[i] = NONE_VALUE;
    Value is_close = try_builtin(b, "numpy.isclose", call->count, args);
    return is_close.type ? CALL(b, "numpy.all", is_close) : NO_VALUE;
}

/* clang-format off */
#define FUNCTION(name, extra_parameters, ...) \
    {"numpy." name, "a, axis=" extra_parameters ", keepdims=", lower_reduction, __VA_ARGS__}
#define METHOD(name, extra_parameters, ...) \
    FUNCTION(name, extra_parameters, __VA_ARGS__), \
    {"." name "()", "self, axis=" extra_parameters ", keepdims=", lower_reduction, __VA_ARGS__}
/* clang-format on */

const Builtin reduction_builtins[] = {
    METHOD("sum", ", dtype=", NULL, SUM),
    METHOD("prod", ", dtype=", NULL, SUM | STARTS_AT_ONE),
    FUNCTION("nansum", ", dtype=", NULL, SUM | SKIPS_NAN),
    FUNCTION("nanprod", ", dtype=", NULL, SUM | STARTS_AT_ONE | SKIPS_NAN),
    METHOD("all", "", "numpy.logical_and", ALL_OR_ANY | STARTS_AT_ONE),
    METHOD("any", "", "numpy.logical_or", ALL_OR_ANY),
    FUNCTION("count_nonzero", "", NULL, COUNT_NONZERO),
    METHOD("mean", "", NULL, MEAN),
    METHOD("var", ", ddof=", NULL, VARIANCE),
    METHOD("std", ", ddof=", NULL, VARIANCE | TAKES_ROOT),
    FUNCTION("average", "", NULL, MEAN),
    FUNCTION("nanmean", "", NULL, MEAN | SKIPS_NAN),
    FUNCTION("nanvar", ", ddof=", NULL, VARIANCE | SKIPS_NAN),
    FUNCTION("nanstd", ", ddof=", NULL, VARIANCE | SKIPS_NAN | TAKES_ROOT),
    METHOD("min", "", "numpy.minimum", MIN_MAX),
    METHOD("max", "", "numpy.maximum", MIN_MAX),
    FUNCTION("amin", "", "numpy.minimum", MIN_MAX),
    FUNCTION("amax", "", "numpy.maximum", MIN_MAX),
    FUNCTION("nanmin", "", "numpy.fmin", MIN_MAX),
    FUNCTION("nanmax", "", "numpy.fmax", MIN_MAX),
    FUNCTION("ptp", "", NULL, PTP),
    METHOD("argmin", "", "numpy.less", ARGMIN_ARGMAX),
    METHOD("argmax", "", "numpy.greater", ARGMIN_ARGMAX),
    FUNCTION("nanargmin", "", "numpy.less", ARGMIN_ARGMAX | SKIPS_NAN),
    FUNCTION("nanargmax", "", "numpy.greater", ARGMIN_ARGMAX | SKIPS_NAN),
    {"numpy.array_equal", "a1, a2", lower_array_equal},
    {"numpy.allclose", "a, b, rtol=, atol=, equal_nan=", lower_allclose},
    {0},
};
