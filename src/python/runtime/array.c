#include "python/runtime/array.h"

#include "python/runtime/allocation.h"
#include "python/runtime/array_order.h"
#include "python/runtime/compare.h"
#include "python/runtime/cuda_array_interface.h"
#include "python/runtime/dlpack_export.h"
#include "python/runtime/gil.h"
#include "python/runtime/indexing.h"
#include "python/runtime/layout.h"
#include "python/runtime/memory.h"
#include "python/runtime/reshape.h"
#include "python/runtime/startup.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/runtime/transfer.h"
#include "python/support/arguments.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"
#include "python/support/shared_reference.h"

#define DEVICEARRAY_MODULE "kernlet.cuda.cudadrv.devicearray"

/* ---- Construction and destruction ---- */

static void clear_view(DeviceArray *self) {
    if (self->view.shape != self->inline_dims) PyMem_Free(self->view.shape);
    kl_memory_release(self->view.memory);
    Py_XDECREF(self->view.dtype);
}

static int set_view(DeviceArray *self, const kl_array *layout, PyArray_Descr *dtype, int flags,
                    PyObject *stream_object) {
    int64_t *dims =
        layout->ndim <= ARRAY_INLINE_DIMS ? self->inline_dims : PyMem_New(int64_t, 2 * (size_t)layout->ndim);
    if (!dims) {
        PyErr_NoMemory();
        return -1;
    }
    self->view = (ArrayView){.dtype = (PyArray_Descr *)Py_NewRef(dtype), .shape = dims, .strides = dims + layout->ndim};
    self->view.flags = flags & (VIEW_READ_ONLY | VIEW_RECORD);
    view_from_layout(&self->view, layout);
    kl_memory_retain(layout->memory);
    Py_XSETREF(self->stream, stream_is_given(stream_object) ? Py_NewRef(stream_object) : NULL);
    return 0;
}

DeviceArray *array_from_layout(const kl_array *layout, PyArray_Descr *dtype, int flags, PyObject *stream_object) {
    PyTypeObject *type = flags & VIEW_RECORD ? &device_record_type : &device_array_type;
    DeviceArray *self = (DeviceArray *)PyType_GenericAlloc(type, 0);
    if (self && set_view(self, layout, dtype, flags, stream_object) < 0) Py_CLEAR(self);
    return self;
}

PyObject *array_create_view(const DeviceArray *array, const kl_array *layout, PyArray_Descr *dtype, int flags,
                            PyObject *stream_object) {
    flags |= array->view.flags & VIEW_READ_ONLY;
    PyObject *view_stream = array_get_stream_object(array, stream_object);
    DeviceArray *view = array_from_layout(layout, dtype, flags, view_stream);
    Py_XDECREF(view_stream);
    if (view) {
        view->view.flags |= array->view.flags & VIEW_IMPORTED;
        view->view.foreign_array = array->view.foreign_array;
    }
    return (PyObject *)view;
}

/* Subclasses call __init__ themselves, so until then the view is a placeholder: an empty uint8 array. */
static PyObject *device_array_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    kl_array layout = {.item_size = 1, .ndim = 1, .strides = {1}};
    kl_stream *stream = resolve_stream(NULL);
    if (!stream || allocate_layout(stream, KL_MEMORY_DEVICE, &layout) < 0) return NULL;
    DeviceArray *self = (DeviceArray *)type->tp_alloc(type, 0);
    PyArray_Descr *dtype = PyArray_DescrFromType(NPY_UINT8);
    if (self && set_view(self, &layout, dtype, 0, NULL) < 0) Py_CLEAR(self);
    if (self) self->is_uninitialised = true;
    Py_DECREF(dtype);
    kl_memory_release(layout.memory);
    return (PyObject *)self;
}

static int initialise_view(DeviceArray *self, kl_array *layout, PyArray_Descr *dtype, int flags,
                           PyObject *stream_object, PyObject *gpu_data) {
    if (!self->is_uninitialised) {
        PyErr_SetString(PyExc_TypeError, "a device array cannot be initialised twice");
        return -1;
    }
    kl_stream *stream = resolve_stream(stream_object);
    if (!stream) return -1;
    bool needs_allocation = gpu_data == Py_None || kl_array_count(layout) == 0;
    int result = needs_allocation ? allocate_layout(stream, KL_MEMORY_DEVICE, layout)
                                  : bind_layout_to_memory(gpu_data, layout, &flags);
    kl_stream_release(stream);
    if (result < 0) return -1;
    ArrayView placeholder = self->view;
    result = set_view(self, layout, dtype, flags, stream_object);
    if (needs_allocation) kl_memory_release(layout->memory);
    if (result < 0) return -1;
    kl_memory_release(placeholder.memory);
    Py_DECREF(placeholder.dtype);
    Py_XSETREF(self->gpu_data, needs_allocation || is_device_array(gpu_data) ? NULL : Py_NewRef(gpu_data));
    self->is_uninitialised = false;
    return 0;
}

