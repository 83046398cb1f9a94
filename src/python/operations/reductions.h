/* The reductions of device arrays, with the parameters of NumPy's methods. Each may fail with raise_unsupported. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/support/arguments.h"
#include "python/ufunc/ufunc.h"

PyObject *array_sum(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_prod(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_min(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_max(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_any(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_all(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_argmin(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_argmax(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_mean(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_var(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_std(DeviceArray *self, FASTCALL_PARAMETERS);
/* The method `reduce` of a NumPy ufunc, whose reduction is `operation`. */
PyObject *reduce_by_ufunc(Ufunc *operation, DeviceArray *array, FASTCALL_PARAMETERS);
