/* Reference counting for all kinds of kl_memory, and wrapped and pinned memory. */
#include "runtime/core/memory.h"

#include "runtime/core/device.h"
#include "runtime/core/timeline.h"
#include "system/ipc_record.h"
#include "system/process.h"

#include <stdlib.h>

void memory_free_block(kl_memory *memory) {
    if (!memory->block.size) return;
    const Backend *backend = memory->info.device->backend;
    BackendDevice *hal = &memory->info.device->hal;
    memory_index_remove(memory);
    switch (memory->origin) {
    case MEMORY_POOLED: backend->free(hal, &memory->block); break;
    case MEMORY_PINNED_RANGE: backend->unpin(hal, &memory->block); break;
    case MEMORY_IMPORTED: backend->ipc_close(hal, &memory->block); break;
    case MEMORY_WRAPPED: break;
    }
    memory->block.size = 0;
}

static void notify_owner(kl_memory *memory) {
    kl_release release = memory->release;
    memory->release = NULL;
    if (!release || !shutdown_guard_enter()) return;
    release(memory->owner);
    shutdown_guard_leave();
}

static void destroy_memory(Resource *resource) {
    kl_memory *memory = (kl_memory *)resource;
    if (memory->origin == MEMORY_POOLED) {
        pool_put(memory);
        return;
    }
    memory_free_block(memory);
    notify_owner(memory);
    kl_memory_release(memory->parent);
    free(memory);
}

static bool has_importer(Resource *resource) {
    uint64_t number = ((kl_memory *)resource)->export_number;
    return number && ipc_record_is_open(number);
}

static const ResourceType memory_type = {destroy_memory, has_importer};
static const ResourceType mapping_type = {destroy_memory, .stalls_device = true};

const kl_memory *try_get_wrapped_memory(const Resource *resource) {
    const kl_memory *memory = (const kl_memory *)resource;
    return resource->type == &memory_type && memory->origin == MEMORY_WRAPPED ? memory : NULL;
}

kl_memory *memory_new(kl_device *device, MemoryOrigin origin, kl_memory_kind kind, size_t size) {
    kl_memory *memory = malloc(sizeof *memory); /* calloc misses the allocator's fast path. */
    if (!memory) return NULL;
    *memory = (kl_memory){.info = {device, kind, .size = size}, .block = {device, kind}, .origin = origin};
    bool is_mapping = origin == MEMORY_PINNED_RANGE || origin == MEMORY_IMPORTED;
    resource_init(&memory->resource, is_mapping ? &mapping_type : &memory_type, device);
    return memory;
}

kl_memory *kl_memory_retain(kl_memory *memory) {
    if (memory) resource_retain(&memory->resource);
    return memory;
}

static bool is_owner_ordered_after_uses(kl_memory *memory) {
    for (int i = resource_prune_uses(&memory->resource) - 1; i >= 0; i--) {
        const kl_stream *stream = memory->resource.uses[i].stream;
        if (!memory->owner_stream || stream == get_all_streams_use().stream) return false;
        if (!kl_stream_is_tied_to(stream, memory->owner_stream)) return false;
    }
    return true;
}

static bool can_destroy_now(kl_memory *memory) {
    if (memory->export_number) return false;
    if (memory->origin == MEMORY_POOLED) return true;
    /* The owner's `release` may free device memory, which a stream callback must not do. */
    return !memory->block.size && !in_stream_callback && is_owner_ordered_after_uses(memory);
}

void kl_memory_release(kl_memory *memory) {
    if (!memory || !resource_drop(&memory->resource)) return;
    if (memory->export_number) ipc_record_revoke(memory->export_number);
    if (can_destroy_now(memory)) {
        destroy_memory(&memory->resource);
        return;
    }
    if (memory->origin == MEMORY_WRAPPED) memory->info.device->reclaimer.unchecked_size += memory->info.size;
    resource_retire(&memory->resource);
}

const kl_memory_info *kl_memory_describe(const kl_memory *memory) { return &memory->info; }

bool kl_memory_is_valid(const kl_memory *memory) { return !memory->invalid_reason; }

bool memory_is_accessible(const kl_memory *memory, const kl_device *device) {
    const kl_memory_info *info = &memory->info;
    return info->device == device || (info->kind != KL_MEMORY_DEVICE && info->device->backend == device->backend);
}

