/* The stream of one operation, and its order with the current streams of the libraries whose arrays it uses.
 *
 * The operation always runs after the work on those streams. If the user named no stream, their later work also runs
 * after the operation; and if one of them is being captured into a graph, the operation moves to it. It otherwise stays
 * on the default stream, so it keeps its order with the rest of the program. Nothing is queued for a library on the
 * legacy stream, which synchronises with Kernlet's streams implicitly. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/producer.h"

enum { MAX_PRODUCER_STREAMS = 4 };

typedef struct ProducerStream {
    CurrentStreamGetter get_current_stream; /* Identifies the library. */
    kl_device *device;
    uintptr_t handle;
    bool follows_consumer; /* Its later work runs after the operation. */
    bool needs_join;       /* For that, consumer_close must make it wait. */
} ProducerStream;

typedef struct ConsumerStream {
    kl_stream *stream; /* Owned. consumer_add_producer may replace it. NULL if arrays are only inspected. */
    bool is_named;
    int producer_count;
    ProducerStream producers[MAX_PRODUCER_STREAMS];
} ConsumerStream;

/* Steals `stream`. */
static inline void consumer_init(ConsumerStream *consumer, kl_stream *stream, bool is_named) {
    consumer->stream = stream;
    consumer->is_named = is_named;
    consumer->producer_count = 0;
}

/* Converts a `stream` argument as stream_from_object does. If it names no stream, and this thread has joined a capture
 * that is still active, the operation joins it too, since it may depend on the captured work. Close `consumer` even if
 * this fails. */
int consumer_open(ConsumerStream *consumer, PyObject *stream_object, kl_device *device);
/* Orders `consumer` with a library's current stream on `device`. `*out_producer` is that stream's entry, or NULL if
 * nothing runs now. */
int consumer_add_producer(ConsumerStream *consumer, CurrentStreamGetter get_current_stream, kl_device *device,
                          const ProducerStream **out_producer);
/* Call this after queuing the operation, on every path. Returns `result`, or -1 if this fails. */
int consumer_close(ConsumerStream *consumer, int result);
/* consumer_close for an operation whose `result` is a new reference, or NULL. */
PyObject *consumer_close_with_object(ConsumerStream *consumer, PyObject *result);

/* Call this before queuing a write to `array`, which may be any object. */
int notify_producer_of_write(PyObject *array);

/* What a graph's recording defers to each replay. */
typedef struct DeferredProducers {
    int library_count;
    CurrentStreamGetter libraries[MAX_PRODUCER_STREAMS];
    PyObject *written_arrays; /* An owned dictionary whose values are arrays, or NULL. */
} DeferredProducers;

/* Until the next call, this thread's producers and writes are only added to `deferred`, unless that is NULL. */
void defer_producers(DeferredProducers *deferred);
int consumer_add_deferred_producers(ConsumerStream *consumer, const DeferredProducers *deferred);
