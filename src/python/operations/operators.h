/* Python's operators and NumPy's ufuncs on device arrays. */
#pragma once

#include "python/support/python_api.h"

#include "python/support/arguments.h"

extern PyNumberMethods array_number_methods;

PyObject *array_richcompare(PyObject *self, PyObject *other, int comparison);
/* The method `__array_ufunc__`. */
PyObject *array_apply_ufunc(PyObject *self, FASTCALL_PARAMETERS);
/* numpy.where with three arguments. It may fail with raise_unsupported. `out` and `stream` may be NULL. */
PyObject *select_elementwise(PyObject *const *inputs, PyObject *out, PyObject *stream);

int init_operators(void);
