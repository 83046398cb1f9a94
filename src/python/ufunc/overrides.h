/* NumPy's `__array_ufunc__` protocol: which arguments take over a call of a ufunc. kernlet/ufunc/overrides.py calls
 * them. An array with the CUDA Array Interface never does, even if it has that method, since kernels use it in place.
 */
#pragma once

#include "python/support/python_api.h"

#include "python/support/arguments.h"
#include "python/ufunc/ufunc.h"

/* Whether `object` has `__cuda_array_interface__`. */
bool has_cuda_array_interface(PyObject *object);
/* Returns 1 with a new reference to the `__array_ufunc__` of the type of `object`, which may be None; 0 if `object`
 * does not override ufuncs; or -1. */
int find_override(PyObject *object, PyObject **out_override);
/* Returns 1 if an argument overrides ufuncs, or an item of a keyword argument that is a tuple; 0 if none does; or -1.
 */
int has_overriding_argument(FASTCALL_PARAMETERS);
/* Forwards a call to the Python method `method_name` of `ufunc`. */
PyObject *call_override(Ufunc *ufunc, const char *method_name, FASTCALL_PARAMETERS);

int add_overrides(PyObject *module);
