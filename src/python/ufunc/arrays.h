/* Operations on a ufunc's arrays, each of which is either a NumPy array or a DeviceArray. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/layout.h"
#include "python/ufunc/call.h"

bool is_same_dtype(PyArray_Descr *a, PyArray_Descr *b);
ArrayView get_array_view(PyObject *array);
/* Allocates an uninitialised, C-contiguous array that the call's kernels can access. */
PyObject *allocate_ufunc_array(UfuncCall *call, PyArray_Descr *dtype, int ndim, const int64_t *shape);
/* Copies between two arrays of the same shape, converting the dtype if necessary. */
int copy_array(UfuncCall *call, PyObject *target, PyObject *source);
