/* The functions of kernlet._core with which kernlet.types constructs and converts types. */
#pragma once

#include "python/support/python_api.h"

int add_type_constructors(PyObject *module);