static int array_init(DeviceArray *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"shape", "strides", "dtype", "stream", "gpu_data", NULL};
    PyObject *shape, *strides, *dtype_like, *stream_object = NULL, *gpu_data = Py_None;
    PyArray_Descr *dtype;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOO|OO:DeviceNDArray", names, &shape, &strides, &dtype_like,
                                     &stream_object, &gpu_data) ||
        !PyArray_DescrConverter(dtype_like, &dtype))
        return -1;
    kl_array layout;
    int result = layout_from_objects(shape, strides, dtype, KL_ORDER_C, &layout);
    if (result == 0) result = initialise_view(self, &layout, dtype, 0, stream_object, gpu_data);
    Py_DECREF(dtype);
    return result;
}

static int record_init(DeviceArray *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"dtype", "stream", "gpu_data", NULL};
    PyObject *dtype_like, *stream_object = NULL, *gpu_data = Py_None;
    PyArray_Descr *dtype;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|OO:DeviceRecord", names, &dtype_like, &stream_object,
                                     &gpu_data) ||
        !PyArray_DescrConverter(dtype_like, &dtype))
        return -1;
    kl_array layout = {.item_size = PyDataType_ELSIZE(dtype)};
    int result =
        check_dtype(dtype) < 0 ? -1 : initialise_view(self, &layout, dtype, VIEW_RECORD, stream_object, gpu_data);
    Py_DECREF(dtype);
    return result;
}

static int array_traverse(DeviceArray *self, visitproc visit, void *arg) {
    Py_VISIT(self->stream);
    Py_VISIT(self->gpu_data);
    Py_VISIT(self->attributes);
    return 0;
}

static int array_clear(DeviceArray *self) {
    Py_CLEAR(self->stream);
    Py_CLEAR(self->gpu_data);
    Py_CLEAR(self->attributes);
    return 0;
}

static void array_dealloc(DeviceArray *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    clear_view(self);
    array_clear(self);
    Py_TYPE(self)->tp_free(self);
}

/* ---- Helpers for operations on arrays ---- */

int array_expose(const DeviceArray *array) {
    kl_memory *memory = array->view.memory;
    if (kl_memory_is_valid(memory) && kl_memory_expose_quick(memory)) return 0;
    return WITHOUT_GIL(kl_memory_expose(memory, NULL));
}

/* ---- Attributes ---- */

#define GETTER(name) static PyObject *get_##name(DeviceArray *self, void *Py_UNUSED(closure))

GETTER(shape) { return dims_to_tuple(self->view.ndim, self->view.shape); }
GETTER(strides) { return dims_to_tuple(self->view.ndim, self->view.strides); }
GETTER(dtype) { return Py_NewRef(self->view.dtype); }
GETTER(ndim) { return PyLong_FromLong(self->view.ndim); }
GETTER(size) { return PyLong_FromLongLong(self->view.size); }
GETTER(itemsize) { return PyLong_FromSsize_t(PyDataType_ELSIZE(self->view.dtype)); }
GETTER(nbytes) { return PyLong_FromLongLong(self->view.size * PyDataType_ELSIZE(self->view.dtype)); }
GETTER(transposed) { return array_transpose(self, NULL, 0, NULL); }
GETTER(numba_type) { return call_python(DEVICEARRAY_MODULE, "get_numba_type", "(O)", self); }

GETTER(stream) {
    PyObject *stream_object = array_get_stream_object(self, NULL);
    return stream_object ? stream_object : PyLong_FromLong(0);
}

GETTER(alloc_size) {
    kl_array layout;
    int64_t low, high;
    view_to_layout(&self->view, &layout);
    return check_status(kl_array_extent(&layout, &low, &high)) < 0 ? NULL : PyLong_FromLongLong(high - low);
}

static PyObject *get_flag_object(const DeviceArray *self, int flag) {
    return self->view.flags & flag ? Py_True : Py_False;
}

