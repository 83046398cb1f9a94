#include "runtime/hal/cuda/memory.h"

#include "base/arena.h"
#include "runtime/hal/cuda/driver.h"
#include "system/process.h"

#include <string.h>

enum {
    MAX_DRIVER_STAGING_SIZE = 256 << 10,     /* Up to this size, the driver's own staging is faster than staging.c. */
    MAX_NON_BLOCKING_UPLOAD_SIZE = 64 << 10, /* Up to this size, an upload returns without waiting for a busy stream. */
};

kl_status cuda_get_free_size(BackendDevice *device, size_t *out_size) {
    size_t total;
    return CALL(device, MemGetInfo, out_size, &total);
}

static bool is_pinned(kl_memory_kind kind) { return kind == KL_MEMORY_PINNED || kind == KL_MEMORY_WRITE_COMBINED; }

static kl_status find_device_address(BackendDevice *device, kl_memory_info *block) {
    CUdeviceptr address = 0;
    kl_status status = CALL(device, MemHostGetDevicePointer, &address, block->host_address, 0);
    block->address = from_device_pointer(address);
    return status;
}

static kl_status allocate_pinned(BackendDevice *device, kl_memory_info *block) {
    unsigned flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    if (block->kind == KL_MEMORY_WRITE_COMBINED) flags |= CU_MEMHOSTALLOC_WRITECOMBINED;
    TRY(CALL(device, MemHostAlloc, &block->host_address, block->size, flags));
    kl_status status = find_device_address(device, block);
    if (status) cuda_free(device, block);
    return status;
}

kl_status cuda_allocate(BackendDevice *device, kl_memory_info *block) {
    if (is_pinned(block->kind)) return allocate_pinned(device, block);
    CUdeviceptr address;
    if (block->kind == KL_MEMORY_DEVICE) {
        TRY(CALL(device, MemAlloc, &address, block->size));
    } else {
        unsigned attach_flags = block->kind == KL_MEMORY_MANAGED ? CU_MEM_ATTACH_GLOBAL : CU_MEM_ATTACH_HOST;
        TRY(CALL(device, MemAllocManaged, &address, block->size, attach_flags));
        block->host_address = from_device_pointer(address);
    }
    block->address = from_device_pointer(address);
    return NULL;
}

/* Freeing fails only after a kernel has crashed, which the next wait reports. */
void cuda_free(BackendDevice *device, const kl_memory_info *block) {
    if (is_pinned(block->kind))
        CALL_FOR_RESULT(device, MemFreeHost, block->host_address);
    else
        CALL_FOR_RESULT(device, MemFree, to_device_pointer(block->address));
}

