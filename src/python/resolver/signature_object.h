/* Conversions between the compiler's Signature and Python objects. */
#pragma once

#include "python/support/python_api.h"

#include "compiler/program/signature.h"
#include "python/resolver/scope.h"

/* Accepts a Kernlet or Numba signature, a tuple or list of types, or a string that spells either.
 * `out_signature->parameters` is never freed. */
int signature_from_object(PyObject *object, Signature *out_signature);
/* The same in a scope. The parameter types are allocated in its arena. */
Signature read_signature(ReferenceScope *scope, PyObject *object);
/* Returns a signature with the types in `sequence` as its parameters, and no result type. */
Signature read_type_sequence(ReferenceScope *scope, PyObject *sequence);

/* Returns a new kernlet.types.Signature. Its `return_type` is None if `signature->result` is NULL. */
PyObject *signature_to_object(const Signature *signature);

int init_signature_objects(void);
