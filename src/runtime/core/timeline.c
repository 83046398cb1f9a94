#include "runtime/core/timeline.h"

#include "base/arena.h"
#include "runtime/core/device.h"

enum { SEQUENCE_BITS = 44 };

static kl_stream all_streams = {.current_sequence = 1};

void timeline_init(kl_stream *stream, uint64_t stream_number) {
    stream->submitted_sequence = stream->completed_sequence = stream_number << SEQUENCE_BITS;
    stream->current_sequence = stream->completed_sequence + 1;
    pthread_mutex_init(&stream->poll_lock, NULL);
}

StreamUse get_all_streams_use(void) { return (StreamUse){&all_streams, all_streams.current_sequence}; }

static bool uses_tail_event(const kl_stream *stream) {
    return stream->kind == STREAM_EXTERNAL || stream->kind == STREAM_PER_THREAD;
}

static kl_status record_tail(kl_stream *stream) {
    kl_device *device = stream->resource.device;
    if (!stream->tail_event) {
        void *event, *expected = NULL;
        TRY(device->backend->event_create(&device->hal, false, &event));
        if (!atomic_compare_exchange_strong(&stream->tail_event, &expected, event))
            device->backend->event_destroy(&device->hal, event);
    }
    return device->backend->event_record(&device->hal, stream->tail_event, stream->handle);
}

kl_status timeline_record_work(kl_stream *stream, StreamUse *out_use) {
    kl_device *device = stream->resource.device;
    kl_status status = uses_tail_event(stream) ? record_tail(stream) : NULL;
    if (status) { /* Without `tail_event`, completion cannot be detected later, so wait for it now. */
        kl_status_free(device->backend->stream_query(&device->hal, stream->handle, NULL));
        *out_use = (StreamUse){stream, stream->completed_sequence};
        return status;
    }
    *out_use = (StreamUse){stream, stream->current_sequence};
    atomic_store_max(&stream->submitted_sequence, out_use->sequence);
    return NULL;
}

/* Frees `status`. After a crash every query fails, and all work has stopped, so it counts as complete. Other failures
 * do not. */
static bool is_query_complete(kl_status status, const bool *is_done) {
    bool has_crashed = fault_is_crash(status), has_failed = status;
    kl_status_free(status);
    return has_failed ? has_crashed : *is_done;
}

static bool is_event_complete(kl_device *device, void *event) {
    bool is_done = false;
    return is_query_complete(device->backend->event_query(&device->hal, event, &is_done), &is_done);
}

static kl_status record_marker(kl_stream *stream) {
    kl_device *device = stream->resource.device;
    if (!stream->marker_event) TRY(device->backend->event_create(&device->hal, false, &stream->marker_event));
    uint64_t sequence = timeline_advance(stream);
    TRY(device->backend->event_record(&device->hal, stream->marker_event, stream->handle));
    stream->marker_sequence = sequence;
    return NULL;
}

/* Called with `poll_lock` held. `marker_event` lets `completed_sequence` advance on a stream that is never idle.
 * Returns false if a capture prevents the query. */
static bool poll_stream(kl_stream *stream, bool is_current, bool may_record_marker) {
    kl_device *device = stream->resource.device;
    if (!timeline_has_pending_work(stream)) return true;
    if (stream->marker_sequence > stream->completed_sequence) {
        if (!is_event_complete(device, stream->marker_event)) return true;
        atomic_store_max(&stream->completed_sequence, stream->marker_sequence);
        if (!timeline_has_pending_work(stream)) return true;
    }
    bool is_handle_valid = is_current || !uses_tail_event(stream),
         is_capturing = is_handle_valid && stream_is_capturing(stream);
    if (is_capturing && !uses_tail_event(stream)) return false;
    uint64_t sequence = timeline_advance(stream);
    bool is_done = false;
    if (uses_tail_event(stream)
            ? is_event_complete(device, stream->tail_event)
            : is_query_complete(device->backend->stream_query(&device->hal, stream->handle, &is_done), &is_done))
        atomic_store_max(&stream->completed_sequence, sequence);
    else if (may_record_marker && is_handle_valid && !is_capturing)
        kl_status_free(record_marker(stream)); /* The next poll tries again. */
    return true;
}