GETTER(flags) {
    return Py_BuildValue("{sO sO sO}", "C_CONTIGUOUS", get_flag_object(self, VIEW_C_CONTIGUOUS), "F_CONTIGUOUS",
                         get_flag_object(self, VIEW_F_CONTIGUOUS), "WRITEABLE",
                         self->view.flags & VIEW_READ_ONLY ? Py_False : Py_True);
}

GETTER(gpu_data) {
    PyObject *memory = load_shared_reference(self, &self->gpu_data);
    if (!memory && (memory = call_python("kernlet.cuda.cudadrv.memory", "get_gpu_data", "(O)", self)))
        store_shared_reference(self, &self->gpu_data, memory);
    return memory;
}

GETTER(ctypes_pointer) {
    if (array_expose(self) < 0) return NULL;
    return call_python("ctypes", "c_size_t", "(N)", PyLong_FromVoidPtr(self->view.size ? self->view.data : NULL));
}

static int set_stream(DeviceArray *self, PyObject *stream_object, void *Py_UNUSED(closure)) {
    kl_stream *stream = stream_from_object(stream_object, array_get_device(self));
    if (!stream) return -1;
    kl_stream_release(stream);
    store_shared_reference(self, &self->stream, stream_is_given(stream_object) ? stream_object : NULL);
    return 0;
}

static PyObject *get_true(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) { Py_RETURN_TRUE; }

/* ---- Small methods ---- */

static PyObject *array_is_c_contiguous(DeviceArray *self, PyObject *Py_UNUSED(unused)) {
    return Py_NewRef(get_flag_object(self, VIEW_C_CONTIGUOUS));
}

static PyObject *array_is_f_contiguous(DeviceArray *self, PyObject *Py_UNUSED(unused)) {
    return Py_NewRef(get_flag_object(self, VIEW_F_CONTIGUOUS));
}

static PyObject *array_shallow_copy(DeviceArray *self, PyObject *Py_UNUSED(unused)) {
    kl_array layout;
    view_to_layout(&self->view, &layout);
    return array_create_view(self, &layout, self->view.dtype, self->view.flags, NULL);
}

static PyObject *array_bind(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"bind", 0, {"stream"}};
    PyObject *stream_object;
    PyObject *bound =
        match_arguments(&parameters, args, nargs, kwnames, &stream_object) < 0 ? NULL : array_shallow_copy(self, NULL);
    if (bound && set_stream((DeviceArray *)bound, stream_object, NULL) < 0) Py_CLEAR(bound);
    return bound;
}

PyObject *array_deepcopy(DeviceArray *self, PyObject *Py_UNUSED(memo)) {
    kl_array layout;
    view_to_layout(&self->view, &layout);
    PyObject *stream_object = array_get_stream_object(self, NULL);
    ConsumerStream consumer;
    DeviceArray *copy = NULL;
    if (open_stream_for_read(&consumer, self, NULL) == 0)
        copy = copy_to_new_array(consumer.stream, &layout, self->view.dtype, self->view.flags & VIEW_RECORD,
                                 stream_object);
    Py_XDECREF(stream_object);
    return consumer_close_with_object(&consumer, (PyObject *)copy);
}

static PyObject *array_reduce(DeviceArray *self, PyObject *Py_UNUSED(unused)) {
    return call_python(DEVICEARRAY_MODULE, "reduce_array", "(O)", self);
}

static PyObject *array_get_ipc_handle(DeviceArray *self, PyObject *Py_UNUSED(unused)) {
    return call_python("kernlet.cuda.cudadrv.ipc", "share_array", "(O)", self);
}

static PyObject *array_as_cuda_arg(DeviceArray *self, PyObject *Py_UNUSED(unused)) { return get_gpu_data(self, NULL); }

static Py_ssize_t array_length(DeviceArray *self) {
    if (self->view.ndim > 0) return self->view.shape[0];
    PyErr_SetString(PyExc_TypeError, "an array with no dimensions has no length");
    return -1;
}

static PyObject *array_item(DeviceArray *self, Py_ssize_t index) {
    PyObject *key = array_length(self) < 0 ? NULL : PyLong_FromSsize_t(index);
    PyObject *item = key ? array_subscript(self, key) : NULL;
    Py_XDECREF(key);
    return item;
}

