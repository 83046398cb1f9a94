/* The Handle type: an int that also has a `value` attribute, like a ctypes pointer. */
#pragma once

#include "python/support/python_api.h"

PyObject *create_handle(uintptr_t value);

int add_handle_type(PyObject *module);
