/* Launching a kernel from the components of its arguments: directly, or by a kl_export_plan. */
#pragma once

#include "abi/guards.h"
#include "abi/parameters.h"

typedef struct KernelLaunch { /* The arguments of kl_launch, with the layout of the parameters for their values. */
    kl_kernel *kernel;
    const kl_launch_shape *shape;
    const PackedParameter *parameters;
    int parameter_count;
    size_t parameters_size;
    kl_memory *const *memories;
    int memory_count;
} KernelLaunch;

static inline kl_status launch_with_components(kl_stream *stream, const KernelLaunch *launch,
                                               const uint64_t *components) {
    uint64_t parameters[get_parameter_buffer_length(launch->parameters_size)];
    pack_parameters(launch->parameters, launch->parameter_count, components, parameters);
    return kl_launch(stream, launch->kernel, launch->shape, parameters, launch->parameters_size, launch->memories,
                     launch->memory_count);
}

/* Queues nothing if a check of `plan` fails. The workspace comes from the pool, in the order of `stream`, so the host
 * does not wait, and a graph that records the launch keeps it. */
kl_status launch_with_plan(kl_stream *stream, const KernelLaunch *launch, const kl_export_plan *plan,
                           const LaunchValues *launch_values, int component_count);
