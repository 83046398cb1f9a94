/* Orders a reader after the work that was queued on a kl_memory, on any stream.
 *
 * A launch only records its uses, for the pool. A host read or an export turns them into dependencies, with
 * kl_stream_wait_memory, so launches on different streams stay concurrent. Every use counts as a write. */
#pragma once

#include <kernlet.h>

/* Whether the work that kl_stream_wait_memory would wait for is known to be complete. Never calls the driver. */
bool memory_is_idle(kl_memory *memory);
/* Like memory_is_idle, but first queries the streams of that work. It queues nothing on them. */
kl_status memory_query(kl_memory *memory, bool *out_is_idle);
/* For a blocking read on `stream`. Another library that has the address of `memory` may have queued writes on any of
 * its streams, so this waits for the whole device. It does nothing for other memory. */
kl_status memory_wait_for_untracked_work(kl_stream *stream, kl_memory *memory);
