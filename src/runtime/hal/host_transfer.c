/* Runs a Transfer on the host's cores. */
#include "runtime/hal/transfer.h"
#include "system/thread_pool.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MIN_CHUNK_SIZE = 64 << 10, /* The least that a thread takes at a time. */
    MAX_COPY_THREADS = 16,     /* More threads only contend for memory bandwidth. */
};

/* `size` is a constant at each call, so that the copy becomes a load and a store. */
static inline __attribute__((always_inline)) void move_items(char *target, const char *source, TransferAxis row,
                                                             size_t size) {
    for (int64_t i = 0; i < row.count; i++)
        memcpy(target + i * row.target_stride, source + i * row.source_stride, size);
}

static void copy_row(char *target, const char *source, TransferAxis row, int64_t run_size) {
    switch (run_size) {
    case 1: move_items(target, source, row, 1); break;
    case 2: move_items(target, source, row, 2); break;
    case 4: move_items(target, source, row, 4); break;
    case 8: move_items(target, source, row, 8); break;
    case 16: move_items(target, source, row, 16); break;
    default: move_items(target, source, row, (size_t)run_size);
    }
}

static void fill_row(char *target, const unsigned char *pattern, TransferAxis row, int64_t run_size) {
    if (run_size <= FILL_PATTERN_SIZE) {
        copy_row(target, (const char *)pattern, (TransferAxis){row.count, row.target_stride, 0}, run_size);
        return;
    }
    TransferAxis repeats = {run_size / FILL_PATTERN_SIZE, FILL_PATTERN_SIZE, 0};
    int64_t tail_size = run_size % FILL_PATTERN_SIZE;
    for (int64_t i = 0; i < row.count; i++) {
        char *start = target + i * row.target_stride;
        move_items(start, (const char *)pattern, repeats, FILL_PATTERN_SIZE);
        memcpy(start + run_size - tail_size, pattern, (size_t)tail_size);
    }
}

/* A position in the iteration over the runs. */
typedef struct TransferCursor {
    int64_t index[TRANSFER_MAX_AXES];
    int64_t target_offset, source_offset;
} TransferCursor;

static void advance_cursor(TransferCursor *cursor, const Transfer *transfer, int64_t run_count) {
    for (int i = 0; i < transfer->axis_count && run_count; i++) {
        const TransferAxis *axis = &transfer->axes[i];
        int64_t index = cursor->index[i] + run_count;
        run_count = index < axis->count ? 0 : index == axis->count ? 1 : index / axis->count;
        index -= run_count * axis->count;
        cursor->target_offset += (index - cursor->index[i]) * axis->target_stride;
        cursor->source_offset += (index - cursor->index[i]) * axis->source_stride;
        cursor->index[i] = index;
    }
}

static void copy_chunk(const Transfer *transfer, int64_t first, int64_t end) {
    TransferCursor cursor = {0};
    advance_cursor(&cursor, transfer, first / transfer->run_size);
    int64_t run_offset = first % transfer->run_size;
    for (int64_t remaining_size = end - first; remaining_size > 0; run_offset = 0) {
        TransferAxis row = {.count = 1};
        int64_t size =
            transfer->run_size - run_offset < remaining_size ? transfer->run_size - run_offset : remaining_size;
        if (size == transfer->run_size && transfer->axis_count) {
            row = transfer->axes[0];
            row.count -= cursor.index[0];
            if (row.count * size > remaining_size) row.count = remaining_size / size;
        }
        char *target = transfer->target + (cursor.target_offset + run_offset);
        if (transfer->source)
            copy_row(target, transfer->source + (cursor.source_offset + run_offset), row, size);
        else
            fill_row(target, transfer->pattern, row, size);
        remaining_size -= row.count * size;
        advance_cursor(&cursor, transfer, row.count);
    }
}

typedef struct ParallelTransfer {
    const Transfer *transfer;
    _Atomic int64_t next;
    int64_t end, chunk_size;
} ParallelTransfer;

static void copy_chunks(void *context) {
    ParallelTransfer *range = context;
    for (int64_t first; (first = atomic_fetch_add(&range->next, range->chunk_size)) < range->end;)
        copy_chunk(range->transfer, first,
                   first + range->chunk_size < range->end ? first + range->chunk_size : range->end);
}

void transfer_run_range(const Transfer *transfer, int64_t first, int64_t end) {
    int64_t thread_count = (end - first) / MIN_CHUNK_SIZE;
    if (thread_count < 2) {
        copy_chunk(transfer, first, end);
        return;
    }
    if (thread_count > MAX_COPY_THREADS) thread_count = MAX_COPY_THREADS;
    int64_t chunk_size = MIN_CHUNK_SIZE;
    while (chunk_size < (2 << 20) && chunk_size * 4 * thread_count <= end - first) chunk_size *= 2;
    ParallelTransfer range = {transfer, first, end, chunk_size};
    thread_pool_run((int)thread_count - 1, copy_chunks, &range);
}

static kl_status copy_part(void *unused, const Transfer *part) {
    transfer_run_range(part, 0, transfer_get_size(part));
    return unused;
}

void transfer_run(const Transfer *transfer) { transfer_visit_tiles(transfer, copy_part, NULL); }
