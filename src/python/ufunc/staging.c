#include "python/ufunc/staging.h"

#include "python/runtime/layout.h"
#include "python/runtime/transfer.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/call.h"
#include "python/ufunc/scalars.h"

/* Misaligned views do occur: a field of a packed record is one. */
static bool is_usable_in_place(const UfuncCall *call, const ArrayView *view) {
    uintptr_t address_bits = (uintptr_t)view->data;
    for (int axis = 0; axis < view->ndim; axis++) address_bits |= (uintptr_t)view->strides[axis];
    bool is_aligned = !(address_bits & (uintptr_t)(PyDataType_ALIGNMENT(view->dtype) - 1));
    return is_aligned && PyDataType_ISNOTSWAPPED(view->dtype) && (view->memory || call->ufunc->is_on_host);
}

static int replace_by_copy(UfuncCall *call, CallArgument *argument, PyArray_Descr *dtype) {
    PyObject *copy = allocate_ufunc_array(call, dtype, argument->view.ndim, argument->view.shape);
    if (copy && copy_array(call, copy, argument->object) < 0) Py_CLEAR(copy);
    return argument_set_array(argument, copy);
}

int stage_input(UfuncCall *call, int index, PyArray_Descr *dtype, bool needs_c_order) {
    CallArgument *argument = &call->arguments[index];
    const ArrayView *view = &argument->view;
    if (argument->kind != ARGUMENT_ARRAY) {
        if (!dtype) return 0;
        if (argument_set_array(argument, convert_scalar_to_array(argument->object, dtype)) < 0) return -1;
    }
    if ((dtype && !is_same_dtype(dtype, view->dtype)) || (needs_c_order && !(view->flags & VIEW_C_CONTIGUOUS)))
        return replace_by_copy(call, argument, dtype ? dtype : view->dtype);
    if (!view->memory && !call->ufunc->is_on_host)
        return argument_set_array(argument, (PyObject *)array_upload(argument->object, call->consumer.stream, NULL));
    return is_usable_in_place(call, view) ? 0 : replace_by_copy(call, argument, view->dtype);
}

static int raise_output_mismatch_error(const UfuncCall *call, int index, PyArray_Descr *dtype, int ndim,
                                       const int64_t *shape) {
    bool is_castable = PyArray_CanCastTypeTo(dtype, call->arguments[index].view.dtype, NPY_SAME_KIND_CASTING);
    PyObject *description = call_describe_argument(call, index);
    PyObject *expected_shape = description ? PyArray_IntTupleFromIntp(ndim, shape) : NULL;
    if (expected_shape)
        PyErr_Format(is_castable ? PyExc_ValueError : PyExc_TypeError, "%U: %U cannot hold the result (%S, shape %R)",
                     call->ufunc->name, description, dtype, expected_shape);
    Py_XDECREF(expected_shape);
    Py_XDECREF(description);
    return -1;
}

int stage_output(UfuncCall *call, int index, PyArray_Descr *dtype, char parameter_kind, int ndim,
                 const int64_t *shape) {
    CallArgument *argument = &call->arguments[index];
    const ArrayView *view = &argument->view;
    if (argument->kind == ARGUMENT_ABSENT) {
        int result = argument_set_array(argument, allocate_ufunc_array(call, dtype, ndim, shape));
        argument->kind = ARGUMENT_ABSENT;
        return result;
    }
    bool has_same_dtype = is_same_dtype(dtype, view->dtype);
    if (view->ndim != ndim || !PyArray_CompareLists(view->shape, shape, ndim) ||
        !(has_same_dtype || PyArray_CanCastTypeTo(dtype, view->dtype, NPY_SAME_KIND_CASTING)))
        return raise_output_mismatch_error(call, index, dtype, ndim, shape);
    bool kernel_converts = parameter_kind == 'v' && PyDataType_ISNUMBER(view->dtype);
    if (is_usable_in_place(call, view) && (has_same_dtype || kernel_converts) &&
        (parameter_kind != 'C' || view->flags & VIEW_C_CONTIGUOUS))
        return 0;
    argument->destination = Py_NewRef(argument->object);
    /* A gufunc may read its output, or write only part of it, so the temporary starts as a copy. */
    if (parameter_kind != 'v') return replace_by_copy(call, argument, dtype);
    return argument_set_array(argument, allocate_ufunc_array(call, dtype, ndim, shape));
}

static void find_bounds(const ArrayView *view, const char **out_low, const char **out_high) {
    *out_low = view->data;
    *out_high = view->data + PyDataType_ELSIZE(view->dtype);
    for (int axis = 0; axis < view->ndim; axis++)
        *(view->strides[axis] < 0 ? out_low : out_high) += (view->shape[axis] - 1) * view->strides[axis];
}

static bool may_overlap(const ArrayView *a, const ArrayView *b) {
    if (!a->size || !b->size) return false;
    const char *a_low, *a_high, *b_low, *b_high;
    find_bounds(a, &a_low, &a_high);
    find_bounds(b, &b_low, &b_high);
    return a_low < b_high && b_low < a_high;
}

static bool has_same_elements(const ArrayView *a, const ArrayView *b) {
    return a->data == b->data && a->ndim == b->ndim && PyDataType_ELSIZE(a->dtype) == PyDataType_ELSIZE(b->dtype) &&
           PyArray_CompareLists(a->shape, b->shape, a->ndim) && PyArray_CompareLists(a->strides, b->strides, a->ndim);
}

int copy_input_if_overlapping(UfuncCall *call, int index, const ArrayView *output) {
    CallArgument *input = &call->arguments[index];
    bool overlaps = input->kind == ARGUMENT_ARRAY && may_overlap(&input->view, output);
    return overlaps ? replace_by_copy(call, input, input->view.dtype) : 0;
}

int copy_overlapping_inputs(UfuncCall *call, int input_count) {
    for (const CallArgument *output = call->arguments + input_count; output < call->arguments + call->argument_count;
         output++) {
        if (output->kind == ARGUMENT_ABSENT) continue;
        for (int i = 0; i < input_count; i++) {
            if (call->arguments[i].kind != ARGUMENT_ARRAY) continue;
            /* An exact alias is safe for a ufunc, where one thread reads an element and then writes it. A gufunc's
             * function may access elements in any order. */
            if (!call->ufunc->core && has_same_elements(&call->arguments[i].view, &output->view)) continue;
            if (copy_input_if_overlapping(call, i, &output->view) < 0) return -1;
        }
    }
    return 0;
}
