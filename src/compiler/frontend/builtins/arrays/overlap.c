#include "compiler/frontend/builtins/arrays/overlap.h"

#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/errors.h"

/* `array` spans the addresses from bounds[0] up to, but excluding, bounds[1]. */
static void compute_byte_range(Builder *b, Value array, Node **bounds) {
    Node *min_offset = build_int(b, 0), *end_offset = build_int(b, (int64_t)array.type->element->size);
    for (int axis = 0; axis < array.type->ndim; axis++) {
        Node *last_index = build_binary(b, OP_SUB, get_array_shape(array)[axis], build_int(b, 1));
        Node *last_offset = build_binary(b, OP_MUL, last_index, get_array_stride(b, array, axis));
        min_offset = build_binary(b, OP_ADD, min_offset, build_binary(b, OP_MIN, last_offset, build_int(b, 0)));
        end_offset = build_binary(b, OP_ADD, end_offset, build_binary(b, OP_MAX, last_offset, build_int(b, 0)));
    }
    bounds[0] = build_offset(b, get_array_data(array), min_offset, build_int(b, 1));
    bounds[1] = build_offset(b, get_array_data(array), end_offset, build_int(b, 1));
}

Node *arrays_may_overlap(Builder *b, Value x, Value y) {
    Node *may_alias = build_node(b, OP_MAY_ALIAS, SCALAR_BOOL, NODES(get_array_data(x), get_array_data(y))),
         *x_range[2], *y_range[2];
    compute_byte_range(b, x, x_range);
    compute_byte_range(b, y, y_range);
    Node *starts_before = build_binary(b, OP_LT, x_range[0], y_range[1]);
    return build_binary(b, OP_AND, may_alias,
                        build_binary(b, OP_AND, starts_before, build_binary(b, OP_LT, y_range[0], x_range[1])));
}

Node *may_overwrite_input(Builder *b, Value input, Value output) {
    IfBlocks if_blocks = build_if(b, arrays_may_overlap(b, output, input));
    int64_t input_size = (int64_t)input.type->element->size, output_size = (int64_t)output.type->element->size;
    Node *offset = build_intrinsic(b, INTRINSIC_ADDRESS_DIFFERENCE, SCALAR_I64,
                                   NODES(get_array_data(input), get_array_data(output)));
    Node *differs = build_binary(b, OP_NE, get_array_data(input), get_array_data(output));
    Node *period = build_constant(b, SCALAR_U64, 0);
    for (int axis = 0; axis < output.type->ndim; axis++) {
        Node *strides[] = {get_array_stride(b, input, axis), get_array_stride(b, output, axis)};
        differs = build_binary(b, OP_OR, differs, build_binary(b, OP_NE, strides[0], strides[1]));
        for (int i = 0; i < 2; i++)
            period = build_math(b, INTRINSIC_GCD, NODES(period, build_magnitude(b, strides[i])));
    }
    period = build_convert(b, SCALAR_I64, period);
    Node *phase = build_binary(b, OP_FLOOR_MOD, offset, period),
         *starts_inside = build_binary(b, OP_LT, phase, build_int(b, output_size));
    Node *reaches_next = build_binary(b, OP_LT, period, build_binary(b, OP_ADD, phase, build_int(b, input_size)));
    Node *result = build_binary(b, OP_AND, differs, build_binary(b, OP_OR, starts_inside, reaches_next));
    build_end_if(b, &if_blocks);
    return build_if_result(b, result, build_bool(b, false));
}

Value allocate_heap_array(Builder *b, Value model) {
    const Type *element = model.type->element;
    Node *size = build_binary(b, OP_MUL, get_array_size(b, model), build_int(b, (int64_t)element->size));
    Node *address = build_intrinsic(b, INTRINSIC_HEAP_ALLOCATE, SCALAR_PTR, NODES(size));
    raise_if(b, build_is_zero(b, address), "MemoryError",
             "the output overlaps an input, and the heap has no space for a copy of {} bytes", NODES(size));
    return array_new(b, get_array_type(b->arena, element, model.type->ndim, 'C'), address, get_array_shape(model),
                     NULL);
}

void free_heap_array(Builder *b, Value array) {
    build_intrinsic(b, INTRINSIC_HEAP_FREE, SCALAR_VOID, NODES(get_array_data(array)));
}
