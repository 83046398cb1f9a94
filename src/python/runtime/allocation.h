/* Allocates uninitialised memory and arrays on the device of `stream`. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"

kl_memory *allocate_from_pool(kl_stream *stream, kl_memory_kind kind, size_t size);
/* Device memory comes from the device's memory manager plug-in, if it has one. All else comes from the pool. */
kl_memory *allocate_memory(kl_stream *stream, kl_memory_kind kind, size_t size);
/* Sets `layout->data` and `layout->memory` to a new allocation, which the caller releases. */
int allocate_layout(kl_stream *stream, kl_memory_kind kind, kl_array *layout);
/* allocate_layout followed by array_from_layout. */
DeviceArray *array_allocate(kl_stream *stream, kl_memory_kind kind, kl_array *layout, PyArray_Descr *dtype, int flags,
                            PyObject *stream_object);
/* Allocates a C-contiguous array in device memory. `stream_object`, which may be NULL, becomes its default stream. */
DeviceArray *array_create_empty(PyArray_Descr *dtype, int ndim, const int64_t *shape, kl_stream *stream,
                                PyObject *stream_object);

/* Returns a new reference to the dtype that `object` denotes. NULL and None denote float64. */
PyArray_Descr *dtype_from_object(PyObject *object);

int add_allocation(PyObject *module);
