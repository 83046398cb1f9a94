/* The ArgHint type, the base of cuda.In, Out and InOut, which set the directions in which a host array is copied. */
#pragma once

#include "python/support/python_api.h"

typedef struct ArgumentHint {
    PyObject ob_base;
    PyObject *value;
    int copies_in, copies_back;
} ArgumentHint;

/* Returns NULL unless `object` is an initialised hint. */
const ArgumentHint *try_get_hint(PyObject *object);
/* Returns a borrowed reference to the value of a hint, or to `object` itself if it is not a hint. */
PyObject *unwrap_hint(PyObject *object);

int add_argument_hints(PyObject *module);
