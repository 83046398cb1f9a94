/* The internal definition of kl_device. */
#pragma once

#include "runtime/core/fault.h"
#include "runtime/core/pool.h"
#include "runtime/core/reclaimer.h"
#include "runtime/hal/backend.h"

typedef enum DeviceState { DEVICE_UNOPENED, DEVICE_OPENING, DEVICE_OPEN, DEVICE_FORKED } DeviceState;

struct kl_device {
    const Backend *backend;
    kl_device_info info;
    char label[24]; /* "GPU 0", for messages. */
    bool is_one_of_several_gpus;
    _Atomic DeviceState state;
    BackendDevice hal;
    kl_stream *streams[KL_STREAM_PER_THREAD + 1]; /* By kl_builtin_stream. */
    kl_stream *free_streams;                      /* The free list of kl_stream structs. */
    kl_stream *_Atomic cached_stream; /* The last stream released while idle, which kl_stream_create reuses. */
    pthread_key_t thread_stream_key;

    /* Guards the members below, and each resource's `uses`. Never held across a call to the back end. */
    pthread_mutex_t lock;
    MemoryPool pool;
    DeviceFaults faults;
    Reclaimer reclaimer;
    Resource *retired;
    atomic_int retired_count;
    kl_module *released_modules;
};

/* Call this before any call to the back end. It opens the device if necessary. */
kl_status device_enter(kl_device *device);
/* device_enter for an operation that a graph cannot record, such as a wait. `operation` names it in the error
 * message. */
kl_status device_enter_unrecorded(kl_device *device, const char *operation);
/* Call this after every wait: it reports faults and reclaims resources. `status` is the back end's result, and `scope`
 * covers the completed work. */
kl_status device_finish_wait(kl_device *device, kl_status status, const FaultScope *scope);
/* Waits for all the device's work and reclaims resources, but leaves any `raise` for the user's next wait. */
kl_status device_drain(kl_device *device);
/* For process exit. Polls the streams that may have a kernel that can raise, until their work completes, the interrupt
 * check returns true, or `timeout` nanoseconds have elapsed. Returns whether the work completed. */
bool wait_for_raising_kernels(kl_device *device, int64_t timeout);
/* Takes the errors that no wait has reported: every `raise`, or else a crash. It does not block. */
kl_status take_unreported_failure(kl_device *device);
