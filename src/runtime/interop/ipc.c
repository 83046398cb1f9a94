/* Sharing device memory with other processes. */
#include "base/map.h"
#include "runtime/core/device.h"
#include "system/ipc_record.h"

#include <stdlib.h>
#include <string.h>

enum { IPC_VERSION = 0x4b4c0001 };

_Static_assert(sizeof(IpcRecord) <= sizeof((kl_ipc_handle){0}.record), "the record must fit in a handle");

static uint64_t compute_checksum(const kl_ipc_handle *handle) {
    return hash_bytes(handle, offsetof(kl_ipc_handle, checksum));
}

static kl_status publish_export(kl_memory *memory, kl_ipc_handle *handle) {
    IpcRecord record = {.number = memory->export_number};
    uint64_t previous_number = record.number;
    TRY(ipc_record_publish(&record));
    /* Another thread published first. */
    if (!atomic_compare_exchange_strong(&memory->export_number, &previous_number, record.number)) {
        ipc_record_revoke(record.number);
        record.number = previous_number;
    }
    memcpy(handle->record, &record, sizeof record);
    handle->checksum = compute_checksum(handle);
    return NULL;
}

static kl_status export_allocation(kl_device *device, const void *address, kl_ipc_handle *handle) {
    kl_memory_info allocation;
    TRY(kl_address_describe(device, address, &allocation));
    if (allocation.kind != KL_MEMORY_DEVICE)
        return status_new(KL_UNSUPPORTED, "only device memory can be shared by IPC, and this is pinned or managed");
    handle->offset = (uintptr_t)address - (uintptr_t)allocation.address;
    return device->backend->ipc_export(&allocation.device->hal, &allocation, handle->raw);
}

kl_status kl_ipc_export(kl_memory *memory, const void *address, size_t size, kl_ipc_handle *out_handle) {
    kl_device *device = memory->info.device;
    TRY(device_enter_unrecorded(device, "making an IPC handle"));
    if (memory->origin == MEMORY_IMPORTED || memory->origin == MEMORY_PINNED_RANGE)
        return status_new(KL_UNSUPPORTED, "only this process's own device memory can be shared by IPC");
    TRY(memory_check_range(memory, address, size));
    TRY(kl_memory_expose(memory, NULL));
    TRY(resource_wait(&memory->resource));
    *out_handle = (kl_ipc_handle){IPC_VERSION, device->info.kind, .size = size};
    memcpy(out_handle->device_uuid, device->info.uuid, sizeof device->info.uuid);
    if (size) TRY(export_allocation(device, address, out_handle));
    return publish_export(memory, out_handle);
}

static kl_status check_handle(const kl_ipc_handle *handle) {
    if (handle->version != IPC_VERSION || handle->device_kind > KL_CPU)
        return status_new(KL_INVALID_ARGUMENT, "this is not an IPC handle from this version of Kernlet");
    return handle->checksum == compute_checksum(handle) ? NULL
                                                        : status_new(KL_INVALID_ARGUMENT, "the IPC handle is damaged");
}

kl_status kl_ipc_device(const kl_ipc_handle *handle, kl_device **out_device) {
    *out_device = NULL;
    TRY(check_handle(handle));
    int count;
    TRY(kl_device_count(handle->device_kind, &count));
    for (int i = 0; i < count; i++) {
        TRY(kl_device_get(handle->device_kind, i, out_device));
        if (memcmp((*out_device)->info.uuid, handle->device_uuid, sizeof handle->device_uuid) == 0) return NULL;
    }
    *out_device = NULL;
    return status_new(KL_UNAVAILABLE, "the IPC handle's device is not among those that this process can see");
}

static kl_status map_import(kl_memory *memory, const unsigned char raw[64], size_t offset) {
    kl_memory_info block = memory->block;
    TRY(block.device->backend->ipc_open(&block.device->hal, &block, raw));
    memory->block = block;
    if (offset > block.size || memory->info.size > block.size - offset)
        return status_new(KL_INVALID_ARGUMENT, "%zu bytes at offset %zu do not lie within the IPC handle's %zu bytes",
                          memory->info.size, offset, block.size);
    memory->info.address = (char *)block.address + offset;
    return NULL;
}

kl_status kl_ipc_open_raw(kl_device *device, const unsigned char raw[64], size_t offset, size_t size,
                          kl_memory **out_memory) {
    *out_memory = NULL;
    TRY(device_enter(device));
    kl_memory *memory = memory_new(device, MEMORY_IMPORTED, KL_MEMORY_DEVICE, size);
    if (!memory) return status_no_memory();
    kl_status status = size ? map_import(memory, raw, offset) : NULL;
    if (status) {
        memory_free_block(memory);
        free(memory);
        return status;
    }
    *out_memory = memory;
    return NULL;
}

kl_status kl_ipc_open(kl_device *device, const kl_ipc_handle *handle, kl_memory **out_memory) {
    *out_memory = NULL;
    TRY(check_handle(handle));
    TRY(device_enter(device));
    if (handle->device_kind != device->info.kind)
        return status_new(KL_INVALID_ARGUMENT, "the IPC handle is for memory on a %s, so %s cannot open it",
                          handle->device_kind == KL_CPU ? "CPU device" : "GPU", device->label);
    IpcRecord record;
    memcpy(&record, handle->record, sizeof record);
    void *import;
    TRY(ipc_record_open(&record, &import));
    kl_status status = kl_ipc_open_raw(device, handle->raw, handle->offset, handle->size, out_memory);
    if (status) {
        ipc_record_close(import);
        return status;
    }
    (*out_memory)->release = ipc_record_close;
    (*out_memory)->owner = import;
    return NULL;
}
