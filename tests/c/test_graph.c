/* Recording and replaying graphs. */
#include "support.h"

enum { COUNT = 1000 };

static kl_array make_array(kl_memory *memory) { return (kl_array){memory, get_address(memory), 4, 1, {COUNT}, {4}}; }

/* Records x += 3, through a temporary that is reversed twice and is released during the recording. */
static kl_graph *record_increment(kl_stream *stream, kl_memory *x) {
    CHECK_OK(kl_graph_begin(device));
    kl_memory *temporary = allocate_words(stream, KL_MEMORY_DEVICE, COUNT);
    kl_array forwards = make_array(temporary), backwards = forwards, result = make_array(x);
    CHECK_OK(kl_array_slice(&backwards, 0, COUNT - 1, COUNT, -1));
    CHECK_OK(kl_fill(stream, &forwards, &(uint32_t){9}));
    CHECK_OK(launch_kernel(default_stream, add_kernel, temporary, x, 3));
    CHECK_OK(kl_copy(stream, &forwards, &backwards, KL_COPY_WAIT));
    CHECK_OK(kl_copy(stream, &result, &backwards, KL_COPY_QUEUE));
    kl_memory_release(temporary);
    kl_graph *graph;
    CHECK_OK(kl_graph_end(&graph));
    return graph;
}

static void test_replay(void) {
    kl_stream *stream = create_stream();
    kl_memory *x = allocate_words(stream, KL_MEMORY_DEVICE, COUNT);
    CHECK_OK(launch_kernel(stream, set_kernel, x, NULL, 0));
    kl_graph *graph = record_increment(stream, x), *twice;
    CHECK(has_sequence_from(stream, x, 0));
    kl_memory *unrelated = allocate_words(stream, KL_MEMORY_DEVICE, COUNT);
    CHECK_OK(launch_kernel(stream, set_kernel, unrelated, NULL, 50));
    CHECK_OK(kl_graph_launch(stream, graph));
    CHECK_OK(kl_graph_launch(default_stream, graph));
    CHECK(has_sequence_from(stream, x, 6) && has_sequence_from(stream, unrelated, 50));

    CHECK_OK(kl_graph_begin(device));
    CHECK_OK(kl_graph_launch(stream, graph));
    CHECK_OK(kl_graph_launch(stream, graph));
    CHECK_OK(kl_graph_end(&twice));
    kl_graph_release(graph);
    kl_memory *flag = block_stream(stream);
    CHECK_OK(kl_graph_launch(stream, twice));
    kl_graph_release(twice);
    unblock_stream(flag);
    CHECK(has_sequence_from(stream, x, 12));
    kl_memory_release(x);
    kl_memory_release(unrelated);
    kl_stream_release(stream);
    CHECK_OK(kl_device_synchronize(device));
    WAIT_UNTIL(kl_pool_describe(device).used_size == 0);
}

static void test_unrecordable_operations_are_rejected(void) {
    kl_memory *x = allocate_words(default_stream, KL_MEMORY_DEVICE, 1);
    uint32_t word;
    kl_graph *graph;
    CHECK_FAILS(kl_graph_end(&graph), KL_INVALID_STATE, "not recording");
    CHECK_OK(kl_graph_begin(device));
    CHECK_FAILS(kl_graph_begin(device), KL_INVALID_STATE, "already recording");
    CHECK_FAILS(kl_device_synchronize(device), KL_INVALID_STATE, "cannot be recorded");
    CHECK_FAILS(kl_stream_synchronize(default_stream), KL_INVALID_STATE, "cannot be recorded");
    CHECK_FAILS(kl_stream_add_callback(default_stream, NULL, NULL), KL_INVALID_STATE, "cannot be recorded");
    CHECK_FAILS(kl_copy_bytes(default_stream, NULL, &word, x, get_address(x), 4, KL_COPY_WAIT), KL_INVALID_STATE,
                "pinned array");
    CHECK_OK(launch_kernel(default_stream, set_kernel, x, NULL, 2));
    CHECK_OK(kl_graph_end(&graph));
    CHECK_OK(kl_graph_launch(default_stream, graph));
    CHECK(has_sequence_from(default_stream, x, 2));

    CHECK_OK(kl_device_reset(device));
    CHECK_FAILS(kl_graph_launch(default_stream, graph), KL_INVALID_STATE, "reset");
    kl_graph_release(graph);
    kl_memory_release(x);
}

static void test_empty_graph_and_raise(void) {
    kl_stream *stream = create_stream(), *other = create_stream();
    kl_graph *empty, *raising;
    CHECK_OK(kl_graph_begin(device));
    CHECK_OK(kl_graph_end(&empty));
    CHECK_OK(kl_graph_begin(device));
    CHECK_OK(launch_kernel(other, raising_kernel, NULL, NULL, 4));
    CHECK_OK(kl_graph_end(&raising));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(kl_graph_launch(stream, empty));
        CHECK_OK(kl_stream_synchronize(stream));
        CHECK_OK(kl_graph_launch(stream, raising));
        CHECK_FAILS(kl_stream_synchronize(stream), KL_KERNEL_RAISED, "-4");
    }
    kl_graph_release(empty);
    kl_graph_release(raising);
    kl_stream_release(stream);
    kl_stream_release(other);
}

int main(void) {
    open_device_with_kernels();
    RUN(test_replay);
    RUN(test_unrecordable_operations_are_rejected);
    RUN(test_empty_graph_and_raise);
}
