#include "runtime/core/retention.h"

#include "runtime/core/timeline.h"

#include <stdlib.h>

typedef struct RetainedRange {
    uintptr_t start, end;
} RetainedRange;

static int compare_starts(const void *left, const void *right) {
    uintptr_t a = ((const RetainedRange *)left)->start, b = ((const RetainedRange *)right)->start;
    return (a > b) - (a < b);
}

static bool has_pending_use_on(const Resource *resource, const kl_stream *stream) {
    for (int i = 0; i < resource->use_count; i++)
        if (resource->uses[i].stream == stream && !use_is_complete(resource->uses[i])) return true;
    return false;
}

/* Returns the number of ranges, at most `capacity`, of retired wrapped memory that `stream` is still using. */
static int collect_retained_ranges(const kl_stream *stream, RetainedRange *out_ranges, int capacity) {
    kl_device *device = kl_stream_device(stream);
    int count = 0;
    pthread_mutex_lock(&device->lock);
    for (Resource *resource = device->retired; resource && count < capacity; resource = resource->next_retired) {
        const kl_memory *memory = try_get_wrapped_memory(resource);
        if (!memory || !has_pending_use_on(resource, stream)) continue;
        uintptr_t start = (uintptr_t)memory->info.address;
        out_ranges[count++] = (RetainedRange){start, start + memory->info.size};
    }
    pthread_mutex_unlock(&device->lock);
    return count;
}

/* Returns the size of the union of `ranges`, less the largest of them, so that a single array never blocks the host. */
static size_t measure_ranges(RetainedRange *ranges, int count) {
    qsort(ranges, (size_t)count, sizeof *ranges, compare_starts);
    size_t total_size = 0, max_size = 0;
    uintptr_t covered_end = 0;
    for (int i = 0; i < count; i++) {
        if (ranges[i].end - ranges[i].start > max_size) max_size = ranges[i].end - ranges[i].start;
        if (ranges[i].end <= covered_end) continue;
        total_size += ranges[i].end - (ranges[i].start > covered_end ? ranges[i].start : covered_end);
        covered_end = ranges[i].end;
    }
    return total_size - max_size;
}

kl_status enforce_retention_limit(kl_stream *stream) {
    kl_device *device = kl_stream_device(stream);
    device->reclaimer.unchecked_size = 0;
    StreamUse queued_work = {stream, stream->submitted_sequence};
    if (!use_query(queued_work)) {
        int capacity = device->retired_count + 1;
        RetainedRange *ranges = malloc((size_t)capacity * sizeof *ranges);
        if (!ranges) return status_no_memory();
        size_t retained_size = measure_ranges(ranges, collect_retained_ranges(stream, ranges, capacity));
        free(ranges);
        if (retained_size > device->info.memory_size / RETENTION_LIMIT_DIVISOR) {
            uint64_t sequence = timeline_advance(stream);
            TRY(fault_peek(device, device->backend->stream_query(&device->hal, stream->handle, NULL), NULL));
            atomic_store_max(&stream->completed_sequence, sequence);
        }
    }
    reclaim_completed(device);
    return NULL;
}
