#include "runtime/core/stream.h"

#include "runtime/core/device.h"
#include "runtime/core/timeline.h"
#include "system/process.h"

#include <stdlib.h>

enum { LEGACY_HANDLE = 1, PER_THREAD_HANDLE = 2, EXTERNAL_CACHE_SIZE = 64 };

static struct {
    pthread_mutex_t lock;
    kl_stream *_Atomic first;
    uint64_t count;
    /* References to the most recent external streams, so that wrapping one for each launch creates no new event. */
    kl_stream *externals[EXTERNAL_CACHE_SIZE];
    unsigned external_count;
} streams = {PTHREAD_MUTEX_INITIALIZER};

kl_stream *get_stream_list(void) { return streams.first; }

static bool has_pending_work(Resource *resource) { return timeline_has_pending_work((kl_stream *)resource); }

static void add_to_free_list(kl_stream *stream) {
    pthread_mutex_lock(&streams.lock);
    stream->next_free = stream->resource.device->free_streams;
    stream->resource.device->free_streams = stream;
    pthread_mutex_unlock(&streams.lock);
}

static void destroy_stream(Resource *resource) {
    kl_stream *stream = (kl_stream *)resource;
    kl_device *device = resource->device;
    pthread_mutex_lock(&stream->poll_lock); /* Waits for a running poll. Later ones find no pending work. */
    void *marker_event = stream->marker_event, *tail_event = atomic_exchange(&stream->tail_event, NULL);
    stream->marker_event = NULL;
    stream->marker_sequence = 0;
    pthread_mutex_unlock(&stream->poll_lock);
    if (marker_event) device->backend->event_destroy(&device->hal, marker_event);
    if (tail_event) device->backend->event_destroy(&device->hal, tail_event);
    if (stream->kind != STREAM_EXTERNAL) device->backend->stream_destroy(&device->hal, stream->handle);
    reset_fault_scope(device, &stream->faults);
    add_to_free_list(stream);
}

static const ResourceType stream_type = {destroy_stream, has_pending_work};

/* Called with the lock held. A struct is reused only on the same device, so a poll may read its `device` at any
 * time. */
static kl_stream *allocate_stream(kl_device *device, StreamKind kind, void *handle) {
    kl_stream *stream = device->free_streams;
    if (stream) {
        device->free_streams = stream->next_free;
    } else {
        stream = calloc(1, sizeof *stream);
        if (!stream) return NULL;
        resource_init(&stream->resource, &stream_type, device);
        timeline_init(stream, ++streams.count);
        stream->faults.has_all_slots = kind == STREAM_LEGACY;
        stream->next = streams.first;
        streams.first = stream;
    }

    stream->kind = kind;
    stream->handle = handle;
    stream->id = 0;
    stream->resource.reference_count = 1;
    return stream;
}

static kl_stream *add_stream(kl_device *device, StreamKind kind, void *handle) {
    pthread_mutex_lock(&streams.lock);
    kl_stream *stream = allocate_stream(device, kind, handle);
    pthread_mutex_unlock(&streams.lock);
    return stream;
}

static void release_thread_stream(void *stream) { resource_release(stream); }

kl_status stream_init_builtins(kl_device *device) {
    const StreamKind kinds[] = {[KL_STREAM_DEFAULT] = STREAM_DEFAULT_ALIAS,
                                [KL_STREAM_LEGACY] = STREAM_LEGACY,
                                [KL_STREAM_PER_THREAD] = STREAM_THREAD_ALIAS};
    for (int i = 0; i <= KL_STREAM_PER_THREAD; i++)
        if (!(device->streams[i] = add_stream(device, kinds[i], NULL))) return status_no_memory();
    return pthread_key_create(&device->thread_stream_key, release_thread_stream) ? status_no_memory() : NULL;
}

kl_stream *kl_device_stream(kl_device *device, kl_builtin_stream which) { return device->streams[which]; }

