/* User callbacks: those that run in stream order, and those that the waiter thread runs once a stream's work
 * completes. */
#include "runtime/core/device.h"
#include "runtime/core/timeline.h"
#include "system/process.h"

#include <stdlib.h>

typedef struct PendingCallback {
    kl_callback callback;
    void *context;
    kl_device *device;
    bool should_peek; /* The callback receives a `raise` in `faults` without consuming it. */
    FaultScope faults;
    kl_event *event; /* The waiter thread polls this. */
    struct PendingCallback *next;
} PendingCallback;

static void free_pending_callback(PendingCallback *pending) {
    kl_event_release(pending->event);
    free(pending->faults.dependencies);
    free(pending);
}

static kl_status create_pending_callback(kl_stream **stream, kl_callback callback, void *context, bool should_peek,
                                         PendingCallback **out_pending) {
    TRY(stream_resolve_unrecorded(stream, "a callback"));
    if (stream_is_capturing(*stream)) return status_new(KL_INVALID_STATE, "a callback cannot be captured into a graph");
    PendingCallback *pending = *out_pending = malloc(sizeof *pending);
    if (!pending) return status_no_memory();
    *pending = (PendingCallback){callback, context, kl_stream_device(*stream), should_peek};
    kl_status status = should_peek ? snapshot_fault_scope(pending->device, &pending->faults, &(*stream)->faults) : NULL;
    if (status) free_pending_callback(pending);
    return status;
}

static void run_stream_callback(void *context, kl_status status) {
    PendingCallback *pending = context;
    if (shutdown_guard_enter()) {
        in_stream_callback = true;
        pending->callback(pending->context, fault_peek(pending->device, status, &pending->faults));
        in_stream_callback = false;
        shutdown_guard_leave();
    } else {
        kl_status_free(status);
    }
    free_pending_callback(pending);
}

kl_status kl_stream_add_callback(kl_stream *stream, kl_callback callback, void *context) {
    PendingCallback *pending;
    TRY(create_pending_callback(&stream, callback, context, true, &pending));
    kl_device *device = pending->device;
    kl_status status = device->backend->stream_add_callback(&device->hal, stream->handle, run_stream_callback, pending);
    if (status) {
        free_pending_callback(pending);
        return status;
    }
    StreamUse use;
    kl_status_free(timeline_record_work(stream, &use)); /* The callback is queued, so this call must succeed. */
    return NULL;
}

/* The waiter thread polls, because a blocking wait on one event would delay the callbacks of all others. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t callback_added;
    bool is_started;
    PendingCallback *incoming; /* Newest first. */
} waiter = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* Appends the new callbacks at `end`, oldest first. Returns whether there were any. */
static bool take_incoming(PendingCallback **end, bool should_block) {
    pthread_mutex_lock(&waiter.lock);
    while (should_block && !waiter.incoming) pthread_cond_wait(&waiter.callback_added, &waiter.lock);
    for (PendingCallback *pending; (pending = waiter.incoming);) {
        waiter.incoming = pending->next;
        pending->next = *end;
        *end = pending;
    }
    pthread_mutex_unlock(&waiter.lock);
    return *end;
}

static kl_status query_completion(const PendingCallback *pending, bool *out_done) {
    if (!pending->should_peek) return kl_event_query(pending->event, out_done);
    *out_done = false;
    void *handle = (void *)kl_event_handle(pending->event); // NOLINT(performance-no-int-to-ptr)
    kl_status status = pending->device->backend->event_query(&pending->device->hal, handle, out_done);
    if (!status && !*out_done) return NULL;
    reclaim_after_wait(pending->device);
    return fault_peek(pending->device, status, &pending->faults);
}

/* Runs the callbacks whose work has completed, and returns the link at the end of the list. */
static PendingCallback **run_completed_callbacks(PendingCallback **link) {
    for (PendingCallback *pending; (pending = *link);) {
        bool is_done;
        kl_status status = query_completion(pending, &is_done);
        if (!status && !is_done) {
            link = &pending->next;
            continue;
        }
        *link = pending->next;
        pending->callback(pending->context, status);
        free_pending_callback(pending);
    }
    return link;
}

static void *run_waiter(void *unused) {
    static PendingCallback *pending_list; /* Static, so that those pending at shutdown stay reachable. */
    for (int64_t start_time = 0; shutdown_guard_enter();) {
        PendingCallback **end = run_completed_callbacks(&pending_list);
        shutdown_guard_leave();
        if (take_incoming(end, !pending_list))
            start_time = get_monotonic_time();
        else
            back_off_polling(start_time);
    }
    return unused;
}

static kl_status enqueue_for_waiter(PendingCallback *pending) {
    pthread_mutex_lock(&waiter.lock);
    kl_status status = waiter.is_started ? NULL : thread_start("kernlet waiter", run_waiter, NULL);
    if (!status) {
        waiter.is_started = true;
        pending->next = waiter.incoming;
        waiter.incoming = pending;
        pthread_cond_signal(&waiter.callback_added);
    }
    pthread_mutex_unlock(&waiter.lock);
    return status;
}

kl_status stream_notify(kl_stream *stream, kl_callback callback, void *context, bool should_peek) {
    PendingCallback *pending;
    TRY(create_pending_callback(&stream, callback, context, should_peek, &pending));
    kl_status status = kl_event_create(pending->device, false, &pending->event);
    if (!status) status = kl_event_record(pending->event, stream);
    if (!status) status = enqueue_for_waiter(pending);
    if (status) free_pending_callback(pending);
    return status;
}

kl_status kl_stream_notify(kl_stream *stream, kl_callback callback, void *context) {
    return stream_notify(stream, callback, context, false);
}
