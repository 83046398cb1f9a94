/* Classifies a Python object that a kernel refers to, as a ConstantInfo.
 *
 * A kernel may call a kernlet.extending.ExternalFunction, or any object that has these attributes, as Kernlet's and
 * Numba's dispatchers do:
 *     py_func               the undecorated function
 *     targetoptions         a dict; see read_options for the keys
 *     declared_signatures   optional: a sequence of objects that signature_from_object accepts */
#pragma once

#include "python/support/python_api.h"

#include "compiler/program/constant_info.h"
#include "python/resolver/scope.h"

/* An unsupported object is CONSTANT_OTHER, with the reason in its `name`. The error is deferred until a kernel uses the
 * object, so that it is reported at that source line. */
ConstantInfo *describe_object(ReferenceScope *scope, PyObject *object);
