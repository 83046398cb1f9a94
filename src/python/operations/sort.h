/* numpy.sort and numpy.argsort of a device array. kernlet/ufunc/sort_kernels.py describes the algorithms. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/support/arguments.h"

/* Both return a new array, or may fail with raise_unsupported. */
PyObject *array_sorted(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_argsort(DeviceArray *self, FASTCALL_PARAMETERS);
