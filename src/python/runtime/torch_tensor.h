/* What a torch tensor needs beyond DLPack: its lazy bits, its version counter, and its caching allocator. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/producer.h"

/* Completes `producer` for the type of `tensor`. Call it before any function below. */
int init_torch_producer(PyObject *tensor, Producer *producer);

/* Rejects a tensor whose memory does not hold its values: both protocols export it without complaint. */
int check_torch_tensor(PyObject *tensor, PyArray_Descr *dtype);
/* Replaces the exception of a failed export with one that names the cause, if the tensor is sparse or has no data. */
void explain_torch_error(PyObject *tensor);
/* Marks the tensor as modified in place, so that autograd rejects a backward pass that needs its old values. */
int increment_torch_version(PyObject *tensor);
/* Returns a new reference to the tensor's storage, which keeps the memory alive even after `set_` or `.data = `. */
PyObject *get_torch_storage(PyObject *tensor);
/* Asks torch's allocator to reuse the memory at `address` only after the work on `handle`, its current stream on
 * `device`. Returns 1, 0 if the allocator cannot guarantee that, or -1. */
int record_torch_stream(PyObject *tensor, const void *address, kl_device *device, uintptr_t handle);

int init_torch_names(void);
