/* The CUDA back end's function table, and its device entries. A device's ordinal is its CUdevice. */
#include "base/arena.h"
#include "runtime/hal/cuda/driver.h"
#include "runtime/hal/cuda/memory.h"
#include "runtime/hal/cuda/module.h"
#include "runtime/hal/cuda/queue.h"

static kl_status get_device_count(int *out_count) {
    TRY(driver_load());
    TRY(CALL(NULL, DeviceGetCount, out_count));
    return *out_count ? NULL : status_new(KL_UNAVAILABLE, "the NVIDIA driver found no GPU");
}

static kl_status get_device_info(int ordinal, kl_device_info *info) {
    *info = (kl_device_info){KL_CUDA, ordinal};
    TRY(CALL(NULL, DeviceGetName, info->name, sizeof info->name, ordinal));
    TRY(CALL(NULL, DeviceGetUuid, (CUuuid *)info->uuid, ordinal));
    TRY(CALL(NULL, DeviceTotalMem, &info->memory_size, ordinal));
    TRY(CALL(NULL, DriverGetVersion, &info->driver_version));
    const AttributeQuery queries[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &info->major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &info->minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &info->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &info->max_threads_per_multiprocessor},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &info->max_threads_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &info->max_grid[0]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &info->max_grid[1]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &info->max_grid[2]},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, &info->max_block[0]},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, &info->max_block[1]},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, &info->max_block[2]},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &info->max_shared_size},
    };
    for (int i = 0; i < COUNT_OF(queries); i++)
        TRY(CALL(NULL, DeviceGetAttribute, queries[i].out_value, queries[i].attribute, ordinal));
    return NULL;
}

static kl_status get_attribute(BackendDevice *device, int attribute, int *out_value) {
    return CALL(NULL, DeviceGetAttribute, out_value, attribute, device->info->ordinal);
}

static kl_status can_access_peer(BackendDevice *device, BackendDevice *peer, bool *out_can) {
    int is_accessible;
    TRY(CALL(NULL, DeviceCanAccessPeer, &is_accessible, device->info->ordinal, peer->info->ordinal));
    *out_can = is_accessible;
    return NULL;
}

static kl_status open_context(BackendDevice *device, void **out_legacy_stream) {
    CUcontext context;
    TRY(CALL(NULL, DevicePrimaryCtxRetain, &context, device->info->ordinal));
    device->context = context;
    *out_legacy_stream = CU_STREAM_LEGACY;
    return NULL;
}

static int get_current_ordinal(void) {
    CUdevice ordinal;
    return CALL_FOR_RESULT(NULL, CtxGetDevice, &ordinal) == CUDA_SUCCESS ? ordinal : 0;
}

static kl_status set_current_context(void *context) { return CALL(NULL, CtxSetCurrent, context); }

static kl_status synchronize(BackendDevice *device) { return CALL(device, CtxSynchronize, ); }

const Backend cuda_backend = {
    .get_device_count = get_device_count,
    .get_device_info = get_device_info,
    .get_attribute = get_attribute,
    .can_access_peer = can_access_peer,
    .open = open_context,
    .get_current_context = driver_get_current_context,
    .get_current_ordinal = get_current_ordinal,
    .set_current_context = set_current_context,
    .synchronize = synchronize,
    .get_free_size = cuda_get_free_size,
    .allocate = cuda_allocate,
    .pin = cuda_pin,
    .ipc_open = cuda_ipc_open,
    .free = cuda_free,
    .unpin = cuda_unpin,
    .ipc_close = cuda_ipc_close,
    .ipc_export = cuda_ipc_export,
    .find_allocation = cuda_find_allocation,
    .stream_create = cuda_stream_create,
    .stream_destroy = cuda_stream_destroy,
    .stream_get_id = cuda_stream_get_id,
    .stream_query = cuda_stream_query,
    .event_query = cuda_event_query,
    .stream_wait_event = cuda_stream_wait_event,
    .stream_add_callback = cuda_stream_add_callback,
    .submit = cuda_submit,
    .copy_pageable = cuda_copy_pageable,
    .event_create = cuda_event_create,
    .event_destroy = cuda_event_destroy,
    .event_record = cuda_event_record,
    .event_get_elapsed_time = cuda_event_get_elapsed_time,
    .module_load = cuda_module_load,
    .module_unload = cuda_module_unload,
    .module_get_symbol = cuda_module_get_symbol,
    .function_find = cuda_function_find,
    .function_set_attribute = cuda_function_set_attribute,
    .get_occupancy = cuda_get_occupancy,
    .graph_create = cuda_graph_create,
    .graph_destroy = cuda_graph_destroy,
    .is_capturing = cuda_is_capturing,
    .capture_retain = cuda_capture_retain,
};
