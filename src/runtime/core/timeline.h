/* Tracks the completion of each stream's work, without an event for each operation.
 *
 * Just after an operation is queued, it takes the stream's `current_sequence`, which costs one load. To test for
 * completion, a caller increments that number with timeline_advance, and then waits, queries, or records an event. Once
 * that completes, so has all work with the old number or a lower one, and `completed_sequence` rises to it. Different
 * streams have disjoint ranges of sequence numbers. */
#pragma once

#include "runtime/core/stream.h"

static inline bool use_is_complete(StreamUse use) { return use.stream->completed_sequence >= use.sequence; }
static inline bool timeline_has_pending_work(const kl_stream *stream) {
    return stream->submitted_sequence > stream->completed_sequence;
}
static inline uint64_t timeline_advance(kl_stream *stream) { return stream->current_sequence++; }

/* `stream_number` is unique to each struct, and is not 0. */
void timeline_init(kl_stream *stream, uint64_t stream_number);
/* Call this after queuing work. `*out_use` is valid even on failure. */
kl_status timeline_record_work(kl_stream *stream, StreamUse *out_use);
/* Returns a use that completes once every stream has been observed idle. It replaces a resource's uses when they exceed
 * MAX_TRACKED_USES. */
StreamUse get_all_streams_use(void);

/* Queries each stream that has pending work. `current_stream` is NULL, or a resolved stream that was passed to the
 * current call, so that its handle is valid. */
void timeline_poll_all(const kl_stream *current_stream);
/* Whether all the work that Kernlet has queued on `device` is known to be complete. */
bool timeline_is_device_idle(const kl_device *device);

/* Waits for the whole device, and updates the `completed_sequence` of its streams. */
kl_status timeline_wait_for_device(kl_device *device);

/* Whether `use`, of a single stream, is complete. Unlike a poll, it records no event: on the legacy stream, an event
 * would be a barrier between all the other streams. */
bool use_query(StreamUse use);
/* These make the host, or later work on the resolved `stream`, wait for `use`. */
kl_status use_wait(StreamUse use);
kl_status use_order_before(StreamUse use, kl_stream *stream);
