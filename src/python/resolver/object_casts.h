/* Casts between PyObject and Object, the compiler's opaque handle to one. */
#pragma once

#include "python/support/python_api.h"

#include "compiler/program/object_resolver.h"

static inline Object *as_compiler_object(PyObject *object) { return (Object *)object; }
static inline PyObject *as_python_object(Object *object) { return (PyObject *)object; }
