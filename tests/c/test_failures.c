/* Injects a failure into each call to the back end, and each malloc, one at a time. The result must be an error or
 * correct output, nothing may leak, and the next attempt must work. */
#include "base/status.h"
#include "runtime/core/device.h"
#include "support.h"

enum { COUNT = 1000 };

static const char *failing_function; /* "malloc", which includes calloc, or the name of a back end's entry. */
static _Thread_local int countdown;  /* The call to `failing_function` that decrements it to 0 fails. */

static bool should_fail(const char *name) { return countdown && !strcmp(name, failing_function) && --countdown == 0; }

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CAN_FAIL_MALLOC false
#else
#define CAN_FAIL_MALLOC true

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

void *malloc(size_t size) { return should_fail("malloc") ? NULL : __libc_malloc(size); }

void *calloc(size_t count, size_t size) { return should_fail("malloc") ? NULL : __libc_calloc(count, size); }
#endif

static const Backend *real_backend;

/* The entries that can fail, with their parameters. Streams are reused, so stream_create must fail first. */
#define ENTRIES(X) \
    X(stream_create, (BackendDevice * a, bool b, void **c), (a, b, c)) \
    X(synchronize, (BackendDevice * a), (a)) \
    X(allocate, (BackendDevice * a, kl_memory_info * b), (a, b)) \
    X(pin, (BackendDevice * a, kl_memory_info * b), (a, b)) \
    X(ipc_export, (BackendDevice * a, const kl_memory_info *b, unsigned char c[64]), (a, b, c)) \
    X(stream_query, (BackendDevice * a, void *b, bool *c), (a, b, c)) \
    X(stream_wait_event, (BackendDevice * a, void *b, void *c), (a, b, c)) \
    X(stream_add_callback, (BackendDevice * a, void *b, kl_callback c, void *d), (a, b, c, d)) \
    X(submit, (BackendDevice * a, void *b, const Command *c), (a, b, c)) \
    X(copy_pageable, (BackendDevice * a, void *b, const Transfer *c, CopyDirection d, kl_copy_mode e, bool *f), \
      (a, b, c, d, e, f)) \
    X(event_create, (BackendDevice * a, bool b, void **c), (a, b, c)) \
    X(event_record, (BackendDevice * a, void *b, void *c), (a, b, c)) \
    X(event_query, (BackendDevice * a, void *b, bool *c), (a, b, c)) \
    X(function_find, (BackendDevice * a, void *b, const char *c, kl_kernel_info *d, int *e, void **f), \
      (a, b, c, d, e, f))

