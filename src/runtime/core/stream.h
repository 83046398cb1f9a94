/* The internal definition of kl_stream. */
#pragma once

#include "runtime/core/fault.h"
#include "runtime/core/resource.h"

typedef enum StreamKind {
    STREAM_LEGACY,
    STREAM_CREATED,
    /* The handle of these two kinds is valid only during a call that is passed the stream: another library may destroy
     * it, or its thread may exit. So `tail_event` is recorded after each operation on them. */
    STREAM_EXTERNAL,
    STREAM_PER_THREAD,
    /* These two are aliases, which stream_resolve replaces with a real stream. */
    STREAM_DEFAULT_ALIAS,
    STREAM_THREAD_ALIAS,
} StreamKind;

struct kl_stream {
    Resource resource;
    StreamKind kind;
    void *handle;
    _Atomic uint64_t id; /* The back end's stream id, for an external stream; 0 before its first use. */
    void *_Atomic tail_event;
    FaultScope faults;

    /* See timeline.h. */
    _Atomic uint64_t current_sequence, submitted_sequence, completed_sequence;
    pthread_mutex_t poll_lock; /* Keeps `handle` alive, and guards `marker_event`. A poll only try-locks it. */
    void *marker_event;
    uint64_t marker_sequence;

    struct kl_stream *next_free;
    struct kl_stream *next; /* In the list of all kl_stream structs. */
};

/* Returns the head of the list of all kl_stream structs, including free ones. The list only grows, at the front, so it
 * can be traversed without a lock. */
kl_stream *get_stream_list(void);
kl_status stream_init_builtins(kl_device *device);

/* Calls device_enter, and replaces an alias in `*stream` with the real stream for this thread. */
kl_status stream_resolve(kl_stream **stream);
/* stream_resolve for an `operation` that a graph cannot record. */
kl_status stream_resolve_unrecorded(kl_stream **stream, const char *operation);
/* Resolves an alias without calling the back end. Returns NULL if this thread's per-thread stream does not exist
 * yet. */
kl_stream *stream_try_resolve(kl_stream *stream);

/* Implements kl_stream_notify. If `should_peek`, a `raise` that the callback receives is also left for the next
 * wait. */
kl_status stream_notify(kl_stream *stream, kl_callback callback, void *context, bool should_peek);

/* The rest take a resolved stream. */
bool stream_is_capturing(const kl_stream *stream);
/* Call this after a wait. `status` is the back end's result, and `sequence` is what timeline_advance returned before
 * it. */
kl_status stream_finish_wait(kl_stream *stream, kl_status status, uint64_t sequence);