kl_status cuda_pin(BackendDevice *device, kl_memory_info *block) {
    TRY(CALL(device, MemHostRegister, block->host_address, block->size,
             CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
    kl_status status = find_device_address(device, block);
    if (status) cuda_unpin(device, block);
    return status;
}

void cuda_unpin(BackendDevice *device, const kl_memory_info *block) {
    CALL_FOR_RESULT(device, MemHostUnregister, block->host_address);
}

kl_status cuda_ipc_export(BackendDevice *device, const kl_memory_info *allocation, unsigned char out_raw[64]) {
    CUipcMemHandle handle;
    kl_status status = CALL(device, IpcGetMemHandle, &handle, to_device_pointer(allocation->address));
    if (status)
        return status_annotate(
            status, "Memory from a stream-ordered or growable pool cannot be shared: copy it with to_device first.");
    memcpy(out_raw, &handle, sizeof handle);
    return NULL;
}

kl_status cuda_ipc_open(BackendDevice *device, kl_memory_info *block, const unsigned char raw[64]) {
    CUipcMemHandle handle;
    memcpy(&handle, raw, sizeof handle);
    CUdeviceptr address, base;
    kl_status status = CALL(device, IpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (status)
        return status_annotate(
            status, "An IPC handle opens only in another process, while its memory lives, on a GPU that can reach it.");
    block->address = from_device_pointer(address);
    status = CALL(device, MemGetAddressRange, &base, &block->size, address);
    if (status)
        cuda_ipc_close(device, block);
    else
        block->size -= address - base;
    return status;
}

void cuda_ipc_close(BackendDevice *device, const kl_memory_info *block) {
    CALL_FOR_RESULT(device, IpcCloseMemHandle, to_device_pointer(block->address));
}

kl_status cuda_find_allocation(BackendDevice *device, const void *address, kl_memory_info *out_allocation,
                               int *out_ordinal) {
    unsigned type = 0, is_managed = 0;
    int ordinal = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&type, &is_managed, &ordinal, &start, &size};
    TRY(CALL(device, PointerGetAttributes, COUNT_OF(attributes), attributes, values, to_device_pointer(address)));
    if (!type) return status_new(KL_INVALID_ARGUMENT, "the address %p is not in memory that a GPU can reach", address);
    kl_memory_kind kind = is_managed                   ? KL_MEMORY_MANAGED
                          : type == CU_MEMORYTYPE_HOST ? KL_MEMORY_PINNED
                                                       : KL_MEMORY_DEVICE;
    *out_allocation = (kl_memory_info){NULL, kind, from_device_pointer(start),
                                       kind == KL_MEMORY_DEVICE ? NULL : from_device_pointer(start), size};
    *out_ordinal = kind == KL_MEMORY_DEVICE ? ordinal : device->info->ordinal;
    return NULL;
}

/* Whether another library has pinned the whole range. The device then accesses it directly, even after an asynchronous
 * copy call returns. */
static bool is_pinned_externally(BackendDevice *device, const void *address, size_t size) {
    CUdeviceptr start = 0;
    size_t range_size = 0;
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&start, &range_size};
    CALL_FOR_RESULT(device, PointerGetAttributes, COUNT_OF(attributes), attributes, values, to_device_pointer(address));
    return start && to_device_pointer(address) + size <= start + range_size;
}

static kl_status copy_and_wait(BackendDevice *device, CUstream stream, const Transfer *transfer,
                               CopyDirection direction) {
    size_t size = (size_t)transfer->run_size;
    if (stream != (per_thread_default ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY)) {
        TRY(CALL(device, MemcpyAsync, to_device_pointer(transfer->target), to_device_pointer(transfer->source), size,
                 stream));
        return CALL(device, StreamSynchronize, stream);
    }
    if (direction == TO_HOST)
        return CALL(device, MemcpyDtoH, transfer->target, to_device_pointer(transfer->source), size);
    return CALL(device, MemcpyHtoD, to_device_pointer(transfer->target), transfer->source, size);
}

static kl_status try_direct_copy(BackendDevice *device, void *stream, const Transfer *transfer, CopyDirection direction,
                                 kl_copy_mode mode, bool *out_done) {
    *out_done = false;
    if (transfer->axis_count) return NULL;
    size_t size = (size_t)transfer->run_size;
    const void *host_address = direction == TO_DEVICE ? transfer->source : transfer->target;
    if (direction == TO_HOST || mode == KL_COPY_WAIT) {
        *out_done = size <= MAX_DRIVER_STAGING_SIZE || is_pinned_externally(device, host_address, size);
        return *out_done ? copy_and_wait(device, stream, transfer, direction) : NULL;
    }
    *out_done = size <= MAX_NON_BLOCKING_UPLOAD_SIZE && !is_pinned_externally(device, host_address, 1);
    return *out_done ? CALL(device, MemcpyAsync, to_device_pointer(transfer->target), to_device_pointer(host_address),
                            size, stream)
                     : NULL;
}

kl_status cuda_copy_pageable(BackendDevice *device, void *stream, const Transfer *transfer, CopyDirection direction,
                             kl_copy_mode mode, bool *out_done) {
    kl_status status = try_direct_copy(device, stream, transfer, direction, mode, out_done);
    if (kl_status_detail(status) != CUDA_ERROR_INVALID_VALUE) return status;
    /* The driver rejects a range that is only partly pinned, so leave it to staging. */
    kl_status_free(status);
    *out_done = false;
    return NULL;
}
