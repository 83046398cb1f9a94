/* Products and norms of vectors and matrices. */
#include "compiler/frontend/builtins/arrays/reductions.h"
#include "compiler/frontend/builtins/arrays/summation.h"
#include "compiler/frontend/builtins/arrays/ufunc_loops.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/builtins/table.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/fusion.h"
#include "compiler/frontend/values/temporary_arrays.h"

#include <math.h>
#include <string.h>

/* Sets `out_operands` from the first two arguments, and returns their common dtype; NULL unless both hold numbers. */
static const Type *get_factors(Builder *b, const BuiltinCall *call, const ArrayExpression **out_operands) {
    for (int i = 0; i < 2; i++) out_operands[i] = get_expression(b, call->args[i]);
    return get_result_type(2, out_operands);
}

/* Multiplies in the accumulator type for the dtype `type`. */
static Value multiply_factors(Builder *b, const Type *type, Value x, Value y) {
    type = get_accumulator_type(type);
    return CALL(b, "operator.mul", convert_value(b, x, type), convert_value(b, y, type));
}

static ArrayExpression make_product(const Type *type, ArrayShape shape, IndexFunction compute,
                                    const ArrayExpression *const *factors) {
    return (ArrayExpression){type, shape, .compute = compute, .operand_count = 2, .operands = factors};
}

/* ---- Dot products ---- */

enum { DOT, VDOT };

static Value compute_dot_term(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    Value x = evaluate_element(b, expression->operands[0], indices);
    Value y = evaluate_element(b, expression->operands[1], indices);
    return multiply_factors(b, expression->element, x, y);
}

static Value sum_dot_terms(Builder *b, const BuiltinCall *call, const ArrayExpression *terms) {
    (void)call;
    return sum_elements(b, terms, terms->element);
}

static Value compute_dot_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    const ArrayExpression *row = expression->operands[0], *column = expression->operands[1];
    if (row->shape.ndim == 2) row = select_subexpression(b, row, (Node *[]){*indices++, NULL});
    if (column->shape.ndim == 2) column = select_subexpression(b, column, (Node *[]){NULL, *indices});
    const ArrayExpression *factors[] = {row, column};
    ArrayShape shape = node_is_constant(column->shape.extents[0]) ? column->shape : row->shape;
    ArrayExpression terms = make_product(get_accumulator_type(expression->element), shape, compute_dot_term, factors);
    return convert_value(b, apply_reduction(b, NULL, make_indexed_expression(b, terms), sum_dot_terms),
                         expression->element);
}

static Value lower_dot(Builder *b, const BuiltinCall *call) {
    int kind = call->builtin->int_data;
    if (call->builtin->name[0] != 'n' && !has_axes(call->args[0].type) && !has_axes(call->args[1].type))
        return NO_VALUE;
    const ArrayExpression *factors[2];
    const Type *type = get_factors(b, call, factors);
    if (!type) return NO_VALUE;
    ArrayShape x = factors[0]->shape, y = factors[1]->shape;
    if (!x.ndim || !y.ndim || (kind == VDOT && x.ndim + y.ndim > 2)) return NO_VALUE;
    if (x.ndim > 2 || y.ndim > 2)
        throw_unsupported(b, "a matrix product takes arrays of 1 or 2 dimensions, not %d and %d\nIndex the others.",
                          x.ndim, y.ndim);
    Node *lengths[] = {x.extents[x.ndim - 1], y.extents[0]}, *extents[2];
    raise_if(b, compare_extents(b, OP_NE, lengths[0], lengths[1]), "ValueError",
             "a dot product needs equal lengths, not {} and {}", 2, lengths);
    if (kind == VDOT && factors[0]->element->kind == TYPE_COMPLEX)
        factors[0] = make_ufunc_expression(b, builtin_find("numpy.conjugate")->row, NUMPY_PROMOTION, factors);
    int ndim = 0;
    if (x.ndim == 2) extents[ndim++] = x.extents[0], factors[1] = prefer_stored(b, factors[1]);
    if (y.ndim == 2) extents[ndim++] = y.extents[1], factors[0] = prefer_stored(b, factors[0]);
    ArrayExpression product = make_product(type, (ArrayShape){ndim, extents}, compute_dot_element, factors);
    product.is_costly = true;
    return materialise_expression(b, make_indexed_expression(b, product));
}

