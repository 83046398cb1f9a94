/* An array's attributes, and the views that reinterpret its memory with another shape or element type. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/builtins/python/slices.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/memory.h"

static bool is_array(Value value) { return value.type->kind == TYPE_ARRAY; }

static Value make_int64_tuple(Builder *b, int count, Node *const *components) {
    return value_new(b, get_homogeneous_tuple_type(b->arena, type_int64, count), count, components);
}

static Node **get_strides(Builder *b, Value array) {
    Node **strides = NEW_ARRAY(b->arena, Node *, array.type->ndim);
    for (int axis = 0; axis < array.type->ndim; axis++) strides[axis] = get_array_stride(b, array, axis);
    return strides;
}

/* The stride of an axis of length 1 is ignored, and an empty array is contiguous. */
static Node *is_contiguous(Builder *b, Value array, char order) {
    int ndim = array.type->ndim;
    if (array.type->layout == order) return build_bool(b, true);
    Node *result = build_bool(b, true), *expected_stride = build_int(b, (int64_t)array.type->element->size);
    for (int i = 0; i < ndim; i++) {
        int axis = order == 'F' ? i : ndim - 1 - i;
        Node *extent = get_array_shape(array)[axis], *is_singleton = build_binary(b, OP_EQ, extent, build_int(b, 1));
        result = build_binary(b, OP_AND, result,
                              build_binary(b, OP_OR, is_singleton,
                                           build_binary(b, OP_EQ, get_array_stride(b, array, axis), expected_stride)));
        expected_stride = build_binary(b, OP_MUL, expected_stride, extent);
    }
    return build_binary(b, OP_OR, result, build_binary(b, OP_EQ, expected_stride, build_int(b, 0)));
}

/* ---- Attributes ---- */

enum { SHAPE, STRIDES, SIZE, NDIM, ITEMSIZE, NBYTES, DTYPE, WRAPPED };

static Value lower_attribute(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0];
    if (!is_array(array)) return NO_VALUE;
    Node *itemsize = build_int(b, (int64_t)array.type->element->size);
    switch (call->builtin->int_data) {
    case SHAPE: return make_int64_tuple(b, array.type->ndim, get_array_shape(array));
    case STRIDES: return make_int64_tuple(b, array.type->ndim, get_strides(b, array));
    case SIZE: return value_from_node(b, get_array_size(b, array));
    case NDIM: return value_from_node(b, build_int(b, array.type->ndim));
    case ITEMSIZE: return value_from_node(b, itemsize);
    case NBYTES: return value_from_node(b, build_binary(b, OP_MUL, get_array_size(b, array), itemsize));
    case DTYPE: return make_type_value(b, array.type->element);
    default: return make_struct(b, call->builtin->string_data, 1, &array);
    }
}

static Value lower_flag(Builder *b, const BuiltinCall *call) {
    if (!type_is_struct(call->args[0].type, "flags")) return NO_VALUE;
    return value_from_node(b, is_contiguous(b, get_member(call->args[0], 0), (char)call->builtin->int_data));
}

static Value lower_address(Builder *b, const BuiltinCall *call) {
    if (!type_is_struct(call->args[0].type, "ctypes")) return NO_VALUE;
    return value_from_node(b, build_bitcast(b, SCALAR_U64, call->args[0].components[0]));
}

static Value lower_from_buffer(Builder *b, const BuiltinCall *call) {
    Value array = call->args[call->count - 1];
    if (!is_array(array)) return NO_VALUE;
    if (array.type->layout == 'A')
        throw_type_error(b, "from_buffer() needs a contiguous array, not %s", array.type->name);
    return value_new(b, get_pointer_type(b->arena, array.type->element), 1, array.components);
}

static Value lower_item(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0];
    if (type_is_number(array.type)) return array;
    if (!is_array(array)) return NO_VALUE;
    raise_if(b, build_binary(b, OP_NE, get_array_size(b, array), build_int(b, 1)), "ValueError",
             "item() needs an array of one element", 0, NULL);
    return load_subobject(b, array.type, array.type->element, get_array_data(array));
}

/* ---- Views with another shape ---- */

