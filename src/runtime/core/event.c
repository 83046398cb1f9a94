/* Events, and dependencies between streams. */
#include "runtime/core/device.h"
#include "runtime/core/graph.h"
#include "runtime/core/timeline.h"

#include <stdlib.h>

struct kl_event {
    Resource resource;
    void *handle;
    bool has_timing;
    FaultScope faults; /* `faults.epoch` is 0 until the event is recorded. */
};

static void destroy_event(Resource *resource) {
    resource->device->backend->event_destroy(&resource->device->hal, ((kl_event *)resource)->handle);
    free(((kl_event *)resource)->faults.dependencies);
    free(resource);
}

static const ResourceType event_type = {destroy_event};

kl_status kl_event_create(kl_device *device, bool timing, kl_event **out_event) {
    *out_event = NULL;
    TRY(device_enter(device));
    reclaim_if_due(device->streams[KL_STREAM_LEGACY]);
    kl_event *event = calloc(1, sizeof *event);
    if (!event) return status_no_memory();
    kl_status status = device->backend->event_create(&device->hal, timing, &event->handle);
    if (status) {
        free(event);
        return status;
    }
    resource_init(&event->resource, &event_type, device);
    event->has_timing = timing;
    *out_event = event;
    return NULL;
}

void kl_event_release(kl_event *event) { resource_release((Resource *)event); }

uintptr_t kl_event_handle(const kl_event *event) { return (uintptr_t)event->handle; }

kl_status kl_event_record(kl_event *event, kl_stream *stream) {
    kl_device *device = event->resource.device;
    TRY(stream_resolve_unrecorded(&stream, "an event"));
    if (kl_stream_device(stream) != device)
        return status_new(KL_INVALID_ARGUMENT, "the event belongs to %s, but the stream to %s", device->label,
                          kl_stream_device(stream)->label);
    TRY(device->backend->event_record(&device->hal, event->handle, stream->handle));
    return snapshot_fault_scope(device, &event->faults, &stream->faults);
}

static kl_status query_or_wait(kl_event *event, bool *out_done) {
    kl_device *device = event->resource.device;
    TRY(device_enter_unrecorded(device, "waiting for an event"));
    kl_status status = device->backend->event_query(&device->hal, event->handle, out_done);
    if (!status && out_done && !*out_done) return NULL;
    return device_finish_wait(device, status, event->faults.epoch ? &event->faults : NULL);
}

kl_status kl_event_synchronize(kl_event *event) { return query_or_wait(event, NULL); }

kl_status kl_event_query(kl_event *event, bool *out_done) {
    *out_done = false;
    return query_or_wait(event, out_done);
}

kl_status kl_event_elapsed(kl_event *start, kl_event *end, float *out_milliseconds) {
    kl_device *device = start->resource.device;
    TRY(device_enter(device));
    if (end->resource.device != device)
        return status_new(KL_INVALID_ARGUMENT, "one event belongs to %s, and the other to %s", device->label,
                          end->resource.device->label);
    if (!start->has_timing || !end->has_timing)
        return status_new(KL_INVALID_ARGUMENT, "both events must be created with timing enabled");
    if (!start->faults.epoch || !end->faults.epoch)
        return status_new(KL_INVALID_STATE, "both events must have been recorded");
    return device->backend->event_get_elapsed_time(&device->hal, start->handle, end->handle, out_milliseconds);
}

kl_status kl_stream_wait_event(kl_stream *stream, kl_event *event) {
    TRY(stream_resolve_unrecorded(&stream, "waiting for an event"));
    kl_device *device = kl_stream_device(stream);
    if (device->backend != event->resource.device->backend)
        return status_new(KL_INVALID_ARGUMENT, "a stream of %s cannot wait for work on %s", device->label,
                          event->resource.device->label);
    TRY(device->backend->stream_wait_event(&device->hal, stream->handle, event->handle));
    if (stream_is_capturing(stream)) return NULL;
    StreamUse use;
    kl_status status = timeline_record_work(stream, &use);
    if (status || event->resource.device != device || stream->faults.has_all_slots) return status;
    return extend_fault_scope(device, &stream->faults, &event->faults);
}

/* The driver allows no event dependency into or out of a capture, and invalidates a capture that has one. Sets
 * `*out_done` if no event is needed. */
static kl_status wait_across_capture(kl_stream *stream, kl_stream *other, bool *out_done) {
    bool is_capturing = stream->kind != STREAM_LEGACY && stream_is_capturing(stream),
         is_other_capturing = stream_is_capturing(other);
    bool can_join = stream->kind == STREAM_CREATED || stream->kind == STREAM_EXTERNAL;
    *out_done = is_capturing && (!is_other_capturing || other->kind == STREAM_LEGACY);
    /* Work that completes now precedes every replay of the captured graph. */
    if (is_capturing && !is_other_capturing) return kl_stream_synchronize(other);
    if (is_capturing || !is_other_capturing || can_join) return NULL;
    return status_new(KL_INVALID_STATE, "this work needs a stream that is being captured into a graph, so it cannot go "
                                        "on the default stream: give it the captured stream");
}

kl_status kl_stream_wait_stream(kl_stream *stream, kl_stream *other) {
    TRY(stream_resolve(&stream));
    TRY(stream_resolve(&other));
    kl_device *device = kl_stream_device(other);
    /* A recorded graph has a single order, regardless of streams. */
    if (stream == other || (graph_is_recording_on(device) && kl_stream_device(stream) == device)) return NULL;
    bool is_done;
    TRY(wait_across_capture(stream, other, &is_done));
    if (is_done) return NULL;
    kl_event *event;
    TRY(kl_event_create(device, false, &event));
    kl_status status = kl_event_record(event, other);
    if (!status) status = kl_stream_wait_event(stream, event);
    destroy_event(&event->resource);
    return status;
}
