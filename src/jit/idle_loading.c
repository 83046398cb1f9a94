#include "jit/idle_loading.h"

#include "jit/trials.h"
#include "runtime/core/timeline.h"

#include <sched.h>

static _Atomic(CompiledKernel *) requested_kernel;
static _Atomic(CompiledKernel *) failed_kernel; /* The last that could not be loaded, which is not tried again. */
static atomic_int reader_count;                 /* The threads that may be using `requested_kernel`. */

static bool try_clear(_Atomic(CompiledKernel *) *variable, CompiledKernel *kernel) {
    return atomic_compare_exchange_strong(variable, &kernel, NULL);
}

void request_idle_load(CompiledKernel *kernel) {
    if (kernel != failed_kernel) atomic_compare_exchange_strong(&requested_kernel, &(CompiledKernel *){NULL}, kernel);
}

void cancel_idle_load(CompiledKernel *kernel) {
    try_clear(&requested_kernel, kernel);
    while (reader_count) sched_yield();
    try_clear(&failed_kernel, kernel);
}

void load_requested_kernel(kl_stream *stream) {
    if (!atomic_load_explicit(&requested_kernel, memory_order_relaxed)) return;
    kl_device *device = kl_stream_device(stream);
    if (!timeline_is_device_idle(device) || may_be_recording_graph(&stream)) return;
    reader_count++;
    CompiledKernel *kernel = requested_kernel;
    if (kernel && kernel->device == device && try_clear(&requested_kernel, kernel) &&
        discard_failure(compiled_kernel_load(kernel)))
        failed_kernel = kernel;
    reader_count--;
}
