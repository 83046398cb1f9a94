/* Mapped and managed arrays: NumPy arrays whose memory kernels access in place. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"

/* Returns whether the host layout `layout` is in pinned or managed memory. If so, sets `layout->data` to the device
 * address, and `layout->memory` to a reference that the caller releases. */
bool translate_mapped_layout(kl_array *layout);
/* Creates a device array over a mapped or managed array. Returns 1, 0 for any other object, or -1. */
int import_mapped_array(PyObject *object, DeviceArray **out_array);
/* False for the result of a NumPy operation on mapped arrays, which has their class but ordinary host memory. */
bool is_mapped_array(PyObject *object);