static PyObject *array_repr(DeviceArray *self) {
    const char *last_dot = strrchr(Py_TYPE(self)->tp_name, '.');
    PyObject *shape = get_shape(self, NULL);
    PyObject *text = shape ? PyUnicode_FromFormat("<%s of shape %R and dtype %S on device %d>",
                                                  last_dot ? last_dot + 1 : Py_TYPE(self)->tp_name, shape,
                                                  self->view.dtype, kl_device_describe(array_get_device(self))->ordinal)
                           : NULL;
    Py_XDECREF(shape);
    return text;
}

/* ---- Type objects ---- */

static PyGetSetDef base_getset[] = {
    {"__cuda_memory__", get_true, NULL, "Kernels can access the data."},
    {"__cuda_ndarray__", get_true, NULL, "It has a shape, strides, a dtype and a size."},
    {NULL},
};

PyTypeObject device_base_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = DEVICEARRAY_MODULE ".DeviceNDArrayBase",
    .tp_doc =
        "The base of every array that kernels use in place: device arrays, records, and mapped and managed arrays.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_getset = base_getset,
};

static PyGetSetDef data_getset[] = {
    {"shape", (getter)get_shape, NULL, "The length of each axis."},
    {"strides", (getter)get_strides, NULL, "The distance in bytes between consecutive elements along each axis."},
    {"dtype", (getter)get_dtype, NULL, "The NumPy type of the elements."},
    {"ndim", (getter)get_ndim, NULL, "The number of axes."},
    {"size", (getter)get_size, NULL, "The number of elements."},
    {"itemsize", (getter)get_itemsize, NULL, "The size of one element, in bytes."},
    {"nbytes", (getter)get_nbytes, NULL, "The total size of the elements, in bytes."},
    {"alloc_size", (getter)get_alloc_size, NULL, "The number of bytes that the elements span, including gaps."},
    {"flags", (getter)get_flags, NULL, "A dictionary of C_CONTIGUOUS, F_CONTIGUOUS and WRITEABLE."},
    {"stream", (getter)get_stream, (setter)set_stream, "The default stream for the array's copies, or 0."},
    {"T", (getter)get_transposed, NULL, "A copy with the axes reversed, as transpose() returns."},
    {"gpu_data", (getter)get_gpu_data, NULL, "The device memory, starting at the first element."},
    {"device_ctypes_pointer", (getter)get_ctypes_pointer, NULL, "The address of the first element, for ctypes."},
    {"_numba_type_", (getter)get_numba_type, NULL, "The type that a kernel sees."},
    {"__cuda_array_interface__", (getter)array_get_cuda_array_interface, NULL,
     "Version 3 of the CUDA Array Interface."},
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
    {NULL},
};

static PyMethodDef data_methods[] = {
    {"copy_to_host", FASTCALL(array_copy_to_host),
     "copy_to_host($self, /, ary=None, stream=0)\n--\n\n"
     "Copies the elements into `ary`, or into a new NumPy array, and returns that. Any strides are supported.\n\n"
     "With a stream, a copy into pinned memory is asynchronous."},
    {"copy_to_device", FASTCALL(array_copy_to_device),
     "copy_to_device($self, /, ary, stream=0)\n--\n\n"
     "Overwrites the elements with those of a host or device array of the same shape and dtype."},
    {"getitem", FASTCALL(array_getitem), "getitem($self, /, item, stream=0)\n--\n\nself[item], on a stream."},
    {"setitem", FASTCALL(array_setitem),
     "setitem($self, /, key, value, stream=0)\n--\n\nself[key] = value, which is asynchronous if a stream is given."},
    {"bind", FASTCALL(array_bind), "bind($self, /, stream=0)\n--\n\nA view whose copies use `stream` by default."},
    {"view", FASTCALL(array_view_as_dtype), "view($self, /, dtype)\n--\n\nA view of the same bytes as another dtype."},
    {"squeeze", FASTCALL(array_squeeze),
     "squeeze($self, /, axis=None, stream=0)\n--\n\nA view without some or all of the axes of length 1."},
    {"split", FASTCALL(array_split),
     "split($self, /, section, stream=0)\n--\n\nAn iterator over views of `section` elements of a 1-D array."},
    {"transpose", FASTCALL(array_transpose),
     "transpose($self, /, axes=None)\n--\n\nA copy in C order, with the axes permuted; by default, reversed."},
    {"get_ipc_handle", (PyCFunction)array_get_ipc_handle, METH_NOARGS,
     "get_ipc_handle($self, /)\n--\n\nA picklable handle that opens this array in another process."},
    {"as_cuda_arg", (PyCFunction)array_as_cuda_arg, METH_NOARGS, "as_cuda_arg($self, /)\n--\n\nThe same as gpu_data."},
    {"__copy__", (PyCFunction)array_shallow_copy, METH_NOARGS, "A view of the same elements."},
    {"__deepcopy__", (PyCFunction)array_deepcopy, METH_O, "A copy on the same device."},
    {"__reduce__", (PyCFunction)array_reduce, METH_NOARGS, "Pickles the elements by value."},
    {NULL},
};

