#include "python/runtime/memory.h"

#include "python/runtime/allocation.h"
#include "python/runtime/array.h"
#include "python/runtime/array_import.h"
#include "python/runtime/device.h"
#include "python/runtime/gil.h"
#include "python/runtime/handle.h"
#include "python/runtime/layout.h"
#include "python/runtime/status.h"
#include "python/runtime/transfer.h"
#include "python/support/conversions.h"

#include <structmember.h>

/* The base of MemoryPointer and PinnedMemory. It is in C only to implement the buffer protocol. */
typedef struct MemoryObject {
    PyObject ob_base;
    PyObject *bytes;
} MemoryObject;

static PyTypeObject memory_type;

static DeviceArray *unwrap_memory(PyObject *memory_or_array) {
    PyObject *array =
        PyObject_TypeCheck(memory_or_array, &memory_type) ? ((MemoryObject *)memory_or_array)->bytes : memory_or_array;
    if (array && is_device_array(array)) return (DeviceArray *)array;
    PyErr_Format(PyExc_TypeError, "expected device memory, such as a MemoryPointer, not %s",
                 Py_TYPE(memory_or_array)->tp_name);
    return NULL;
}

static int check_inside_memory(const kl_array *layout) {
    int64_t low, high;
    if (check_status(kl_array_extent(layout, &low, &high)) < 0) return -1;
    const kl_memory_info *info = kl_memory_describe(layout->memory);
    int64_t offset = (intptr_t)layout->data - (intptr_t)info->address;
    if (low == high || (low >= -offset && high <= (int64_t)info->size - offset)) return 0;
    PyErr_Format(PyExc_ValueError, "%lld bytes at offset %lld do not fit in memory of %zu bytes",
                 (long long)(high - low), (long long)(offset + low), info->size);
    return -1;
}

int bind_layout_to_memory(PyObject *memory_or_array, kl_array *layout, int *out_flags) {
    DeviceArray *array = unwrap_memory(memory_or_array);
    if (!array) return -1;
    layout->memory = array->view.memory;
    layout->data = array->view.data;
    *out_flags |= array->view.flags & VIEW_READ_ONLY;
    return check_inside_memory(layout);
}

static PyObject *create_byte_array(kl_memory *memory, void *address, int64_t size, int flags) {
    kl_array layout = {memory, address, .item_size = 1, .ndim = 1, .shape = {size}, .strides = {1}};
    if (check_inside_memory(&layout) < 0) return NULL;
    PyArray_Descr *dtype = PyArray_DescrFromType(NPY_UINT8);
    PyObject *array = (PyObject *)array_from_layout(&layout, dtype, flags & VIEW_READ_ONLY, NULL);
    Py_DECREF(dtype);
    return array;
}

PyObject *memory_to_byte_array(kl_memory *memory) {
    const kl_memory_info *info = kl_memory_describe(memory);
    PyObject *bytes = create_byte_array(memory, info->address, (int64_t)info->size, 0);
    kl_memory_release(memory);
    return bytes;
}

/* Sets `*out_address` to the host address of the first element, or to NULL if `array` is empty. */
static int get_host_address(const DeviceArray *array, void **out_address) {
    const kl_memory_info *info = kl_memory_describe(array->view.memory);
    *out_address = NULL;
    if (info->kind == KL_MEMORY_DEVICE) {
        PyErr_SetString(PyExc_BufferError, "the host cannot access device memory");
        return -1;
    }
    if (array->view.size) *out_address = (char *)info->host_address + (array->view.data - (char *)info->address);
    return 0;
}

static int memory_get_buffer(PyObject *self, Py_buffer *buffer, int flags) {
    static char empty_buffer;
    void *address;
    DeviceArray *bytes = unwrap_memory(self);
    buffer->obj = NULL;
    if (!bytes || get_host_address(bytes, &address) < 0) return -1;
    return PyBuffer_FillInfo(buffer, self, address ? address : &empty_buffer, bytes->view.size, false, flags);
}

