/* Deferred destruction of retired resources, and trimming of the pool.
 *
 * Launches and waits do most of this work. Each device also has a reclaimer thread, which sleeps unless work remains,
 * so that memory returns to its owner even if Kernlet is never called again. */
#pragma once

#include "runtime/core/resource.h"

typedef struct Reclaimer {
    pthread_cond_t wake_condition;
    atomic_bool is_awake;
    atomic_int active_pass_count; /* Threads that have detached the retired list and are processing it. */
    _Atomic uint64_t pass_count;
    atomic_int pass_threshold;     /* A launch runs a pass if `retired_count` exceeds this. */
    _Atomic size_t unchecked_size; /* Bytes of wrapped memory retired since the last check of retention.h. */
} Reclaimer;

kl_status start_reclaimer(kl_device *device);
/* Schedules a delayed pass. It is a no-op if the thread is awake. */
void wake_reclaimer(kl_device *device);
/* Wakes the thread, and also ends its delay if it is awake. */
void wake_reclaimer_now(kl_device *device);

/* Call this after queuing work on the resolved `stream`. Runs a pass if `retired_count` exceeds `pass_threshold`. */
void reclaim_if_due(kl_stream *stream);
/* Call this after a wait. Destroys the resources that are unused, except those whose destruction stalls the device. */
void reclaim_after_wait(kl_device *device);
/* Like reclaim_after_wait, but queries no stream. */
void reclaim_completed(kl_device *device);
/* Destroys all the resources that are unused, and trims the pool. It may stall the device, so call it when that is
 * idle, or when the memory is needed. */
void reclaim_all(kl_device *device);
