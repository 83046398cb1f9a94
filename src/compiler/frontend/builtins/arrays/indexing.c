/* Indexing arrays. Every index, for a load, a store, a view or an atomic, goes through apply_index. */
#include "compiler/frontend/builtins/arrays/indexing.h"

#include "base/text.h"
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/slices.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/bounds.h"
#include "compiler/frontend/values/broadcasting.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/extended_integers.h"
#include "compiler/frontend/values/memory.h"

static Node *check_axis_bounds(Builder *b, Value array, int axis, Value index, Node *wrapped) {
    enum { MAX_EXTENTS_SHOWN = 32 };
    int ndim = array.type->ndim < MAX_EXTENTS_SHOWN ? array.type->ndim : MAX_EXTENTS_SHOWN;
    const char *name = get_variable_name(b, array);
    Node *values[MAX_EXTENTS_SHOWN + 1] = {build_convert(b, SCALAR_I64, index.components[0])};
    Text text = {b->arena};
    text_format(&text, "index %s is out of bounds for axis %d of %s with shape (", get_index_placeholder(index), axis,
                name ? name : "an array");
    for (int i = 0; i < ndim; i++) {
        text_add(&text, i ? ", {}" : ndim == 1 ? "{}," : "{}");
        values[i + 1] = get_array_shape(array)[i];
    }
    text_add(&text, ")");
    if (get_options(b)->boundscheck == BOUNDS_CHECK_DEFAULT)
        text_add(&text, "\nIf that access is intended, turn checks off with boundscheck=False or NUMBA_BOUNDSCHECK=0.");
    return add_deferrable_bounds_check(b, wrapped, get_array_shape(array)[axis], text_get_string(&text), ndim + 1,
                                       values);
}

typedef enum IndexKind { INDEX_INTEGER, INDEX_SLICE, INDEX_NEW_AXIS, INDEX_ELLIPSIS } IndexKind;

/* How an index uses one axis of the array. */
typedef enum AxisUse { AXIS_INDEXED, AXIS_WHOLE, AXIS_SLICED, AXIS_STRIDED } AxisUse;

typedef struct IndexedView { /* The result of applying an index to an array. */
    Node *data;
    LIST(Node *) shape;
    LIST(Node *) strides;
    AxisUse axis_uses[MAX_DIMENSIONS];
    bool is_element;
} IndexedView;

static IndexKind classify_index(Builder *b, Value index) {
    if (index.type->kind == TYPE_INTEGER) return INDEX_INTEGER;
    if (is_slice(index.type)) return INDEX_SLICE;
    if (index.type == type_none) return INDEX_NEW_AXIS;
    if (get_constant_info(index) && get_constant_info(index)->kind == CONSTANT_ELLIPSIS) return INDEX_ELLIPSIS;
    const char *hint = "";
    if (type_is_real(index.type)) hint = "\nConvert it with int(). If it comes from a division, use // instead of /.";
    if (index.type->kind == TYPE_ARRAY)
        hint = "\nA kernel cannot index with an array. Loop over the indices, or use numpy.where for a mask.";
    throw_type_error(b, "Unsupported array index type %s%s", describe_value(b, index), hint);
}

static void append_axis(Builder *b, IndexedView *view, Node *extent, Node *stride) {
    PUSH(b->arena, view->shape, extent);
    PUSH(b->arena, view->strides, stride);
}

static void apply_integer_index(Builder *b, IndexedView *view, Value array, int axis, Value index) {
    Node *wrapped = wrap_index(b, index, get_array_shape(array)[axis]);
    if (is_bounds_checking_enabled(b)) wrapped = check_axis_bounds(b, array, axis, index, wrapped);
    view->data = build_offset(b, view->data, wrapped, get_array_stride(b, array, axis));
    view->axis_uses[axis] = AXIS_INDEXED;
}

/* Returns the constant term of `*sum`, and replaces `*sum` by the other term. */
static uint64_t remove_constant_term(Node **sum) {
    const Node *node = *sum;
    if (node->op != OP_ADD || !node_is_constant(node->args[1])) return 0;
    *sum = node->args[0];
    return node->args[1]->bits;
}

/* A window such as a[i - 1 : i + 2] has a constant length, unless an end of the array shortens it. */
static void bound_window_length(Builder *b, Value slice, Node *length) {
    if (slice.type->component_count != 2 || get_member(slice, 2).type != type_none || length->op != OP_SUB) return;
    Node *start = slice.components[0], *stop = slice.components[1];
    int64_t difference = (int64_t)(remove_constant_term(&stop) - remove_constant_term(&start));
    if (start == stop && difference > 0 && difference <= INT32_MAX) set_extent_bound(b, length, difference);
}

static void apply_slice_index(Builder *b, IndexedView *view, Value array, int axis, Value slice) {
    SliceRange range = resolve_slice(b, slice, get_array_shape(array)[axis]);
    bound_window_length(b, slice, range.length);
    Node *stride = get_array_stride(b, array, axis);
    view->data = build_offset(b, view->data, range.start, stride);
    append_axis(b, view, range.length, build_binary(b, OP_MUL, range.step, stride));
    view->axis_uses[axis] = !slice.type->component_count    ? AXIS_WHOLE
                            : range.step == build_int(b, 1) ? AXIS_SLICED
                                                            : AXIS_STRIDED;
}

static void keep_whole_axis(Builder *b, IndexedView *view, Value array, int axis) {
    append_axis(b, view, get_array_shape(array)[axis], get_array_stride(b, array, axis));
    view->axis_uses[axis] = AXIS_WHOLE;
}

