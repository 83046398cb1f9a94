/* The CPU back end's function table, and the properties of the GPU that it emulates. */
#include "runtime/hal/cpu/memory.h"
#include "runtime/hal/cpu/module.h"
#include "runtime/hal/cpu/queue.h"
#include "system/settings.h"
#include "system/thread_pool.h"

#include <cuda.h>

enum { MAX_RESIDENT_BLOCKS = 32, SHARED_SIZE_PER_MULTIPROCESSOR = 228 << 10 };

static kl_status get_device_count(int *out_count) {
    *out_count = (int)get_numeric_setting(NUMERIC_CPU_DEVICES, 1);
    return NULL;
}

/* The limits are an H100's, with one multiprocessor for each thread of the thread pool. */
static kl_status get_device_info(int ordinal, kl_device_info *out_info) {
    *out_info = (kl_device_info){
        .kind = KL_CPU,
        .ordinal = ordinal,
        .name = "Kernlet CPU device",
        .uuid = "kernlet-cpu",
        .major = 9,
        .multiprocessors = thread_pool_get_size(),
        .max_threads_per_multiprocessor = 2048,
        .max_threads_per_block = 1024,
        .max_grid = {INT32_MAX, 65535, 65535},
        .max_block = {1024, 1024, 64},
        .max_shared_size = SHARED_SIZE_PER_MULTIPROCESSOR - 1024,
        .memory_size = cpu_get_memory_size(),
    };
    out_info->uuid[sizeof out_info->uuid - 1] = (unsigned char)ordinal;
    return NULL;
}

static int get_attribute_value(const kl_device_info *info, int attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return info->max_threads_per_block;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return info->max_block[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return info->max_grid[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return info->max_shared_size;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return SHARED_SIZE_PER_MULTIPROCESSOR;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return info->multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return info->max_threads_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return MAX_RESIDENT_BLOCKS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return info->major;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return info->minor;
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID: return info->ordinal;
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO: return 2;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT: return 1;
    default: return 0;
    }
}

static kl_status get_attribute(BackendDevice *device, int attribute, int *out_value) {
    *out_value = get_attribute_value(device->info, attribute);
    return NULL;
}

static kl_status get_occupancy(BackendDevice *device, const kl_kernel_info *info, void *function, int block_size,
                               size_t shared_size, int *out_blocks) {
    (void)function;
    int limit_by_threads = device->info->max_threads_per_multiprocessor / ((block_size + 31) / 32 * 32);
    int limit_by_memory = SHARED_SIZE_PER_MULTIPROCESSOR / ((int)shared_size + info->shared_size + 1024);
    *out_blocks = limit_by_threads < limit_by_memory ? limit_by_threads : limit_by_memory;
    if (*out_blocks > MAX_RESIDENT_BLOCKS) *out_blocks = MAX_RESIDENT_BLOCKS;
    return NULL;
}

/* The calling thread copies directly, once the stream is idle. A KL_COPY_QUEUE upload must not wait, so on a busy
 * stream it is left to staging. */
static kl_status copy_pageable(BackendDevice *device, void *stream, const Transfer *transfer, CopyDirection direction,
                               kl_copy_mode mode, bool *out_done) {
    *out_done = true;
    TRY(cpu_stream_query(device, stream, direction == TO_DEVICE && mode == KL_COPY_QUEUE ? out_done : NULL));
    if (!*out_done) return NULL;
    cpu_begin_memory_access();
    transfer_run(transfer);
    cpu_end_memory_access();
    return NULL;
}

/* CPU kernels can access any address, and the bounds of its allocation are unknown. */
static kl_status find_allocation(BackendDevice *device, const void *address, kl_memory_info *out_allocation,
                                 int *out_ordinal) {
    *out_allocation = (kl_memory_info){.kind = KL_MEMORY_DEVICE, .address = (void *)address};
    *out_ordinal = device->info->ordinal;
    return address ? NULL : status_new(KL_INVALID_ARGUMENT, "no kernel can reach a null address");
}

static kl_status pin_memory(BackendDevice *device, kl_memory_info *block) {
    (void)device;
    block->address = block->host_address;
    return NULL;
}

static void unpin_memory(BackendDevice *device, const kl_memory_info *block) { (void)device, (void)block; }

static kl_status can_access_peer(BackendDevice *device, BackendDevice *peer, bool *out_can) {
    (void)device, (void)peer;
    *out_can = true;
    return NULL;
}

/* No other library shares a CPU device, so a thread has no current context. */
static void *get_current_context(void) { return NULL; }

static int get_current_ordinal(void) { return 0; }

static kl_status set_current_context(void *context) {
    (void)context;
    return NULL;
}

static kl_status function_set_attribute(BackendDevice *device, void *function, int attribute, int value) {
    (void)device, (void)function, (void)attribute, (void)value;
    return NULL;
}

const Backend cpu_backend = {
    .get_device_count = get_device_count,
    .get_device_info = get_device_info,
    .get_attribute = get_attribute,
    .can_access_peer = can_access_peer,
    .open = cpu_open,
    .get_current_context = get_current_context,
    .get_current_ordinal = get_current_ordinal,
    .set_current_context = set_current_context,
    .synchronize = cpu_synchronize,
    .get_free_size = cpu_get_free_size,
    .allocate = cpu_allocate,
    .pin = pin_memory,
    .ipc_open = cpu_ipc_open,
    .free = cpu_free,
    .unpin = unpin_memory,
    .ipc_close = cpu_ipc_close,
    .ipc_export = cpu_ipc_export,
    .find_allocation = find_allocation,
    .stream_create = cpu_stream_create,
    .stream_destroy = cpu_stream_destroy,
    .stream_get_id = cpu_stream_get_id,
    .stream_query = cpu_stream_query,
    .event_query = cpu_event_query,
    .stream_wait_event = cpu_stream_wait_event,
    .stream_add_callback = cpu_stream_add_callback,
    .submit = cpu_submit,
    .copy_pageable = copy_pageable,
    .event_create = cpu_event_create,
    .event_destroy = cpu_event_destroy,
    .event_record = cpu_event_record,
    .event_get_elapsed_time = cpu_event_get_elapsed_time,
    .module_load = cpu_module_load,
    .module_unload = cpu_module_unload,
    .module_get_symbol = cpu_module_get_symbol,
    .function_find = cpu_function_find,
    .function_set_attribute = function_set_attribute,
    .get_occupancy = get_occupancy,
};
