#include "python/runtime/consumer_stream.h"

#include "python/runtime/gil.h"
#include "python/runtime/stream.h"
#include "python/runtime/torch_tensor.h"
#include "python/support/errors.h"

static _Thread_local ProducerStream joined_capture; /* Its `get_current_stream` is NULL if there is none. */
static _Thread_local DeferredProducers *deferred_producers;

static int raise_library_count_error(void) {
    PyErr_Format(PyExc_ValueError, "one call or graph can use the arrays of at most %d libraries that have streams",
                 MAX_PRODUCER_STREAMS);
    return -1;
}

/* ---- Recordings ---- */

void defer_producers(DeferredProducers *deferred) { deferred_producers = deferred; }

static int defer_library(DeferredProducers *deferred, CurrentStreamGetter get_current_stream) {
    for (int i = 0; i < deferred->library_count; i++)
        if (deferred->libraries[i] == get_current_stream) return 0;
    if (deferred->library_count == MAX_PRODUCER_STREAMS) return raise_library_count_error();
    deferred->libraries[deferred->library_count++] = get_current_stream;
    return 0;
}

static int defer_write(DeferredProducers *deferred, PyObject *array) {
    if (!deferred->written_arrays && !(deferred->written_arrays = PyDict_New())) return -1;
    PyObject *id = PyLong_FromVoidPtr(array);
    int result = id ? PyDict_SetItem(deferred->written_arrays, id, array) : -1;
    Py_XDECREF(id);
    return result;
}

int consumer_add_deferred_producers(ConsumerStream *consumer, const DeferredProducers *deferred) {
    const ProducerStream *producer;
    for (int i = 0; i < deferred->library_count; i++)
        if (consumer_add_producer(consumer, deferred->libraries[i], kl_stream_device(consumer->stream), &producer) < 0)
            return -1;
    PyObject *array;
    for (Py_ssize_t position = 0;
         deferred->written_arrays && PyDict_Next(deferred->written_arrays, &position, NULL, &array);)
        if (notify_producer_of_write(array) < 0) return -1;
    return 0;
}

int notify_producer_of_write(PyObject *array) {
    Producer producer;
    if (find_producer(array, &producer) < 0) return -1;
    if (producer.library != LIBRARY_TORCH) return 0;
    return deferred_producers ? defer_write(deferred_producers, array) : increment_torch_version(array);
}

/* ---- Ordering ---- */

static kl_status query_capture(const ProducerStream *producer, bool *out_is_capturing) {
    kl_stream *stream;
    TRY(kl_stream_wrap(producer->device, producer->handle, &stream));
    kl_status status = kl_stream_is_capturing(stream, out_is_capturing);
    kl_stream_release(stream);
    return status;
}

/* Moves `consumer` to the stream of `producer`, and returns the stream that it had. */
static kl_stream *join_capture(ConsumerStream *consumer, ProducerStream *producer, kl_stream *captured_stream) {
    kl_stream *previous = consumer->stream;
    consumer->stream = captured_stream;
    consumer->is_named = true;
    /* A stream that waited for the captured one would become part of the capture. */
    for (int i = 0; i < consumer->producer_count; i++)
        consumer->producers[i].follows_consumer = consumer->producers[i].needs_join = false;
    producer->follows_consumer = true;
    joined_capture = *producer;
    return previous;
}

static kl_status wait_for_producer(ConsumerStream *consumer, ProducerStream *producer) {
    kl_stream *earlier;
    TRY(kl_stream_wrap(producer->device, producer->handle, &earlier));
    bool is_capturing = false;
    kl_status status = consumer->is_named ? NULL : kl_stream_is_capturing(earlier, &is_capturing);
    if (is_capturing && producer->device == kl_stream_device(consumer->stream))
        earlier = join_capture(consumer, producer, earlier);
    else
        producer->follows_consumer = producer->needs_join = !consumer->is_named;
    if (!status) status = kl_stream_wait_stream(consumer->stream, earlier);
    kl_stream_release(earlier);
    return status;
}

int consumer_add_producer(ConsumerStream *consumer, CurrentStreamGetter get_current_stream, kl_device *device,
                          const ProducerStream **out_producer) {
    for (int i = 0; i < consumer->producer_count; i++) {
        *out_producer = &consumer->producers[i];
        if ((*out_producer)->get_current_stream == get_current_stream && (*out_producer)->device == device) return 0;
    }
    *out_producer = NULL;
    if (!consumer->stream) return 0;
    if (deferred_producers) return defer_library(deferred_producers, get_current_stream);
    if (consumer->producer_count == MAX_PRODUCER_STREAMS) return raise_library_count_error();
    ProducerStream *producer = &consumer->producers[consumer->producer_count];
    *producer = (ProducerStream){get_current_stream, device};
    if (query_current_stream(get_current_stream, device, &producer->handle) < 0) return -1;
    producer->follows_consumer =
        device == kl_stream_device(consumer->stream) && kl_stream_is_tied_to(consumer->stream, producer->handle);
    if (!producer->follows_consumer && WITHOUT_GIL(wait_for_producer(consumer, producer)) < 0) return -1;
    consumer->producer_count++;
    *out_producer = producer;
    return 0;
}

/* The capture may have ended, and its stream may have been destroyed, so the library is asked for the handle again. */
static int rejoin_capture(ConsumerStream *consumer) {
    ProducerStream capture = joined_capture;
    if (capture.device != kl_stream_device(consumer->stream)) return 0;
    joined_capture.get_current_stream = NULL;
    bool is_capturing;
    if (query_current_stream(capture.get_current_stream, capture.device, &capture.handle) < 0 ||
        WITHOUT_GIL(query_capture(&capture, &is_capturing)) < 0)
        return -1;
    if (!is_capturing) return 0;
    joined_capture = capture;
    const ProducerStream *producer;
    return consumer_add_producer(consumer, capture.get_current_stream, capture.device, &producer);
}

int consumer_open(ConsumerStream *consumer, PyObject *stream_object, kl_device *device) {
    bool is_named = stream_object && stream_is_given(stream_object);
    consumer_init(consumer,
                  is_named ? stream_from_object(stream_object, device) : kl_device_stream(device, KL_STREAM_DEFAULT),
                  is_named);
    if (!consumer->stream) return -1;
    return !is_named && joined_capture.get_current_stream ? rejoin_capture(consumer) : 0;
}

static kl_status join_producer(const ProducerStream *producer, kl_stream *consumer) {
    kl_stream *stream;
    TRY(kl_stream_wrap(producer->device, producer->handle, &stream));
    kl_status status = kl_stream_wait_stream(stream, consumer);
    kl_stream_release(stream);
    return status;
}

int consumer_close(ConsumerStream *consumer, int result) {
    for (int i = 0; i < consumer->producer_count; i++) {
        if (!consumer->producers[i].needs_join) continue;
        /* A failed operation may have queued part of its work. Its exception takes precedence. */
        PyObject *error = PyErr_Occurred() ? take_exception() : NULL;
        if (WITHOUT_GIL(join_producer(&consumer->producers[i], consumer->stream)) < 0) result = -1;
        if (error) restore_exception(error);
    }
    kl_stream_release(consumer->stream);
    return result;
}

PyObject *consumer_close_with_object(ConsumerStream *consumer, PyObject *result) {
    if (consumer_close(consumer, 0) < 0) Py_CLEAR(result);
    return result;
}
