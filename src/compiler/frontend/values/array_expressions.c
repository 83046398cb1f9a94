#include "compiler/frontend/values/array_expressions.h"

#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/memory.h"
#include "compiler/frontend/values/temporary_arrays.h"

/* ---- Evaluation ---- */

Value evaluate_broadcast_element(Builder *b, const ArrayExpression *expression, ArrayShape shape,
                                 Node *const *indices) {
    if (expression->compute)
        return expression->compute(b, expression, get_source_indices(b, expression->shape, shape, indices));
    if (expression->combine) {
        Value *elements = NEW_ARRAY(b->arena, Value, expression->operand_count);
        for (int i = 0; i < expression->operand_count; i++)
            elements[i] = evaluate_broadcast_element(b, expression->operands[i], shape, indices);
        return expression->combine(b, expression, elements);
    }
    Value value = expression->value;
    return value.type->kind == TYPE_ARRAY ? load_element(b, make_broadcast_view(b, value, shape), indices) : value;
}

Value evaluate_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    return evaluate_broadcast_element(b, expression, expression->shape, indices);
}

void store_expression(Builder *b, Value target, const ArrayExpression *source) {
    ArrayShape shape = get_value_shape(target);
    LoopNest loops = build_array_loops(b, shape);
    Value element = evaluate_broadcast_element(b, source, shape, loops.indices);
    store_value(b, target.type->element, get_element_address(b, target, loops.indices), target.type->is_unaligned,
                element);
    build_end_loops(b, &loops);
}

/* ---- Construction ---- */

const ArrayExpression *make_leaf_expression(Builder *b, Value value) {
    ArrayExpression leaf = {get_element_type(value.type), get_value_shape(value), value};
    return arena_copy(b->arena, &leaf, sizeof leaf);
}

const ArrayExpression *prefer_stored(Builder *b, const ArrayExpression *expression) {
    return expression->value.type ? make_leaf_expression(b, expression->value) : expression;
}

/* Typing and lowering are one step, so this lowers one element in an unreachable block. */
static const Type *infer_element_type(Builder *b, const ArrayExpression *expression) {
    Block *block = b->block;
    Node **indices = NEW_ARRAY(b->arena, Node *, expression->shape.ndim);
    for (int axis = 0; axis < expression->shape.ndim; axis++) indices[axis] = build_int(b, 0);
    b->block = block_new(b->arena, b->function);
    const Type *type = get_nominal_type(evaluate_element(b, expression, indices).type);
    b->block = block;
    return type;
}

const ArrayExpression *make_indexed_expression(Builder *b, ArrayExpression prototype) {
    ArrayExpression *expression = arena_copy(b->arena, &prototype, sizeof prototype);
    expression->shape = make_shape(b, prototype.shape.ndim, prototype.shape.extents);
    expression->operands = arena_copy(b->arena, prototype.operands, (size_t)prototype.operand_count * sizeof(void *));
    expression->operation_count = 1;
    for (int i = 0; i < prototype.operand_count; i++) {
        expression->operation_count += prototype.operands[i]->operation_count;
        expression->is_costly |= prototype.operands[i]->is_costly;
    }
    if (!expression->element) expression->element = infer_element_type(b, expression);
    return expression;
}

static bool is_repeated(Builder *b, ArrayShape source, ArrayShape target) {
    for (int axis = 0; source.ndim == target.ndim && axis < source.ndim; axis++)
        if (source.extents[axis] == build_int(b, 1) && target.extents[axis] != source.extents[axis]) return true;
    return source.ndim < target.ndim;
}

const ArrayExpression *make_elementwise_expression(Builder *b, ElementFunction combine, const void *context, int count,
                                                   const ArrayExpression *const *operands) {
    ArrayShape shape = {0};
    for (int i = 0; i < count; i++) shape = broadcast_shapes(b, shape, operands[i]->shape);
    const ArrayExpression **sources = NEW_ARRAY(b->arena, const ArrayExpression *, count);
    for (int i = 0; i < count; i++)
        sources[i] = operands[i]->is_costly && is_repeated(b, operands[i]->shape, shape) ? prefer_stored(b, operands[i])
                                                                                         : operands[i];
    return make_indexed_expression(
        b, (ArrayExpression){
               .shape = shape, .combine = combine, .context = context, .operand_count = count, .operands = sources});
}

static Value convert_element(Builder *b, const ArrayExpression *expression, Value *elements) {
    return convert_for_store(b, elements[0], expression->context);
}

const ArrayExpression *convert_expression(Builder *b, const ArrayExpression *expression, const Type *element) {
    return expression->element == element ? expression
                                          : make_elementwise_expression(b, convert_element, element, 1, &expression);
}

static Value compute_same_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    return evaluate_element(b, expression->operands[0], indices);
}

const ArrayExpression *replace_shape(Builder *b, const ArrayExpression *expression, ArrayShape shape) {
    return make_indexed_expression(b, (ArrayExpression){expression->element, shape, .compute = compute_same_element,
                                                        .operand_count = 1, .operands = &expression});
}

static Value compute_selected_element(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    const ArrayExpression *source = expression->operands[0];
    Node **source_indices = arena_copy(b->arena, expression->context, (size_t)source->shape.ndim * sizeof(Node *));
    for (int axis = 0; axis < source->shape.ndim; axis++)
        if (!source_indices[axis]) source_indices[axis] = *indices++;
    return evaluate_element(b, source, source_indices);
}

const ArrayExpression *select_subexpression(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    Node *extents[MAX_DIMENSIONS];
    int ndim = 0;
    for (int axis = 0; axis < expression->shape.ndim; axis++)
        if (!indices[axis]) extents[ndim++] = expression->shape.extents[axis];
    return make_indexed_expression(
        b, (ArrayExpression){expression->element,
                             {ndim, extents},
                             .compute = compute_selected_element,
                             .context = arena_copy(b->arena, indices, (size_t)expression->shape.ndim * sizeof(Node *)),
                             .operand_count = 1,
                             .operands = &expression});
}
