/* Implements the compiler's ObjectResolver on CPython objects. */
#pragma once

#include "python/support/python_api.h"

#include "compiler/program/object_resolver.h"

/* Initialise with make_python_resolver. It needs no cleanup. */
typedef struct PythonResolver {
    ObjectResolver base;
    /* Borrowed. Every object that the resolver returns to the compiler is appended to this list. The owner of the
     * Program must keep the list alive, and visit it in tp_traverse. */
    PyObject *retained_objects;
} PythonResolver;

PythonResolver make_python_resolver(PyObject *retained_objects);
