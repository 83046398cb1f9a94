#include "jit/execute.h"

#include "compiler/program/gradient.h"
#include "jit/idle_loading.h"
#include "runtime/core/device.h"
#include "runtime/core/fault.h"
#include "runtime/core/launch_plan.h"
#include "runtime/core/module.h"
#include "runtime/hal/cpu/execute.h"
#include "runtime/hal/cuda/tensor_map.h"

/* The CPU has no launch bounds, and the driver's error would not name the cause. */
static kl_status check_cluster_bound(const CompiledKernel *kernel, const int64_t cluster[3]) {
    int max_block_count = kernel->target.max_cluster;
    double block_count = 1;
    for (int axis = 0; axis < 3; axis++) block_count *= cluster[axis] ? (double)cluster[axis] : 1;
    if (!max_block_count || block_count <= max_block_count) return NULL;
    return status_new(KL_INVALID_ARGUMENT, "cannot launch %s: a cluster has %.0f blocks, but launch_bounds allows %d",
                      kernel->options->program->name, block_count, max_block_count);
}

static kl_status launch_with_tensor_maps(kl_stream *stream, const CompiledKernel *kernel, const KernelLaunch *launch,
                                         const uint64_t *components) {
    uint64_t parameters[get_parameter_buffer_length(launch->parameters_size)];
    pack_parameters(launch->parameters, launch->parameter_count, components, parameters);
    EACH (map, kernel->specialisation->tensor_maps)
        TRY(cuda_encode_tensor_map(&kernel->device->hal, &map, components, (char *)parameters + map.parameter_offset));
    kl_launch_shape shape = *launch->shape;
    if (kernel->specialisation->pairs_blocks && !kernel->specialisation->is_cooperative && !has_clusters(&shape) &&
        shape.grid[0] % 2 == 0)
        shape.cluster[0] = 2;
    return kl_launch(stream, launch->kernel, &shape, parameters, launch->parameters_size, launch->memories,
                     launch->memory_count);
}

kl_status launch_selected_kernel(const KernelSelection *selection, kl_stream *stream,
                                 const kl_launch_shape *configuration, const LaunchValues *launch_values,
                                 kl_memory *const *memories, int memory_count) {
    CompiledKernel *kernel = selection->kernel;
    load_requested_kernel(stream);
    if (launch_values->has_clusters) TRY(check_cluster_bound(kernel, configuration->cluster));
    atomic_store_explicit(&kernel->launch_count, kernel->launch_count + 1, memory_order_relaxed);
    atomic_store_explicit(&kernel->last_block_size, count_hardware_threads(kernel, launch_values),
                          memory_order_relaxed);
    const Specialisation *specialisation = kernel->specialisation;
    kl_launch_shape hardware_configuration;
    if (has_own_geometry(specialisation)) {
        hardware_configuration = apply_geometry(&specialisation->geometry, configuration, launch_values);
        configuration = &hardware_configuration;
    }
    const Program *program = kernel->options->program;
    KernelLaunch launch = {kernel->runtime_kernel,
                           configuration,
                           specialisation->parameters.items,
                           specialisation->parameters.count,
                           specialisation->parameter_size,
                           memories,
                           memory_count};
    if (selection->timing_events) TRY(kl_event_record(selection->timing_events[0], stream));
    if (program->gradient)
        TRY(launch_with_plan(stream, &launch, &program->gradient->plan, launch_values,
                             program->component_count + program->captures.count));
    else if (specialisation->tensor_maps.count && !kernel->target.cpu)
        TRY(launch_with_tensor_maps(stream, kernel, &launch, launch_values->components));
    else
        TRY(launch_with_components(stream, &launch, launch_values->components));
    return selection->timing_events ? kl_event_record(selection->timing_events[1], stream) : NULL;
}

/* `cpu_launch` is NULL for a host function. */
static kl_status execute_on_host(const CompiledKernel *kernel, const uint64_t *components, CpuLaunch *cpu_launch,
                                 uint64_t *out_results) {
    const Specialisation *specialisation = kernel->specialisation;
    uint64_t parameters[get_parameter_buffer_length(specialisation->parameter_size)];
    kl_fault fault;
    fault.claimed = 0;
    if (specialisation->sites.count)
        memcpy(parameters, &(kl_fault_port){&fault, (uintptr_t)kernel->runtime_kernel}, sizeof(kl_fault_port));
    pack_parameters(specialisation->parameters.items, specialisation->parameters.count, components, parameters);
    if (cpu_launch) {
        cpu_launch->parameters = parameters;
        TRY(cpu_execute_grid(cpu_launch));
    } else {
        TRY(cpu_call_host_function(kernel->runtime_kernel->function, parameters, out_results));
    }
    return fault.claimed ? fault_to_status(&fault, false) : NULL;
}

kl_status run_kernel_on_host(const CompiledKernel *kernel, const LaunchValues *launch_values) {
    static const atomic_bool always_false;
    CpuLaunch cpu_launch = {kernel->runtime_kernel->function, .stop = &always_false};
    memcpy(cpu_launch.grid, launch_values->grid, sizeof cpu_launch.grid);
    memcpy(cpu_launch.block, launch_values->block, sizeof cpu_launch.block);
    return execute_on_host(kernel, launch_values->components, &cpu_launch, NULL);
}

kl_status call_host_function(const CompiledKernel *function, const uint64_t *components, uint64_t *out_results) {
    return execute_on_host(function, components, NULL, out_results);
}
