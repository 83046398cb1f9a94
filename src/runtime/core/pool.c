#include "runtime/core/pool.h"

#include "runtime/core/device.h"
#include "runtime/core/graph.h"
#include "runtime/core/module.h"
#include "runtime/core/timeline.h"
#include "system/ipc_record.h"

#include <limits.h>
#include <stdlib.h>

#define MIN_BLOCK_SIZE ((size_t)512)

#define MAX_BLOCK_SIZE ((size_t)1 << 60)
#define HOST_IDLE_LIMIT ((size_t)1 << 30)
enum { MAX_IDLE_BLOCKS = 16384, FAST_SEARCH_LIMIT = 8 };

void pool_init(kl_device *device) {
    device->pool.host.limit = HOST_IDLE_LIMIT;
    kl_pool_set_limits(device, 10, device->info.memory_size / 5);
}

/* There are four bins for each power of two. */
static int get_bin_shift(size_t size) { return 61 - __builtin_clzll(size); }

static size_t round_up_capacity(size_t size) {
    if (size <= MIN_BLOCK_SIZE) return MIN_BLOCK_SIZE;
    size_t granularity = size > HUGE_PAGE_SIZE / 2 ? HUGE_PAGE_SIZE : (size_t)1 << get_bin_shift(size);
    return (size + granularity - 1) & ~(granularity - 1);
}

static PoolBlockList *get_bin(MemoryPool *pool, kl_memory_kind kind, size_t capacity) {
    int shift = get_bin_shift(capacity);
    return &pool->bins[kind][shift * 4 + (int)(capacity >> shift & 3)];
}

static PoolUsage *get_usage(MemoryPool *pool, kl_memory_kind kind) {
    return kind == KL_MEMORY_PINNED || kind == KL_MEMORY_WRITE_COMBINED ? &pool->host : &pool->device;
}

/* The counts are atomic only so that they can be read without the lock. */
static void add_to_counter(_Atomic size_t *count, size_t amount) {
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount, memory_order_relaxed);
}

static void link_between(PoolBlockList *list, kl_memory *block, kl_memory *older, kl_memory *newer) {
    block->older = older;
    block->newer = newer;
    *(older ? &older->newer : &list->oldest) = block;
    *(newer ? &newer->older : &list->newest) = block;
}

static void unlink_block(PoolBlockList *list, kl_memory *block) {
    *(block->older ? &block->older->newer : &list->oldest) = block->newer;
    *(block->newer ? &block->newer->older : &list->newest) = block->older;
}

/* A search starts at `oldest`, so blocks that are ready are inserted there, and those with pending uses at `newest`. */
static void insert_idle_block(MemoryPool *pool, kl_memory *block) {
    PoolBlockList *list = block->is_exposed ? &pool->exposed : get_bin(pool, block->block.kind, block->block.size);
    if (block->is_exposed || resource_prune_uses(&block->resource))
        link_between(list, block, list->newest, NULL);
    else
        link_between(list, block, NULL, list->oldest);
}

static void remove_idle_block(MemoryPool *pool, PoolBlockList *list, kl_memory *block) {
    unlink_block(list, block);
    PoolUsage *usage = get_usage(pool, block->block.kind);
    add_to_counter(&usage->idle_size, -block->block.size);
    add_to_counter(&usage->idle_count, (size_t)-1);
}

static void count_free(MemoryPool *pool, size_t size) {
    pool->free_count++;
    pool->free_size += size;
    if (pool->deferral_count || (pool->free_count <= pool->free_count_limit && pool->free_size <= pool->device.limit))
        return;
    pool->free_count = pool->free_size = 0;
}

static bool exceeds_limit(const PoolUsage *usage) {
    return usage->idle_size > usage->limit || usage->idle_count > MAX_IDLE_BLOCKS;
}

bool pool_is_over_limit(const kl_device *device) {
    return (exceeds_limit(&device->pool.device) || exceeds_limit(&device->pool.host)) && !device->pool.deferral_count;
}

/* Needs the lock. The CPU device shares its address space with malloc, NumPy and thread stacks, none of which can empty
 * the pool. So once an allocation has failed, freed blocks are unmapped at once, until half the memory is free. */
