#include "python/runtime/array_order.h"

#include "python/runtime/gil.h"
#include "python/runtime/startup.h"
#include "runtime/core/memory_order.h"

int consumer_add_view(ConsumerStream *consumer, const ArrayView *view) {
    if (!(view->flags & VIEW_IMPORTED)) return 0;
    Producer producer;
    const ProducerStream *stream;
    if (find_producer(view->foreign_array, &producer) < 0) return -1;
    if (!producer.get_current_stream) return 0;
    return consumer_add_producer(consumer, producer.get_current_stream, kl_memory_describe(view->memory)->device,
                                 &stream);
}

kl_stream *resolve_export_stream(const DeviceArray *array) {
    PyObject *stream_object = array_get_stream_object(array, NULL);
    if (!stream_object) return kl_device_stream(array_get_device(array), KL_STREAM_LEGACY);
    kl_stream *stream = get_current_device() ? stream_from_object(stream_object, array_get_device(array)) : NULL;
    Py_DECREF(stream_object);
    return stream;
}

static int open_array_stream(ConsumerStream *consumer, const DeviceArray *array, PyObject *stream_object) {
    consumer_init(consumer, NULL, false);
    if (!get_current_device()) return -1; /* Called to apply the default stream setting. */
    PyObject *effective_stream = array_get_stream_object(array, stream_object);
    int result = consumer_open(consumer, effective_stream, array_get_device(array));
    Py_XDECREF(effective_stream);
    return result < 0 || stream_is_given(stream_object) ? result : consumer_add_view(consumer, &array->view);
}

int open_stream_for_write(ConsumerStream *consumer, const DeviceArray *array, PyObject *stream_object) {
    if (open_array_stream(consumer, array, stream_object) < 0) return -1;
    if (array->view.flags & VIEW_READ_ONLY) {
        PyErr_SetString(PyExc_ValueError, "the device array is read-only");
        return -1;
    }
    return array->view.foreign_array ? notify_producer_of_write(array->view.foreign_array) : 0;
}

static kl_status wait_for_writes(kl_stream *stream, kl_memory *memory, bool blocks_host) {
    TRY(kl_stream_wait_memory(stream, memory));
    return blocks_host ? memory_wait_for_untracked_work(stream, memory) : NULL;
}

static int open_reading_stream(ConsumerStream *consumer, const DeviceArray *array, PyObject *stream_object,
                               bool blocks_host) {
    int result = open_array_stream(consumer, array, stream_object);
    if (result < 0 || stream_is_given(stream_object)) return result;
    return WITHOUT_GIL(wait_for_writes(consumer->stream, array->view.memory, blocks_host));
}

int open_stream_for_read(ConsumerStream *consumer, const DeviceArray *array, PyObject *stream_object) {
    return open_reading_stream(consumer, array, stream_object, false);
}

int open_stream_for_host_read(ConsumerStream *consumer, const DeviceArray *array, PyObject *stream_object) {
    return open_reading_stream(consumer, array, stream_object, true);
}
