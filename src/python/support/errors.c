#include "python/support/errors.h"

PyObject *get_error_class(const char *name) {
    PyObject *errors = PyImport_ImportModule("kernlet.errors");
    if (!errors) return NULL;
    PyObject *class = PyObject_GetAttrString(errors, name);
    Py_DECREF(errors);
    return class;
}

PyObject *raise_kernlet_error(const char *name, const char *format, ...) {
    PyObject *class = get_error_class(name);
    if (!class) return NULL;
    va_list values;
    va_start(values, format);
    PyErr_FormatV(class, format, values);
    va_end(values);
    Py_DECREF(class);
    return NULL;
}

int issue_kernlet_warning(const char *name, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    PyObject *class = message ? get_error_class(name) : NULL;
    int result = class ? PyErr_WarnFormat(class, 1, "%U", message) : -1;
    Py_XDECREF(class);
    Py_XDECREF(message);
    return result;
}

PyObject *take_exception(void) {
#if PY_VERSION_HEX >= 0x030c0000
    return PyErr_GetRaisedException();
#else
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback) PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
#endif
}

void restore_exception(PyObject *exception) {
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
}