static bool should_bypass_pool(MemoryPool *pool, kl_memory *block) {
    if (pool->device.used_size + pool->host.used_size < pool->exhausted_size / 2) pool->exhausted_size = 0;
    return pool->exhausted_size && !block->is_exposed && !resource_prune_uses(&block->resource);
}

void pool_put(kl_memory *block) {
    if (!block->block.size) { /* Its size was 0, or a reset freed its memory. */
        free(block);
        return;
    }
    kl_device *device = block->info.device;
    MemoryPool *pool = &device->pool;
    PoolUsage *usage = get_usage(pool, block->block.kind);
    pthread_mutex_lock(&device->lock);
    if (pool->exhausted_size && should_bypass_pool(pool, block)) {
        usage->used_size -= block->block.size;
        pthread_mutex_unlock(&device->lock);
        memory_free_block(block);
        free(block);
        return;
    }
    block->idle_epoch = pool->idle_epoch + 1;
    insert_idle_block(pool, block);
    usage->used_size -= block->block.size;
    add_to_counter(&usage->idle_size, block->block.size);
    add_to_counter(&usage->idle_count, 1);
    if (usage == &pool->device) count_free(pool, block->info.size);
    pthread_mutex_unlock(&device->lock);
    if (exceeds_limit(usage)) wake_reclaimer_now(device);
}

uint64_t pool_begin_device_wait(kl_device *device) { return ++device->pool.idle_epoch; }

void pool_end_device_wait(kl_device *device, uint64_t epoch) {
    MemoryPool *pool = &device->pool;
    pthread_mutex_lock(&device->lock);
    for (kl_memory *block; (block = pool->exposed.oldest) && block->idle_epoch <= epoch;) {
        unlink_block(&pool->exposed, block);
        block->is_exposed = false;
        insert_idle_block(pool, block);
    }
    pthread_mutex_unlock(&device->lock);
}

/* ---- Allocation ---- */

/* Whether `stream` may reuse `block` now. Over the pool's limit, a block that is pending on any single stream
 * qualifies, since an unnecessary wait costs less than running out of memory. */
static bool can_reuse_block(MemoryPool *pool, kl_memory *block, const kl_stream *stream) {
    int pending_count = resource_prune_uses(&block->resource);
    /* Host accesses are not stream-ordered, so memory that the host can access must have no pending use. */
    if (pending_count != 1 || block->block.host_address || block->info.device->hal.poison) return !pending_count;
    const kl_stream *using_stream = block->resource.uses[0].stream;
    return using_stream == stream || (exceeds_limit(&pool->device) && using_stream != get_all_streams_use().stream);
}

static void activate_block(kl_memory *block, size_t size) {
    block->info.size = size;
    block->pending_use = block->resource.use_count ? block->resource.uses[0] : (StreamUse){0};
    atomic_store_explicit(&block->export_number, 0, memory_order_relaxed);
    atomic_store_explicit(&block->invalid_reason, NULL, memory_order_relaxed);
    atomic_store_explicit(&block->resource.reference_count, 1, memory_order_release);
}

static kl_memory *take_idle_block(kl_device *device, const kl_stream *stream, kl_memory_kind kind, size_t size,
                                  int search_limit) {
    MemoryPool *pool = &device->pool;
    PoolBlockList *bin = get_bin(pool, kind, round_up_capacity(size));

    pthread_mutex_lock(&device->lock);
    kl_memory *block = bin->oldest;
    while (block && !(block->block.size >= size && can_reuse_block(pool, block, stream)))
        block = --search_limit ? block->newer : NULL;
    if (block) {
        remove_idle_block(pool, bin, block);
        get_usage(pool, kind)->used_size += block->block.size;
        activate_block(block, size);
    }
    pthread_mutex_unlock(&device->lock);
    if (block && device->hal.poison) device->hal.poison(block->info.address, size);
    return block;
}

kl_memory *kl_allocate_quick(kl_stream *stream, kl_memory_kind kind, size_t size) {
    kl_device *device = kl_stream_device(stream);
    if (!size || size > MAX_BLOCK_SIZE || (unsigned)kind >= MEMORY_KIND_COUNT || device->state != DEVICE_OPEN)
        return NULL;
    return take_idle_block(device, stream_try_resolve(stream), kind, size, FAST_SEARCH_LIMIT);
}

