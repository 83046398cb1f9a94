/* The internal definition of kl_memory, and the index that finds Kernlet's allocations by address. */
#pragma once

#include "runtime/core/resource.h"

typedef enum MemoryOrigin { MEMORY_POOLED, MEMORY_WRAPPED, MEMORY_PINNED_RANGE, MEMORY_IMPORTED } MemoryOrigin;

struct kl_memory {
    Resource resource;
    kl_memory_info info;
    /* The back end's allocation, which may be larger than `info`. Its size is 0 if there is nothing to free. */
    kl_memory_info block;
    MemoryOrigin origin;
    const char *_Atomic invalid_reason; /* NULL while the memory is valid. */
    kl_release release;
    void *owner;
    uintptr_t owner_stream;         /* The handle of the stream in whose order the owner reuses it, or 0. */
    _Atomic uint64_t export_number; /* The number of its IpcRecord, or 0 if it is not exported. */
    kl_memory *parent;              /* Retained. Kernlet's own memory that contains this wrapped range, or NULL. */

    /* The remaining members are for MEMORY_POOLED only. */
    StreamUse pending_use; /* Unfinished work from before the block was reused. Other streams must wait for it. */
    atomic_bool is_exposed;
    uint64_t idle_epoch; /* If `is_exposed`, the block is reusable after a device-wide wait with this epoch. */
    kl_memory *newer, *older;
};

/* All other members are zeroed. Returns NULL if out of memory. */
kl_memory *memory_new(kl_device *device, MemoryOrigin origin, kl_memory_kind kind, size_t size);
/* Returns NULL unless `resource` is a kl_memory with the origin MEMORY_WRAPPED. */
const kl_memory *try_get_wrapped_memory(const Resource *resource);
/* Frees, unpins or closes `memory->block` through the back end now. */
void memory_free_block(kl_memory *memory);
/* Fails if `memory` is no longer valid, or if kernels on `device` cannot access it. */
kl_status memory_check(const kl_memory *memory, const kl_device *device);
bool memory_is_accessible(const kl_memory *memory, const kl_device *device);
/* Fails unless the `size` bytes at `address` lie within `memory`. */
kl_status memory_check_range(const kl_memory *memory, const void *address, size_t size);

/* The index holds pooled blocks, including idle ones, and pinned ranges. Adding fails if the range overlaps another. */
kl_status memory_index_add(kl_memory *memory);
void memory_index_remove(kl_memory *memory);
bool memory_index_find_block(const void *address, kl_memory_info *out_block);
/* Returns a new reference to the live memory whose block contains `address`, or NULL. */
kl_memory *memory_index_retain(const void *address);
/* Returns new references to the device's live KL_MEMORY_DEVICE blocks, as a list linked by `older`. */
kl_memory *memory_index_retain_live(const kl_device *device);
