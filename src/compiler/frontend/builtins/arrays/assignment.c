/* Assigning to a whole view: a[1:] = x. As in NumPy, the result is as if the source had been read first. */
#include "compiler/frontend/builtins/arrays/assignment.h"

#include "compiler/frontend/builtins/arrays/overlap.h"
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/fusion.h"
#include "compiler/frontend/values/memory.h"
#include "compiler/frontend/values/temporary_arrays.h"
#include "compiler/ir/patterns.h"

/* ---- Arrays ---- */

/* Overlap is rare, so a prelude function handles it. `axes` holds the extent and the two strides of each axis. */
static void move_overlapping(Builder *b, Value target, Value source) {
    int ndim = target.type->ndim;
    size_t word_size = sizeof(int64_t);
    Node *axes = build_local(b, 3 * word_size * (size_t)ndim, word_size);
    for (int axis = 0; axis < ndim; axis++) {
        Node *row[] = {get_array_shape(target)[axis], get_array_stride(b, target, axis),
                       get_array_stride(b, source, axis)};
        for (int i = 0; i < COUNT_OF(row); i++)
            build_store(b, build_offset_by(b, axes, (size_t)(3 * axis + i) * word_size), row[i]);
    }
    Node *is_moved = build_intrinsic(b, INTRINSIC_MOVE_OVERLAPPING, SCALAR_BOOL,
                                     NODES(get_array_data(target), get_array_data(source), axes,
                                           build_constant(b, SCALAR_I32, (uint64_t)ndim),
                                           build_int(b, (int64_t)target.type->element->size)));
    raise_if(b, build_unary(b, OP_NOT, is_moved), "MemoryError",
             "the two sides of this assignment overlap, and there is not enough memory for a copy of one", 0, NULL);
}

static bool is_array_leaf(const ArrayExpression *expression) {
    return !expression->combine && !expression->compute && expression->value.type->kind == TYPE_ARRAY;
}

/* Whether storing to `target` in order may change an element that `source` has yet to read. `is_elementwise` says that
 * each element of `target` depends only on the corresponding one of `source`. */
static Node *may_overwrite_operand(Builder *b, Value target, const ArrayExpression *source, bool is_elementwise) {
    if (is_array_leaf(source)) {
        if (!is_elementwise || !type_is_number(source->element) || !type_is_number(target.type->element))
            return arrays_may_overlap(b, target, source->value);
        if (source->value.components == target.components) return build_bool(b, false);
        return may_overwrite_input(b, make_broadcast_view(b, source->value, get_value_shape(target)), target);
    }
    Node *result = build_bool(b, false);
    for (int i = 0; i < source->operand_count; i++) {
        Node *may_overwrite = may_overwrite_operand(b, target, source->operands[i], is_elementwise && source->combine);
        result = build_binary(b, OP_OR, result, may_overwrite);
    }
    return result;
}

static void store_through_buffer(Builder *b, Value target, const ArrayExpression *source, Value buffer) {
    store_expression(b, buffer, source);
    store_expression(b, target, make_leaf_expression(b, buffer));
}

/* Returns `source` for the case that no run-time extent is broadcast to `shape`, and adds that case to `*condition`. */
static const ArrayExpression *assume_equal_extents(Builder *b, const ArrayExpression *source, ArrayShape shape,
                                                   Node **condition) {
    if (source->combine) {
        const ArrayExpression **operands = NEW_ARRAY(b->arena, const ArrayExpression *, source->operand_count);
        for (int i = 0; i < source->operand_count; i++)
            operands[i] = assume_equal_extents(b, source->operands[i], shape, condition);
        ArrayExpression *copy = arena_copy(b->arena, source, sizeof *source);
        copy->operands = operands;
        return copy;
    }
    if (!is_array_leaf(source)) return source;
    Value array = value_new(b, source->value.type, source->value.type->component_count, source->value.components);
    for (int from_end = 1; from_end <= shape.ndim && from_end <= array.type->ndim; from_end++) {
        Node **extent = &get_array_shape(array)[array.type->ndim - from_end];
        if (node_is_constant(*extent)) continue;
        Node *target_extent = shape.extents[shape.ndim - from_end];
        *condition = build_binary(b, OP_AND, *condition, build_binary(b, OP_EQ, *extent, target_extent));
        *extent = target_extent;
    }
    return make_leaf_expression(b, array);
}

/* `cc` vectorises only a loop with constant strides. A kernel gets those from its launch, which njit does not have. */
static void store_directly(Builder *b, Value target, const ArrayExpression *source) {
    Node *has_equal_extents = build_bool(b, true);
    const ArrayExpression *unrepeated =
        get_lowering_context(b)->is_on_host
            ? assume_equal_extents(b, source, get_value_shape(target), &has_equal_extents)
            : source;
    IfBlocks if_blocks = build_if(b, has_equal_extents);
    store_expression(b, target, unrepeated);
    build_else(b, &if_blocks);
    if (has_equal_extents != build_bool(b, true)) store_expression(b, target, source);
    build_end_if(b, &if_blocks);
}