static kl_status allocate_new_block(kl_device *device, kl_memory_kind kind, size_t size, kl_memory **out_memory) {
    kl_memory *memory = memory_new(device, MEMORY_POOLED, kind, size);
    if (!memory) return status_no_memory();
    kl_memory_info block = {device, kind, .size = round_up_capacity(size)};
    kl_status status = device->backend->allocate(&device->hal, &block);
    if (!status) {
        memory->block = memory->info = block;
        memory->info.size = size;
        status = memory_index_add(memory);
    }
    if (status) {
        memory_free_block(memory);
        free(memory);
        return status;
    }
    pthread_mutex_lock(&device->lock);
    get_usage(&device->pool, kind)->used_size += block.size;
    pthread_mutex_unlock(&device->lock);
    if (device->hal.poison) device->hal.poison(block.address, size);
    *out_memory = memory;
    return NULL;
}

static void evict_idle_blocks(kl_device *device, bool should_evict_all);

static kl_status describe_out_of_memory(kl_status status, kl_device *device, kl_memory_kind kind, size_t size) {
    if (kl_status_code(status) != KL_OUT_OF_MEMORY) return status;
    kl_pool_info pool = kl_pool_describe(device);
    bool is_host_memory = get_usage(&device->pool, kind) == &device->pool.host;
    kl_status described = status_new(
        KL_OUT_OF_MEMORY, "out of %smemory on %s: %zu bytes were requested, with %zu in live arrays",
        is_host_memory ? "pinned " : "", device->label, size, is_host_memory ? pool.host_used_size : pool.used_size);
    described = status_with_detail(described, kl_status_detail(status));
    kl_status_free(status);
    return described;
}

/* The reclaimer trims only on an idle device. If the device is never idle, the pool is trimmed before it grows. */
static kl_status trim_before_growing(kl_device *device, const PoolUsage *usage) {
    if (device->pool.deferral_count || !exceeds_limit(usage)) return NULL;
    pool_trim(device);
    return usage->idle_size / 2 > usage->limit && usage == &device->pool.host ? device_drain(device) : NULL;
}

kl_status kl_allocate(kl_stream *stream, kl_memory_kind kind, size_t size, kl_memory **out_memory) {
    kl_device *device = kl_stream_device(stream);
    *out_memory = NULL;
    TRY(stream_resolve(&stream));
    if ((unsigned)kind >= MEMORY_KIND_COUNT)
        return status_new(KL_INVALID_ARGUMENT, "%d is not a valid kl_memory_kind", kind);
    if (size > MAX_BLOCK_SIZE) return describe_out_of_memory(status_no_memory(), device, kind, size);
    if (!size) return (*out_memory = memory_new(device, MEMORY_POOLED, kind, 0)) ? NULL : status_no_memory();
    if ((*out_memory = take_idle_block(device, stream, kind, size, FAST_SEARCH_LIMIT))) return NULL;

    const PoolUsage *usage = get_usage(&device->pool, kind);
    if (usage->idle_count) {
        timeline_poll_all(stream);
        if ((*out_memory = take_idle_block(device, stream, kind, size, INT_MAX))) return NULL;
    }
    TRY(trim_before_growing(device, usage));
    kl_status status = allocate_new_block(device, kind, size, out_memory);
    if (kl_status_code(status) != KL_OUT_OF_MEMORY) return status;
    kl_status_free(status);
    if ((status = device_drain(device)))
        return status_annotate(status, "%s is out of memory, so allocating %zu bytes had to wait for it.",
                               device->label, size);
    if ((*out_memory = take_idle_block(device, stream, kind, size, INT_MAX))) return NULL;
    evict_idle_blocks(device, true);
    status = allocate_new_block(device, kind, size, out_memory);
    if (status && device->info.kind == KL_CPU) {
        pthread_mutex_lock(&device->lock);
        device->pool.exhausted_size = device->pool.device.used_size + device->pool.host.used_size;
        pthread_mutex_unlock(&device->lock);
    }
    return describe_out_of_memory(status, device, kind, size);
}

