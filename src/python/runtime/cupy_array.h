/* Reads a CuPy array's description from its C struct, and finds the stream whose arena of the pool it came from. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/producer.h"

/* Completes `producer` for the type of `array`. Call it before any function below. */
int init_cupy_producer(PyObject *array, Producer *producer);

/* Returns 1 with a borrowed `*out_dtype`, 0 if `array` is not on `device` or has an unknown struct, or -1. */
int describe_cupy_array(PyObject *array, kl_device *device, kl_array *out_layout, PyArray_Descr **out_dtype);
/* CuPy's pool reuses memory only on the stream that allocated it. Returns 1 if that is known to be the stream `handle`,
 * 0 if not, or -1. */
int is_allocated_on_cupy_stream(PyObject *array, uintptr_t handle);

int init_cupy_names(void);
