/* Converts a ufunc's scalar arguments to a dtype. For an integer or bool dtype, an inexact conversion raises. */
#pragma once

#include "python/support/python_api.h"

/* Stores `value` at `out_bytes` as one element of `dtype`. */
int pack_scalar(PyObject *value, PyArray_Descr *dtype, void *out_bytes);
/* Returns `value` as a new 0-d NumPy array of `dtype`. */
PyObject *convert_scalar_to_array(PyObject *value, PyArray_Descr *dtype);