kl_status memory_check(const kl_memory *memory, const kl_device *device) {
    const char *invalid_reason = memory->invalid_reason;
    if (invalid_reason) return status_new(KL_INVALID_STATE, "this array can no longer be used: %s", invalid_reason);
    if (memory_is_accessible(memory, device)) return NULL;
    return status_new(KL_INVALID_ARGUMENT, "this array is on %s, but the work is for %s: copy it there first",
                      memory->info.device->label, device->label);
}

kl_status memory_check_range(const kl_memory *memory, const void *address, size_t size) {
    size_t offset = (uintptr_t)address - (uintptr_t)memory->info.address;
    if (!size || (offset <= memory->info.size && size <= memory->info.size - offset)) return NULL;
    return status_new(KL_INVALID_ARGUMENT, "%zu bytes at offset %td do not lie within memory of %zu bytes", size,
                      (ptrdiff_t)offset, memory->info.size);
}

kl_status kl_memory_wrap(kl_device *device, kl_memory_kind kind, void *address, size_t size, kl_release release,
                         void *owner, kl_memory **out_memory) {
    kl_memory *memory = *out_memory = memory_new(device, MEMORY_WRAPPED, kind, size);
    if (!memory) return status_no_memory();
    memory->info.address = address;
    memory->info.host_address = kind == KL_MEMORY_DEVICE ? NULL : address;
    memory->release = release;
    memory->owner = owner;
    memory->parent = size ? memory_index_retain(address) : NULL;
    return NULL;
}

void kl_memory_set_owner_stream(kl_memory *memory, uintptr_t handle) { memory->owner_stream = handle; }

static kl_status pin_range(kl_memory *memory) {
    kl_memory_info block = memory->info;
    TRY(block.device->backend->pin(&block.device->hal, &block));
    memory->info = memory->block = block;
    kl_status status = memory_index_add(memory);
    if (status) memory_free_block(memory);
    return status;
}

kl_status kl_memory_pin(kl_device *device, void *host_address, size_t size, kl_release release, void *owner,
                        kl_memory **out_memory) {
    *out_memory = NULL;
    TRY(device_enter(device));
    kl_memory *memory = memory_new(device, MEMORY_PINNED_RANGE, KL_MEMORY_PINNED, size);
    if (!memory) return status_no_memory();
    memory->info.host_address = host_address;
    kl_status status = size ? pin_range(memory) : NULL;
    if (status && device->retired_count) { /* An earlier pin of the range may be retired, and not yet unpinned. */
        kl_status_free(status);
        status = device_drain(device);
        if (!status) status = pin_range(memory);
    }
    if (status) {
        free(memory);
        return status;
    }
    memory->release = release;
    memory->owner = owner;
    *out_memory = memory;
    return NULL;
}

kl_status kl_memory_close(kl_memory *memory) {
    bool is_imported = memory->origin == MEMORY_IMPORTED;
    if (!is_imported && memory->origin != MEMORY_PINNED_RANGE)
        return status_new(KL_INVALID_ARGUMENT, "only a pinned range or an opened IPC handle can be closed");
    TRY(device_enter_unrecorded(memory->info.device, "closing memory"));
    TRY(resource_wait(&memory->resource));
    if (atomic_exchange(&memory->invalid_reason, is_imported ? "its IPC handle was closed" : "it is no longer mapped"))
        return NULL;
    memory_free_block(memory);
    if (is_imported) notify_owner(memory); /* Releases the IPC record. A pinned range's owner must outlive its views. */
    return NULL;
}

bool kl_memory_expose_quick(kl_memory *memory) {
    if (memory->pending_use.stream && !use_is_complete(memory->pending_use)) return false;
    atomic_store_explicit(&memory->is_exposed, true, memory_order_relaxed);
    return !memory->invalid_reason;
}

kl_status kl_memory_expose(kl_memory *memory, kl_stream *consumer) {
    TRY(memory_check(memory, memory->info.device));
    if (kl_memory_expose_quick(memory)) return NULL;
    memory->is_exposed = true;
    TRY(device_enter(memory->info.device));
    if (!consumer) return use_wait(memory->pending_use);
    TRY(stream_resolve(&consumer));
    return stream_is_capturing(consumer) ? NULL : use_order_before(memory->pending_use, consumer);
}

kl_status kl_address_describe(kl_device *device, const void *address, kl_memory_info *out_info) {
    TRY(device_enter(device));
    if (memory_index_find_block(address, out_info)) return NULL;
    int ordinal;
    TRY(device->backend->find_allocation(&device->hal, address, out_info, &ordinal));
    return kl_device_get(device->info.kind, ordinal, &out_info->device);
}
