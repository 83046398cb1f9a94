#include "python/kernel/module_callbacks.h"

#include "python/kernel/jit_bridge.h"
#include "python/kernel/overload.h"
#include "runtime/core/module.h"
#include "runtime/hal/cpu/module.h"

static const Overload *get_overload(const CompiledKernel *kernel) {
    return (const Overload *)((const char *)kernel->options - offsetof(Overload, function.options));
}

static kl_status load_module_callback(const CompiledKernel *kernel, kl_module **out_module) {
    enter_jit_callback();
    Bytes code = kernel->build_result.code;
    PyObject *result =
        PyObject_CallMethod(get_overload(kernel)->module_callbacks, "load_module", "iy#",
                            kl_device_describe(kernel->device)->ordinal, code.data, (Py_ssize_t)code.size);
    void *handle = result ? PyLong_AsVoidPtr(result) : NULL;
    Py_XDECREF(result);
    TRY(leave_jit_callback());
    return module_borrow(kernel->device, handle, out_module);
}

PyObject *overload_set_module_callbacks(PyObject *self, PyObject *callbacks) {
    Overload *overload = (Overload *)self;
    PyObject *ready_handles = PyObject_GetAttrString(callbacks, "ready_handles");
    bool is_retained = ready_handles && PyList_Append(overload->references, ready_handles) == 0 &&
                       PyList_Append(overload->references, callbacks) == 0;
    Py_XDECREF(ready_handles);
    if (!is_retained) return NULL;
    overload->module_callbacks = callbacks;
    overload->ready_handles = ready_handles;
    overload->function.options.callbacks.load_module = load_module_callback;
    Py_RETURN_NONE;
}

int set_up_module(const CompiledKernel *kernel) {
    const Overload *overload = get_overload(kernel);
    void *module = module_get_handle(kernel->runtime_kernel->module);
    PyObject *handle = PyLong_FromVoidPtr(kernel->build_options.is_cpu ? cpu_module_get_library(module) : module);
    int is_ready = handle ? PySet_Contains(overload->ready_handles, handle) : -1;
    if (!is_ready) {
        PyObject *result = PyObject_CallMethod(overload->module_callbacks, "set_up_module", "iO",
                                               kl_device_describe(kernel->device)->ordinal, handle);
        is_ready = result ? 1 : -1;
        Py_XDECREF(result);
    }
    Py_XDECREF(handle);
    return is_ready < 0 ? -1 : 0;
}
