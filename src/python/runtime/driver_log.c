#include "python/runtime/driver_log.h"

#include <stdatomic.h>

static _Atomic(PyObject *) log_function; /* Never released, because another thread may be calling it. */

static void log_entry_point(const char *name) {
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred()) {
        PyObject *result = PyObject_CallFunction(log_function, "ss", "call driver api: %s", name);
        if (!result) PyErr_WriteUnraisable(log_function);
        Py_XDECREF(result);
    }
    PyGILState_Release(state);
}

int apply_driver_log(void) {
    static _Atomic(PyObject *) get_log_function;
    PyObject *module = get_log_function ? NULL : PyImport_ImportModule("kernlet.cuda.cudadrv.log");
    if (module) get_log_function = PyObject_GetAttrString(module, "get_log_function");
    Py_XDECREF(module);
    PyObject *function = get_log_function ? PyObject_CallNoArgs(get_log_function) : NULL;
    if (!function) return -1;
    if (function != Py_None) log_function = function;
    kl_set_driver_log(function == Py_None ? NULL : log_entry_point);
    if (function == Py_None) Py_DECREF(function);
    return 0;
}
