#include "python/runtime/array_import.h"

#include "python/runtime/array.h"
#include "python/runtime/array_order.h"
#include "python/runtime/cuda_array_interface.h"
#include "python/runtime/dlpack_import.h"
#include "python/runtime/foreign_array.h"
#include "python/runtime/mapped_array.h"
#include "python/runtime/torch_tensor.h"
#include "python/support/errors.h"

/* DLPack cannot represent records, datetimes and some strides, and each library raises a different exception for them.
 * Falls back to the CUDA Array Interface, and re-raises the DLPack error if `object` lacks it. */
static int describe_after_dlpack_error(PyObject *object, kl_stream *stream, ForeignArray *out_foreign) {
    PyObject *error = take_exception();
    int found = describe_by_array_interface(object, stream, out_foreign);
    if (found == 0) restore_exception(Py_NewRef(error));
    Py_DECREF(error);
    return found > 0 ? 1 : -1;
}

/* Scalars must be excluded explicitly, because NumPy's have __dlpack__ from version 2.6. */
static bool is_scalar(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyArray_IsScalar(object, Generic);
}

int describe_foreign_array(PyObject *object, ConsumerStream *consumer, ForeignArray *out_foreign) {
    const Producer *cached = try_get_cached_producer(object);
    if (cached) out_foreign->producer = *cached;
    if (!cached && is_scalar(object)) return 0;
    if (!cached && find_producer(object, &out_foreign->producer) < 0) return -1;
    /* Try DLPack first: it is faster, and orders streams without blocking the host. */
    int found = describe_by_dlpack(object, consumer->stream, out_foreign);
    if (found == 0) {
        found = describe_by_array_interface(object, consumer->stream, out_foreign);
    } else if (found < 0 && PyErr_ExceptionMatches(PyExc_Exception)) {
        found = describe_after_dlpack_error(object, consumer->stream, out_foreign);
        if (found < 0 && out_foreign->producer.library == LIBRARY_TORCH) explain_torch_error(object);
    }
    return found > 0 && accept_foreign_array(object, out_foreign, consumer) < 0 ? -1 : found;
}

int array_import(PyObject *object, ConsumerStream *consumer, DeviceArray **out_array) {
    if (is_device_array(object)) {
        if (consumer && !consumer->is_named && consumer_add_view(consumer, &((DeviceArray *)object)->view) < 0)
            return -1;
        *out_array = (DeviceArray *)Py_NewRef(object);
        return 1;
    }
    if (PyArray_Check(object)) return import_mapped_array(object, out_array);
    ForeignArray foreign;
    int found = describe_foreign_array(object, consumer ? consumer : &(ConsumerStream){0}, &foreign);
    if (found <= 0) return found;
    if (!foreign.device) {
        foreign_array_release(&foreign);
        return 0;
    }
    *out_array = array_from_foreign(object, &foreign, NULL);
    return *out_array ? 1 : -1;
}
