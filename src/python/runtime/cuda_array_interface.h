/* Produces version 3 of the CUDA Array Interface, and consumes versions 0 to 3. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/runtime/foreign_array.h"

/* The getter of `__cuda_array_interface__`. */
PyObject *array_get_cuda_array_interface(DeviceArray *self, void *closure);
/* Unless `stream` is NULL or is the producer's stream, waits for the latter if CUDA_ARRAY_INTERFACE_SYNC is on. Returns
 * 1, 0 if `object` lacks the interface, or -1. */
int describe_by_array_interface(PyObject *object, kl_stream *stream, ForeignArray *out_foreign);

int add_cuda_array_interface(PyObject *module);