/* ---- Other products ---- */

static Value compute_outer_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    Value x = evaluate_element(b, expression->operands[0], indices);
    Value y = evaluate_element(b, expression->operands[1], indices + 1);
    return convert_value(b, multiply_factors(b, expression->element, x, y), expression->element);
}

static Value lower_outer(Builder *b, const BuiltinCall *call) {
    const ArrayExpression *factors[2];
    const Type *type = get_factors(b, call, factors);
    if (!type || factors[0]->shape.ndim != 1 || factors[1]->shape.ndim != 1) return NO_VALUE;
    for (int i = 0; i < 2; i++) factors[i] = prefer_stored(b, factors[i]);
    ArrayShape shape = {NODES(factors[0]->shape.extents[0], factors[1]->shape.extents[0])};
    return materialise_as_array(b,
                                make_indexed_expression(b, make_product(type, shape, compute_outer_element, factors)));
}

static Value compute_cross_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    Node *others[2];
    for (int i = 0; i < 2; i++)
        others[i] = build_binary(b, OP_REM, build_binary(b, OP_ADD, indices[0], build_int(b, i + 1)), build_int(b, 3));
    Value products[2];
    for (int i = 0; i < 2; i++) {
        Value x = evaluate_element(b, expression->operands[0], &others[i]);
        Value y = evaluate_element(b, expression->operands[1], &others[!i]);
        products[i] = multiply_factors(b, expression->element, x, y);
    }
    return convert_value(b, CALL(b, "numpy.subtract", products[0], products[1]), expression->element);
}

static Value lower_cross(Builder *b, const BuiltinCall *call) {
    const ArrayExpression *factors[2];
    const Type *type = get_factors(b, call, factors);
    if (!type || type == type_bool) return NO_VALUE;
    Node *three = build_int(b, 3);
    for (int i = 0; i < 2; i++) {
        if (factors[i]->shape.ndim != 1)
            throw_unsupported(b, "%s() takes arrays of 1 dimension, not %d\nLoop over the rows.", call->builtin->name,
                              factors[i]->shape.ndim);
        Node *length = factors[i]->shape.extents[0];
        raise_if(b, compare_extents(b, OP_NE, length, three), "ValueError",
                 "a cross product needs vectors of length 3, not {}", NODES(length));
        factors[i] = prefer_stored(b, factors[i]);
    }
    ArrayExpression product = make_product(type, (ArrayShape){1, &three}, compute_cross_element, factors);
    return materialise_like(b, make_indexed_expression(b, product), 2, call->args);
}

static Value compute_diagonal_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    return evaluate_element(b, expression->operands[0], (Node *[]){indices[0], indices[0]});
}

static Value lower_trace(Builder *b, const BuiltinCall *call) {
    const ArrayExpression *matrix = get_expression(b, call->args[0]);
    const Type *type = matrix->element;
    if (matrix->shape.ndim != 2 || !type_is_number(type)) return NO_VALUE;
    Node *length = build_binary(b, OP_MIN, matrix->shape.extents[0], matrix->shape.extents[1]);
    ArrayExpression diagonal = {
        type, {1, &length}, .compute = compute_diagonal_element, .operand_count = 1, .operands = &matrix};
    return sum_elements(b, make_indexed_expression(b, diagonal),
                        type_is_narrow_float(type) ? type : get_accumulator_type(type));
}

/* ---- Norms ---- */

/* The type in which the norm of `element`s is computed. */
static const Type *get_norm_type(const Type *element) {
    if (type_is_integral(element)) return type_float64;
    return element->kind == TYPE_COMPLEX ? element->element : get_accumulator_type(element);
}

