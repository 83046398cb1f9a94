/* The key under which kernlet.torch caches the launch of an eager call. */
#pragma once

#include "python/support/python_api.h"

int add_tensor_keys(PyObject *module);