static void memory_dealloc(MemoryObject *self) {
    Py_XDECREF(self->bytes);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef memory_members[] = {{"_bytes", T_OBJECT_EX, offsetof(MemoryObject, bytes), 0, "A uint8 array."},
                                       {NULL}};
static PyBufferProcs memory_as_buffer = {.bf_getbuffer = memory_get_buffer};

static PyTypeObject memory_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet._core.Memory",
    .tp_doc = "A range of bytes that kernels can access. It supports the buffer protocol if it is host-accessible.",
    .tp_basicsize = sizeof(MemoryObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)memory_dealloc,
    .tp_members = memory_members,
    .tp_as_buffer = &memory_as_buffer,
};

/* ---- Functions ---- */

static PyObject *allocate_bytes(PyObject *Py_UNUSED(self), PyObject *args) {
    PyTypeObject *type;
    kl_device *device;
    unsigned char kind;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O!O&bn", &PyType_Type, &type, device_converter, &device, &kind, &size)) return NULL;
    if (!PyType_IsSubtype(type, &memory_type)) return PyErr_Format(PyExc_TypeError, "%R is not a Memory type", type);
    if (size < 0) return PyErr_Format(PyExc_ValueError, "size cannot be negative");
    kl_memory *memory = allocate_from_pool(kl_device_stream(device, KL_STREAM_DEFAULT), kind, (size_t)size);
    PyObject *bytes = memory ? memory_to_byte_array(memory) : NULL;
    MemoryObject *self = bytes ? (MemoryObject *)type->tp_alloc(type, 0) : NULL;
    if (self) self->bytes = Py_NewRef(bytes);
    Py_XDECREF(bytes);
    return (PyObject *)self;
}

static PyObject *view_byte_range(PyObject *Py_UNUSED(self), PyObject *args) {
    DeviceArray *array;
    Py_ssize_t start, size;
    int read_only = false;
    if (!PyArg_ParseTuple(args, "O!nn|p", &device_data_type, &array, &start, &size, &read_only)) return NULL;
    return create_byte_array(array->view.memory, (void *)((uintptr_t)array->view.data + (uintptr_t)start), size,
                             read_only ? VIEW_READ_ONLY : array->view.flags);
}

static PyObject *make_extent_tuple(const kl_array *layout) {
    int64_t low, high;
    if (check_status(kl_array_extent(layout, &low, &high)) < 0) return NULL;
    return Py_BuildValue("LL", (long long)low, (long long)high);
}

static PyObject *get_array_extent(PyObject *Py_UNUSED(self), PyObject *object) {
    ArrayCopyOperand operand;
    if (describe_copy_operand(object, NULL, NULL, &operand) < 0) return NULL;
    Py_DECREF(operand.owner);
    return make_extent_tuple(&operand.layout);
}

static PyObject *get_layout_extent(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *shape, *strides;
    PyArray_Descr *dtype;
    kl_array layout;
    if (!PyArg_ParseTuple(args, "OOO!", &shape, &strides, &PyArrayDescr_Type, &dtype)) return NULL;
    return layout_from_objects(shape, strides, dtype, KL_ORDER_C, &layout) < 0 ? NULL : make_extent_tuple(&layout);
}

static PyObject *get_array_address(PyObject *Py_UNUSED(self), PyObject *memory_or_array) {
    DeviceArray *array = unwrap_memory(memory_or_array);
    return !array || array_expose(array) < 0 ? NULL : create_handle((uintptr_t)array->view.data);
}

static PyObject *get_allocation_extent(PyObject *Py_UNUSED(self), PyObject *memory_or_array) {
    DeviceArray *array = unwrap_memory(memory_or_array);
    kl_memory_info info = {0};
    if (!array) return NULL;
    if (array->view.size && WITHOUT_GIL(kl_address_describe(array_get_device(array), array->view.data, &info)) < 0)
        return NULL;
    return Py_BuildValue("KK", (unsigned long long)(uintptr_t)info.address,
                         (unsigned long long)(uintptr_t)info.address + info.size);
}

