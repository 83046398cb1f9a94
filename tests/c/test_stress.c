/* Threads make seeded random use of streams, frees, callbacks, exports and graphs. Every array holds consecutive
 * integers from a known start, so premature reuse of memory is detected. Usage: test_stress [steps [seed]]. */
#include "support.h"

#include <pthread.h>

enum { THREAD_COUNT = 4, ARRAY_COUNT = 6, STREAM_COUNT = 3, GENERATION_COUNT = 3 };

typedef struct TrackedArray {
    kl_memory *memory;
    uint32_t first;
} TrackedArray;

typedef struct StressThread {
    uint64_t seed;
    kl_stream *streams[STREAM_COUNT];
    TrackedArray arrays[ARRAY_COUNT];
    int writers[ARRAY_COUNT]; /* The index of the stream that wrote each array. */
} StressThread;

static int step_count = 1500;
static kl_stream *common_stream;
static atomic_int pending_checks, live_wrappers;

static int pick_random(StressThread *state, int limit) { return (int)get_random_below(&state->seed, (uint64_t)limit); }

static size_t get_word_count(const kl_memory *memory) { return kl_memory_describe(memory)->size / 4; }

static kl_stream *pick_stream(StressThread *state) {
    switch (pick_random(state, 8)) {
    case 0: return default_stream;
    case 1: return kl_device_stream(device, KL_STREAM_PER_THREAD);
    case 2: return kl_stream_retain(common_stream);
    default: return create_stream();
    }
}

/* Returns the index of a stream that is ordered after the array's writer. Each array is written only once, so readers
 * need no other ordering. */
static int pick_reader_stream(StressThread *state, int array_index) {
    int stream = pick_random(state, STREAM_COUNT);
    CHECK_OK(kl_stream_wait_stream(state->streams[stream], state->streams[state->writers[array_index]]));
    return stream;
}

static kl_memory *allocate_array(StressThread *state, size_t count) {
    return allocate_words(state->streams[pick_random(state, STREAM_COUNT)],
                          pick_random(state, 5) ? KL_MEMORY_DEVICE : KL_MEMORY_PINNED, count);
}

static void replace_array(StressThread *state, int array_index, kl_memory *memory, uint32_t first, int writer) {
    kl_memory_release(state->arrays[array_index].memory);
    state->arrays[array_index] = (TrackedArray){memory, first};
    state->writers[array_index] = writer;
}

static void create_array(StressThread *state, int array_index) {
    static const size_t counts[] = {100, 120, 5000, 60000};
    size_t count = counts[pick_random(state, ARRAY_LENGTH(counts))];
    kl_memory *memory = allocate_array(state, count);
    uint32_t first = (uint32_t)pick_random(state, 1 << 24);
    int stream = pick_random(state, STREAM_COUNT);
    if (pick_random(state, 3)) {
        CHECK_OK(launch_kernel(state->streams[stream], set_kernel, memory, NULL, first));
    } else {
        uint32_t *words = malloc(count * 4);
        for (size_t i = 0; i < count; i++) words[i] = first + (uint32_t)i;
        CHECK_OK(
            kl_copy_bytes(state->streams[stream], memory, get_address(memory), NULL, words, count * 4, KL_COPY_QUEUE));
        memset(words, 0, count * 4);
        free(words);
    }
    replace_array(state, array_index, memory, first, stream);
}

static void release_wrapped(void *memory) {
    kl_memory_release(memory);
    live_wrappers--;
}

/* Wraps `memory` as if another library owned it. */
static kl_memory *wrap_memory(kl_stream *consumer, kl_memory *memory) {
    const kl_memory_info *info = kl_memory_describe(memory);
    kl_memory *wrapped;
    CHECK_OK(kl_memory_expose(memory, consumer));
    CHECK_OK(kl_memory_wrap(device, info->kind, info->address, info->size, release_wrapped, kl_memory_retain(memory),
                            &wrapped));
    live_wrappers++;
    return wrapped;
}

static void derive_array(StressThread *state, int array_index) {
    int source_index = pick_random(state, ARRAY_COUNT), reader = pick_reader_stream(state, source_index);
    kl_stream *stream = state->streams[reader];
    TrackedArray source = state->arrays[source_index];
    kl_memory *input = pick_random(state, 5) ? kl_memory_retain(source.memory) : wrap_memory(stream, source.memory);
    bool should_use_graph = !pick_random(state, 6);
    if (should_use_graph) CHECK_OK(kl_graph_begin(device));
    kl_memory *temporary = allocate_array(state, get_word_count(input)),
              *result = allocate_array(state, get_word_count(input));
    CHECK_OK(launch_kernel(stream, add_kernel, temporary, input, 1));
    CHECK_OK(kl_copy_bytes(stream, result, get_address(result), temporary, get_address(temporary),
                           get_word_count(input) * 4, KL_COPY_QUEUE));
    kl_memory_release(temporary);
    kl_memory_release(input);
    if (should_use_graph) {
        kl_graph *graph;
        CHECK_OK(kl_graph_end(&graph));
        CHECK_OK(kl_graph_launch(stream, graph));
        kl_graph_release(graph);
    }
    replace_array(state, array_index, result, source.first + 1, reader);
}

