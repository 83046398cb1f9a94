/* Conversions between Python objects and addresses, shapes and flags. */
#pragma once

#include "python/support/python_api.h"

/* An "O&" converter from an integer to a `void *`. */
int address_converter(PyObject *object, void *out_address);
/* Converts an integer or a sequence of at most KL_MAX_DIMS integers. Returns their count, or -1. Error messages refer
 * to the argument as `name`. */
int dims_from_object(PyObject *object, const char *name, int64_t *out_values);
PyObject *dims_to_tuple(int count, const int64_t *values);
/* Returns the truth value of `object`, `default_value` if `object` is NULL, or -1. */
int flag_from_object(PyObject *object, bool default_value);

/* Converts a 0 or -1 result to the return value of a Python function: a new reference to None, or NULL. */
static inline PyObject *result_to_none(int result) { return result < 0 ? NULL : Py_NewRef(Py_None); }
