#include "python/runtime/allocation.h"

#include "python/runtime/array.h"
#include "python/runtime/device.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/runtime/transfer.h"
#include "python/support/arguments.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"

#include <stdatomic.h>

static atomic_bool may_have_plugins; /* Until it is set, an allocation runs no Python. */

kl_memory *allocate_from_pool(kl_stream *stream, kl_memory_kind kind, size_t size) {
    kl_memory *memory = kl_allocate_quick(stream, kind, size);
    if (memory || apply_pool_limits(kl_stream_device(stream)) < 0) return memory;
    PyThreadState *thread_state = PyEval_SaveThread();
    kl_status status = kl_allocate(stream, kind, size, &memory);
    reacquire_gil(thread_state, NULL);
    if (status && kl_status_code(status) == KL_OUT_OF_MEMORY) {
        /* The garbage collector's thresholds ignore device memory, so unreachable arrays may still hold some. */
        kl_status_free(status);
        PyGC_Collect();
        return WITHOUT_GIL(kl_allocate(stream, kind, size, &memory)) < 0 ? NULL : memory;
    }
    return check_status(status) < 0 ? NULL : memory;
}

/* The runtime holds the plug-in's MemoryPointer, and so delays its finalizer, until the queued work on it completes. */
static kl_memory *allocate_from_plugin(kl_stream *stream, size_t size) {
    kl_device *device = kl_stream_device(stream);
    PyObject *allocation = call_python("kernlet.cuda.cudadrv.context", "allocate_from_plugin", "(iK)",
                                       kl_device_describe(device)->ordinal, (unsigned long long)size);
    if (!allocation) return NULL;
    kl_memory *memory = NULL;
    void *address;
    if (allocation == Py_None)
        memory = allocate_from_pool(stream, KL_MEMORY_DEVICE, size);
    else if (address_converter(PyTuple_GET_ITEM(allocation, 0), &address) &&
             check_status(kl_memory_wrap(device, KL_MEMORY_DEVICE, address, size, release_python_reference, allocation,
                                         &memory)) == 0)
        return memory;
    Py_DECREF(allocation);
    return memory;
}

kl_memory *allocate_memory(kl_stream *stream, kl_memory_kind kind, size_t size) {
    if (atomic_load_explicit(&may_have_plugins, memory_order_relaxed) && kind == KL_MEMORY_DEVICE && size)
        return allocate_from_plugin(stream, size);
    return allocate_from_pool(stream, kind, size);
}

static PyObject *enable_memory_plugins(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    may_have_plugins = true;
    Py_RETURN_NONE;
}

int allocate_layout(kl_stream *stream, kl_memory_kind kind, kl_array *layout) {
    int64_t low, high;
    if (check_status(kl_array_extent(layout, &low, &high)) < 0) return -1;
    layout->memory = allocate_memory(stream, kind, (size_t)(high - low));
    if (!layout->memory) return -1;
    layout->data = (void *)((intptr_t)kl_memory_describe(layout->memory)->address - low);
    return 0;
}

DeviceArray *array_allocate(kl_stream *stream, kl_memory_kind kind, kl_array *layout, PyArray_Descr *dtype, int flags,
                            PyObject *stream_object) {
    if (allocate_layout(stream, kind, layout) < 0) return NULL;
    DeviceArray *array = array_from_layout(layout, dtype, flags, stream_object);
    kl_memory_release(layout->memory);
    return array;
}

DeviceArray *array_create_empty(PyArray_Descr *dtype, int ndim, const int64_t *shape, kl_stream *stream,
                                PyObject *stream_object) {
    kl_array layout;
    if (check_status(kl_array_init(PyDataType_ELSIZE(dtype), ndim, shape, KL_ORDER_C, &layout)) < 0) return NULL;
    return array_allocate(stream, KL_MEMORY_DEVICE, &layout, dtype, 0, stream_object);
}

static PyObject *allocate_on_current_device(kl_memory_kind kind, kl_array *layout, PyArray_Descr *dtype,
                                            PyObject *stream_object) {
    kl_stream *stream = resolve_stream(stream_object);
    DeviceArray *array = stream ? array_allocate(stream, kind, layout, dtype, 0, stream_object) : NULL;
    kl_stream_release(stream);
    return (PyObject *)array;
}

