/* The NumPy methods of device arrays, and `__array_function__`, which maps NumPy's functions to them. */
#pragma once

#include "python/support/python_api.h"

/* Adds the methods to the type DeviceNDArray. */
int init_methods(void);
