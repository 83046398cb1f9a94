/* The ordering of streams, events, callbacks and notifications. */
#include "support.h"

#include <pthread.h>

enum { COUNT = 1000 };

static void test_legacy_stream_synchronises_with_others(void) {
    kl_stream *first = create_stream(), *second = create_stream();
    kl_memory *x = allocate_words(first, KL_MEMORY_DEVICE, COUNT), *flag = block_stream(first);
    CHECK_OK(launch_kernel(first, set_kernel, x, NULL, 1));
    CHECK_OK(launch_kernel(default_stream, add_kernel, x, x, 10));
    CHECK_OK(launch_kernel(second, add_kernel, x, x, 100));
    CHECK(!is_idle(second));
    unblock_stream(flag);
    CHECK(has_sequence_from(second, x, 111) && is_idle(first));
    kl_memory_release(x);
    kl_stream_release(first);
    kl_stream_release(second);
}

static void test_events(void) {
    kl_stream *first = create_stream(), *second = create_stream(), *third = create_stream();
    kl_event *start, *end, *untimed;
    CHECK_OK(kl_event_create(device, true, &start));
    CHECK_OK(kl_event_create(device, true, &end));
    CHECK_OK(kl_event_create(device, false, &untimed));
    bool is_done;
    float milliseconds;
    CHECK_OK(kl_event_query(end, &is_done));
    CHECK(is_done);
    CHECK_FAILS(kl_event_elapsed(start, end, &milliseconds), KL_INVALID_STATE, "recorded");
    CHECK_FAILS(kl_event_elapsed(start, untimed, &milliseconds), KL_INVALID_ARGUMENT, "timing");

    kl_memory *x = allocate_words(first, KL_MEMORY_DEVICE, COUNT);
    CHECK_OK(kl_event_record(start, first));
    CHECK_OK(kl_event_synchronize(start));
    kl_memory *flag = block_stream(first);
    CHECK_OK(launch_kernel(first, set_kernel, x, NULL, 1));
    CHECK_OK(kl_event_record(end, first));
    CHECK_OK(kl_stream_wait_event(second, end));
    CHECK_OK(launch_kernel(second, add_kernel, x, x, 10));
    CHECK_OK(kl_stream_wait_stream(third, second));
    usleep(20000);
    CHECK_OK(kl_event_query(end, &is_done));
    CHECK(!is_done && !is_idle(third));
    unblock_stream(flag);
    CHECK(has_sequence_from(third, x, 11));
    CHECK_OK(kl_event_elapsed(start, end, &milliseconds));
    CHECK(milliseconds > 19);

    kl_memory_release(x);
    kl_event *events[] = {start, end, untimed};
    kl_stream *streams[] = {first, second, third};
    for (int i = 0; i < 3; i++) kl_event_release(events[i]), kl_stream_release(streams[i]);
}

static atomic_int call_count;

/* Reads the result of earlier work, and changes the input of later work. */
static void double_first_word(void *memory, kl_status status) {
    CHECK_OK(status);
    usleep(5000);
    *get_address(memory) *= 2;
    kl_memory *unused_memory;
    CHECK_FAILS(kl_allocate(default_stream, KL_MEMORY_DEVICE, 4, &unused_memory), KL_INVALID_STATE,
                "a stream callback may not");
    kl_memory_release(memory);
    call_count++;
}

static void test_callbacks_block_their_stream(void) {
    kl_stream *stream = create_stream();
    kl_memory *x = allocate_words(stream, KL_MEMORY_PINNED, 1);
    CHECK_OK(launch_kernel(stream, set_kernel, x, NULL, 1));
    for (int i = 0; i < 3; i++) {
        CHECK_OK(kl_stream_add_callback(stream, double_first_word, kl_memory_retain(x)));
        CHECK_OK(launch_kernel(stream, add_kernel, x, x, 1));
    }
    kl_stream_release(stream);
    CHECK_OK(kl_device_synchronize(device));
    CHECK(call_count == 3 && *get_address(x) == 15);
    kl_memory_release(x);
}

static void store_status_code(void *code, kl_status status) {
    *(atomic_int *)code = (int)kl_status_code(status);
    kl_status_free(status);
}

