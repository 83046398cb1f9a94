/* Running a loaded CompiledKernel: on a stream, or synchronously on the host. */
#pragma once

#include "jit/compiled_kernel.h"

typedef struct KernelSelection {
    CompiledKernel *kernel;
    kl_event *const *timing_events; /* NULL, or two events to record before and after the launch. */
} KernelSelection;

/* As kl_launch. `launch_values` must satisfy the kernel's guards, and come from make_launch_values(`configuration`).
 * It is the only caller of kl_launch in the JIT. */
kl_status launch_selected_kernel(const KernelSelection *selection, kl_stream *stream,
                                 const kl_launch_shape *configuration, const LaunchValues *launch_values,
                                 kl_memory *const *memories, int memory_count);
/* Runs a CPU kernel to completion on all cores. It uses no stream, so it accepts any memory, and works after a fork. */
kl_status run_kernel_on_host(const CompiledKernel *kernel, const LaunchValues *launch_values);
/* Calls a CONVENTION_HOST function on this thread. `out_results` gets the components of its result. */
kl_status call_host_function(const CompiledKernel *function, const uint64_t *components, uint64_t *out_results);
