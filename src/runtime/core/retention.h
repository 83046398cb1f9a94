/* Bounds the memory that a stream's queued work keeps from other libraries.
 *
 * Wrapped memory returns to its owner only when the work on it completes. A loop that launches on a new temporary array
 * in each iteration runs ahead of the device, and the owner cannot reclaim those arrays when it runs out of memory. So
 * once they exceed an eighth of the device's memory, the host waits for the stream before it queues more. */
#pragma once

#include "runtime/core/device.h"

enum { RETENTION_LIMIT_DIVISOR = 8, RETENTION_CHECK_DIVISOR = 32 };

/* Whether enough wrapped memory has been retired since the last call of enforce_retention_limit. */
static inline bool is_retention_check_due(const kl_device *device) {
    return atomic_load_explicit(&device->reclaimer.unchecked_size, memory_order_relaxed) >
           device->info.memory_size / RETENTION_CHECK_DIVISOR;
}

/* Call this before queuing work on the resolved `stream`, which is not being captured. */
kl_status enforce_retention_limit(kl_stream *stream);