static void check_in_callback(void *context, kl_status status) {
    CHECK_OK(status);
    TrackedArray *copy = context;
    for (size_t i = 0; i < get_word_count(copy->memory); i++) CHECK(get_address(copy->memory)[i] == copy->first + i);
    kl_memory_release(copy->memory);
    free(copy);
    pending_checks--;
}

static void check_by_callback(StressThread *state, int array_index) {
    kl_stream *stream = state->streams[pick_reader_stream(state, array_index)];
    kl_memory *source = state->arrays[array_index].memory;
    TrackedArray *copy = malloc(sizeof *copy);
    *copy = (TrackedArray){allocate_words(stream, KL_MEMORY_PINNED, get_word_count(source)),
                           state->arrays[array_index].first};
    CHECK_OK(launch_kernel(stream, add_kernel, copy->memory, source, 0));
    pending_checks++;
    CHECK_OK(pick_random(state, 2) ? kl_stream_add_callback(stream, check_in_callback, copy)
                                   : kl_stream_notify(stream, check_in_callback, copy));
}

static void swap_stream(StressThread *state) {
    kl_stream **slot = &state->streams[pick_random(state, STREAM_COUNT)], *next = pick_stream(state);
    CHECK_OK(kl_stream_wait_stream(next, *slot));
    kl_stream_release(*slot);
    *slot = next;
}

static void sleep_in_callback(void *unused, kl_status status) {
    (void)unused;
    CHECK_OK(status);
    usleep(300);
}

static void run_step(StressThread *state) {
    int array_index = pick_random(state, ARRAY_COUNT), choice = pick_random(state, 100);
    TrackedArray tracked = state->arrays[array_index];
    kl_ipc_handle handle;
    if (choice < 20)
        create_array(state, array_index);
    else if (choice < 70)
        derive_array(state, array_index);
    else if (choice < 82)
        check_by_callback(state, array_index);
    else if (choice < 86)
        CHECK(has_sequence_from(state->streams[pick_reader_stream(state, array_index)], tracked.memory, tracked.first));
    else if (choice < 91)
        swap_stream(state);
    else if (choice < 98)
        CHECK_OK(kl_stream_add_callback(state->streams[pick_random(state, STREAM_COUNT)], sleep_in_callback, NULL));
    else if (choice < 99 || kl_memory_describe(tracked.memory)->host_address)
        CHECK_OK(pick_random(state, 4) ? kl_device_synchronize(device) : kl_pool_flush(device));
    else
        CHECK_OK(kl_ipc_export(tracked.memory, get_address(tracked.memory), 4, &handle));
}

/* Exits with work still queued, including on its per-thread stream. */
static void *run_thread(void *context) {
    StressThread *state = context;
    for (int i = 0; i < STREAM_COUNT; i++) state->streams[i] = pick_stream(state);
    for (int i = 0; i < ARRAY_COUNT; i++) create_array(state, i);
    for (int i = 0; i < step_count / GENERATION_COUNT; i++) run_step(state);
    for (int i = 0; i < ARRAY_COUNT; i++) check_by_callback(state, i);
    for (int i = 0; i < ARRAY_COUNT; i++) kl_memory_release(state->arrays[i].memory);
    for (int i = 0; i < STREAM_COUNT; i++) kl_stream_release(state->streams[i]);
    return NULL;
}

int main(int count, char **arguments) {
    if (count > 1) step_count = atoi(arguments[1]);
    uint64_t seed = count > 2 ? strtoull(arguments[2], NULL, 10) : 1;
    open_device_with_kernels();
    common_stream = create_stream();
    for (int generation = 0; generation < GENERATION_COUNT; generation++) {
        kl_pool_set_limits(device, 10, generation == 1 ? 1 << 20 : 1 << 30);
        pthread_t threads[THREAD_COUNT];
        StressThread states[THREAD_COUNT];
        for (int i = 0; i < THREAD_COUNT; i++) {
            states[i] = (StressThread){get_random_below(&seed, UINT32_MAX)};
            CHECK(pthread_create(&threads[i], NULL, run_thread, &states[i]) == 0);
        }
        for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], NULL);
    }
    WAIT_UNTIL(!pending_checks && !live_wrappers);
    WAIT_UNTIL(kl_pool_describe(device).used_size == 0 && kl_pool_describe(device).host_used_size == 0);
    CHECK_OK(kl_pool_flush(device));
    CHECK(kl_pool_describe(device).idle_size == 0 && kl_pool_describe(device).host_idle_size == 0);
}