static void store_with_overlap_test(Builder *b, Value target, const ArrayExpression *source) {
    const Type *element = target.type->element;
    bool is_byte_copy = is_array_leaf(source) && source->element == element && !has_padding(element);
    IfBlocks if_blocks = build_if(b, may_overwrite_operand(b, target, source, true));
    if (is_byte_copy) {
        move_overlapping(b, target, make_broadcast_view(b, source->value, get_value_shape(target)));
    } else {
        Value buffer = allocate_heap_array(b, target);
        store_through_buffer(b, target, source, buffer);
        free_heap_array(b, buffer);
    }
    build_else(b, &if_blocks);
    store_directly(b, target, source);
    build_end_if(b, &if_blocks);
}

/* A few elements are all computed in registers before the first is stored, which needs no test for overlap. */
void assign_expression(Builder *b, Value target, const ArrayExpression *source) {
    const Type *element = target.type->element;
    ArrayShape shape = get_value_shape(target);
    check_broadcast_shape(b, source->shape, shape);
    if (source->is_costly && source->shape.ndim < shape.ndim) source = prefer_stored(b, source);
    Node *is_small = type_is_number(element) ? is_small_constant(b, get_shape_size(b, shape), MAX_SMALL_EXTENT)
                                             : build_bool(b, false);
    IfBlocks if_blocks = build_if(b, is_small);
    if (is_small != build_bool(b, false))
        store_through_buffer(b, target, source, make_bounded_array(b, element, shape, MAX_SMALL_EXTENT));
    build_else(b, &if_blocks);
    if (is_small != build_bool(b, true)) store_with_overlap_test(b, target, source);
    build_end_if(b, &if_blocks);
}

/* ---- Other sources ---- */

static int get_nesting_depth(const Type *type) {
    return type->kind == TYPE_TUPLE && type->member_count ? 1 + get_nesting_depth(type->members[0].type) : type->ndim;
}

static void assign_value(Builder *b, Value target, Value source);

/* `a[i] += x` ends by assigning the view a[i] to itself, which has no effect. Only an argument is tested for that,
 * since comparing the address of a temporary would keep it in memory. */
static void assign_array(Builder *b, Value target, Value source) {
    const ArrayExpression *expression = get_expression(b, source);
    const Node *base = get_base_address(get_array_data(target));
    bool may_be_same = source.type == target.type && !base->block && base == get_base_address(get_array_data(source));
    Node *differs = build_bool(b, !may_be_same);
    if (may_be_same) {
        for (int i = 0; i < target.type->component_count; i++)
            differs =
                build_binary(b, OP_OR, differs, build_binary(b, OP_NE, target.components[i], source.components[i]));
    }
    IfBlocks if_blocks = build_if(b, differs);
    assign_expression(b, target, expression);
    build_end_if(b, &if_blocks);
}

static void assign_row(Builder *b, Value target, Node *index, Value source) {
    if (target.type->ndim > 1)
        assign_value(b, get_array_row(b, target, index), source);
    else
        store_value(b, target.type->element, get_element_address(b, target, &index), target.type->is_unaligned, source);
}

static void assign_tuple(Builder *b, Value target, Value source) {
    int count = source.type->member_count;
    Node *extent = get_array_shape(target)[0];
    if (count == 1 || get_nesting_depth(source.type) < target.type->ndim) {
        LoopNest loops = build_array_loops(b, (ArrayShape){1, &extent});
        assign_row(b, target, loops.indices[0],
                   get_nesting_depth(source.type) < target.type->ndim ? source : get_member(source, 0));
        build_end_loops(b, &loops);
        return;
    }
    raise_if(b, build_binary(b, OP_NE, extent, build_int(b, count)), "ValueError",
             arena_format(b->arena, "cannot assign %d values to an axis of length {}", count), NODES(extent));
    for (int i = 0; i < count; i++) assign_row(b, target, build_int(b, i), get_member(source, i));
}

static void assign_value(Builder *b, Value target, Value source) {
    const Type *element = target.type->element;
    if (source.type->kind != TYPE_STRUCT) source = unwrap_value(b, source);
    if (source.type->kind == TYPE_ARRAY || (source.type->kind == TYPE_VECTOR && type_is_number(element)))
        assign_array(b, target, source);
    else if (source.type->kind == TYPE_TUPLE && target.type->ndim && get_nesting_depth(source.type) &&
             element->kind != TYPE_RECORD)
        assign_tuple(b, target, source);
    else
        store_expression(
            b, target,
            make_leaf_expression(b, type_is_number(element) ? convert_for_store(b, source, element) : source));
}

static Value lower_assign(Builder *b, const BuiltinCall *call) {
    if (call->args[0].type->kind != TYPE_ARRAY) return NO_VALUE;
    require_writable(b, call->args[0]);
    assign_value(b, call->args[0], call->args[1]);
    return NONE_VALUE;
}

const Builtin assignment_builtins[] = {
    {"$assign", "target, source", lower_assign},
    {".fill()", "self, value", lower_assign},
    {0},
};