/* Accepts separate integers, or one tuple of them. Returns NULL if any is not an integer. */
static Node **collect_extents(Builder *b, int count, const Value *args, int *out_count) {
    if (count == 1 && args[0].type->kind == TYPE_TUPLE) args = unpack_all_items(b, args[0], &count);
    Node **extents = NEW_ARRAY(b->arena, Node *, count);
    for (int i = 0; i < count; i++) {
        if (args[i].type->kind != TYPE_INTEGER) return NULL;
        extents[i] = saturate_to_int64(b, args[i]);
    }
    *out_count = count;
    return extents;
}

static Value permute_axes(Builder *b, Value array, const int *order) {
    int ndim = array.type->ndim;
    Node **shape = NEW_ARRAY(b->arena, Node *, ndim), **strides = NEW_ARRAY(b->arena, Node *, ndim);
    bool is_identity = true, is_reversal = array.type->layout != 'A';
    for (int axis = 0; axis < ndim; axis++) {
        shape[axis] = get_array_shape(array)[order[axis]];
        strides[axis] = get_array_stride(b, array, order[axis]);
        is_identity &= order[axis] == axis;
        is_reversal &= order[axis] == ndim - 1 - axis;
    }
    if (is_identity) return array;
    char layout = !is_reversal ? 'A' : array.type->layout == 'C' ? 'F' : 'C';
    return array_new(b, get_view_type(b->arena, array.type, ndim, layout), get_array_data(array), shape, strides);
}

static Value lower_transpose(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0];
    if (!is_array(array)) return NO_VALUE;
    int ndim = array.type->ndim, order[MAX_DIMENSIONS] = {0}, count = 0;
    Node **axes = call->count == 2 && call->args[1].type == type_none
                      ? NULL
                      : collect_extents(b, call->count - 1, call->args + 1, &count);
    if (!axes && call->args[1].type != type_none) return NO_VALUE;
    if (count && count != ndim) throw_value_error(b, "transpose() needs %d axes, not %d", ndim, count);
    uint64_t seen_axes = 0;
    for (int axis = 0; axis < ndim; axis++) {
        order[axis] = axes && count ? require_axis(b, value_from_node(b, axes[axis]), ndim) : ndim - 1 - axis;
        if (seen_axes >> order[axis] & 1) throw_value_error(b, "repeated axis in transpose()");
        seen_axes |= 1ULL << order[axis];
    }
    return permute_axes(b, array, order);
}

static Value lower_swapaxes(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0];
    if (!is_array(array)) return NO_VALUE;
    int ndim = array.type->ndim, x = require_axis(b, call->args[1], ndim), y = require_axis(b, call->args[2], ndim),
        order[MAX_DIMENSIONS] = {0};
    for (int axis = 0; axis < ndim; axis++) order[axis] = axis == x ? y : axis == y ? x : axis;
    return permute_axes(b, array, order);
}

/* A kernel cannot allocate a copy, so this is a view. A 1-d array may be strided; any other must be contiguous. */
static Value make_reshaped_view(Builder *b, Value array, int ndim, Node **shape) {
    if (array.type->ndim != 1 || array.type->layout != 'A') {
        raise_if(b, build_unary(b, OP_NOT, is_contiguous(b, array, 'C')), "ValueError",
                 "only a C-contiguous array can be reshaped in a kernel", 0, NULL);
        return array_new(b, get_view_type(b->arena, array.type, ndim, 'C'), get_array_data(array), shape, NULL);
    }
    Node **strides = NEW_ARRAY(b->arena, Node *, ndim);
    for (int axis = ndim - 1; axis >= 0; axis--)
        strides[axis] = axis == ndim - 1 ? get_array_stride(b, array, 0)
                                         : build_binary(b, OP_MUL, shape[axis + 1], strides[axis + 1]);
    return array_new(b, get_view_type(b->arena, array.type, ndim, 'A'), get_array_data(array), shape, strides);
}

