/* Arrays that a kernel declares in shared or local memory. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/temporary_arrays.h"

typedef struct AllocationLayout {
    const Type *type;
    Node **shape;
    int64_t element_count;
} AllocationLayout;

static AllocationLayout compute_layout(Builder *b, Value shape, const Type *element) {
    int ndim = 1;
    const Value *extents = shape.type->kind == TYPE_TUPLE ? unpack_all_items(b, shape, &ndim) : &shape;
    if (!element->size || element->kind == TYPE_ARRAY) throw_type_error(b, "an array cannot hold %s", element->name);
    AllocationLayout layout = {get_array_type(b->arena, element, ndim, 'C'), NEW_ARRAY(b->arena, Node *, ndim), 1};
    for (int axis = 0; axis < ndim; axis++) {
        int64_t extent = require_integer(b, extents[axis], "the shape of an array made in a kernel");
        if (extent < 0) throw_value_error(b, "array length <= 0: an axis has length %lld", (long long)extent);
        if (extent > MAX_ARRAY_BYTES || (layout.element_count *= extent) * (int64_t)element->size > MAX_ARRAY_BYTES)
            throw_value_error(b,
                              "an array made in a kernel may take at most %d KiB\nPass a device array as an argument.",
                              MAX_ARRAY_BYTES >> 10);
        layout.shape[axis] = build_int(b, extent);
    }
    return layout;
}

static size_t get_byte_size(AllocationLayout layout) {
    return (size_t)layout.element_count * layout.type->element->size;
}

static size_t get_alignment(Builder *b, const Type *element, Value requested) {
    if (!requested.type || requested.type == type_none) return element->alignment;
    if (!type_is_integral(requested.type))
        throw_type_error(b, "alignment must be a constant integer, not %s", describe_value(b, requested));
    int64_t alignment = require_integer(b, requested, "alignment");
    if (alignment <= 0) throw_value_error(b, "Alignment must be positive");
    if (alignment & (alignment - 1)) throw_value_error(b, "Alignment must be a power of 2");
    if (alignment % 8) throw_value_error(b, "Alignment must be a multiple of 8");
    if (alignment > MAX_ARRAY_BYTES) throw_value_error(b, "Alignment may be at most %d", MAX_ARRAY_BYTES);
    return (size_t)alignment;
}

static Value make_local_array(Builder *b, AllocationLayout layout, size_t alignment) {
    return array_new(b, layout.type, build_local(b, layout.element_count ? get_byte_size(layout) : 1, alignment),
                     layout.shape, NULL);
}

/* All dynamic shared arrays start at the same address, and span the size that the launch requested. */
static Value make_dynamic_shared_array(Builder *b, const Type *type) {
    Node *bytes = build_convert(b, SCALAR_I64, get_special_register(b, SPECIAL_DYNAMIC_SHARED_SIZE));
    Node *extent = build_binary(b, OP_DIV, bytes, build_int(b, (int64_t)type->element->size));
    return array_new(b, type, get_special_register(b, SPECIAL_DYNAMIC_SHARED), &extent, NULL);
}

static Value lower_array_declaration(Builder *b, const BuiltinCall *call) {
    bool is_shared = call->builtin->int_data;
    const Type *element = require_type(b, call->args[1], "the dtype");
    AllocationLayout layout = compute_layout(b, call->args[0], element);
    size_t alignment = get_alignment(b, element, call->args[2]);
    if (!layout.element_count && is_shared && layout.type->ndim == 1) return make_dynamic_shared_array(b, layout.type);
    if (!is_shared) return make_local_array(b, layout, alignment);
    if (!layout.element_count)
        throw_value_error(
            b, "array length <= 0\nOnly a shared array of one dimension may have length 0, which makes it dynamic.");
    Data *data = NEW(b->arena, Data);
    Node *address = module_intern(b->module, OP_SHARED, SCALAR_PTR, (uintptr_t)data);
    Value array = array_new(b, layout.type, address, layout.shape, NULL);
    *data = (Data){get_result_name(b), get_byte_size(layout), alignment, .type = layout.type,
                   .layout = get_array_shape(array)};
    return array;
}

static Value lower_constant_array(Builder *b, const BuiltinCall *call) {
    (void)b;
    return call->args[0].type->kind == TYPE_ARRAY ? call->args[0] : NO_VALUE;
}

const Builtin allocation_builtins[] = {
    {"cuda.shared.array", "shape, dtype, alignment=", lower_array_declaration, NULL, true,
     "An array that the threads of a block share. The shape must be constant; 0 means the launch's dynamic shared "
     "memory."},
    {"cuda.local.array", "shape, dtype, alignment=", lower_array_declaration, NULL, false,
     "An array of the thread's own. The shape must be constant."},
    {"cuda.const.array_like", "ndarray", lower_constant_array,
     .doc = "A read-only copy of a host array, made when the kernel is compiled."},
    {0},
};
