/* Finds Kernlet's allocations by address: the host address if there is one. With unified addressing, no two ranges
 * overlap. */
#include "runtime/core/device.h"
#include "runtime/core/memory.h"

#include <search.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree; /* A tsearch tree whose keys are the `block` members. */

static uintptr_t get_start_address(const kl_memory_info *block) {
    return (uintptr_t)(block->host_address ? block->host_address : block->address);
}

/* Overlapping ranges compare equal. */
static int compare_ranges(const void *left, const void *right) {
    const kl_memory_info *a = left, *b = right;
    if (get_start_address(a) + a->size <= get_start_address(b)) return -1;
    return get_start_address(b) + b->size <= get_start_address(a);
}

static kl_memory *get_node_memory(const void *node) {
    return node ? (kl_memory *)(*(char *const *)node - offsetof(kl_memory, block)) : NULL;
}

static kl_memory *find_by_address(const void *address) {
    kl_memory_info key = {.address = (void *)address, .size = 1};
    return get_node_memory(tfind(&key, &tree, compare_ranges));
}

static void lock_index(void) { pthread_mutex_lock(&lock); }

static void unlock_index(void) { pthread_mutex_unlock(&lock); }

static void register_fork_handlers(void) { pthread_atfork(lock_index, unlock_index, unlock_index); }

kl_status memory_index_add(kl_memory *memory) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
    lock_index();
    kl_memory *found = get_node_memory(tsearch(&memory->block, &tree, compare_ranges));
    unlock_index();
    if (!found) return status_no_memory();
    return found == memory ? NULL : status_new(KL_INVALID_ARGUMENT, "part of this memory is already pinned");
}

void memory_index_remove(kl_memory *memory) {
    lock_index();
    if (get_node_memory(tfind(&memory->block, &tree, compare_ranges)) == memory)
        tdelete(&memory->block, &tree, compare_ranges);
    unlock_index();
}

bool memory_index_find_block(const void *address, kl_memory_info *out_block) {
    lock_index();
    kl_memory *memory = find_by_address(address);
    if (memory) *out_block = memory->block;
    unlock_index();
    return memory;
}

kl_memory *memory_index_retain(const void *address) {
    lock_index();
    kl_memory *memory = find_by_address(address);
    if (memory && !resource_try_retain(&memory->resource)) memory = NULL;
    unlock_index();
    return memory;
}

kl_memory *kl_memory_find(const void *host_address, size_t size) {
    kl_memory *memory = memory_index_retain(host_address);
    if (!memory) return NULL;
    size_t offset = (uintptr_t)host_address - get_start_address(&memory->info);
    if (memory->info.host_address && offset <= memory->info.size && size <= memory->info.size - offset) return memory;
    kl_memory_release(memory);
    return NULL;
}

static struct { /* twalk has no context parameter. Guarded by `lock`. */
    const kl_device *device;
    kl_memory *found;
} walk;

static void collect_live_block(const void *node, VISIT visit_order, int depth) {
    (void)depth;
    kl_memory *memory = get_node_memory(node);
    if ((visit_order != postorder && visit_order != leaf) || memory->block.device != walk.device) return;
    if (memory->block.kind != KL_MEMORY_DEVICE || !resource_try_retain(&memory->resource)) return;
    memory->older = walk.found;
    walk.found = memory;
}

kl_memory *memory_index_retain_live(const kl_device *device) {
    lock_index();
    walk.device = device;
    walk.found = NULL;
    twalk(tree, collect_live_block);
    kl_memory *found = walk.found;
    unlock_index();
    return found;
}
