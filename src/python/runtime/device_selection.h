/* Selects each thread's current device, directly or for the duration of a `with` block. */
#pragma once

#include "python/support/python_api.h"

int add_device_selection(PyObject *module);