static PyObject *get_array_ordinal(PyObject *Py_UNUSED(self), PyObject *memory_or_array) {
    DeviceArray *array = unwrap_memory(memory_or_array);
    return array ? PyLong_FromLong(kl_device_describe(array_get_device(array))->ordinal) : NULL;
}

static PyObject *wrap_memory(PyObject *Py_UNUSED(self), PyObject *args) {
    kl_device *device;
    void *address;
    Py_ssize_t size;
    PyObject *owner;
    int should_pin;
    kl_memory *memory;
    if (!PyArg_ParseTuple(args, "O&O&nOp", device_converter, &device, address_converter, &address, &size, &owner,
                          &should_pin))
        return NULL;
    if (size < 0) return PyErr_Format(PyExc_ValueError, "size cannot be negative");
    Py_INCREF(owner);
    int result =
        WITHOUT_GIL(should_pin ? kl_memory_pin(device, address, (size_t)size, release_python_reference, owner, &memory)
                               : kl_memory_wrap(device, KL_MEMORY_DEVICE, address, (size_t)size,
                                                release_python_reference, owner, &memory));
    if (result == 0) return memory_to_byte_array(memory);
    Py_DECREF(owner);
    return NULL;
}

static PyObject *close_memory(PyObject *Py_UNUSED(self), PyObject *memory_or_array) {
    DeviceArray *array = unwrap_memory(memory_or_array);
    return array ? result_to_none(WITHOUT_GIL(kl_memory_close(array->view.memory))) : NULL;
}

static PyObject *create_host_view(PyObject *Py_UNUSED(self), PyObject *args) {
    DeviceArray *array;
    PyTypeObject *type;
    kl_array layout;
    if (!PyArg_ParseTuple(args, "O!O!", &device_data_type, &array, &PyType_Type, &type)) return NULL;
    if (!PyType_IsSubtype(type, &PyArray_Type)) return PyErr_Format(PyExc_TypeError, "%R is not an ndarray type", type);
    view_to_layout(&array->view, &layout);
    PyObject *host =
        get_host_address(array, &layout.data) < 0 ? NULL : create_host_array(type, &layout, array->view.dtype);
    if (host && layout.data && PyArray_SetBaseObject((PyArrayObject *)host, Py_NewRef(array)) < 0) Py_CLEAR(host);
    return host;
}

static PyObject *create_device_view(PyObject *Py_UNUSED(self), PyObject *object) {
    DeviceArray *array;
    int found = array_import(object, NULL, &array);
    if (found < 0) return NULL;
    return found ? (PyObject *)array : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"allocate_bytes", allocate_bytes, METH_VARARGS,
     "allocate_bytes(cls, ordinal, kind, size): allocates an instance of a Memory subclass."},
    {"byte_range", view_byte_range, METH_VARARGS,
     "byte_range(array, start, size, read_only=False): a uint8 view, `start` bytes after the first element."},
    {"array_extent", get_array_extent, METH_O,
     "The (low, high) byte offsets that an array spans, relative to its first element."},
    {"layout_extent", get_layout_extent, METH_VARARGS, "Like array_extent, for a shape, strides and a dtype."},
    {"array_address", get_array_address, METH_O, "The address of a device array's first element."},
    {"allocation_extent", get_allocation_extent, METH_O,
     "The addresses where the driver's allocation that contains a device array begins and ends."},
    {"array_ordinal", get_array_ordinal, METH_O, "The ordinal of an array's device."},
    {"wrap_memory", wrap_memory, METH_VARARGS, "A uint8 array over a device's memory, or over host memory to pin."},
    {"close_memory", close_memory, METH_O, "Unpins an array's memory, or closes its IPC handle."},
    {"host_view", create_host_view, METH_VARARGS, "A NumPy array over a device array in pinned or managed memory."},
    {"device_view", create_device_view, METH_O, "A device array over anything that kernels can use in place, or None."},
    {NULL},
};

int add_memory(PyObject *module) {
    return PyModule_AddType(module, &memory_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
