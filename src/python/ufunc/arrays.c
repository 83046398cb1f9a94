#include "python/ufunc/arrays.h"

#include "python/runtime/allocation.h"
#include "python/runtime/array.h"
#include "python/runtime/element_copy.h"
#include "python/runtime/layout.h"
#include "python/runtime/transfer.h"
#include "python/ufunc/call.h"

bool is_same_dtype(PyArray_Descr *a, PyArray_Descr *b) {
    return a == b || (a->kind == b->kind && PyDataType_ELSIZE(a) == PyDataType_ELSIZE(b) && PyArray_EquivTypes(a, b));
}

ArrayView get_array_view(PyObject *array) {
    if (is_device_array(array)) return ((DeviceArray *)array)->view;
    PyArrayObject *host = (PyArrayObject *)array;
    int flags =
        (PyArray_IS_C_CONTIGUOUS(host) ? VIEW_C_CONTIGUOUS : 0) | (PyArray_ISWRITEABLE(host) ? 0 : VIEW_READ_ONLY);
    return (ArrayView){PyArray_BYTES(host),
                       NULL,
                       PyArray_DESCR(host),
                       PyArray_NDIM(host),
                       flags,
                       PyArray_SIZE(host),
                       PyArray_DIMS(host),
                       PyArray_STRIDES(host)};
}

PyObject *allocate_ufunc_array(UfuncCall *call, PyArray_Descr *dtype, int ndim, const int64_t *shape) {
    if (!call->ufunc->is_on_host)
        return (PyObject *)array_create_empty(dtype, ndim, shape, call->consumer.stream, call->stream_object);
    Py_INCREF(dtype);
    return PyArray_Empty(ndim, shape, dtype, 0);
}

static int convert_on_host(UfuncCall *call, PyObject *target, PyObject *source) {
    if (!is_device_array(source) && !is_device_array(target))
        return PyArray_CopyInto((PyArrayObject *)target, (PyArrayObject *)source);
    PyObject *intermediate = is_device_array(source)
                                 ? array_download((DeviceArray *)source, call->consumer.stream)
                                 : PyObject_CallMethod(source, "astype", "O", ((DeviceArray *)target)->view.dtype);
    int result = intermediate ? copy_array(call, target, intermediate) : -1;
    Py_XDECREF(intermediate);
    return result;
}

int copy_array(UfuncCall *call, PyObject *target, PyObject *source) {
    ArrayView target_view = get_array_view(target), source_view = get_array_view(source);
    bool is_on_device = target_view.memory && source_view.memory;
    if ((target_view.memory || source_view.memory) && is_same_dtype(target_view.dtype, source_view.dtype)) {
        kl_array target_layout, source_layout;
        view_to_layout(&target_view, &target_layout);
        view_to_layout(&source_view, &source_layout);
        return copy_into_array(call->consumer.stream, &target_layout, &source_layout, target_view.dtype, target,
                               is_on_device ? KL_COPY_QUEUE : KL_COPY_WAIT);
    }
    if (!is_on_device) return convert_on_host(call, target, source);
    PyObject *stream = call->stream_object ? call->stream_object : Py_None;
    PyObject *result = PyObject_CallMethod((PyObject *)call->ufunc, "_convert", "OOO", target, source, stream);
    Py_XDECREF(result);
    return result ? 0 : -1;
}
