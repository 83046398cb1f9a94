/* Matches the arguments of a METH_FASTCALL | METH_KEYWORDS call to parameters, without building a tuple or a dict. */
#pragma once

#include "python/support/python_api.h"

#define FASTCALL_PARAMETERS PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames
/* The `ml_meth` and `ml_flags` members of a PyMethodDef. */
#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

typedef struct ParameterSpec {
    const char *function_name;
    int required_count;
    const char *names[8]; /* NULL-terminated. */
} ParameterSpec;

/* Stores a borrowed reference in `out_values` for each name in `spec`, or NULL if that argument was omitted. */
int match_arguments(const ParameterSpec *spec, FASTCALL_PARAMETERS, PyObject **out_values);
