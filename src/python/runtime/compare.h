/* `==`, `!=` and `in` for device arrays and records. They compare host copies with NumPy, so results match NumPy's. */
#pragma once

#include "python/support/python_api.h"

PyObject *array_compare(PyObject *self, PyObject *other, int operation);
int array_contains(PyObject *self, PyObject *value);
