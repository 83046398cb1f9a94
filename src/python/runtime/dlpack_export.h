/* Exports device arrays by DLPack: the methods `__dlpack__` and `__dlpack_device__`. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/support/arguments.h"

PyObject *array_dlpack(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_dlpack_device(DeviceArray *self, PyObject *unused);
