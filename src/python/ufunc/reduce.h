/* ufunc.reduce and cuda.reduce: parses their arguments, and reshapes the input into rows for reduction_stages.c. */
#pragma once

#include "python/support/python_api.h"

#include "python/support/arguments.h"
#include "python/ufunc/call.h"

typedef struct ReductionOptions {
    uint64_t axis_mask;
    bool keeps_dims;
    bool needs_c_order;      /* Several reduced axes must be visited in C order. */
    int64_t divisor;         /* For the loop's `finish` function: see RowReduction. */
    PyObject *out, *initial; /* Either may be NULL or None. */
} ReductionOptions;

/* Converts `axis`, an integer, a tuple of integers, or None for all axes, to a bit mask. NULL means axis 0. */
int parse_axes(PyObject *axis, int ndim, uint64_t *out_axis_mask);
/* Reduces the only argument of `call`. Returns a scalar if no axis is left and there is no `out`. */
PyObject *reduce_axes(UfuncCall *call, const ReductionOptions *options);

/* The method ufunc.reduce. */
PyObject *ufunc_reduce(PyObject *self, FASTCALL_PARAMETERS);
/* The vectorcall of a cuda.reduce object, which reduces a whole array. */
PyObject *reduction_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames);
