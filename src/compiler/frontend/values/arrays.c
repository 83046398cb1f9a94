#include "compiler/frontend/values/arrays.h"

#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/memory.h"

static Node *get_item_size(Builder *b, const Type *array) { return build_int(b, (int64_t)array->element->size); }

Value array_new(Builder *b, const Type *type, Node *data, Node *const *shape, Node *const *strides) {
    int ndim = type->ndim;
    Value array = {type, NEW_ARRAY(b->arena, Node *, type->component_count)};
    Node *stride = get_item_size(b, type);
    array.components[0] = data;
    for (int i = 0; i < ndim; i++) {
        int axis = type->layout == 'F' ? i : ndim - 1 - i;
        array.components[1 + axis] = shape[axis];
        array.components[1 + ndim + axis] = strides ? strides[axis] : stride;
        if (!strides && i < ndim - 1) stride = build_binary(b, OP_MUL, shape[axis], stride);
    }
    return array;
}

Node *get_array_stride(Builder *b, Value array, int axis) {
    const Type *type = array.type;
    bool is_innermost = type->layout != 'A' && axis == (type->layout == 'C' ? type->ndim - 1 : 0);
    return is_innermost ? get_item_size(b, type) : array.components[1 + type->ndim + axis];
}

Node *get_array_size(Builder *b, Value array) {
    Node *size = build_int(b, 1);
    for (int axis = 0; axis < array.type->ndim; axis++)
        size = build_binary(b, OP_MUL, size, get_array_shape(array)[axis]);
    return size;
}

void require_writable(Builder *b, Value array) {
    if (!array.type->is_readonly) return;
    const char *name = get_variable_name(b, array);
    throw_type_error(
        b,
        "Cannot modify readonly array %s%s%sof type %s\nA host array that a kernel captures is a constant. Pass "
        "a writable array as an argument.",
        name ? "`" : "", name ? name : "", name ? "` " : "", array.type->name);
}

int require_axis(Builder *b, Value axis, int ndim) {
    int64_t index = require_integer(b, axis, "an axis");
    if (index < -ndim || index >= ndim)
        throw_value_error(b, "axis %lld is out of bounds for an array of %d dimensions", (long long)index, ndim);
    return (int)(index < 0 ? index + ndim : index);
}

Node *get_element_address(Builder *b, Value array, Node *const *indices) {
    Node *address = get_array_data(array);
    for (int axis = 0; axis < array.type->ndim; axis++)
        address = build_offset(b, address, indices[axis], get_array_stride(b, array, axis));
    return address;
}

Value get_array_row(Builder *b, Value array, Node *index) {
    Node *data = build_offset(b, get_array_data(array), index, get_array_stride(b, array, 0));
    int ndim = array.type->ndim - 1;
    if (!ndim) return load_subobject(b, array.type, array.type->element, data);
    Node **strides = NEW_ARRAY(b->arena, Node *, ndim);
    for (int axis = 0; axis < ndim; axis++) strides[axis] = get_array_stride(b, array, axis + 1);
    const Type *type = get_view_type(b->arena, array.type, ndim, array.type->layout == 'C' ? 'C' : 'A');
    return array_new(b, type, data, get_array_shape(array) + 1, strides);
}

Value load_element(Builder *b, Value value, Node *const *indices) {
    if (value.type->kind != TYPE_ARRAY) return value;
    return load_value(b, value.type->element, get_element_address(b, value, indices), value.type->is_unaligned);
}
