/* Device enumeration, initialisation and reset. */
#include "runtime/core/device.h"

#include "runtime/core/graph.h"
#include "runtime/core/stream.h"
#include "runtime/core/timeline.h"
#include "system/process.h"
#include "system/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The devices of one kind. */
typedef struct DeviceRegistry {
    const Backend *backend;
    const char *label_prefix;
    void (*enumerate)(void);
    pthread_once_t once;
    kl_status failure;
    kl_device *devices;
    atomic_int count;
} DeviceRegistry;

static void enumerate_gpus(void);
static void enumerate_cpus(void);

static DeviceRegistry registries[] = {
    [KL_CUDA] = {&cuda_backend, "GPU", enumerate_gpus, PTHREAD_ONCE_INIT},
    [KL_CPU] = {&cpu_backend, "CPU device", enumerate_cpus, PTHREAD_ONCE_INIT},
};

/* The child has none of the runtime's threads, and cannot use a CUDA driver that the parent has even initialised. */
static void invalidate_after_fork(void) {
    for (int kind = KL_CUDA; kind <= KL_CPU; kind++)
        for (int i = 0; i < registries[kind].count; i++) {
            kl_device *device = &registries[kind].devices[i];
            pthread_mutex_init(&device->lock, NULL);
            if (kind == KL_CUDA || device->state != DEVICE_UNOPENED) device->state = DEVICE_FORKED;
        }
}

static void post_backend_error(BackendDevice *hal, kl_status status) {
    fault_post((kl_device *)((char *)hal - offsetof(kl_device, hal)), status);
}

static kl_status init_device(kl_device *device, const DeviceRegistry *registry, int ordinal) {
    device->backend = registry->backend;
    device->hal = (BackendDevice){&device->info, device->label, post_backend_error};
    snprintf(device->label, sizeof device->label, "%s %d", registry->label_prefix, ordinal);
    pthread_mutex_init(&device->lock, NULL);
    pthread_cond_init(&device->reclaimer.wake_condition, NULL);
    TRY(registry->backend->get_device_info(ordinal, &device->info));
    pool_init(device);
    return stream_init_builtins(device);
}

static kl_status enumerate_devices(DeviceRegistry *registry) {
    int count;
    TRY(validate_environment());
    TRY(registry->backend->get_device_count(&count));
    registry->devices = calloc((size_t)count, sizeof(kl_device));
    if (!registry->devices) return status_no_memory();
    for (int i = 0; i < count; i++) {
        TRY(init_device(&registry->devices[i], registry, i));
        registry->devices[i].is_one_of_several_gpus = registry->backend == &cuda_backend && count > 1;
    }
    registry->count = count;
    pthread_atfork(NULL, NULL, invalidate_after_fork);
    register_shutdown_at_exit();
    return NULL;
}

static void enumerate_gpus(void) { registries[KL_CUDA].failure = enumerate_devices(&registries[KL_CUDA]); }

static void enumerate_cpus(void) { registries[KL_CPU].failure = enumerate_devices(&registries[KL_CPU]); }

kl_status kl_device_count(kl_device_kind kind, int *out_count) {
    *out_count = 0;
    if (kind != KL_CUDA && kind != KL_CPU)
        return status_new(KL_INVALID_ARGUMENT, "%d is not a valid kl_device_kind", kind);
    DeviceRegistry *registry = &registries[kind];
    pthread_once(&registry->once, registry->enumerate);
    *out_count = registry->count;
    return status_copy(registry->failure);
}

kl_status kl_device_get(kl_device_kind kind, int ordinal, kl_device **out_device) {
    *out_device = NULL;
    int count;
    TRY(kl_device_count(kind, &count));
    if (ordinal < 0 || ordinal >= count)
        return status_new(KL_INVALID_ARGUMENT, "there is no %s %d: the highest ordinal is %d",
                          registries[kind].label_prefix, ordinal, count - 1);
    *out_device = &registries[kind].devices[ordinal];
    return NULL;
}

static struct {
    kl_device_kind kind;
    kl_status failure, fallback;
} choice;

static void choose_device_kind(void) {
    const char *requested_kind = get_environment_variable("KERNLET_DEVICE");
    const char *simulator = get_environment_variable("NUMBA_ENABLE_CUDASIM");
    choice.failure = validate_environment();
    if (choice.failure) return;
    if (requested_kind && strcmp(requested_kind, "cuda") != 0 && strcmp(requested_kind, "cpu") != 0) {
        choice.failure =
            status_new(KL_INVALID_ARGUMENT, "KERNLET_DEVICE is '%s', but must be 'cuda' or 'cpu'", requested_kind);
        return;
    }
    bool is_cpu_requested =
        requested_kind ? strcmp(requested_kind, "cpu") == 0 : simulator && strtol(simulator, NULL, 10) != 0;
    choice.kind = is_cpu_requested ? KL_CPU : KL_CUDA;
    int count;
    choice.failure = kl_device_count(choice.kind, &count);
    if (choice.kind == KL_CPU || !choice.failure) return;
    if (requested_kind || kl_status_code(choice.failure) != KL_UNAVAILABLE) {
        choice.failure = status_annotate(choice.failure, "Set KERNLET_DEVICE=cpu to run kernels on the CPU instead.");
        return;
    }
    choice.fallback = choice.failure;
    choice.kind = KL_CPU;
    choice.failure = kl_device_count(KL_CPU, &count);
}

