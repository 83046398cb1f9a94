/* Makes each argument of a call accessible to the kernel, by substituting a temporary if it cannot be used in place. */
#pragma once

#include "python/support/python_api.h"

#include "python/ufunc/call.h"

/* Also converts input `index` to `dtype`, unless that is NULL, and makes it C-contiguous if `needs_c_order` is set. */
int stage_input(UfuncCall *call, int index, PyArray_Descr *dtype, bool needs_c_order);
/* Allocates output `index` if it is absent, and otherwise checks that it has `shape`. If `parameter_kind` is 'v', a
 * numeric output keeps its own dtype, and the kernel converts as it stores. */
int stage_output(UfuncCall *call, int index, PyArray_Descr *dtype, char parameter_kind, int ndim, const int64_t *shape);
/* Replaces input `index` by a copy if it may share memory with `output`. */
int copy_input_if_overlapping(UfuncCall *call, int index, const ArrayView *output);
/* Copies each of the first `input_count` arguments that an output could overwrite before it is read. */
int copy_overlapping_inputs(UfuncCall *call, int input_count);
