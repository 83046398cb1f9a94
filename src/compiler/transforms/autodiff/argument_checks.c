#include "compiler/transforms/autodiff/argument_checks.h"

#include "compiler/transforms/autodiff/memory_objects.h"

typedef struct CheckedArray {
    const GuardOperand *operand;
    bool is_written; /* By the forward kernel, or by the backward kernel if `is_gradient`. */
    bool is_gradient;
    Node *start, *end;  /* The addresses that it spans, as integers. */
    Node *has_elements; /* A bool. */
} CheckedArray;

typedef struct ArgumentChecker {
    Differentiator *d;
    Builder *b;
    LIST(CheckedArray) arrays;
    ArgumentChecks checks;
} ArgumentChecker;

static void add_check(ArgumentChecker *checker, Node *fails, const char *message) {
    if (fails != build_bool(checker->b, false))
        PUSH(checker->d->arena, checker->checks, ((ArgumentCheck){fails, message}));
}

/* ---- Shapes ---- */

static void check_gradient_shape(ArgumentChecker *checker, int index) {
    Differentiator *d = checker->d;
    Builder *b = checker->b;
    const GuardOperand *gradient = get_gradient_array(d, index);
    const char *name = d->p->program->parameter_names[d->gradient->arguments[index]];
    Node *const *components = d->function->parameters.items + get_differentiated_component(d, index);
    if (components[0]->type != SCALAR_PTR) {
        add_check(checker, build_binary(b, OP_NE, build_item_count(d, b, gradient), build_int(b, 1)),
                  arena_format(d->arena, "`%s` must have one element, since `%s` is a scalar", gradient->name, name));
        return;
    }
    Node *differs = build_bool(b, false);
    for (int axis = 0; axis < gradient->type->ndim; axis++)
        differs = build_binary(b, OP_OR, differs,
                               build_binary(b, OP_NE, components[1 + axis], get_array_extent(d, gradient, axis)));
    add_check(checker, differs, arena_format(d->arena, "`%s` must have the shape of `%s`", gradient->name, name));
}

static void check_unit_axis(ArgumentChecker *checker, int axis) {
    Builder *b = checker->b;
    bool is_grid = axis >= SPECIAL_BLOCK_INDEX;
    Node *size = get_special_register(b, (SpecialRegister)(axis + SPECIAL_BLOCK_SIZE));
    add_check(checker, build_binary(b, OP_NE, size, build_i32(b, 1)),
              arena_format(b->arena,
                           "the %s's %c size must be 1: the kernel does not read %s.%c, so several threads would do "
                           "the same work",
                           is_grid ? "grid" : "block", "xyz"[axis % 3], is_grid ? "blockIdx" : "threadIdx",
                           "xyz"[axis % 3]));
}

/* ---- Overlaps ---- */

static Node *build_last_index(const ArgumentChecker *checker, const GuardOperand *array, int axis) {
    return build_binary(checker->b, OP_SUB, get_array_extent(checker->d, array, axis), build_int(checker->b, 1));
}

static void add_checked_array(ArgumentChecker *checker, CheckedArray array) {
    Builder *b = checker->b;
    const GuardOperand *operand = array.operand;
    Node *zero = build_int(b, 0), *item_size = build_int(b, (int64_t)get_item_type(operand)->size);
    Node *item_count = build_item_count(checker->d, b, operand);
    bool is_strided = operand->type->layout == 'A';
    array.has_elements = build_binary(b, OP_LT, zero, item_count);
    array.start = build_convert(b, SCALAR_I64, get_array_component(checker->d, operand, 0));
    array.end =
        build_binary(b, OP_ADD, array.start, is_strided ? item_size : build_binary(b, OP_MUL, item_count, item_size));
    for (int axis = 0; is_strided && axis < operand->type->ndim; axis++) {
        Node *stride = get_stride_component(checker->d, operand, axis);
        Node *last_offset = build_binary(b, OP_MUL, build_last_index(checker, operand, axis), stride);
        array.start = build_binary(b, OP_ADD, array.start, build_binary(b, OP_MIN, last_offset, zero));
        array.end = build_binary(b, OP_ADD, array.end, build_binary(b, OP_MAX, last_offset, zero));
    }
    PUSH(b->arena, checker->arrays, array);
}

