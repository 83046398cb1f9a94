#include "python/operations/operation.h"

#include "python/runtime/allocation.h"
#include "python/runtime/gil.h"
#include "python/support/calls.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/elementwise.h"
#include "python/ufunc/loops.h"
#include "python/ufunc/reduce.h"
#include "python/ufunc/unsupported.h"

Ufunc *get_operation(OperationSlot *slot) {
    Ufunc *ufunc = slot->ufunc, *existing = NULL;
    if (ufunc) return ufunc;
    ufunc = (Ufunc *)call_python("kernlet.ufunc.operations", "get_operation", "(s)", slot->name);
    if (!ufunc || atomic_compare_exchange_strong(&slot->ufunc, &existing, ufunc)) return ufunc;
    Py_DECREF(ufunc);
    return existing;
}

int select_operation(UfuncCall *call, OperationSlot *slot, int index) {
    Ufunc *operation = get_operation(slot);
    if (!operation) return -1;
    call->ufunc = operation;
    call->loop = loop_select(call, index < 0 ? NULL : &call->arguments[index], index >= 0);
    return call->loop ? 0 : -1;
}

PyObject *apply_elementwise(Ufunc *operation, PyObject *const *inputs, PyObject *out, PyArray_Descr *dtype,
                            PyObject *stream) {
    if (!operation) return NULL;
    /* The output comes first, so that an in-place operation runs on the stream of the array that it modifies. */
    PyObject *operands[1 + MAX_KEY_INPUTS] = {out && PyTuple_Check(out) ? PyTuple_GET_ITEM(out, 0) : out},
                           *result = NULL;
    for (int i = 0; i < operation->input_count; i++) operands[1 + i] = inputs[i];
    UfuncCall call;
    if (call_init_for_arrays(&call, operation, operands, 1 + operation->input_count, stream) == 0) {
        call.dtype = dtype;
        result = call_run(&call, inputs, operation->input_count, out, run_elementwise);
    }
    return call_release(&call, result);
}

PyObject *get_host_fallback(PyObject *function, PyObject *array) {
    return call_python("kernlet.ufunc.host_fallback", "wrap_function", "(OO)", function, array ? array : Py_None);
}

/* ---- Arguments ---- */

int decline_argument(void) {
    PyErr_Clear();
    raise_unsupported();
    return -1;
}

int match_numpy_arguments(const ParameterSpec *spec, FASTCALL_PARAMETERS, PyObject **out_values) {
    return match_arguments(spec, args, nargs, kwnames, out_values) < 0 ? decline_argument() : 0;
}

int parse_dtype(PyObject *object, PyArray_Descr **out_dtype) {
    *out_dtype = NULL;
    return !is_argument_given(object) || (*out_dtype = dtype_from_object(object)) ? 0 : decline_argument();
}

int split_at_axis(const ArrayView *view, PyObject *axis, AxisSplit *out_split) {
    *out_split = (AxisSplit){1, view->size, 1};
    if (axis == Py_None) return 0;
    uint64_t axis_mask = view->ndim ? UINT64_C(1) << (view->ndim - 1) : 0;
    if (!axis_mask || (axis && (PyTuple_Check(axis) || parse_axes(axis, view->ndim, &axis_mask) < 0)))
        return decline_argument();
    int index = __builtin_ctzll(axis_mask);
    *out_split = (AxisSplit){PyArray_MultiplyList(view->shape, index), view->shape[index],
                             PyArray_MultiplyList(view->shape + index + 1, view->ndim - index - 1)};
    return 0;
}

/* ---- Temporaries and launches ---- */

PyArray_Descr *get_builtin_dtype(int type_number) {
    PyArray_Descr *dtype = PyArray_DescrFromType(type_number);
    Py_DECREF(dtype); /* NumPy keeps it alive. */
    return dtype;
}

PyArray_Descr *get_unsigned_dtype(int64_t size) {
    return get_builtin_dtype(size == 1 ? NPY_UINT8 : size == 2 ? NPY_UINT16 : size == 4 ? NPY_UINT32 : NPY_UINT64);
}

PyObject *allocate_zeros(UfuncCall *call, PyArray_Descr *dtype, int64_t length) {
    PyObject *array = allocate_ufunc_array(call, dtype, 1, &length);
    if (!array) return NULL;
    kl_array layout;
    view_to_layout(get_device_view(array), &layout);
    if (WITHOUT_GIL(kl_fill(call->consumer.stream, &layout, &(uint64_t){0})) < 0) Py_CLEAR(array);
    return array;
}

int launch_add_dense(UfuncLaunch *launch, const ArrayView *array, PyArray_Descr *dtype, int64_t offset, int ndim,
                     const int64_t *shape) {
    int64_t strides[KL_MAX_DIMS], stride = PyDataType_ELSIZE(dtype);
    ArrayView view = {
        array->data + offset * stride, array->memory, dtype, ndim, VIEW_C_CONTIGUOUS, 0, (int64_t *)shape, strides};
    for (int axis = ndim - 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
    return ufunc_launch_add_array(launch, &view, 0, ACCESS_ELEMENT);
}

int launch_blocks(UfuncLaunch *launch, UfuncCall *call, int64_t block_count) {
    return ufunc_launch_submit(launch, call, 1, &block_count, 1);
}
