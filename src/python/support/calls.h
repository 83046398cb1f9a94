/* Attribute lookups and calls from C into Python. */
#pragma once

#include "python/support/python_api.h"

/* Returns 1 with a new reference in `*out_value`, 0 if `object` has no attribute `name`, or -1. */
int get_optional_attribute(PyObject *object, PyObject *name, PyObject **out_value);
/* Imports `module_name`, and returns a new reference to its attribute `name`. */
PyObject *import_attribute(const char *module_name, const char *name);
/* Imports `module_name` and calls one of its functions. `format` is a Py_BuildValue format that builds a tuple. */
PyObject *call_python(const char *module_name, const char *function_name, const char *format, ...);