/* The backward kernel writes to no array of the forward kernel, so those may overlap an output's gradient. */
static void check_overlap(ArgumentChecker *checker, const CheckedArray *first, const CheckedArray *second) {
    Builder *b = checker->b;
    if (!second->is_written && (!first->is_written || first->is_gradient != second->is_gradient)) return;
    Node *overlaps = build_binary(b, OP_AND, build_binary(b, OP_LT, first->start, second->end),
                                  build_binary(b, OP_LT, second->start, first->end));
    overlaps = build_binary(b, OP_AND, overlaps, build_binary(b, OP_AND, first->has_elements, second->has_elements));
    const char *reason = second->is_gradient ? "The gradient of each input needs memory of its own."
                                             : "A gradient is right only if no array that the kernel writes overlaps "
                                               "another. To update an array in place, pass it once.";
    add_check(checker, overlaps,
              arena_format(b->arena, "`%s` and `%s` overlap in memory. %s", first->operand->name, second->operand->name,
                           reason));
}

static Node *build_stride_magnitude(const ArgumentChecker *checker, const GuardOperand *array, int axis) {
    Node *stride = get_stride_component(checker->d, array, axis);
    return build_binary(checker->b, OP_MAX, stride, build_binary(checker->b, OP_SUB, build_int(checker->b, 0), stride));
}

/* The elements are distinct if each stride exceeds the span of the axes whose strides are no larger. */
static void check_self_overlap(ArgumentChecker *checker, const CheckedArray *array) {
    Builder *b = checker->b;
    const GuardOperand *operand = array->operand;
    Node *overlaps = build_bool(b, false);
    for (int axis = 0; axis < operand->type->ndim; axis++) {
        Node *stride = build_stride_magnitude(checker, operand, axis);
        Node *span = build_int(b, (int64_t)get_item_type(operand)->size);
        for (int other = 0; other < operand->type->ndim; other++) {
            if (other == axis) continue;
            Node *other_stride = build_stride_magnitude(checker, operand, other);
            Node *is_inner = build_binary(b, OP_LT, other_stride, build_binary(b, OP_ADD, stride, build_int(b, 1)));
            Node *other_span = build_binary(b, OP_MUL, other_stride, build_last_index(checker, operand, other));
            span = build_binary(b, OP_ADD, span,
                                build_binary(b, OP_MUL, other_span, build_convert(b, SCALAR_I64, is_inner)));
        }
        Node *is_long = build_binary(b, OP_LT, build_int(b, 1), get_array_extent(checker->d, operand, axis));
        overlaps =
            build_binary(b, OP_OR, overlaps, build_binary(b, OP_AND, is_long, build_binary(b, OP_LT, stride, span)));
    }
    add_check(checker, build_binary(b, OP_AND, overlaps, array->has_elements),
              arena_format(b->arena, "the kernel writes `%s`, whose elements overlap in memory", operand->name));
}

ArgumentChecks build_argument_checks(Differentiator *d) {
    ArgumentChecker checker = {d, &d->setup};
    EACH (object, d->objects)
        if (object->operand) add_checked_array(&checker, (CheckedArray){object->operand, object->is_written});
    for (int i = 0; i < d->gradient->input_count + d->gradient->output_count; i++) {
        check_gradient_shape(&checker, i);
        add_checked_array(&checker, (CheckedArray){get_gradient_array(d, i), i < d->gradient->input_count, true});
    }
    EACH (array, checker.arrays) {
        if (array.is_written && !array.is_gradient && array.operand->type->layout == 'A')
            check_self_overlap(&checker, &array);
        for (int i = 0; i < array_index; i++) check_overlap(&checker, &checker.arrays.items[i], &array);
    }
    for (int axis = 0; axis < SPECIAL_BLOCK_SIZE; axis++)
        if (d->unit_axes >> axis & 1) check_unit_axis(&checker, axis);
    return checker.checks;
}
