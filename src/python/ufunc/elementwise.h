/* Calls of an elementwise ufunc. The strides select one of the four templates in kernlet/ufunc/kernels.py. */
#pragma once

#include "python/support/python_api.h"

#include "python/ufunc/call.h"

/* The `run` of call_run. */
int run_elementwise(UfuncCall *call);
PyObject *elementwise_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames);
