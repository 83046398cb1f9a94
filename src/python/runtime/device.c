#include "python/runtime/device.h"

#include "python/runtime/gil.h"
#include "python/runtime/handle.h"
#include "python/runtime/startup.h"
#include "python/runtime/status.h"
#include "python/support/conversions.h"
#include "python/support/errors.h"
#include "python/support/settings.h"

int device_converter(PyObject *ordinal, void *out_device) {
    long value = PyLong_AsLong(ordinal);
    kl_device_kind kind;
    if ((value == -1 && PyErr_Occurred()) || start_runtime(&kind) < 0) return 0;
    /* start_runtime has enumerated the devices, so this does not enter the driver and can keep the GIL. */
    return check_status(kl_device_get(kind, (int)Py_MAX(INT_MIN, Py_MIN(value, INT_MAX)), out_device)) == 0;
}

static PyObject *choose_device(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    kl_device_kind kind;
    const char *fallback_reason;
    if (choose_device_kind(&kind, &fallback_reason) < 0) return NULL;
    return Py_BuildValue("sz", kind == KL_CUDA ? "cuda" : "cpu", fallback_reason);
}

static bool matches_error_class(PyObject *error, const char *name) {
    PyObject *class = get_error_class(name);
    bool matches = class && PyErr_GivenExceptionMatches(error, class);
    PyErr_Clear();
    Py_XDECREF(class);
    return matches;
}

static PyObject *is_available(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    kl_device_kind kind;
    const char *fallback_reason;
    if (choose_device_kind(&kind, &fallback_reason) == 0) return PyBool_FromLong(!fallback_reason);
    PyObject *error = take_exception();
    bool is_unavailable =
        matches_error_class(error, "CudaSupportError") || matches_error_class(error, "CudaDriverError");
    if (!is_unavailable) restore_exception(Py_NewRef(error));
    Py_DECREF(error);
    return is_unavailable ? Py_NewRef(Py_False) : NULL;
}

static PyObject *get_device_count(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    kl_device_kind kind;
    int count;
    if (start_runtime(&kind) < 0 || check_status(kl_device_count(kind, &count)) < 0) return NULL;
    return PyLong_FromLong(count);
}

static PyObject *get_device_info(PyObject *Py_UNUSED(self), PyObject *ordinal) {
    kl_device *device;
    if (!device_converter(ordinal, &device)) return NULL;
    const kl_device_info *info = kl_device_describe(device);
    return Py_BuildValue("ssy#(ii)i", info->kind == KL_CUDA ? "cuda" : "cpu", info->name, info->uuid,
                         (Py_ssize_t)sizeof info->uuid, info->major, info->minor, info->driver_version);
}

static PyObject *get_device_attribute(PyObject *Py_UNUSED(self), PyObject *args) {
    kl_device *device;
    int attribute, value;
    if (!PyArg_ParseTuple(args, "O&i", device_converter, &device, &attribute)) return NULL;
    return WITHOUT_GIL(kl_device_attribute(device, attribute, &value)) < 0 ? NULL : PyLong_FromLong(value);
}

static PyObject *open_device(PyObject *Py_UNUSED(self), PyObject *ordinal) {
    kl_device *device;
    void *context;
    if (!device_converter(ordinal, &device) || WITHOUT_GIL(kl_device_open(device, &context)) < 0) return NULL;
    return create_handle((uintptr_t)context);
}

static PyObject *synchronize_current_device(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    kl_device *device = get_current_device();
    return device ? result_to_none(WITHOUT_GIL(kl_device_synchronize(device))) : NULL;
}

static PyObject *call_on_device(PyObject *ordinal, kl_status (*function)(kl_device *)) {
    kl_device *device;
    return device_converter(ordinal, &device) ? result_to_none(WITHOUT_GIL(function(device))) : NULL;
}

static PyObject *synchronize_device(PyObject *Py_UNUSED(self), PyObject *ordinal) {
    return call_on_device(ordinal, kl_device_synchronize);
}

static PyObject *reset_device(PyObject *Py_UNUSED(self), PyObject *ordinal) {
    return call_on_device(ordinal, kl_device_reset);
}

static PyObject *flush_pool(PyObject *Py_UNUSED(self), PyObject *ordinal) {
    return call_on_device(ordinal, kl_pool_flush);
}

