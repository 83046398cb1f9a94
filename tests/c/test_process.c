/* Device selection, fork, crash and exit. Each test runs in its own process. */
#include "support.h"

static void test_invalid_device_kind(void) {
    setenv("KERNLET_DEVICE", "tpu", 1);
    CHECK_FAILS(kl_device_current(&device), KL_INVALID_ARGUMENT, "KERNLET_DEVICE is 'tpu'");
}

static void test_simulator_selects_the_cpu(void) {
    unsetenv("KERNLET_DEVICE");
    setenv("NUMBA_ENABLE_CUDASIM", "1", 1);
    kl_device_kind kind;
    const char *fallback;
    CHECK_OK(kl_device_choose(&kind, &fallback));
    CHECK(kind == KL_CPU && !fallback);
    CHECK_FAILS(kl_device_get(KL_CPU, 16, &device), KL_INVALID_ARGUMENT, "there is no CPU device 16");
}

static void test_fallback_to_the_cpu(void) {
    unsetenv("KERNLET_DEVICE");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    kl_device_kind kind;
    const char *fallback;
    CHECK_OK(kl_device_choose(&kind, &fallback));
    CHECK(kind == KL_CPU && strstr(fallback, "NVIDIA driver"));
}

static void test_required_gpu_is_missing(void) {
    setenv("KERNLET_DEVICE", "cuda", 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    CHECK_FAILS(kl_device_current(&device), KL_UNAVAILABLE, "KERNLET_DEVICE=cpu");
}

static kl_memory *inherited;

static void use_after_fork(void) {
    CHECK_FAILS(launch_kernel(default_stream, set_kernel, inherited, NULL, 0), KL_INVALID_STATE,
                "before this process was forked");
    CHECK_FAILS(kl_device_synchronize(device), KL_INVALID_STATE, "'spawn'");
    kl_memory_release(inherited);
    CHECK(!kl_allocate_quick(default_stream, KL_MEMORY_DEVICE, 4));
    _exit(0);
}

static void test_fork_after_use(void) {
    open_device_with_kernels();
    inherited = allocate_words(default_stream, KL_MEMORY_DEVICE, 1);
    CHECK_OK(launch_kernel(default_stream, set_kernel, inherited, NULL, 5));
    join_child(start_child(use_after_fork));
    CHECK(has_sequence_from(default_stream, inherited, 5));
}

static atomic_int failure_count;

static void count_failure(void *unused, kl_status status) {
    (void)unused;
    failure_count += kl_status_code(status) == KL_DRIVER_ERROR;
    kl_status_free(status);
}

static void test_kernel_crash(void) {
    open_device_with_kernels();
    if (!is_on_gpu()) return; /* On the CPU, generated code checks its indices. */
    static atomic_int release_count;
    kl_stream *stream = create_stream();
    kl_memory *invalid_memory, *flag = block_stream(stream);
    CHECK_OK(kl_memory_wrap(device, KL_MEMORY_DEVICE, (void *)8, 4, count_release, &release_count, &invalid_memory));
    CHECK_OK(launch_kernel(stream, set_kernel, invalid_memory, NULL, 0));
    CHECK_OK(kl_stream_add_callback(stream, count_failure, NULL));
    CHECK_OK(kl_stream_notify(stream, count_failure, NULL));
    kl_memory_release(invalid_memory);
    unblock_stream(flag);
    CHECK_FAILS(kl_stream_synchronize(stream), KL_DRIVER_ERROR, "The last that Kernlet launched was set");
    WAIT_UNTIL(failure_count == 2 && release_count == 1);
    kl_stream_release(stream);
}

static void abort_if_called(void *unused, kl_status status) {
    (void)unused, (void)status;
    abort();
}

static void test_shutdown_with_queued_work(void) {
    open_device_with_kernels();
    kl_memory *flag = block_stream(default_stream);
    CHECK_OK(kl_stream_add_callback(default_stream, abort_if_called, NULL));
    CHECK_OK(kl_stream_notify(default_stream, abort_if_called, NULL));
    CHECK_OK(kl_shutdown());
    unblock_stream(flag);
    CHECK_OK(kl_device_synchronize(device));
    usleep(20000);
}

int main(void) {
    void (*const tests[])(void) = {test_invalid_device_kind,      test_simulator_selects_the_cpu,
                                   test_fallback_to_the_cpu,      test_required_gpu_is_missing,
                                   test_fork_after_use,           test_kernel_crash,
                                   test_shutdown_with_queued_work};
    pid_t children[ARRAY_LENGTH(tests)];
    for (int i = 0; i < ARRAY_LENGTH(tests); i++) children[i] = start_child(tests[i]);
    for (int i = 0; i < ARRAY_LENGTH(tests); i++) join_child(children[i]);
}
