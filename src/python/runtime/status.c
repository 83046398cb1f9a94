#include "python/runtime/status.h"

#include "python/runtime/unreported_failures.h"
#include "python/support/errors.h"
#include "runtime/core/fault.h"

enum { CUDA_OUT_OF_MEMORY = 2 }; /* The CUresult that programs test for in a CudaAPIError. */

static PyObject *classes_by_tag;
static PyObject *builtin_classes; /* A tuple, which any thread can read without the GIL. */

int init_exception_tags(PyObject *Py_UNUSED(module)) {
    PyObject *classes = (classes_by_tag = PyDict_New()) ? PyDict_Values(PyEval_GetBuiltins()) : NULL;
    int result = classes ? 0 : -1;
    for (Py_ssize_t i = 0; result == 0 && i < PyList_GET_SIZE(classes); i++)
        if (PyExceptionClass_Check(PyList_GET_ITEM(classes, i)))
            result = register_exception_class(PyList_GET_ITEM(classes, i));
    Py_XSETREF(classes, result == 0 ? PyDict_Values(classes_by_tag) : NULL);
    builtin_classes = classes ? PyList_AsTuple(classes) : NULL;
    Py_XDECREF(classes);
    return builtin_classes ? 0 : -1;
}

int64_t get_exception_tag(PyObject *class, const char *name) {
    for (Py_ssize_t i = 0; !class && i < PyTuple_GET_SIZE(builtin_classes); i++)
        if (strcmp(PyExceptionClass_Name(PyTuple_GET_ITEM(builtin_classes, i)), name) == 0)
            class = PyTuple_GET_ITEM(builtin_classes, i);
    return (intptr_t) class;
}

const char *get_raised_class_name(kl_status status) {
    PyObject *class = (PyObject *)(intptr_t)kl_status_detail(status);
    return class ? PyExceptionClass_Name(class) : "RuntimeError";
}

int register_exception_class(PyObject *class) {
    PyObject *tag = PyLong_FromVoidPtr(class);
    int result = tag ? PyDict_SetItem(classes_by_tag, tag, class) : -1;
    Py_XDECREF(tag);
    return result;
}

static PyObject *get_tagged_class(int64_t value) {
    PyObject *tag = PyLong_FromLongLong(value);
    if (!tag) return NULL;
    PyObject *class = PyDict_GetItemWithError(classes_by_tag, tag);
    Py_DECREF(tag);
    return Py_NewRef(class ? class : PyExc_RuntimeError);
}

static PyObject *get_exception_class(kl_status status) {
    switch (kl_status_code(status)) {
    case KL_INVALID_ARGUMENT: return Py_NewRef(PyExc_ValueError);
    case KL_OUT_OF_MEMORY:
    case KL_DRIVER_ERROR: return get_error_class("CudaAPIError");
    case KL_UNAVAILABLE: return get_error_class("CudaSupportError");
    case KL_TYPING_ERROR: return get_error_class("TypingError");
    case KL_UNSUPPORTED: return get_error_class("UnsupportedError");
    case KL_BUILD_ERROR: return get_error_class("NvrtcCompilationError");
    case KL_KERNEL_RAISED: return get_tagged_class(kl_status_detail(status));
    case KL_INVALID_STATE: return get_error_class("CudaDriverError");
    case KL_INTERRUPTED: return Py_NewRef(PyExc_KeyboardInterrupt);
    default: return get_error_class("InternalError");
    }
}

static PyObject *make_exception(kl_status status, PyObject *class, PyObject *message) {
    kl_code code = kl_status_code(status);
    if (code == KL_DRIVER_ERROR)
        return PyObject_CallFunction(class, "LO", (long long)kl_status_detail(status), message);
    if (code == KL_OUT_OF_MEMORY) return PyObject_CallFunction(class, "iO", CUDA_OUT_OF_MEMORY, message);
    PyObject *exception = PyObject_CallOneArg(class, message);
    if (exception || code != KL_KERNEL_RAISED) return exception;
    /* The user's __init__ requires other arguments, so create the exception without calling it. */
    PyErr_Clear();
    return PyObject_CallMethod(PyExc_BaseException, "__new__", "OO", class, message);
}

static void set_exception(kl_status status) {
    const char *text = kl_status_message(status);
    PyObject *class = get_exception_class(status);
    PyObject *message = class ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace") : NULL;
    PyObject *exception = message ? make_exception(status, class, message) : NULL;
    if (exception) PyErr_SetObject(class, exception);
    Py_XDECREF(exception);
    Py_XDECREF(message);
    Py_XDECREF(class);
}

PyObject *raise_status(kl_status status) {
    kl_code code = kl_status_code(status);
    bool has_python_exception = (code == KL_CALLBACK_FAILED || code == KL_INTERRUPTED) && PyErr_Occurred();
    if (fault_is_crash(status)) mark_crash_reported();
    if (status == status_no_memory()) {
        PyErr_NoMemory();
    } else if (!has_python_exception) {
        PyErr_Clear();
        set_exception(status);
    }
    kl_status_free(status);
    return NULL;
}