static bool try_poll_stream(kl_stream *stream, bool is_current) {
    if (!timeline_has_pending_work(stream) || stream->resource.device->state != DEVICE_OPEN) return true;
    if (pthread_mutex_trylock(&stream->poll_lock)) return true;
    bool could_query = poll_stream(stream, is_current, true);
    pthread_mutex_unlock(&stream->poll_lock);
    return could_query;
}

static bool poll_all_streams(const kl_stream *current_stream) {
    uint64_t sequence = timeline_advance(&all_streams);
    bool is_idle = true, could_query = true;
    for (kl_stream *stream = get_stream_list(); stream; stream = stream->next) {
        could_query &= try_poll_stream(stream, stream == current_stream);
        is_idle &= !timeline_has_pending_work(stream);
    }
    if (is_idle) atomic_store_max(&all_streams.completed_sequence, sequence);
    return could_query;
}

void timeline_poll_all(const kl_stream *current_stream) { poll_all_streams(current_stream); }

bool timeline_is_device_idle(const kl_device *device) {
    for (const kl_stream *stream = get_stream_list(); stream; stream = stream->next)
        if (stream->resource.device == device && timeline_has_pending_work(stream)) return false;
    return true;
}

kl_status timeline_wait_for_device(kl_device *device) {
    StreamUse pending[16];
    int count = 0;
    kl_stream *stream = get_stream_list();
    for (; stream && count < COUNT_OF(pending); stream = stream->next)
        if (timeline_has_pending_work(stream) && stream->resource.device == device)
            pending[count++] = (StreamUse){stream, timeline_advance(stream)};
    TRY(device->backend->synchronize(&device->hal));
    for (int i = 0; i < count; i++) atomic_store_max(&pending[i].stream->completed_sequence, pending[i].sequence);
    if (stream) poll_all_streams(NULL);
    return NULL;
}

bool use_query(StreamUse use) {
    if (use_is_complete(use)) return true;
    pthread_mutex_lock(&use.stream->poll_lock);
    poll_stream(use.stream, false, false);
    pthread_mutex_unlock(&use.stream->poll_lock);
    return use_is_complete(use);
}

kl_status use_wait(StreamUse use) {
    for (int64_t start_time = get_monotonic_time();; back_off_polling(start_time)) {
        bool could_query = use.stream == &all_streams ? poll_all_streams(NULL) : try_poll_stream(use.stream, false);
        if (use_is_complete(use)) return NULL;
        if (!could_query)
            return status_new(KL_INVALID_STATE, "cannot wait for a stream that is being captured into a graph");
    }
}

/* Called with the `poll_lock` of `use.stream` held. */
static kl_status order_stream_after_use(StreamUse use, kl_stream *later) {
    kl_stream *earlier = use.stream;
    if (!poll_stream(earlier, false, false))
        return status_new(KL_INVALID_STATE, "cannot order work after a stream that is being captured into a graph");
    if (use_is_complete(use)) return NULL;
    if (earlier->marker_sequence < use.sequence && !uses_tail_event(earlier)) TRY(record_marker(earlier));
    kl_device *device = later->resource.device;
    return device->backend->stream_wait_event(&device->hal, later->handle,
                                              earlier->marker_sequence >= use.sequence ? earlier->marker_event
                                                                                       : earlier->tail_event);
}

kl_status use_order_before(StreamUse use, kl_stream *stream) {
    if (use.stream == stream || use_is_complete(use)) return NULL;
    pthread_mutex_lock(&use.stream->poll_lock);
    kl_status status = order_stream_after_use(use, stream);
    pthread_mutex_unlock(&use.stream->poll_lock);
    return status;
}
