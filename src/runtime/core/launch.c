/* Validates a launch against the device's limits, and queues it. */
#include "abi/guards.h"
#include "runtime/core/device.h"
#include "runtime/core/graph.h"
#include "runtime/core/module.h"
#include "runtime/core/stream.h"
#include "runtime/core/submit.h"

#include <inttypes.h>
#include <string.h>

/* A limit is reported with the CUresult that the driver would have given. */
enum { DRIVER_INVALID_VALUE = 1, DRIVER_OUT_OF_RESOURCES = 701, DRIVER_COOPERATIVE_TOO_LARGE = 720 };

#define LAUNCH_ERROR(result, kernel, format, ...) \
    status_with_detail(status_new(KL_INVALID_ARGUMENT, "cannot launch %s: " format, (kernel)->name, __VA_ARGS__), \
                       result)

static kl_status check_extents(const kl_kernel *kernel, const char *extent_name, const int64_t extents[3],
                               const int limits[3]) {
    for (int i = 0; i < 3; i++)
        if (extents[i] < 1 || extents[i] > limits[i])
            return LAUNCH_ERROR(DRIVER_INVALID_VALUE, kernel,
                                "the %s's %c size is %" PRId64 ", but must be from 1 to %d on %s", extent_name,
                                "xyz"[i], extents[i], limits[i], kernel -> info.device->label);
    return NULL;
}

static kl_status check_cooperative(kl_kernel *kernel, const kl_launch_shape *shape, int thread_count) {
    const kl_device *device = kernel->info.device;
    int resident_block_count;
    TRY(kl_kernel_occupancy(kernel, thread_count, (size_t)shape->shared_size, &resident_block_count));
    resident_block_count *= device->info.multiprocessors;
    int64_t block_count = shape->grid[0] * shape->grid[1] * shape->grid[2];
    if (block_count <= resident_block_count) return NULL;
    return LAUNCH_ERROR(DRIVER_COOPERATIVE_TOO_LARGE, kernel,
                        "a cooperative grid must run all at once, and this one has %" PRId64
                        " blocks, but %s holds %d of that size",
                        block_count, device->label, resident_block_count);
}

/* `shape` has a valid grid. */
static kl_status check_clusters(const kl_kernel *kernel, const kl_launch_shape *shape, uint8_t out_cluster[3]) {
    enum { MAX_CLUSTER_BLOCKS = 8, MIN_CLUSTER_MAJOR = 9 }; /* CUDA's portable limit. */
    const kl_device *device = kernel->info.device;
    int64_t sizes[3];
    for (int i = 0; i < 3; i++) sizes[i] = shape->cluster[i] ? shape->cluster[i] : 1;
    TRY(check_extents(kernel, "cluster", sizes, (int[]){MAX_CLUSTER_BLOCKS, MAX_CLUSTER_BLOCKS, MAX_CLUSTER_BLOCKS}));
    int64_t block_count = sizes[0] * sizes[1] * sizes[2];
    if (block_count > MAX_CLUSTER_BLOCKS)
        return LAUNCH_ERROR(DRIVER_INVALID_VALUE, kernel, "a cluster has %" PRId64 " blocks, but %s allows %d",
                            block_count, device->label, MAX_CLUSTER_BLOCKS);
    for (int i = 0; i < 3; i++) {
        if (shape->grid[i] % sizes[i])
            return LAUNCH_ERROR(DRIVER_INVALID_VALUE, kernel,
                                "the grid's %c size is %" PRId64 ", which is not a multiple of the cluster's, %" PRId64,
                                "xyz"[i], shape -> grid[i], sizes[i]);
        out_cluster[i] = (uint8_t)sizes[i];
    }
    if (device->info.major < MIN_CLUSTER_MAJOR)
        return LAUNCH_ERROR(DRIVER_INVALID_VALUE, kernel, "clusters need compute capability 9.0, but %s has %d.%d",
                            device->label, device->info.major, device->info.minor);
    if (!kernel->is_cooperative) return NULL;
    return LAUNCH_ERROR(DRIVER_INVALID_VALUE, kernel, "a cooperative grid cannot have clusters of %" PRId64 " blocks",
                        block_count);
}

