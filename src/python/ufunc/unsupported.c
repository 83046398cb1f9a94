#include "python/ufunc/unsupported.h"

static PyObject *unsupported_error;

PyObject *raise_unsupported(void) {
    PyErr_SetString(unsupported_error, "the device does not support this operation for these arguments");
    return NULL;
}

bool catch_unsupported(void) {
    if (!PyErr_ExceptionMatches(unsupported_error)) return false;
    PyErr_Clear();
    return true;
}

int init_unsupported_error(void) {
    unsupported_error = PyErr_NewException("kernlet._core.UnsupportedOperation", PyExc_TypeError, NULL);
    return unsupported_error ? 0 : -1;
}
