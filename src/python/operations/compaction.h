/* Stream compaction: the indices of the non-zero elements of a mask, or the values that it selects. The size of the
 * result depends on the data, so these wait for the stream. Each may fail with raise_unsupported. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/support/arguments.h"
#include "python/ufunc/call.h"

/* Returns the elements of `values` that argument `mask_index` selects, or their flat indices if `values` is NULL.
 * `values` is C-contiguous and has the mask's size, and its elements are aligned and have 1, 2, 4 or 8 bytes. */
PyObject *compact_elements(UfuncCall *call, int mask_index, const ArrayView *values);
/* Returns a tuple with the indices along each axis of argument `mask_index`. A 0-d mask counts as 1-D. */
PyObject *find_nonzero(UfuncCall *call, int mask_index);

PyObject *array_nonzero(DeviceArray *self, FASTCALL_PARAMETERS);
