/* A caching pool of whole blocks. They are never split, so that each can be shared by a raw IPC handle.
 *
 * A freed block is reused once the streams that used it have completed that work. Device memory can also be reused at
 * once by the only stream that is still using it, since stream order separates the two uses; any other stream then
 * waits for `pending_use`. A block whose address was exposed may be in use on any stream, so it is reused only after
 * the whole device has been idle. */
#pragma once

#include "runtime/core/memory.h"

enum { MEMORY_KIND_COUNT = KL_MEMORY_MANAGED_HOST + 1, POOL_BIN_COUNT = 256 };

typedef struct PoolBlockList {
    kl_memory *oldest, *newest;
} PoolBlockList;

/* Usage and limit, for either device memory or pinned host memory. */
typedef struct PoolUsage {
    size_t used_size;
    _Atomic size_t idle_size, idle_count, limit;
} PoolUsage;

typedef struct MemoryPool { /* Guarded by the device's lock. */
    PoolBlockList bins[MEMORY_KIND_COUNT][POOL_BIN_COUNT], exposed;
    PoolUsage device, host;
    size_t free_count, free_size, free_count_limit;
    size_t exhausted_size; /* The used size at which an allocation last failed, until half of it is freed; or 0. */
    atomic_int deferral_count;
    _Atomic uint64_t idle_epoch;
} MemoryPool;

void pool_init(kl_device *device);
/* Takes ownership of `block` after its last release. Never calls the driver. */
void pool_put(kl_memory *block);
/* Bracket a wait for the whole device. The second makes reusable the exposed blocks that were released before the
 * first. */
uint64_t pool_begin_device_wait(kl_device *device);
void pool_end_device_wait(kl_device *device, uint64_t epoch);

/* If `status` is KL_OUT_OF_MEMORY and the pool has idle blocks: frees `status`, waits for the device, frees the blocks,
 * and returns true. */
bool release_pool_if_out_of_memory(kl_device *device, kl_status status);
/* For a call to the back end that needs memory outside the pool, such as for code, stacks or local arrays. */
#define RETRY_IF_OUT_OF_MEMORY(device, call) \
    __extension__({ \
        kl_status first_ = (call); \
        first_ &&release_pool_if_out_of_memory(device, first_) ? (call) : first_; \
    })

bool pool_is_over_limit(const kl_device *device);
/* Frees idle blocks until the pool is within its limits. This stalls all streams. */
void pool_trim(kl_device *device);
/* The device must be idle. Frees every idle block, and all live device memory, which becomes invalid. */
void pool_reset(kl_device *device);
