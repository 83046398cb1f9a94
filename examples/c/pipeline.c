/* Processes an array in chunks on two streams, so that one chunk's copies overlap another's. */
#include "example.h"

#include <stdatomic.h>

enum { CHUNK_COUNT = 8, CHUNK_LENGTH = 1 << 18, BLOCK_SIZE = 256 };

static const char source[] = "typedef unsigned *Values;\n"
                             "KL_KERNEL(square, Values, values) {\n"
                             "    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                             "    values[i] *= values[i];\n"
                             "}\n";

static void count_chunk(void *finished_count, kl_status status) {
    check_status(status);
    ++*(atomic_int *)finished_count;
}

/* Only queues the work: copies of pinned memory are asynchronous. */
static void square_chunk(kl_stream *stream, kl_kernel *kernel, const kl_array *chunk) {
    kl_array scratch;
    check_status(kl_array_create(stream, KL_MEMORY_DEVICE, chunk->item_size, 1, chunk->shape, &scratch));
    check_status(kl_copy(stream, &scratch, chunk, KL_COPY_QUEUE));
    kl_launch_shape shape = {.grid = {CHUNK_LENGTH / BLOCK_SIZE, 1, 1}, .block = {BLOCK_SIZE, 1, 1}};
    check_status(kl_launch(stream, kernel, &shape, &scratch.data, sizeof scratch.data, &scratch.memory, 1));
    check_status(kl_copy(stream, chunk, &scratch, KL_COPY_QUEUE));
    kl_memory_release(scratch.memory); /* This stream's next chunk reuses the block. */
}

int main(void) {
    kl_device *device;
    kl_module *module;
    kl_kernel *kernel;
    kl_stream *streams[2];
    check_status(kl_device_current(&device));
    check_status(kl_module_compile(device, source, NULL, &module));
    check_status(kl_kernel_create(module, &(kl_kernel_spec){.symbol = "square"}, &kernel));
    for (int i = 0; i < 2; i++) check_status(kl_stream_create(device, &streams[i]));

    kl_array array;
    check_status(kl_array_create(streams[0], KL_MEMORY_PINNED, sizeof(unsigned), 2,
                                 (int64_t[]){CHUNK_COUNT, CHUNK_LENGTH}, &array));
    unsigned *values = kl_memory_describe(array.memory)->host_address;
    for (unsigned i = 0; i < CHUNK_COUNT * CHUNK_LENGTH; i++) values[i] = i;

    kl_event *start, *end;
    check_status(kl_event_create(device, true, &start));
    check_status(kl_event_create(device, true, &end));
    check_status(kl_event_record(start, streams[0]));
    atomic_int finished_count = 0;
    for (int i = 0; i < CHUNK_COUNT; i++) {
        kl_array chunk = array;
        check_status(kl_array_index(&chunk, 0, i));
        square_chunk(streams[i % 2], kernel, &chunk);
        check_status(kl_stream_add_callback(streams[i % 2], count_chunk, &finished_count));
    }
    check_status(kl_stream_wait_stream(streams[0], streams[1]));
    check_status(kl_event_record(end, streams[0]));
    check_status(kl_event_synchronize(end));

    float milliseconds;
    check_status(kl_event_elapsed(start, end, &milliseconds));
    printf("%d chunks in %.2f ms\n", finished_count, milliseconds);
    bool is_correct = finished_count == CHUNK_COUNT;
    for (unsigned i = 0; i < CHUNK_COUNT * CHUNK_LENGTH; i++) is_correct &= values[i] == i * i;

    kl_event_release(start);
    kl_event_release(end);
    kl_memory_release(array.memory);
    for (int i = 0; i < 2; i++) kl_stream_release(streams[i]);
    kl_kernel_release(kernel);
    kl_module_release(module);
    return is_correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
