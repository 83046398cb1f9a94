/* Lifetime management for everything that queued work may use: memory, kernels, graphs, events and streams.
 *
 * A release may not call the driver, and an event for each queued operation would be too slow. So a resource only
 * records which streams used it, and at which sequence numbers (see timeline.h). After its last release, it stays on
 * its device's retired list until those uses complete. A later call or the reclaimer thread then destroys it (see
 * reclaimer.h). */
#pragma once

#include "system/threads.h"

enum { MAX_TRACKED_USES = 4 };

typedef struct StreamUse {
    kl_stream *stream; /* Not retained: a kl_stream struct is never freed, and its sequence numbers only increase. */
    uint64_t sequence;
} StreamUse;

typedef struct Resource Resource;

typedef struct ResourceType {
    void (*destroy)(Resource *resource);
    bool (*is_still_needed)(Resource *resource); /* Optional. Destruction is deferred while it returns true. */
    bool stalls_device; /* Destruction waits for the device, and stalls other threads' launches. */
} ResourceType;

struct Resource {
    atomic_int reference_count;
    const ResourceType *type;
    kl_device *device;
    _Atomic uint64_t last_sequence; /* A use with this sequence number is already recorded, so it skips the lock. */
    int use_count;                  /* This and the members below are guarded by the device's lock. */
    StreamUse uses[MAX_TRACKED_USES];
    Resource *next_retired;
};

void resource_init(Resource *resource, const ResourceType *type, kl_device *device);
void resource_retain(Resource *resource);
/* Returns false if the reference count is already 0. */
bool resource_try_retain(Resource *resource);
/* Drops a reference. Returns true if it was the last, and then the caller retires or destroys the resource. */
bool resource_drop(Resource *resource);
void resource_retire(Resource *resource);
/* Drops a reference, and retires the resource after the last. Accepts NULL. */
void resource_release(Resource *resource);

void resource_record_use(Resource *resource, StreamUse use);
/* Removes the uses that are known to be complete, and returns how many remain. The caller holds the device's lock, or
 * the last reference. */
int resource_prune_uses(Resource *resource);
/* Copies the uses that are not known to be complete, and returns their count. */
int resource_get_pending_uses(Resource *resource, StreamUse out_uses[MAX_TRACKED_USES]);
/* Blocks until the work that has used the resource is done. */
kl_status resource_wait(Resource *resource);
