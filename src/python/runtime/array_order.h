/* Chooses the stream for an operation on a device array, and orders it after the work that the operation must see.
 * Close the ConsumerStream even if a function fails. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/runtime/consumer_stream.h"

/* If `view` is a view of another library's array, orders `consumer` with that library's current stream. */
int consumer_add_view(ConsumerStream *consumer, const ArrayView *view);

/* Returns the array's own stream, which the caller releases, or else the legacy stream, whose later work waits for
 * every stream that Kernlet created. */
kl_stream *resolve_export_stream(const DeviceArray *array);

/* Each opens `stream_object` if that is given, or else the array's own stream, or else the default stream. */

/* Also rejects a read-only array, and notifies its producer. */
int open_stream_for_write(ConsumerStream *consumer, const DeviceArray *array, PyObject *stream_object);
/* Unless `stream_object` is given, the stream waits for the work that Kernlet has queued on the array's memory. */
int open_stream_for_read(ConsumerStream *consumer, const DeviceArray *array, PyObject *stream_object);
/* Like open_stream_for_read, for a read that blocks the host. That also waits for the work of other libraries. */
int open_stream_for_host_read(ConsumerStream *consumer, const DeviceArray *array, PyObject *stream_object);
