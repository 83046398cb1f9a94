/* The Stream type, and the conversion of `stream` arguments to a kl_stream. */
#pragma once

#include "python/support/python_api.h"

enum { LEGACY_HANDLE = 1, PER_THREAD_HANDLE = 2 }; /* CU_STREAM_LEGACY and CU_STREAM_PER_THREAD. */

typedef struct StreamObject {
    PyObject ob_base;
    kl_stream *stream;
    uintptr_t handle; /* The value that Python sees: 0 for the default stream. */
    bool is_external;
    PyObject *attributes, *weak_references;
} StreamObject;

/* Converts a `stream` argument to a stream on `device`, which the caller releases. NULL, None and 0 denote the default
 * stream. Any other argument must be a Stream, an object with `__cuda_stream__`, or a torch or CuPy stream. */
kl_stream *stream_from_object(PyObject *stream_object, kl_device *device);
/* stream_from_object on the current device. */
kl_stream *resolve_stream(PyObject *stream_object);
/* False for NULL, None and 0. As in Numba, an operation that involves host memory is asynchronous only if it was given
 * a stream. */
bool stream_is_given(PyObject *stream_object);

/* Both return a new Stream. The first wraps another library's CUstream. */
PyObject *create_external_stream(kl_device *device, uintptr_t handle);
PyObject *get_default_stream(kl_device *device);
/* Calls the Stream's `synchronize` method by name, so that a test can patch it. Steals `stream_object`, and fails if
 * that is NULL. */
int synchronize_and_decref(PyObject *stream_object);

int add_streams(PyObject *module);
