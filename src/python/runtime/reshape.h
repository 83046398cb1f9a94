/* The DeviceNDArray methods that change the shape, the axis order or the dtype. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/support/arguments.h"

PyObject *array_reshape(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_ravel(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_squeeze(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_split(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_transpose(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_view_as_dtype(DeviceArray *self, FASTCALL_PARAMETERS);
