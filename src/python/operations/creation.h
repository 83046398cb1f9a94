/* Creating initialised device arrays: cuda.zeros, ones, full and arange, and the methods copy and astype. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/support/arguments.h"

/* Each may fail with raise_unsupported. `stream_object` may be NULL. */
PyObject *copy_as_dtype(DeviceArray *array, PyArray_Descr *dtype, NPY_ORDER order, PyObject *stream_object);
PyObject *array_copy(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_astype(DeviceArray *self, FASTCALL_PARAMETERS);

int add_creation(PyObject *module);
