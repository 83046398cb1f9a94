/* Reading and assigning by integer arrays and masks. The kernels move words, so they serve every dtype. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"

PyObject *get_indexed_elements(DeviceArray *self, PyObject *const *keys, Py_ssize_t count, PyObject *stream_object);
int set_indexed_elements(DeviceArray *self, PyObject *const *keys, Py_ssize_t count, PyObject *value,
                         PyObject *stream_object);
