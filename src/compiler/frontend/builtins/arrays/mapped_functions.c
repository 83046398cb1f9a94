/* Extends NumPy's functions of scalars, other than ufuncs, to arrays. Each row calls the later rows of its name. */
#include "compiler/frontend/builtins/arrays/ufunc_loops.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/fusion.h"
#include "compiler/frontend/values/tiles.h"

/* The first `operand_count` arguments are replaced by their elements. */
static Value call_for_element(Builder *b, const ArrayExpression *expression, Value *elements) {
    const BuiltinCall *call = expression->context;
    Value *args = NEW_ARRAY(b->arena, Value, call->count);
    for (int i = 0; i < call->count; i++)
        args[i] = i < expression->operand_count ? elements[i] : call->args[i].type ? call->args[i] : NONE_VALUE;
    return call_builtin(b, call->builtin->string_data, call->count, args);
}

/* The expressions of the first `int_data` arguments; NULL unless all hold numbers, and one has an axis. If one is
 * a tile, `*out_tile_shape` is as for get_tile_elements, and otherwise it is NULL. */
static const ArrayExpression **get_mapped_operands(Builder *b, const BuiltinCall *call, const Type **out_tile_shape) {
    int count = call->builtin->int_data;
    *out_tile_shape = NULL;
    if (has_tile(count, call->args)) {
        const ArrayExpression **elements = get_tile_elements(b, count, call->args, out_tile_shape);
        return get_result_type(count, elements) ? elements : NULL;
    }
    const ArrayExpression **operands = NEW_ARRAY(b->arena, const ArrayExpression *, count);
    bool has_array = false;
    for (int i = 0; i < count; i++) {
        operands[i] = get_expression(b, call->args[i]);
        has_array |= operands[i]->shape.ndim > 0;
    }
    return has_array && get_result_type(count, operands) ? operands : NULL;
}

static Value map_call(Builder *b, const BuiltinCall *call, const ArrayExpression *const *operands,
                      const Type *tile_shape) {
    int count = call->builtin->int_data;
    const ArrayExpression *result =
        make_elementwise_expression(b, call_for_element, arena_copy(b->arena, call, sizeof *call), count, operands);
    return tile_shape ? map_tile_elements(b, tile_shape, result) : materialise_like(b, result, count, call->args);
}

static Value lower_mapped_function(Builder *b, const BuiltinCall *call) {
    const Type *tile_shape;
    const ArrayExpression **operands = get_mapped_operands(b, call, &tile_shape);
    return operands ? map_call(b, call, operands, tile_shape) : NO_VALUE;
}

static Value lower_where(Builder *b, const BuiltinCall *call) {
    const Type *tile_shape;
    const ArrayExpression **operands = get_mapped_operands(b, call, &tile_shape);
    if (!operands) return NO_VALUE;
    const Type *type = get_result_type(2, operands + 1);
    for (int i = 1; i < 3; i++) operands[i] = cast_operand(b, operands[i], type);
    return map_call(b, call, operands, tile_shape);
}

static Value search_for_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    Value key = evaluate_element(b, expression->operands[1], indices);
    return CALL(b, "numpy.searchsorted", expression->operands[0]->value, key, *(const Value *)expression->context);
}

static Value lower_searchsorted(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0], side = call->args[2].type ? call->args[2] : NONE_VALUE;
    if (array.type->kind != TYPE_ARRAY || array.type->ndim != 1) return NO_VALUE;
    const ArrayExpression *operands[] = {make_leaf_expression(b, array), get_expression(b, call->args[1])};
    if (!operands[1]->shape.ndim) return NO_VALUE;
    ArrayExpression indices = {type_int64,
                               operands[1]->shape,
                               .compute = search_for_element,
                               .context = arena_copy(b->arena, &side, sizeof side),
                               .operand_count = COUNT_OF(operands),
                               .operands = operands,
                               .is_costly = true};
    return materialise_as_array(b, make_indexed_expression(b, indices));
}

#define MAPPED(name, parameters, operand_count) \
    { "numpy." name, parameters, lower_mapped_function, "numpy." name, operand_count }

const Builtin mapped_function_builtins[] = {
    {"numpy.where", "condition, x, y", lower_where, "numpy.where", 3},
    {"numpy.searchsorted", "a, v, side=", lower_searchsorted},
    {".searchsorted()", "self, v, side=", lower_searchsorted},
    {".round()", "self, decimals=", lower_mapped_function, "numpy.round", 1},
    MAPPED("round", "a, decimals=", 1),
    MAPPED("around", "a, decimals=", 1),
    MAPPED("nan_to_num", "x", 1),
    MAPPED("sinc", "x", 1),
    MAPPED("angle", "z, deg=", 1),
    MAPPED("isclose", "a, b, rtol=, atol=, equal_nan=", 2),
    MAPPED("isposinf", "x", 1),
    MAPPED("isneginf", "x", 1),
    MAPPED("isreal", "x", 1),
    MAPPED("iscomplex", "x", 1),
    {0},
};