kl_status kl_device_choose(kl_device_kind *out_kind, const char **out_fallback) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_device_kind);
    *out_kind = choice.kind;
    if (out_fallback) *out_fallback = choice.fallback ? kl_status_message(choice.fallback) : NULL;
    return status_copy(choice.failure);
}

const kl_device_info *kl_device_describe(const kl_device *device) { return &device->info; }

kl_status kl_device_attribute(kl_device *device, int attribute, int *out_value) {
    return device->backend->get_attribute(&device->hal, attribute, out_value);
}

kl_status kl_device_can_access(kl_device *device, kl_device *peer, bool *out_can) {
    *out_can = device == peer;
    if (device == peer || device->backend != peer->backend) return NULL;
    return device->backend->can_access_peer(&device->hal, &peer->hal, out_can);
}

static kl_status open_device(kl_device *device) {
    if (!device->hal.context) TRY(device->backend->open(&device->hal, &device->streams[KL_STREAM_LEGACY]->handle));
    return start_reclaimer(device);
}

kl_status device_enter(kl_device *device) {
    if (in_stream_callback)
        return status_new(KL_INVALID_STATE, "a stream callback may not allocate, queue work or wait for a device: "
                                            "do that on another thread");
    for (DeviceState state; (state = device->state) != DEVICE_OPEN;) {
        if (state == DEVICE_FORKED)
            return status_new(KL_INVALID_STATE,
                              "CUDA initialized before forking: %s was in use before this process was forked. Start "
                              "processes with the 'spawn' or 'forkserver' method, or fork before the first use.",
                              device->label);
        if (state == DEVICE_OPENING || !atomic_compare_exchange_strong(&device->state, &state, DEVICE_OPENING)) {
            sleep_nanoseconds(200 * MICROSECONDS);
            continue;
        }
        kl_status status = open_device(device);
        device->state = status ? DEVICE_UNOPENED : DEVICE_OPEN;
        return status;
    }
    return NULL;
}

kl_status device_enter_unrecorded(kl_device *device, const char *operation) {
    if (graph_is_recording_on(device))
        return status_new(KL_INVALID_STATE, "%s cannot be recorded in a graph: do it before or after the recording",
                          operation);
    return device_enter(device);
}

kl_status kl_device_open(kl_device *device, void **out_context) {
    TRY(device_enter(device));
    if (out_context) *out_context = device->hal.context;
    return NULL;
}

kl_status device_finish_wait(kl_device *device, kl_status status, const FaultScope *scope) {
    status = fault_take(device, status, scope);
    reclaim_after_wait(device);
    return status;
}

kl_status device_drain(kl_device *device) {
    uint64_t epoch = pool_begin_device_wait(device);
    kl_status status = timeline_wait_for_device(device);
    if (!status) pool_end_device_wait(device, epoch);
    reclaim_all(device);
    return status;
}

kl_status kl_device_synchronize(kl_device *device) {
    TRY(device_enter_unrecorded(device, "waiting for the device"));
    return fault_take(device, device_drain(device), &all_faults);
}

static bool may_have_raising_kernels(const kl_device *device) {
    for (const kl_stream *stream = get_stream_list(); stream; stream = stream->next)
        if (stream->resource.device == device && (stream->faults.slot || stream->faults.dependency_count) &&
            timeline_has_pending_work(stream))
            return true;
    return false;
}

bool wait_for_raising_kernels(kl_device *device, int64_t timeout) {
    if (device->state != DEVICE_OPEN) return true;
    for (int64_t start_time = get_monotonic_time(); may_have_raising_kernels(device); back_off_polling(start_time)) {
        bool (*is_interrupted)(void) = interrupt_check;
        if (get_monotonic_time() - start_time > timeout || (is_interrupted && is_interrupted())) return false;
        timeline_poll_all(NULL);
    }
    return true;
}

kl_status take_unreported_failure(kl_device *device) {
    if (device->state != DEVICE_OPEN) return NULL;
    kl_status status = take_all_faults(device);
    if (status || !device->faults.last_kernel) return status;
    bool is_done;
    status = device->backend->stream_query(&device->hal, device->streams[KL_STREAM_LEGACY]->handle, &is_done);
    if (fault_is_crash(status)) return fault_peek(device, status, NULL);
    kl_status_free(status);
    return NULL;
}

kl_status kl_device_memory(kl_device *device, size_t *out_free, size_t *out_total) {
    TRY(device_enter(device));
    TRY(device->backend->get_free_size(&device->hal, out_free));
    *out_total = device->info.memory_size;
    *out_free += kl_pool_describe(device).idle_size;
    if (*out_free > *out_total) *out_free = *out_total;
    return NULL;
}

kl_status kl_device_reset(kl_device *device) {
    if (device->state == DEVICE_UNOPENED) return NULL;
    TRY(device_enter_unrecorded(device, "a reset"));
    /* A crash does not fail the reset: every later call reports it. */
    kl_status_free(device_drain(device));
    kl_status raised = take_all_faults(device);
    reclaim_all(device);
    pool_reset(device);
    return raised;
}