static kl_status check_launch_configuration(kl_kernel *kernel, const kl_launch_shape *shape) {
    const kl_device *device = kernel->info.device;
    TRY(check_extents(kernel, "grid", shape->grid, device->info.max_grid));
    TRY(check_extents(kernel, "block", shape->block, device->info.max_block));
    int thread_count = (int)(shape->block[0] * shape->block[1] * shape->block[2]);
    if (thread_count > device->info.max_threads_per_block)
        return LAUNCH_ERROR(DRIVER_INVALID_VALUE, kernel, "a block has %d threads, but %s allows %d", thread_count,
                            device->label, device->info.max_threads_per_block);
    if (thread_count > kernel->info.max_threads_per_block)
        return LAUNCH_ERROR(
            DRIVER_OUT_OF_RESOURCES, kernel,
            "a block has %d threads, but this kernel, with its launch bounds and %d registers a thread, allows %d",
            thread_count, kernel->info.registers, kernel->info.max_threads_per_block);
    int max_dynamic_size = device->info.max_shared_size - kernel->info.shared_size;
    if (max_dynamic_size < 0)
        return LAUNCH_ERROR(DRIVER_INVALID_VALUE, kernel,
                            "its shared arrays take %d bytes, but %s allows %d for a block", kernel->info.shared_size,
                            device->label, device->info.max_shared_size);
    if (shape->shared_size < 0 || shape->shared_size > max_dynamic_size)
        return LAUNCH_ERROR(DRIVER_INVALID_VALUE, kernel,
                            "it asks for %" PRId64
                            " bytes of dynamic shared memory, but %s has from 0 to %d beside the kernel's own %d",
                            shape->shared_size, device->label, max_dynamic_size, kernel->info.shared_size);
    return kernel->is_cooperative ? check_cooperative(kernel, shape, thread_count) : NULL;
}

static kl_status fill_fault_port(kl_kernel *kernel, kl_stream *stream, void *parameters, size_t size) {
    kl_fault_port port;
    if (size < sizeof port)
        return LAUNCH_ERROR(0, kernel,
                            "parameters_size is %zu, but a kernel with site_count > 0 requires at least %zu bytes",
                            size, sizeof port);
    FaultScope *scope = get_recording_scope(kernel->info.device);
    TRY(make_fault_port(kernel, scope ? scope : &stream->faults, &port));
    memcpy(parameters, &port, sizeof port);
    return NULL;
}

kl_status kl_launch(kl_stream *stream, kl_kernel *kernel, const kl_launch_shape *shape, void *parameters,
                    size_t parameters_size, kl_memory *const *memories, int memory_count) {
    kl_device *device = kl_stream_device(stream);
    if (device != kernel->info.device)
        return LAUNCH_ERROR(0, kernel, "it was loaded on %s, but the stream belongs to %s", kernel->info.device->label,
                            device->label);
    TRY(stream_resolve(&stream));
    TRY(check_launch_configuration(kernel, shape));
    for (int i = 0; i < memory_count; i++)
        if (memories[i]) TRY(memory_check(memories[i], device));
    if (kernel->site_count) TRY(fill_fault_port(kernel, stream, parameters, parameters_size));

    Command command = {COMMAND_LAUNCH,
                       parameters,
                       parameters_size,
                       kernel->function,
                       .shared_size = (unsigned)(shape->shared_size + kernel->extra_shared_size),
                       .is_cooperative = kernel->is_cooperative};
    for (int i = 0; i < 3; i++) {
        command.grid[i] = (unsigned)shape->grid[i];
        command.block[i] = (unsigned)shape->block[i];
    }
    if (has_clusters(shape)) TRY(check_clusters(kernel, shape, command.cluster));
    TRY(submit_command(stream, &command, (RetainedResources){&kernel->resource, memories, memory_count}));
    atomic_store_explicit(&device->faults.last_kernel, kernel, memory_order_release);
    return NULL;
}
