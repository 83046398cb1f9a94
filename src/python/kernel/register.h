/* Module initialisation for this directory. */
#pragma once

#include "python/support/python_api.h"

int add_kernels(PyObject *module);