static kl_status create_stream(kl_device *device, StreamKind kind, kl_stream **out_stream) {
    void *handle;
    TRY(RETRY_IF_OUT_OF_MEMORY(device,
                               device->backend->stream_create(&device->hal, kind == STREAM_PER_THREAD, &handle)));
    *out_stream = add_stream(device, kind, handle);
    if (*out_stream) return NULL;
    device->backend->stream_destroy(&device->hal, handle);
    return status_no_memory();
}

/* Another library may have obtained the handle, and left work or a capture on it. */
static bool is_reusable(kl_stream *stream) {
    kl_device *device = stream->resource.device;
    bool is_done = false;
    if (!stream_is_capturing(stream))
        kl_status_free(device->backend->stream_query(&device->hal, stream->handle, &is_done));
    return is_done;
}

static kl_stream *take_cached_stream(kl_device *device) {
    kl_stream *stream = atomic_exchange(&device->cached_stream, NULL);
    if (!stream) return NULL;
    if (!is_reusable(stream)) {
        resource_retire(&stream->resource);
        return NULL;
    }
    reset_fault_scope(device, &stream->faults);
    stream->resource.reference_count = 1;
    return stream;
}

kl_status kl_stream_create(kl_device *device, kl_stream **out_stream) {
    *out_stream = NULL;
    TRY(device_enter(device));
    reclaim_if_due(device->streams[KL_STREAM_LEGACY]);
    *out_stream = take_cached_stream(device);
    return *out_stream ? NULL : create_stream(device, STREAM_CREATED, out_stream);
}

static bool is_reference_counted(const kl_stream *stream) {
    return stream->kind == STREAM_CREATED || stream->kind == STREAM_EXTERNAL;
}

/* Called with the lock held. */
static kl_stream *retain_by_handle(const kl_device *device, uintptr_t handle) {
    for (kl_stream *stream = streams.first; stream; stream = stream->next)
        if (is_reference_counted(stream) && (uintptr_t)stream->handle == handle && stream->resource.device == device &&
            resource_try_retain(&stream->resource))
            return stream;
    return NULL;
}

kl_status kl_stream_wrap(kl_device *device, uintptr_t handle, kl_stream **out_stream) {
    if (handle <= PER_THREAD_HANDLE) {
        *out_stream = device->streams[handle == PER_THREAD_HANDLE ? KL_STREAM_PER_THREAD : KL_STREAM_LEGACY];
        return NULL;
    }
    *out_stream = NULL;
    if (device->state == DEVICE_FORKED) return device_enter(device);
    kl_stream *evicted = NULL;
    pthread_mutex_lock(&streams.lock);
    kl_stream *stream = retain_by_handle(device, handle);
    if (!stream &&
        (stream = allocate_stream(device, STREAM_EXTERNAL, (void *)handle))) { // NOLINT(performance-no-int-to-ptr)
        kl_stream **slot = &streams.externals[streams.external_count++ % EXTERNAL_CACHE_SIZE];
        evicted = *slot;
        *slot = kl_stream_retain(stream);
    }
    pthread_mutex_unlock(&streams.lock);
    kl_stream_release(evicted);
    *out_stream = stream;
    return stream ? NULL : status_no_memory();
}

kl_stream *kl_stream_retain(kl_stream *stream) {
    if (stream && is_reference_counted(stream)) resource_retain(&stream->resource);
    return stream;
}

void kl_stream_release(kl_stream *stream) {
    if (!stream || !is_reference_counted(stream) || !resource_drop(&stream->resource)) return;
    if (stream->kind == STREAM_CREATED && !timeline_has_pending_work(stream))
        stream = atomic_exchange(&stream->resource.device->cached_stream, stream);
    if (stream) resource_retire(&stream->resource);
}

kl_device *kl_stream_device(const kl_stream *stream) { return stream->resource.device; }

static bool is_per_thread_alias(const kl_stream *stream) {
    return stream->kind == STREAM_THREAD_ALIAS || (stream->kind == STREAM_DEFAULT_ALIAS && per_thread_default);
}