static void test_notifications_are_independent(void) {
    kl_stream *slow = create_stream(), *fast = create_stream();
    static atomic_int slow_code = -1, fast_code = -1;
    kl_memory *flag = block_stream(slow);
    CHECK_OK(kl_stream_notify(slow, store_status_code, &slow_code));
    CHECK_OK(kl_stream_notify(fast, store_status_code, &fast_code));
    WAIT_UNTIL(fast_code == KL_OK);
    CHECK(slow_code == -1);
    unblock_stream(flag);
    WAIT_UNTIL(slow_code == KL_OK);

    CHECK_OK(launch_kernel(fast, raising_kernel, NULL, NULL, 0));
    CHECK_OK(kl_stream_add_callback(fast, store_status_code, &slow_code));
    CHECK_OK(kl_stream_notify(fast, store_status_code, &fast_code));
    WAIT_UNTIL(fast_code == KL_KERNEL_RAISED && slow_code == KL_KERNEL_RAISED);
    CHECK_OK(kl_stream_synchronize(fast));
    kl_stream_release(slow);
    kl_stream_release(fast);
}

static void *launch_and_exit(void *memory) {
    CHECK(is_idle(default_stream)); /* Only the main thread's stream is blocked. */
    CHECK_OK(launch_kernel(default_stream, set_kernel, memory, NULL, 4));
    return NULL;
}

static atomic_int per_thread_launches, legacy_launches;

static void count_launches(const char *entry_point) {
    per_thread_launches += strcmp(entry_point, "cuLaunchKernel_ptsz") == 0;
    legacy_launches += strcmp(entry_point, "cuLaunchKernel") == 0;
}

static void test_per_thread_default(void) {
    CHECK(kl_stream_handle(default_stream) == 1);
    kl_set_per_thread_default(true);
    kl_set_driver_log(count_launches);
    CHECK(kl_stream_handle(default_stream) == 2);
    kl_memory *x = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT), *flag = block_stream(default_stream);
    pthread_t thread;
    pthread_create(&thread, NULL, launch_and_exit, x);
    pthread_join(thread, NULL);
    unblock_stream(flag);
    CHECK_OK(kl_device_synchronize(device));
    CHECK(has_sequence_from(default_stream, x, 4));
    kl_set_driver_log(NULL);
    kl_set_per_thread_default(false);
    CHECK(per_thread_launches == (is_on_gpu() ? 2 : 0) && legacy_launches == 0);
    kl_memory_release(x);
}

static void test_wrapping(void) {
    kl_stream *created = create_stream(), *wrapped;
    CHECK_OK(kl_stream_wrap(device, kl_stream_handle(created), &wrapped));
    CHECK(wrapped == created);
    kl_stream_release(created);
    CHECK(is_idle(wrapped));
    kl_stream_release(wrapped);
    CHECK_OK(kl_stream_wrap(device, 0, &wrapped));
    CHECK(wrapped == kl_device_stream(device, KL_STREAM_LEGACY));
    CHECK_OK(kl_stream_wrap(device, 0x1234, &wrapped));
    CHECK(kl_stream_handle(wrapped) == 0x1234);
    kl_stream_release(wrapped);
}

static bool return_true(void) { return true; }

static void test_interrupt_drops_queued_kernels(void) {
    if (is_on_gpu()) return; /* A GPU's kernel cannot be interrupted. */
    kl_memory *x = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT);
    CHECK_OK(launch_kernel(default_stream, set_kernel, x, NULL, 1));
    kl_memory *flag = block_stream(default_stream);
    CHECK_OK(launch_kernel(default_stream, add_kernel, x, x, 10));
    kl_set_interrupt_check(return_true);
    CHECK_FAILS(kl_device_synchronize(device), KL_INTERRUPTED, "stopped");
    kl_set_interrupt_check(NULL);
    unblock_stream(flag);
    CHECK_OK(launch_kernel(default_stream, add_kernel, x, x, 100));
    CHECK(has_sequence_from(default_stream, x, 101));
    kl_memory_release(x);
}

int main(void) {
    open_device_with_kernels();
    RUN(test_legacy_stream_synchronises_with_others);
    RUN(test_events);
    RUN(test_callbacks_block_their_stream);
    RUN(test_notifications_are_independent);
    RUN(test_per_thread_default);
    RUN(test_wrapping);
    RUN(test_interrupt_drops_queued_kernels);
}