static Value lower_reshape(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0];
    int ndim;
    Node **shape = is_array(array) ? collect_extents(b, call->count - 1, call->args + 1, &ndim) : NULL;
    if (!shape) return NO_VALUE;
    Node *size = get_array_size(b, array), *zero = build_int(b, 0), *known_size = build_int(b, 1), *total = known_size,
         *unknown_count = zero;
    for (int axis = 0; axis < ndim; axis++) {
        Node *is_unknown = build_binary(b, OP_LT, shape[axis], zero);
        known_size = build_binary(b, OP_MUL, known_size, build_select(b, is_unknown, build_int(b, 1), shape[axis]));
        unknown_count = build_binary(b, OP_ADD, unknown_count, build_convert(b, SCALAR_I64, is_unknown));
    }
    Node *inferred_extent = build_binary(b, OP_DIV, size, known_size);
    for (int axis = 0; axis < ndim; axis++) {
        shape[axis] = build_select(b, build_binary(b, OP_LT, shape[axis], zero), inferred_extent, shape[axis]);
        total = build_binary(b, OP_MUL, total, shape[axis]);
    }
    raise_if(b, build_binary(b, OP_LT, build_int(b, 1), unknown_count), "ValueError",
             "reshape() can infer only one dimension", 0, NULL);
    raise_if(b, build_binary(b, OP_NE, total, size), "ValueError",
             "cannot reshape an array of size {} to one of size {}", NODES(size, total));
    return make_reshaped_view(b, array, ndim, shape);
}

static Value lower_ravel(Builder *b, const BuiltinCall *call) {
    return is_array(call->args[0]) ? make_reshaped_view(b, call->args[0], NODES(get_array_size(b, call->args[0])))
                                   : NO_VALUE;
}

/* ---- Views with another element type ---- */

static Value make_retyped_view(Builder *b, Value array, const Type *element, size_t offset, char layout) {
    Type prototype = {
        .element = element, .is_readonly = array.type->is_readonly, .is_unaligned = array.type->is_unaligned};
    return array_new(b, get_view_type(b->arena, &prototype, array.type->ndim, layout),
                     build_offset_by(b, get_array_data(array), offset), get_array_shape(array), get_strides(b, array));
}

/* Changes the extent and the stride of the contiguous axis of `view`, whose items have another size. */
static void rescale_last_axis(Builder *b, Value array, Value view) {
    const Type *element = view.type->element;
    int ndim = array.type->ndim, axis = array.type->layout == 'F' ? 0 : ndim - 1;
    if (!ndim) throw_type_error(b, "a view of a 0-d array must keep its item size");
    Node *old_size = build_int(b, (int64_t)array.type->element->size), *new_size = build_int(b, (int64_t)element->size);
    Node *extent = get_array_shape(array)[axis], *bytes = build_binary(b, OP_MUL, extent, old_size);
    Node *has_several_elements = build_binary(b, OP_LT, build_int(b, 1), extent);
    raise_if(b,
             build_binary(b, OP_AND, has_several_elements,
                          build_binary(b, OP_NE, get_array_stride(b, array, axis), old_size)),
             "ValueError", "to change to a dtype of a different size, the last axis must be contiguous", 0, NULL);
    raise_if(b, build_convert(b, SCALAR_BOOL, build_binary(b, OP_REM, bytes, new_size)), "ValueError",
             "new type not compatible with array: {} bytes do not divide into items of {}", NODES(bytes, new_size));
    get_array_shape(view)[axis] = build_binary(b, OP_DIV, bytes, new_size);
    get_array_shape(view)[ndim + axis] = new_size;
}

/* A misaligned access would end a GPU's context. */
static void check_view_alignment(Builder *b, Value array, Value view) {
    size_t alignment = view.type->element->alignment;
    if (view.type->is_unaligned || alignment <= array.type->element->alignment || get_lowering_context(b)->is_on_host)
        return;
    Node *strides = build_int(b, 0);
    for (int axis = 0; axis < view.type->ndim; axis++) {
        Node *has_several_elements = build_binary(b, OP_LT, build_int(b, 1), get_array_shape(view)[axis]);
        strides = build_binary(b, OP_OR, strides,
                               build_select(b, has_several_elements, get_array_stride(b, view, axis), build_int(b, 0)));
    }
    Node *is_misaligned = build_intrinsic(b, INTRINSIC_IS_MISALIGNED, SCALAR_BOOL,
                                          NODES(get_array_data(view), strides, build_int(b, (int64_t)alignment)));
    raise_if(b, build_binary(b, OP_AND, is_misaligned, build_convert(b, SCALAR_BOOL, get_array_size(b, view))),
             "ValueError",
             arena_format(b->arena, "a view as %s needs an address and strides that are multiples of %zu bytes",
                          view.type->element->name, alignment),
             0, NULL);
}

