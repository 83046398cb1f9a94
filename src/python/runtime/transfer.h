/* Copies of whole arrays: host to device, device to host, and device to device. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/runtime/consumer_stream.h"
#include "python/support/arguments.h"

/* The source or the target of a copy: a device array or host data. */
typedef struct ArrayCopyOperand {
    kl_array layout;
    PyArray_Descr *dtype; /* Borrowed from `owner`. */
    int flags;
    PyObject *owner; /* An owned reference. */
} ArrayCopyOperand;

/* An `object` that is not a device array, a NumPy array or a record is first converted by NumPy: to `dtype`, or to the
 * inferred dtype if `dtype` is NULL. `consumer` is as for array_import. */
int describe_copy_operand(PyObject *object, PyArray_Descr *dtype, ConsumerStream *consumer,
                          ArrayCopyOperand *out_operand);

/* Both copy into a new NumPy array, and wait for `stream`. */
PyObject *download_elements(kl_stream *stream, kl_array *source, PyArray_Descr *dtype);
PyObject *array_download(const DeviceArray *array, kl_stream *stream);
/* Copies `source` into a new dense device array. It may modify `*source`. */
DeviceArray *copy_to_new_array(kl_stream *stream, kl_array *source, PyArray_Descr *dtype, int flags,
                               PyObject *stream_object);
/* Copies `host`, any object that NumPy can convert to an array, to the device of `stream`. */
DeviceArray *array_upload(PyObject *host, kl_stream *stream, PyObject *stream_object);

/* Methods of DeviceNDArray. */
PyObject *array_copy_to_host(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_copy_to_device(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_to_numpy(DeviceArray *self, FASTCALL_PARAMETERS);

int add_transfers(PyObject *module);
