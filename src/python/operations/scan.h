/* numpy.cumsum of a device array. kernlet/ufunc/scan_kernels.py describes the algorithm. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/support/arguments.h"

/* It may fail with raise_unsupported. */
PyObject *array_cumsum(DeviceArray *self, FASTCALL_PARAMETERS);