static Value lower_view(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0];
    if (!is_array(array)) return NO_VALUE;
    if (!call->args[1].type) return array;
    const Type *element = require_type(b, call->args[1], "the dtype of a view");
    if (!element->size) throw_type_error(b, "an array cannot hold %s", element->name);
    Value view = make_retyped_view(b, array, element, 0, array.type->layout);
    if (element->size != array.type->element->size) rescale_last_axis(b, array, view);
    check_view_alignment(b, array, view);
    return view;
}

static Value lower_complex_part(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0];
    if (!is_array(array) || !type_is_number(array.type->element)) return NO_VALUE;
    const Type *element = array.type->element;
    bool is_imaginary = call->builtin->int_data;
    if (element->kind == TYPE_COMPLEX)
        return make_retyped_view(b, array, element->element, is_imaginary ? element->element->size : 0, 'A');
    if (!is_imaginary) return array;
    static const uint64_t zero = 0;
    static const Data zeros = {.size = sizeof zero, .alignment = sizeof zero, .bytes = &zero};
    Value view =
        make_zero(b, get_view_type(b->arena, &(Type){.element = element, .is_readonly = true}, array.type->ndim, 'A'));
    return array_new(b, view.type, module_intern(b->module, OP_DATA, SCALAR_PTR, (uintptr_t)&zeros),
                     get_array_shape(array), get_array_shape(view));
}

/* carray and farray. */
static Value lower_array_from_pointer(Builder *b, const BuiltinCall *call) {
    Value pointer = call->args[0], dtype = call->args[2];
    int ndim;
    Node **shape = pointer.type->kind == TYPE_POINTER ? collect_extents(b, 1, call->args + 1, &ndim) : NULL;
    if (!shape) return NO_VALUE;
    const Type *element =
        dtype.type && dtype.type != type_none ? require_type(b, dtype, "the dtype") : pointer.type->element;
    if (!element) throw_type_error(b, "%s() needs a dtype to go with a void pointer", call->builtin->name);
    if (pointer.type->element && element != pointer.type->element)
        throw_type_error(b, "mismatching dtype '%s' for pointer type '%s'", element->name, pointer.type->name);
    return array_new(b, get_array_type(b->arena, element, ndim, (char)call->builtin->int_data), pointer.components[0],
                     shape, NULL);
}

const Builtin view_builtins[] = {
    {".shape", "self", lower_attribute, NULL, SHAPE},
    {"numpy.shape", "a", lower_attribute, NULL, SHAPE},
    {".strides", "self", lower_attribute, NULL, STRIDES},
    {".size", "self", lower_attribute, NULL, SIZE},
    {"numpy.size", "a", lower_attribute, NULL, SIZE},
    {".ndim", "self", lower_attribute, NULL, NDIM},
    {"numpy.ndim", "a", lower_attribute, NULL, NDIM},
    {".itemsize", "self", lower_attribute, NULL, ITEMSIZE},
    {".nbytes", "self", lower_attribute, NULL, NBYTES},
    {".dtype", "self", lower_attribute, NULL, DTYPE},
    {".flags", "self", lower_attribute, "flags", WRAPPED},
    {".ctypes", "self", lower_attribute, "ctypes", WRAPPED},
    {".contiguous", "self", lower_flag, NULL, 'C'},
    {".c_contiguous", "self", lower_flag, NULL, 'C'},
    {".f_contiguous", "self", lower_flag, NULL, 'F'},
    {".data", "self", lower_address},
    {"cffi.from_buffer", "array", lower_from_buffer},
    {".item()", "self", lower_item},
    {".T", "self", lower_transpose},
    {".transpose()", "self, *axes", lower_transpose},
    {"numpy.transpose", "a, *axes", lower_transpose},
    {".swapaxes()", "self, axis1, axis2", lower_swapaxes},
    {"numpy.swapaxes", "a, axis1, axis2", lower_swapaxes},
    {".reshape()", "self, *shape", lower_reshape},
    {"numpy.reshape", "a, shape", lower_reshape},
    {".ravel()", "self", lower_ravel},
    {"numpy.ravel", "a", lower_ravel},
    {".view()", "self, dtype=", lower_view},
    {".real", "self", lower_complex_part, NULL, false},
    {".imag", "self", lower_complex_part, NULL, true},
    {"carray", "ptr, shape, dtype=", lower_array_from_pointer, NULL, 'C',
     "A C-ordered array over the memory at a pointer."},
    {"farray", "ptr, shape, dtype=", lower_array_from_pointer, NULL, 'F',
     "A Fortran-ordered array over the memory at a pointer."},
    {0},
};
