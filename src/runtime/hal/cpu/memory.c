#include "runtime/hal/cpu/memory.h"

#include "system/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define RAW_HANDLE_MAGIC UINT64_C(0x4b4c435055000001)

typedef struct CpuIpcHandle {
    uint64_t magic;
    SharedFileName file;
    uint64_t offset, size;
} CpuIpcHandle;

typedef struct ExportedBlock {
    void *address;
    CpuIpcHandle handle;
    struct ExportedBlock *next;
} ExportedBlock;

static pthread_rwlock_t remap_lock = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic size_t allocated_size;

static struct {
    pthread_mutex_t lock;
    SharedFileName file;
    uint64_t file_size; /* It only grows: a freed block leaves a hole, which takes no memory. */
    ExportedBlock *blocks;
} exports = {PTHREAD_MUTEX_INITIALIZER};

void cpu_begin_memory_access(void) { pthread_rwlock_rdlock(&remap_lock); }

void cpu_end_memory_access(void) { pthread_rwlock_unlock(&remap_lock); }

static size_t get_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

size_t cpu_get_memory_size(void) { return (size_t)sysconf(_SC_PHYS_PAGES) * get_page_size(); }

kl_status cpu_get_free_size(BackendDevice *device, size_t *out_size) {
    *out_size = device->info->memory_size - allocated_size;
    return NULL;
}

static void *map_private(size_t size) {
    size_t padding = size >= HUGE_PAGE_SIZE ? HUGE_PAGE_SIZE : 0;
    char *start = mmap(NULL, size + padding, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (!padding) return start;
    size_t leading_size = -(uintptr_t)start % HUGE_PAGE_SIZE;
    if (leading_size) munmap(start, leading_size);
    munmap(start + leading_size + size, padding - leading_size);
    madvise(start + leading_size, size, MADV_HUGEPAGE);
    return start + leading_size;
}

kl_status cpu_allocate(BackendDevice *device, kl_memory_info *block) {
    /* The OS overcommits, and kills the process later. A device must fail at allocation time instead. */
    bool has_capacity = atomic_fetch_add(&allocated_size, block->size) + block->size <= device->info->memory_size;
    block->address = has_capacity ? map_private(block->size) : NULL;
    if (!block->address) {
        allocated_size -= block->size;
        return status_no_memory();
    }
    block->host_address = block->kind == KL_MEMORY_DEVICE ? NULL : block->address;
    return NULL;
}

/* Called with the lock held. */
static ExportedBlock **find_exported_block(const void *address) {
    ExportedBlock **link = &exports.blocks;
    while (*link && (*link)->address != address) link = &(*link)->next;
    return link;
}

static void punch_hole(const CpuIpcHandle *handle) {
    fallocate(handle->file.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)handle->offset,
              (off_t)handle->size);
}

void cpu_free(BackendDevice *device, const kl_memory_info *block) {
    (void)device;
    pthread_mutex_lock(&exports.lock);
    ExportedBlock **link = find_exported_block(block->address), *found = *link;
    if (found) *link = found->next;
    pthread_mutex_unlock(&exports.lock);
    munmap(block->address, block->size);
    if (found) punch_hole(&found->handle);
    free(found);
    allocated_size -= block->size;
}

static void *map_shared(void *address, int descriptor, const CpuIpcHandle *handle) {
    return mmap(address, handle->size, PROT_READ | PROT_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), descriptor,
                (off_t)handle->offset);
}

static bool move_into_file(void *address, const CpuIpcHandle *handle) {
    int descriptor = handle->file.descriptor;
    for (uint64_t offset = 0; offset < handle->size;) {
        ssize_t written_size =
            pwrite(descriptor, (char *)address + offset, handle->size - offset, (off_t)(handle->offset + offset));
        if (written_size < 0 && errno != EINTR) return false;
        if (written_size > 0) offset += (uint64_t)written_size;
    }
    return map_shared(address, descriptor, handle) != MAP_FAILED;
}

/* Called with both locks held. */
static kl_status export_block(const kl_memory_info *allocation, ExportedBlock **link) {
    if (!exports.file.process_id) TRY(shared_file_create(&exports.file));
    ExportedBlock *block = calloc(1, sizeof *block);
    if (!block) return status_no_memory();
    size_t size = (allocation->size + get_page_size() - 1) / get_page_size() * get_page_size();
    block->address = allocation->address;
    block->handle = (CpuIpcHandle){RAW_HANDLE_MAGIC, exports.file, exports.file_size, size};
    if (!move_into_file(block->address, &block->handle)) {
        kl_status status =
            status_new(KL_OUT_OF_MEMORY, "cannot move the array into shared memory: %s", strerror(errno));
        punch_hole(&block->handle);
        free(block);
        return status;
    }
    exports.file_size += size;
    *link = block;
    return NULL;
}

kl_status cpu_ipc_export(BackendDevice *device, const kl_memory_info *allocation, unsigned char out_raw[64]) {
    (void)device;
    if (!allocation->size)
        return status_new(KL_UNSUPPORTED,
                          "the CPU device can share only memory that Kernlet allocated: copy it with to_device first");
    pthread_rwlock_wrlock(&remap_lock);
    pthread_mutex_lock(&exports.lock);
    ExportedBlock **link = find_exported_block(allocation->address);
    kl_status status = *link ? NULL : export_block(allocation, link);
    if (*link) memcpy(out_raw, &(*link)->handle, sizeof(CpuIpcHandle));
    pthread_mutex_unlock(&exports.lock);
    pthread_rwlock_unlock(&remap_lock);
    return status;
}

kl_status cpu_ipc_open(BackendDevice *device, kl_memory_info *block, const unsigned char raw[64]) {
    (void)device;
    CpuIpcHandle handle;
    memcpy(&handle, raw, sizeof handle);
    if (handle.magic != RAW_HANDLE_MAGIC)
        return status_new(KL_INVALID_ARGUMENT, "this is not an IPC handle of a CPU device");
    if (handle.file.process_id == getpid())
        return status_new(KL_INVALID_STATE,
                          "an IPC handle cannot be opened in the process that made it: use the array itself");
    int descriptor;
    TRY(shared_file_open(&handle.file, &descriptor));
    struct stat file;
    bool is_in_file = fstat(descriptor, &file) == 0 && handle.offset <= (uint64_t)file.st_size &&
                      handle.size <= (uint64_t)file.st_size - handle.offset;
    void *address = is_in_file ? map_shared(NULL, descriptor, &handle) : MAP_FAILED;
    close(descriptor);
    if (address == MAP_FAILED)
        return status_new(KL_INVALID_ARGUMENT, "the IPC handle names no memory that can be mapped");
    block->address = address;
    block->size = handle.size;
    return NULL;
}

void cpu_ipc_close(BackendDevice *device, const kl_memory_info *block) {
    (void)device;
    munmap(block->address, block->size);
}
