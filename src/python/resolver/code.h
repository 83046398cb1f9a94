/* Copies a CPython code object into the Code and Bytecode structs that the bytecode reader consumes. */
#pragma once

#include "python/support/python_api.h"

#include "compiler/program/object_resolver.h"
#include "python/resolver/scope.h"

CodeInfo *read_code(ReferenceScope *scope, PyObject *object);