PyArray_Descr *dtype_from_object(PyObject *object) {
    /* Fast path: PyArray_DescrConverter on a class such as np.float32 costs more than the rest of an allocation. */
    for (int type = NPY_BOOL; type <= NPY_CDOUBLE; type++) {
        static PyTypeObject *classes[NPY_CDOUBLE + 1];
        if (!classes[type]) classes[type] = (PyTypeObject *)PyArray_TypeObjectFromType(type);
        if (object == (PyObject *)classes[type]) return PyArray_DescrFromType(type);
    }
    PyArray_Descr *dtype;
    return PyArray_DescrConverter(object ? object : Py_None, &dtype) ? dtype : NULL;
}

enum { SHAPE, DTYPE, STRIDES, ORDER, STREAM, ARGUMENT_COUNT };

static PyObject *allocate_from_arguments(kl_memory_kind kind, PyObject *const *values) {
    kl_order order;
    kl_array layout;
    PyArray_Descr *dtype = order_from_object(values[ORDER], NULL, &order) < 0 ? NULL : dtype_from_object(values[DTYPE]);
    if (!dtype) return NULL;
    int result = layout_from_objects(values[SHAPE], values[STRIDES], dtype, order, &layout);
    PyObject *array = result < 0 ? NULL : allocate_on_current_device(kind, &layout, dtype, values[STREAM]);
    Py_DECREF(dtype);
    return array;
}

static PyObject *create_device_array(PyObject *Py_UNUSED(self), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"device_array", 1, {"shape", "dtype", "strides", "order", "stream"}};
    PyObject *values[ARGUMENT_COUNT];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    return allocate_from_arguments(KL_MEMORY_DEVICE, values);
}

static PyObject *allocate_array(PyObject *Py_UNUSED(self), PyObject *args) {
    unsigned char kind;
    PyObject *values[ARGUMENT_COUNT] = {0};
    if (!PyArg_ParseTuple(args, "bOO|OO", &kind, &values[SHAPE], &values[DTYPE], &values[STRIDES], &values[ORDER]))
        return NULL;
    if (kind > KL_MEMORY_MANAGED_HOST) return PyErr_Format(PyExc_ValueError, "%d is not a kind of memory", kind);
    return allocate_from_arguments(kind, values);
}

static PyObject *allocate_like(kl_memory_kind kind, PyObject *prototype, PyObject *stream_object) {
    ArrayCopyOperand operand;
    if (describe_copy_operand(prototype, NULL, NULL, &operand) < 0) return NULL;
    make_dense(&operand.layout, false);
    PyObject *array = allocate_on_current_device(kind, &operand.layout, operand.dtype, stream_object);
    Py_DECREF(operand.owner);
    return array;
}

static PyObject *create_device_array_like(PyObject *Py_UNUSED(self), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"device_array_like", 1, {"ary", "stream"}};
    PyObject *values[2];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    return allocate_like(KL_MEMORY_DEVICE, values[0], values[1]);
}

static PyObject *allocate_pinned_like(PyObject *Py_UNUSED(self), PyObject *prototype) {
    return allocate_like(KL_MEMORY_PINNED, prototype, NULL);
}

static PyMethodDef functions[] = {
    {"device_array", FASTCALL(create_device_array),
     "device_array($module, /, shape, dtype=None, strides=None, order='C', stream=0)\n--\n\n"
     "An uninitialised array on the current device, of float64 by default. Its copies use `stream` by default."},
    {"device_array_like", FASTCALL(create_device_array_like),
     "device_array_like($module, /, ary, stream=0)\n--\n\n"
     "An uninitialised device array with the shape, dtype and order of axes of `ary`, and no gaps."},
    {"allocate_array", allocate_array, METH_VARARGS, "Like device_array, for a given memory kind."},
    {"enable_memory_plugins", enable_memory_plugins, METH_NOARGS,
     "From now on, each allocation of device memory calls allocate_from_plugin first."},
    {"allocate_pinned_like", allocate_pinned_like, METH_O, "Like device_array_like, in pinned memory."},
    {NULL},
};

int add_allocation(PyObject *module) {
    if (PyModule_AddIntConstant(module, "DEVICE_MEMORY", KL_MEMORY_DEVICE) < 0 ||
        PyModule_AddIntConstant(module, "PINNED_MEMORY", KL_MEMORY_PINNED) < 0 ||
        PyModule_AddIntConstant(module, "WRITE_COMBINED_MEMORY", KL_MEMORY_WRITE_COMBINED) < 0 ||
        PyModule_AddIntConstant(module, "MANAGED_MEMORY", KL_MEMORY_MANAGED) < 0 ||
        PyModule_AddIntConstant(module, "MANAGED_HOST_MEMORY", KL_MEMORY_MANAGED_HOST) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