bool kl_stream_is_tied_to(const kl_stream *stream, uintptr_t handle) {
    if (handle == LEGACY_HANDLE) return stream->kind != STREAM_EXTERNAL;
    /* PER_THREAD_HANDLE is a different stream on each thread. */
    return handle != PER_THREAD_HANDLE && handle == kl_stream_handle(stream);
}

uintptr_t kl_stream_handle(const kl_stream *stream) {
    if (is_reference_counted(stream)) return (uintptr_t)stream->handle;
    return is_per_thread_alias(stream) ? PER_THREAD_HANDLE : LEGACY_HANDLE;
}

kl_stream *stream_try_resolve(kl_stream *stream) {
    kl_device *device = stream->resource.device;
    if (is_per_thread_alias(stream)) return pthread_getspecific(device->thread_stream_key);
    return stream->kind == STREAM_DEFAULT_ALIAS ? device->streams[KL_STREAM_LEGACY] : stream;
}

/* The driver may have reused an external handle for a new stream. That stream then waits for the old one's
 * `tail_event`, so that sequence numbers stay valid. */
static kl_status handle_reused_stream(kl_stream *stream) {
    kl_device *device = stream->resource.device;
    uint64_t id;
    TRY(device->backend->stream_get_id(&device->hal, stream->handle, &id));
    if (!id || id == stream->id) return NULL;
    if (timeline_has_pending_work(stream))
        TRY(device->backend->stream_wait_event(&device->hal, stream->handle, stream->tail_event));
    stream->id = id;
    return NULL;
}

kl_status stream_resolve(kl_stream **stream) {
    kl_device *device = (*stream)->resource.device;
    TRY(device_enter(device));
    kl_stream *resolved = stream_try_resolve(*stream);
    if (!resolved) {
        TRY(create_stream(device, STREAM_PER_THREAD, &resolved));
        if (pthread_setspecific(device->thread_stream_key, resolved)) {
            release_thread_stream(resolved);
            return status_no_memory();
        }
    }
    *stream = resolved;
    return resolved->kind == STREAM_EXTERNAL ? handle_reused_stream(resolved) : NULL;
}

kl_status stream_resolve_unrecorded(kl_stream **stream, const char *operation) {
    TRY(device_enter_unrecorded((*stream)->resource.device, operation));
    return stream_resolve(stream);
}

bool stream_is_capturing(const kl_stream *stream) {
    kl_device *device = stream->resource.device;
    return device->backend->is_capturing && device->backend->is_capturing(&device->hal, stream->handle);
}

kl_status kl_stream_is_capturing(kl_stream *stream, bool *out_is_capturing) {
    *out_is_capturing = false;
    TRY(stream_resolve(&stream));
    *out_is_capturing = stream->kind != STREAM_LEGACY && stream_is_capturing(stream);
    return NULL;
}

kl_status stream_finish_wait(kl_stream *stream, kl_status status, uint64_t sequence) {
    if (!status) atomic_store_max(&stream->completed_sequence, sequence);
    status = device_finish_wait(stream->resource.device, status, &stream->faults);
    if (!status && stream->faults.dependency_count && !timeline_has_pending_work(stream))
        clear_fault_dependencies(stream->resource.device, &stream->faults);
    return status;
}

static kl_status query_or_wait(kl_stream *stream, bool *out_done) {
    TRY(stream_resolve_unrecorded(&stream, "waiting for a stream"));
    kl_device *device = stream->resource.device;
    if (stream_is_capturing(stream))
        return status_new(KL_INVALID_STATE, "cannot wait for a stream while it is being captured into a graph. If a "
                                            "launch needs that stream's arrays, give it the captured stream.");
    uint64_t sequence = timeline_advance(stream);
    kl_status status = device->backend->stream_query(&device->hal, stream->handle, out_done);
    return status || !out_done || *out_done ? stream_finish_wait(stream, status, sequence) : NULL;
}

kl_status kl_stream_synchronize(kl_stream *stream) { return query_or_wait(stream, NULL); }

kl_status kl_stream_query(kl_stream *stream, bool *out_done) {
    *out_done = false;
    return query_or_wait(stream, out_done);
}
