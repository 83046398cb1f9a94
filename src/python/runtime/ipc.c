#include "python/runtime/ipc.h"

#include "python/runtime/array.h"
#include "python/runtime/device.h"
#include "python/runtime/gil.h"
#include "python/runtime/memory.h"

static int handle_converter(PyObject *bytes, void *out_handle) {
    if (!PyBytes_Check(bytes) || PyBytes_GET_SIZE(bytes) != sizeof(kl_ipc_handle)) {
        PyErr_SetString(PyExc_ValueError, "this is not an IPC handle of this version of Kernlet");
        return 0;
    }
    memcpy(out_handle, PyBytes_AS_STRING(bytes), sizeof(kl_ipc_handle));
    return 1;
}

static PyObject *ipc_export(PyObject *Py_UNUSED(self), PyObject *args) {
    DeviceArray *bytes;
    kl_ipc_handle handle = {0};
    if (!PyArg_ParseTuple(args, "O!", &device_array_type, &bytes)) return NULL;
    if (WITHOUT_GIL(kl_ipc_export(bytes->view.memory, bytes->view.data, (size_t)bytes->view.size, &handle)) < 0)
        return NULL;
    return Py_BuildValue("y#y#K", &handle, (Py_ssize_t)sizeof handle, handle.raw, (Py_ssize_t)sizeof handle.raw,
                         (unsigned long long)handle.offset);
}

static PyObject *ipc_open(PyObject *Py_UNUSED(self), PyObject *args) {
    kl_device *device;
    kl_ipc_handle handle;
    kl_memory *memory;
    if (!PyArg_ParseTuple(args, "O&O&", device_converter, &device, handle_converter, &handle)) return NULL;
    return WITHOUT_GIL(kl_ipc_open(device, &handle, &memory)) < 0 ? NULL : memory_to_byte_array(memory);
}

static PyObject *ipc_open_raw(PyObject *Py_UNUSED(self), PyObject *args) {
    kl_device *device;
    const unsigned char *raw;
    Py_ssize_t raw_size, offset, size;
    kl_memory *memory;
    if (!PyArg_ParseTuple(args, "O&y#nn", device_converter, &device, &raw, &raw_size, &offset, &size)) return NULL;
    if (raw_size != 64)
        return PyErr_Format(PyExc_ValueError, "a raw IPC handle has 64 bytes, and this has %zd", raw_size);
    if (offset < 0 || size < 0) return PyErr_Format(PyExc_ValueError, "an offset or a size cannot be negative");
    if (WITHOUT_GIL(kl_ipc_open_raw(device, raw, (size_t)offset, (size_t)size, &memory)) < 0) return NULL;
    return memory_to_byte_array(memory);
}

static PyMethodDef functions[] = {
    {"ipc_export", ipc_export, METH_VARARGS, "Exports a uint8 array. Returns (handle, raw CUDA handle, offset)."},
    {"ipc_open", ipc_open, METH_VARARGS, "Opens a handle on a device, as a uint8 array."},
    {"ipc_open_raw", ipc_open_raw, METH_VARARGS, "Opens a range of a raw handle on a device, as a uint8 array."},
    {NULL},
};

int add_ipc(PyObject *module) { return PyModule_AddFunctions(module, functions); }
