/* The KernelName type: the Python object for a builtin that exists only in kernels, such as cuda.atomic.add. Its
 * attributes and docstring come from the builtin table. */
#pragma once

#include "python/support/python_api.h"

#include "python/resolver/scope.h"

/* Returns the unique KernelName for `name`, a C string. The parameter's type suits scope_run_for_object. */
PyObject *intern_kernel_name(ReferenceScope *scope, const void *name);
/* Returns the qualified name of `object`, or NULL if it is not a KernelName. */
const char *try_get_kernel_name(PyObject *object);

int add_kernel_names(PyObject *module);