static IndexedView apply_index(Builder *b, Value array, Value index) {
    if (type_contains(index.type, type_is_list))
        throw_unsupported(b, "a list cannot be an index in kernels\nLoop over the indices instead.");
    bool is_tuple = index.type->kind == TYPE_TUPLE, has_ellipsis = false;
    int count = is_tuple ? index.type->member_count : 1, ndim = array.type->ndim, indexed_axis_count = 0, axis = 0;
    Value *indices = NEW_ARRAY(b->arena, Value, count);
    for (int i = 0; i < count; i++) {
        indices[i] = is_tuple ? get_member(index, i) : index;
        if (!type_is_exact_integer(indices[i].type)) indices[i] = unwrap_value(b, indices[i]);
        indices[i] = narrow_exact_integer(b, indices[i], OVERFLOW_SATURATES);
        IndexKind kind = classify_index(b, indices[i]);
        if (kind == INDEX_ELLIPSIS && has_ellipsis) throw_type_error(b, "an index can have only one ellipsis");
        has_ellipsis |= kind == INDEX_ELLIPSIS;
        indexed_axis_count += kind <= INDEX_SLICE;
    }
    if (indexed_axis_count > ndim)
        throw_type_error(b, "cannot index %s with %d indices", array.type->name, indexed_axis_count);

    IndexedView view = {get_array_data(array)};
    for (int i = 0; i < count; i++) {
        switch (classify_index(b, indices[i])) {
        case INDEX_INTEGER: apply_integer_index(b, &view, array, axis++, indices[i]); break;
        case INDEX_SLICE: apply_slice_index(b, &view, array, axis++, indices[i]); break;
        case INDEX_NEW_AXIS: append_axis(b, &view, build_int(b, 1), build_int(b, 0)); break;
        case INDEX_ELLIPSIS:
            for (int remaining = ndim - indexed_axis_count; remaining; remaining--)
                keep_whole_axis(b, &view, array, axis++);
        }
    }
    while (axis < ndim) keep_whole_axis(b, &view, array, axis++);
    view.is_element = !view.shape.count;
    return view;
}

/* From the outermost axis in, a contiguous view has indexed axes, at most one sliced axis, and then whole axes. */
static char infer_layout(const Type *array, const IndexedView *view) {
    int kept_count = 0;
    for (int i = 0; array->layout != 'A' && i < array->ndim; i++) {
        AxisUse use = view->axis_uses[array->layout == 'C' ? i : array->ndim - 1 - i];
        if (use == AXIS_STRIDED || (kept_count && use != AXIS_WHOLE)) return 'A';
        kept_count += use != AXIS_INDEXED;
    }
    if (array->layout == 'A' || kept_count != view->shape.count) return 'A';
    return kept_count == 1 ? 'C' : array->layout;
}

static Value make_view_value(Builder *b, Value array, const IndexedView *view) {
    if (view->is_element) return load_subobject(b, array.type, array.type->element, view->data);
    const Type *type = get_view_type(b->arena, array.type, view->shape.count, infer_layout(array.type, view));
    return array_new(b, type, view->data, view->shape.items, view->strides.items);
}

/* A pointer has no extent, so a negative index does not wrap. */
static Node *lower_pointee_address(Builder *b, Value pointer, Value index) {
    if (!type_is_integral(get_nominal_type(index.type)))
        throw_type_error(b, "the index of a pointer must be an integer, not %s", describe_value(b, index));
    return build_offset(b, pointer.components[0], convert_to_scalar(b, index, type_int64),
                        build_int(b, (int64_t)pointer.type->element->size));
}

Node *lower_element_address(Builder *b, Value array, Value index) {
    if (array.type->kind == TYPE_POINTER) return lower_pointee_address(b, array, index);
    IndexedView view = apply_index(b, array, index);
    if (!view.is_element)
        throw_type_error(b, "this needs one element, so give %s an integer for each dimension", array.type->name);
    return view.data;
}

static bool indexes_array(const BuiltinCall *call) {
    return call->args[0].type->kind == TYPE_ARRAY && call->args[1].type != type_string;
}

static Value lower_getitem(Builder *b, const BuiltinCall *call) {
    if (!indexes_array(call)) return NO_VALUE;
    IndexedView view = apply_index(b, call->args[0], call->args[1]);
    return make_view_value(b, call->args[0], &view);
}

static Value lower_setitem(Builder *b, const BuiltinCall *call) {
    if (!indexes_array(call)) return NO_VALUE;
    Value array = call->args[0];
    require_writable(b, array);
    IndexedView view = apply_index(b, array, call->args[1]);
    if (!view.is_element) return call_builtin(b, "$assign", VALUES(make_view_value(b, array, &view), call->args[2]));
    store_value(b, array.type->element, view.data, array.type->is_unaligned, call->args[2]);
    return NONE_VALUE;
}

static Value lower_pointer_item(Builder *b, const BuiltinCall *call) {
    const Type *element = call->args[0].type->element;
    if (call->args[0].type->kind != TYPE_POINTER || !element || call->args[1].type->kind != TYPE_INTEGER)
        return NO_VALUE;
    Node *address = lower_pointee_address(b, call->args[0], call->args[1]);
    if (call->count == 2) return load_subobject(b, call->args[0].type, element, address);
    store_value(b, element, address, false, call->args[2]);
    return NONE_VALUE;
}

const Builtin indexing_builtins[] = {
    {"operator.getitem", "a, b", lower_getitem},
    {"operator.setitem", "a, b, c", lower_setitem},
    {"operator.getitem", "a, b", lower_pointer_item},
    {"operator.setitem", "a, b, c", lower_pointer_item},
    {0},
};
