/* Maps between the names in the compiler's builtin table and the Python objects that kernels refer to.
 *
 * Names such as "len" and "math.sqrt" denote Python's own objects. Names such as "cuda.atomic.add" denote KernelName
 * objects (kernel_name.h). */
#pragma once

#include "python/support/python_api.h"

#include "python/resolver/scope.h"

/* Both return NULL if there is no match. */
const char *find_builtin_name(ReferenceScope *scope, PyObject *object);
PyObject *find_builtin_object(ReferenceScope *scope, const char *name);

int init_builtin_names(void);
