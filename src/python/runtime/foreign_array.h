/* The description of another library's array, and the references that keep its memory valid for queued work. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/runtime/consumer_stream.h"

typedef struct ForeignArray {
    kl_array layout;      /* Its `memory` is not set. */
    PyArray_Descr *dtype; /* An owned reference, like `owner`. */
    PyObject *owner;      /* The array, or its capsule. */
    Producer producer;
    kl_device *device; /* NULL for ordinary host memory. */
    kl_memory_kind kind;
    bool read_only;
    /* If not 0, the handle of a stream that runs its later work after the consumer's, and in whose order the library
     * reuses the memory. The array then need not be retained, so a loop's temporaries do not accumulate. */
    uintptr_t reuse_stream;
} ForeignArray;

/* In each of these, `object` is the array that `foreign` describes. */

/* Rejects a tensor that its library would not export, orders `consumer` with the library's current stream, and sets
 * `foreign->reuse_stream`. Releases `foreign` on failure. */
int accept_foreign_array(PyObject *object, ForeignArray *foreign, ConsumerStream *consumer);
/* Sets `foreign->layout.memory` to a new kl_memory, which retains the array until the work on it completes. */
int wrap_foreign_memory(PyObject *object, ForeignArray *foreign);
/* Creates a device array over `foreign`, and releases `foreign`, even on failure. */
DeviceArray *array_from_foreign(PyObject *object, ForeignArray *foreign, PyObject *stream_object);
void foreign_array_release(ForeignArray *foreign);
