/* The compiler's types as Python objects. kernlet/types.py defines their classes, which mirror Numba's, and this file
 * sets their attributes. */
#pragma once

#include "python/support/python_api.h"

#include "python/resolver/scope.h"

/* Returns a new reference to the unique object for `type`. */
PyObject *type_to_object(const Type *type);
/* The same in a scope. `type` is a `const Type *`; the parameter's type suits scope_run_for_object. */
PyObject *intern_type_object(ReferenceScope *scope, const void *type);
/* Creates an instance of `class`, a subclass of TypeBase, for `type`. It is not interned. */
PyObject *create_type_object(ReferenceScope *scope, PyObject *class, const Type *type);

/* Both accept a Kernlet or Numba type object, a string such as "float32[:, ::1]", a dtype or a NumPy scalar class. */
const Type *type_from_object(PyObject *object);
const Type *read_type(ReferenceScope *scope, PyObject *object);
/* Returns NULL unless `object` is a Kernlet or Numba type object. */
const Type *try_read_type_object(ReferenceScope *scope, PyObject *object);
/* Returns `string` as UTF-8, for parsing as a type or a signature. Throws if it contains a NUL character. */
const char *read_type_string(ReferenceScope *scope, PyObject *string);
bool is_numpy_scalar_class(PyObject *object);

int add_type_objects(PyObject *module);