/* ---- Eviction ---- */

/* Called with the lock held. The back end's `free` waits for any streams that the runtime does not track. */
static void select_victims(MemoryPool *pool, PoolBlockList *list, bool should_evict_all, kl_memory **victims) {
    for (kl_memory *block = list->newest, *older; block; block = older) {
        older = block->older;
        if (!should_evict_all && !exceeds_limit(get_usage(pool, block->block.kind))) continue;
        if (resource_prune_uses(&block->resource)) continue;
        remove_idle_block(pool, list, block);
        block->older = *victims;
        *victims = block;
    }
}

static void evict_idle_blocks(kl_device *device, bool should_evict_all) {
    MemoryPool *pool = &device->pool;
    kl_memory *victims = NULL;
    timeline_poll_all(NULL);
    pthread_mutex_lock(&device->lock);
    /* Always evict exposed blocks: they are unusable until a device-wide wait, which may never happen. */
    select_victims(pool, &pool->exposed, true, &victims);
    for (int bin = POOL_BIN_COUNT - 1; bin >= 0; bin--)
        for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++)
            select_victims(pool, &pool->bins[kind][bin], should_evict_all, &victims);
    if (should_evict_all) pool->free_count = pool->free_size = 0;
    pthread_mutex_unlock(&device->lock);
    for (kl_memory *block; (block = victims);) {
        victims = block->older;
        memory_free_block(block);
        free(block);
    }
    if (should_evict_all) unload_released_modules(device);
}

bool release_pool_if_out_of_memory(kl_device *device, kl_status status) {
    const MemoryPool *pool = &device->pool;
    if (kl_status_code(status) != KL_OUT_OF_MEMORY || device->state != DEVICE_OPEN) return false;
    if (!pool->device.idle_count && !pool->host.idle_count && !device->retired_count) return false;
    kl_status_free(status);
    kl_status_free(device_drain(device)); /* The retried call reports the same failure. */
    evict_idle_blocks(device, true);
    return true;
}

void pool_trim(kl_device *device) {
    if (pool_is_over_limit(device)) evict_idle_blocks(device, false);
}

kl_status kl_pool_flush(kl_device *device) {
    if (device->pool.deferral_count || device->state == DEVICE_UNOPENED) return NULL;
    TRY(device_enter_unrecorded(device, "flushing the pool"));
    TRY(device_drain(device));
    evict_idle_blocks(device, true);
    return NULL;
}

void pool_reset(kl_device *device) {
    for (kl_memory *block = memory_index_retain_live(device), *next; block; block = next) {
        next = block->older;
        block->invalid_reason = "its device was reset";
        if (block->export_number) ipc_record_revoke(block->export_number);
        if (!block->export_number || !ipc_record_is_open(block->export_number)) {
            pthread_mutex_lock(&device->lock);
            device->pool.device.used_size -= block->block.size;
            pthread_mutex_unlock(&device->lock);
            memory_free_block(block);
        }
        kl_memory_release(block);
    }
    evict_idle_blocks(device, true);
}

kl_pool_info kl_pool_describe(kl_device *device) {
    const MemoryPool *pool = &device->pool;
    pthread_mutex_lock(&device->lock);
    kl_pool_info info = {pool->device.used_size, pool->device.idle_size, pool->host.used_size,
                         pool->host.idle_size,   pool->free_count,       pool->free_size};
    pthread_mutex_unlock(&device->lock);
    return info;
}

void kl_pool_set_limits(kl_device *device, size_t count, size_t size) {
    pthread_mutex_lock(&device->lock);
    device->pool.free_count_limit = count;
    device->pool.device.limit = size;
    pthread_mutex_unlock(&device->lock);
    if (pool_is_over_limit(device)) wake_reclaimer_now(device);
}

void kl_pool_defer(kl_device *device, bool defer) {
    pthread_mutex_lock(&device->lock);
    if (defer || device->pool.deferral_count) device->pool.deferral_count += defer ? 1 : -1;
    pthread_mutex_unlock(&device->lock);
    if (pool_is_over_limit(device)) wake_reclaimer_now(device);
}