static PyMappingMethods data_mapping = {.mp_subscript = (binaryfunc)array_subscript,
                                        .mp_ass_subscript = (objobjargproc)array_assign_subscript};

PyTypeObject device_data_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet._core.DeviceData",
    .tp_doc = "The common base of device arrays and device records.",
    .tp_base = &device_base_type,
    .tp_basicsize = sizeof(DeviceArray),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_dictoffset = offsetof(DeviceArray, attributes),
    .tp_weaklistoffset = offsetof(DeviceArray, weak_references),
    .tp_dealloc = (destructor)array_dealloc,
    .tp_traverse = (traverseproc)array_traverse,
    .tp_clear = (inquiry)array_clear,
    .tp_repr = (reprfunc)array_repr,
    .tp_richcompare = array_compare,
    .tp_as_mapping = &data_mapping,
    .tp_methods = data_methods,
    .tp_getset = data_getset,
};

static PyMethodDef array_methods[] = {
    {"reshape", FASTCALL(array_reshape),
     "reshape($self, /, *newshape, order='C')\n--\n\nA view of another shape; NotImplementedError if there is none."},
    {"ravel", FASTCALL(array_ravel), "ravel($self, /, order='C', stream=0)\n--\n\nA 1-D view of a contiguous array."},
    {"fill", FASTCALL(array_fill), "fill($self, /, value, stream=0)\n--\n\nSets every element to `value`."},
    {"is_c_contiguous", (PyCFunction)array_is_c_contiguous, METH_NOARGS,
     "is_c_contiguous($self, /)\n--\n\nWhether the elements are contiguous in C order."},
    {"is_f_contiguous", (PyCFunction)array_is_f_contiguous, METH_NOARGS,
     "is_f_contiguous($self, /)\n--\n\nWhether the elements are contiguous in Fortran order."},
    {"__array__", FASTCALL(array_to_numpy), "__array__($self, /, dtype=None, copy=None)\n--\n\nA copy on the host."},
    {"__dlpack__", FASTCALL(array_dlpack),
     "__dlpack__($self, /, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"
     "A DLPack capsule. The consumer's stream is ordered after the array's work."},
    {"__dlpack_device__", (PyCFunction)array_dlpack_device, METH_NOARGS, "The DLPack device type and id."},
    {NULL},
};

static PySequenceMethods array_sequence = {
    .sq_length = (lenfunc)array_length, .sq_item = (ssizeargfunc)array_item, .sq_contains = array_contains};

PyTypeObject device_array_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = DEVICEARRAY_MODULE ".DeviceNDArray",
    .tp_doc =
        "DeviceNDArray(shape, strides, dtype, stream=0, gpu_data=None)\n--\n\n"
        "An array in a device's memory, with NumPy's indexing, operators and reductions.\n\n"
        "cuda.to_device and cuda.device_array create one. A view keeps the memory alive, and so does queued work.",
    .tp_base = &device_data_type,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = device_array_new,
    .tp_init = (initproc)array_init,
    .tp_as_sequence = &array_sequence,
    .tp_methods = array_methods,
};

PyTypeObject device_record_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = DEVICEARRAY_MODULE ".DeviceRecord",
    .tp_doc = "DeviceRecord(dtype, stream=0, gpu_data=None)\n--\n\nOne record in a device's memory, indexed by field.",
    .tp_base = &device_data_type,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = device_array_new,
    .tp_init = (initproc)record_init,
};

int add_arrays(PyObject *module) {
    device_data_type.tp_hash = PyBaseObject_Type.tp_hash; /* By identity. */
    PyTypeObject *types[] = {&device_base_type, &device_data_type, &device_array_type, &device_record_type};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(types); i++)
        if (PyModule_AddType(module, types[i]) < 0) return -1;
    return 0;
}