static PyObject *get_device_memory(PyObject *Py_UNUSED(self), PyObject *ordinal) {
    kl_device *device;
    size_t free_size, total_size;
    if (!device_converter(ordinal, &device) || WITHOUT_GIL(kl_device_memory(device, &free_size, &total_size)) < 0)
        return NULL;
    return Py_BuildValue("nn", (Py_ssize_t)free_size, (Py_ssize_t)total_size);
}

static PyObject *can_access_peer(PyObject *Py_UNUSED(self), PyObject *args) {
    kl_device *device, *peer;
    bool can_access;
    if (!PyArg_ParseTuple(args, "O&O&", device_converter, &device, device_converter, &peer)) return NULL;
    return WITHOUT_GIL(kl_device_can_access(device, peer, &can_access)) < 0 ? NULL : PyBool_FromLong(can_access);
}

static int read_numeric_setting(SettingName setting, double *out_value) {
    PyObject *value = get_setting_value(setting);
    *out_value = PyFloat_AsDouble(value);
    Py_DECREF(value);
    if (*out_value >= 0 && *out_value < 1e15) return 0;
    PyErr_SetString(PyExc_ValueError, "CUDA_DEALLOCS_COUNT and CUDA_DEALLOCS_RATIO must be numbers, and not negative");
    return -1;
}

static int read_idle_limit(kl_device *device, size_t *out_size) {
    double ratio;
    if (read_numeric_setting(SETTING_CUDA_DEALLOCS_RATIO, &ratio) < 0) return -1;
    *out_size = (size_t)(Py_MIN(ratio, 1.0) * (double)kl_device_describe(device)->memory_size);
    return 0;
}

int apply_pool_limits(kl_device *device) {
    double count;
    size_t size;
    if (read_numeric_setting(SETTING_CUDA_DEALLOCS_COUNT, &count) < 0 || read_idle_limit(device, &size) < 0) return -1;
    kl_pool_set_limits(device, (size_t)count, size);
    return 0;
}

static PyObject *get_pool_info(PyObject *Py_UNUSED(self), PyObject *ordinal) {
    kl_device *device;
    size_t limit;
    if (!device_converter(ordinal, &device) || apply_pool_limits(device) < 0 || read_idle_limit(device, &limit) < 0)
        return NULL;
    kl_pool_info info = kl_pool_describe(device);
    return Py_BuildValue("{sn sn sn sn sn sn sn}", "used_size", info.used_size, "idle_size", info.idle_size,
                         "host_used_size", info.host_used_size, "host_idle_size", info.host_idle_size, "free_count",
                         info.free_count, "free_size", info.free_size, "idle_limit", limit);
}

static PyObject *defer_frees(PyObject *Py_UNUSED(self), PyObject *args) {
    kl_device *device;
    int defer;
    if (!PyArg_ParseTuple(args, "O&p", device_converter, &device, &defer)) return NULL;
    kl_pool_defer(device, defer);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"choose_device", choose_device, METH_NOARGS,
     "The device kind, and the reason for falling back to the CPU, or None."},
    {"is_available", is_available, METH_NOARGS,
     "is_available($module, /)\n--\n\n"
     "Whether there is a GPU to use, or the CPU device was requested. Falling back to the CPU does not count."},
    {"device_count", get_device_count, METH_NOARGS, "The number of devices of the chosen kind."},
    {"device_info", get_device_info, METH_O, "A device's kind, name, UUID, compute capability and driver version."},
    {"device_attribute", get_device_attribute, METH_VARARGS, "The value of a CUdevice_attribute."},
    {"open_device", open_device, METH_O, "The handle of a device's primary context."},
    {"synchronize", synchronize_current_device, METH_NOARGS,
     "synchronize($module, /)\n--\n\nWaits for all work on the current device, and raises what a kernel raised."},
    {"synchronize_device", synchronize_device, METH_O, "Waits for all work on a device."},
    {"reset_device", reset_device, METH_O, "Frees all of a device's memory, streams and events."},
    {"device_memory", get_device_memory, METH_O, "A device's free and total bytes."},
    {"can_access_peer", can_access_peer, METH_VARARGS, "Whether one device can access the memory of another."},
    {"pool_info", get_pool_info, METH_O, "The statistics of a device's memory pool."},
    {"flush_pool", flush_pool, METH_O, "Frees the pool's idle memory."},
    {"defer_frees", defer_frees, METH_VARARGS, "Begins or ends a period in which the pool frees no memory."},
    {NULL},
};

int add_devices(PyObject *module) { return PyModule_AddFunctions(module, functions); }