/* The term for one element. `context` points to the order of the norm. */
static Value compute_norm_term(Builder *b, const ArrayExpression *expression, Value *elements) {
    double order = *(const double *)expression->context;
    const Type *type = get_norm_type(elements[0].type);
    Value x = elements[0].type->kind == TYPE_COMPLEX ? elements[0] : convert_value(b, elements[0], type);
    if (order == 0) return convert_value(b, value_from_node(b, convert_to_bool(b, x)), type);
    if (order == 1 || isinf(order)) return CALL(b, "abs", x);
    if (order != 2) return CALL(b, "numpy.power", CALL(b, "abs", x), make_real(b, type, order));
    Node *square = build_binary(b, OP_MUL, x.components[0], x.components[0]);
    if (x.type->kind == TYPE_COMPLEX)
        square = build_binary(b, OP_ADD, square, build_binary(b, OP_MUL, x.components[1], x.components[1]));
    return value_from_node(b, square);
}

static double require_order(Builder *b, Value order, int ndim) {
    if (!is_given(order)) return 2;
    if (ndim == 2 && get_constant_string(order) && !strcmp(get_constant_string(order), "fro")) return 2;
    if (ndim != 1)
        throw_unsupported(b, "the `ord` of a norm over %d axes must be None%s", ndim, ndim == 2 ? " or 'fro'" : "");
    Node *constant = type_is_real(order.type) ? convert_to_scalar(b, order, type_float64) : NULL;
    if (!constant || !node_is_constant(constant))
        throw_type_error(b, "the `ord` of a vector norm must be a constant number");
    return get_real_value(constant);
}

static Value reduce_norm(Builder *b, const BuiltinCall *call, const ArrayExpression *source) {
    double order = require_order(b, call->args[1], source->shape.ndim);
    const ArrayExpression *terms =
        make_elementwise_expression(b, compute_norm_term, arena_copy(b->arena, &order, sizeof order), 1, &source);
    const Type *type = terms->element;
    Value norm;
    if (isinf(order)) {
        if (order < 0)
            raise_if(b, build_is_zero(b, terms->shape.extents[0]), "ValueError", "an empty array has no least element",
                     0, NULL);
        Accumulator best = make_accumulator(b, make_real(b, type, order < 0 ? HUGE_VAL : 0));
        LoopNest loops = build_array_loops(b, terms->shape);
        Value term = evaluate_element(b, terms, loops.indices);
        store_accumulator(b, best,
                          CALL(b, order < 0 ? "numpy.minimum" : "numpy.maximum", load_accumulator(b, best), term));
        build_end_loops(b, &loops);
        norm = load_accumulator(b, best);
    } else {
        norm = sum_elements(b, terms, type);
        if (order == 2)
            norm = CALL(b, "numpy.sqrt", norm);
        else if (order != 0 && order != 1)
            norm = CALL(b, "numpy.power", norm, make_real(b, type, 1 / order));
    }
    return type_is_narrow_float(source->element) ? convert_value(b, norm, source->element) : norm;
}

static Value lower_norm(Builder *b, const BuiltinCall *call) {
    const ArrayExpression *source = get_expression(b, call->args[0]);
    if (!type_is_number(source->element)) return NO_VALUE;
    return materialise_expression(
        b, make_reduction_expression(b, call, source, call->args[2], call->args[3], reduce_norm));
}

const Builtin product_builtins[] = {
    {"numpy.dot", "a, b", lower_dot, NULL, DOT},
    {".dot()", "self, b", lower_dot, NULL, DOT},
    {"numpy.vdot", "a, b", lower_dot, NULL, VDOT},
    {"numpy.matmul", "x1, x2", lower_dot, NULL, DOT},
    {"operator.matmul", "a, b", lower_dot, NULL, DOT},
    {"numpy.outer", "a, b", lower_outer},
    {"numpy.cross", "a, b", lower_cross},
    {"numpy.linalg.cross", "x1, x2", lower_cross},
    {"numpy.trace", "a", lower_trace},
    {".trace()", "self", lower_trace},
    {"numpy.linalg.norm", "x, ord=, axis=, keepdims=", lower_norm},
    {0},
};