/* On a GPU the countdown is paused during the call, so that the driver's own allocations do not fail. */
#define AS_WRAPPER(name, parameters, arguments) \
    static kl_status failing_##name parameters { \
        if (should_fail(#name)) return status_new(KL_DRIVER_ERROR, "injected"); \
        int paused = is_on_gpu() ? countdown : 0; \
        countdown -= paused; \
        kl_status status = real_backend->name arguments; \
        countdown += paused; \
        return status; \
    }
ENTRIES(AS_WRAPPER)

/* The objects that one attempt creates. */
typedef struct TestObjects {
    kl_stream *stream;
    kl_event *event;
    kl_kernel *kernel;
    kl_graph *graph;
    kl_memory *x, *y, *wrapped, *pinned;
} TestObjects;

static atomic_int pending_callback_count; /* Callbacks and releases that were registered, and have not run yet. */

static void complete_callback(void *unused) { (void)unused, pending_callback_count--; }

static void complete_callback_with_status(void *unused, kl_status status) {
    kl_status_free(status);
    complete_callback(unused);
}

static kl_status count_pending_callback(kl_status status) {
    pending_callback_count += !status;
    return status;
}

static kl_status record_graph(TestObjects *objects) {
    TRY(kl_graph_begin(device));
    kl_status status = launch_kernel(objects->stream, add_kernel, objects->y, objects->y, 100);
    if (!status) return kl_graph_end(&objects->graph);
    kl_status_free(kl_graph_end(NULL));
    return status;
}

static kl_status run_scenario(TestObjects *objects, uint32_t *words) {
    kl_stream *thread_stream = kl_device_stream(device, KL_STREAM_PER_THREAD);
    TRY(kl_stream_create(device, &objects->stream));
    TRY(kl_event_create(device, true, &objects->event));
    TRY(kl_kernel_create(module, &(kl_kernel_spec){"set"}, &objects->kernel));
    TRY(kl_allocate(thread_stream, KL_MEMORY_DEVICE, 4 * COUNT, &objects->x));
    TRY(kl_allocate(thread_stream, KL_MEMORY_DEVICE, 4 * COUNT, &objects->y));
    TRY(count_pending_callback(kl_memory_wrap(device, KL_MEMORY_DEVICE, get_address(objects->x), 4 * COUNT,
                                              complete_callback, NULL, &objects->wrapped)));
    TRY(count_pending_callback(
        kl_memory_pin(device, words + COUNT, 4 * COUNT, complete_callback, NULL, &objects->pinned)));

    TRY(launch_kernel(thread_stream, objects->kernel, objects->pinned, NULL, 1));
    TRY(launch_kernel(thread_stream, add_kernel, objects->wrapped, objects->pinned, 10));
    TRY(kl_event_record(objects->event, thread_stream));
    TRY(kl_stream_wait_event(objects->stream, objects->event));
    TRY(count_pending_callback(kl_stream_add_callback(objects->stream, complete_callback_with_status, NULL)));
    kl_array x = {objects->x, get_address(objects->x), 4, 1, {COUNT}, {4}},
             y = {objects->y, get_address(objects->y), 4, 1, {COUNT}, {4}};
    kl_array host = {NULL, words + COUNT - 1, 4, 1, {COUNT}, {-4}}, backwards = y;
    TRY(kl_array_slice(&backwards, 0, COUNT - 1, COUNT, -1));
    TRY(kl_copy(objects->stream, &y, &host, KL_COPY_QUEUE));
    TRY(kl_copy(objects->stream, &y, &x, KL_COPY_QUEUE));
    TRY(kl_copy(objects->stream, &y, &backwards, KL_COPY_QUEUE));
    TRY(record_graph(objects));
    TRY(kl_graph_launch(objects->stream, objects->graph));
    TRY(count_pending_callback(kl_stream_notify(objects->stream, complete_callback_with_status, NULL)));
    TRY(kl_copy(objects->stream, &host, &y, KL_COPY_WAIT));
    TRY(kl_ipc_export(objects->y, y.data, 4, &(kl_ipc_handle){0}));
    return kl_device_synchronize(device);
}

/* Fails call number `call_number` to `failing_function`. Returns whether that call was reached. */
static bool run_with_failure(int call_number) {
    static uint32_t words[2 * COUNT];
    memset(words, 0, sizeof words);
    TestObjects objects = {0};
    countdown = call_number;
    kl_status status = run_scenario(&objects, words);
    bool was_injected = !countdown;
    countdown = 0;
    if (!was_injected) CHECK_OK(status);
    for (uint32_t i = 0; !status && i < COUNT; i++) CHECK(words[i] == 111 + i);
    if (was_injected) kl_status_free(status);

    kl_graph_release(objects.graph);
    kl_kernel_release(objects.kernel);
    kl_event_release(objects.event);
    kl_stream_release(objects.stream);
    kl_memory *memories[] = {objects.x, objects.y, objects.wrapped, objects.pinned};
    for (int i = 0; i < ARRAY_LENGTH(memories); i++) kl_memory_release(memories[i]);
    CHECK_OK(kl_pool_flush(device));
    WAIT_UNTIL(!pending_callback_count && !device->retired_count);
    CHECK(kl_pool_describe(device).used_size == 0 && kl_pool_describe(device).host_used_size == 0);
    return was_injected;
}

/* Fails each call to the function `name` in turn. Returns the number of calls. */
static int inject_failures(const char *name) {
    failing_function = name;
    int call_count = 0;
    while (run_with_failure(call_count + 1)) call_count++;
    fprintf(stderr, "%s: %d failures were injected\n", name, call_count);
    return call_count;
}

int main(void) {
    CHECK_OK(kl_device_current(&device));
    static Backend failing_backend;
    real_backend = device->backend;
    failing_backend = *real_backend;
#define AS_ASSIGNMENT(name, ...) failing_backend.name = failing_##name;
    ENTRIES(AS_ASSIGNMENT)
    device->backend = &failing_backend;
    open_device_with_kernels();

    /* Whether the runtime polls depends on timing. It calls every other entry in each run. */
#define AS_INJECTION(name, ...) CHECK(inject_failures(#name) || strstr(#name, "_query"));
    ENTRIES(AS_INJECTION)
    CHECK(inject_failures("malloc") || !CAN_FAIL_MALLOC);
}
