/* Conversions between NumPy dtypes and the compiler's types. */
#pragma once

#include "python/support/python_api.h"

#include "python/resolver/scope.h"

/* Both fail for a dtype that kernels cannot use, such as a byte-swapped one. */
const Type *type_from_dtype(PyArray_Descr *dtype);
const Type *read_dtype(ReferenceScope *scope, PyObject *object);

/* Returns a new reference. */
PyArray_Descr *dtype_from_type(const Type *type);
/* Returns the fixed shape of the array type `type` as a tuple. */
PyObject *make_subarray_shape(ReferenceScope *scope, const Type *type);
