#include "runtime/core/staging.h"

#include "runtime/core/device.h"
#include "runtime/core/stream.h"
#include "runtime/core/submit.h"
#include "system/thread_pool.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BUFFER_COUNT = 3, MIN_CHUNK_SIZE = 1 << 20, MAX_CHUNK_SIZE = 16 << 20 };

/* MADV_POPULATE_WRITE, from Linux 5.14. Older kernels reject it, and then the copy faults the pages in. */
enum { POPULATE_WRITE = 23 };

typedef struct StagingPipeline {
    kl_stream *stream;
    kl_device *device;
    const Transfer *transfer;
    kl_memory *memory;
    CopyDirection direction;
    int64_t size, chunk_size, chunk_count;
    kl_memory *buffers[BUFFER_COUNT]; /* Chunk `i` uses buffer `i % BUFFER_COUNT`. */
    void *events[BUFFER_COUNT];       /* Each is recorded after the device's copy to or from its buffer. */
} StagingPipeline;

/* Small enough that the host and the device overlap for most of the copy. */
static int64_t choose_chunk_size(int64_t size) {
    int64_t chunk_size = MIN_CHUNK_SIZE;
    while (chunk_size < MAX_CHUNK_SIZE && chunk_size * 4 < size) chunk_size *= 2;
    return chunk_size < size ? chunk_size : size;
}

static int64_t get_chunk_end(const StagingPipeline *pipeline, int64_t chunk) {
    return chunk + 1 < pipeline->chunk_count ? (chunk + 1) * pipeline->chunk_size : pipeline->size;
}

static kl_status allocate_buffers(StagingPipeline *pipeline) {
    for (int i = 0; i < BUFFER_COUNT && i < pipeline->chunk_count; i++) {
        TRY(kl_allocate(pipeline->stream, KL_MEMORY_PINNED, (size_t)pipeline->chunk_size, &pipeline->buffers[i]));
        TRY(pipeline->device->backend->event_create(&pipeline->device->hal, false, &pipeline->events[i]));
    }
    return NULL;
}

static kl_status queue_device_side(StagingPipeline *pipeline, int64_t chunk) {
    kl_memory *buffer = pipeline->buffers[chunk % BUFFER_COUNT];
    int64_t first = chunk * pipeline->chunk_size;
    size_t size = (size_t)(get_chunk_end(pipeline, chunk) - first);
    Transfer part;
    if (pipeline->direction == TO_DEVICE)
        transfer_init_bytes(&part, pipeline->transfer->target + first, buffer->info.address, size);
    else
        transfer_init_bytes(&part, buffer->info.address, pipeline->transfer->source + first, size);
    TRY(submit_transfer(pipeline->stream, &part, pipeline->memory, buffer));
    return pipeline->device->backend->event_record(&pipeline->device->hal, pipeline->events[chunk % BUFFER_COUNT],
                                                   pipeline->stream->handle);
}

static kl_status run_host_side(StagingPipeline *pipeline, int64_t chunk) {
    TRY(pipeline->device->backend->event_query(&pipeline->device->hal, pipeline->events[chunk % BUFFER_COUNT], NULL));
    int64_t first = chunk * pipeline->chunk_size;
    /* The buffer replaces the dense side. Bias its address so that the chunk's first byte is at the buffer's start. */
    char *biased_buffer =
        (char *)((uintptr_t)pipeline->buffers[chunk % BUFFER_COUNT]->info.host_address - (uintptr_t)first); // NOLINT
    Transfer part;
    memcpy(&part, pipeline->transfer, transfer_get_struct_size(pipeline->transfer));
    if (pipeline->direction == TO_DEVICE)
        part.target = biased_buffer;
    else
        part.source = biased_buffer;
    transfer_run_range(&part, first, get_chunk_end(pipeline, chunk));
    return NULL;
}

static kl_status upload_chunks(StagingPipeline *pipeline) {
    for (int64_t chunk = 0; chunk < pipeline->chunk_count; chunk++) {
        TRY(run_host_side(pipeline, chunk));
        TRY(queue_device_side(pipeline, chunk));
    }
    return NULL;
}

typedef struct PrefaultRange {
    _Atomic uintptr_t next;
    uintptr_t start, end;
} PrefaultRange;

static void prefault_pages(void *context) {
    PrefaultRange *range = context;
    for (uintptr_t address; (address = atomic_fetch_add(&range->next, HUGE_PAGE_SIZE)) < range->end;) {
        uintptr_t start = address < range->start ? range->start : address,
                  end = address + HUGE_PAGE_SIZE < range->end ? address + HUGE_PAGE_SIZE : range->end;
        if (madvise((void *)start, end - start, POPULATE_WRITE)) return; // NOLINT(performance-no-int-to-ptr)
    }
}

/* A newly allocated array has no resident pages. The threads that copy one buffer would all stall on the same few page
 * faults, so prefault the whole array in parallel, each thread taking different pages. */
static void prefault_if_not_resident(char *target, int64_t size) {
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE), start = (uintptr_t)target / page_size * page_size;
    char *middle = target + size / 2;
    unsigned char residency;
    if (mincore(middle - (uintptr_t)middle % page_size, page_size, &residency) || residency & 1) return;
    PrefaultRange range = {start / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE, start, (uintptr_t)(target + size)};
    thread_pool_run((int)(size / HUGE_PAGE_SIZE), prefault_pages, &range);
}

static kl_status download_chunks(StagingPipeline *pipeline) {
    for (int64_t chunk = 0, queued_count = 0; chunk < pipeline->chunk_count; chunk++) {
        for (; queued_count < chunk + BUFFER_COUNT && queued_count < pipeline->chunk_count; queued_count++)
            TRY(queue_device_side(pipeline, queued_count));
        if (chunk == 0 && pipeline->size >= 2 * HUGE_PAGE_SIZE && transfer_is_dense(pipeline->transfer, SIDE_TARGET))
            prefault_if_not_resident(pipeline->transfer->target, pipeline->size);
        TRY(run_host_side(pipeline, chunk));
    }
    return NULL;
}

kl_status staging_copy(kl_stream *stream, const Transfer *transfer, kl_memory *memory, CopyDirection direction) {
    StagingPipeline pipeline = {stream,    kl_stream_device(stream),   transfer, memory,
                                direction, transfer_get_size(transfer)};
    /* The CPU device stages only to snapshot the source of a copy that must not wait for a busy stream, so it uses one
     * chunk. */
    pipeline.chunk_size = pipeline.device->info.kind == KL_CPU ? pipeline.size : choose_chunk_size(pipeline.size);
    pipeline.chunk_count = (pipeline.size + pipeline.chunk_size - 1) / pipeline.chunk_size;
    kl_status status = allocate_buffers(&pipeline);
    if (!status) status = direction == TO_DEVICE ? upload_chunks(&pipeline) : download_chunks(&pipeline);
    for (int i = 0; i < BUFFER_COUNT; i++) {
        kl_memory_release(pipeline.buffers[i]);
        if (pipeline.events[i]) pipeline.device->backend->event_destroy(&pipeline.device->hal, pipeline.events[i]);
    }
    return status;
}
