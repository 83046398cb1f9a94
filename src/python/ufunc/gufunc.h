/* Calls of a gufunc. Core dimensions are matched by name, and one thread runs each index of the loop dimensions. */
#pragma once

#include "python/support/python_api.h"

PyObject *gufunc_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames);
