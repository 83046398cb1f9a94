/* Detects data races and reads of uninitialised memory. The whole grid runs on one core.
 *
 * For each address, a shadow cell holds the last write and two reads. Two accesses race if one is a write, they are not
 * both atomic, and neither happens before the other. That order comes from a barrier of their warp, block, cluster or
 * grid; or from a fence in the first's block, followed by an atomic or a fence in the second's. A store of the value
 * that is already there is benign, and is ignored.
 *
 * New memory is filled with a poison pattern, which copies propagate. A read that finds the pattern is
 * uninitialised. */
#include "base/arena.h"
#include "runtime/hal/cpu/array_names.h"
#include "runtime/hal/cpu/block.h"

#include <stdlib.h>
#include <string.h>

/* POISON is a NaN as a float32, and repeated as a float64. */
enum { POISON = 0x7ff5c3d9, CELLS_PER_PAGE = 256, INITIAL_PAGE_CAPACITY = 1024 };

typedef uint64_t LogicalTime; /* A logical clock, unique to each access and barrier. Zero means never. */

typedef struct BlockFences { /* A block's last fence, and its last fence or atomic. It outlives the block. */
    uint64_t block, cluster; /* The linear index of the block, and of the first in its cluster. */
    LogicalTime fence_time, acquire_time;
} BlockFences;

typedef struct BlockClocks {
    BlockFences *fences;
    ArrayNames arrays;
    LogicalTime start_time, barrier_time, cluster_barrier_time;
    LogicalTime lane_clocks[][WARP_SIZE]; /* A vector clock for each thread: when it last synchronised with each lane of
                                             its warp. */
} BlockClocks;

typedef struct ShadowAccess {
    const BlockFences *block_fences;
    LogicalTime time;
    int line;
    short thread;
    bool is_atomic;
} ShadowAccess;

typedef struct ShadowCell {
    ShadowAccess write, reads[2];
} ShadowCell;

typedef struct ShadowPage {
    uintptr_t key; /* Zero if unused. */
    ShadowCell *cells;
} ShadowPage;

struct RaceDetector {
    Arena arena;
    kl_status status;
    bool is_disabled; /* After the first report, or a failed allocation. */
    LogicalTime now, grid_barrier_time;
    ShadowPage *pages; /* A hash table with linear probing. */
    size_t page_count, capacity;
};

void cpu_poison(void *address, size_t size) {
    const uint32_t pattern = POISON;
    unsigned char *bytes = address;
    for (size_t i = 0; i < size; i++) bytes[i] = ((const unsigned char *)&pattern)[(uintptr_t)(bytes + i) % 4];
}

/* For an element of under 4 bytes, tests the aligned word that contains it. */
static bool is_poisoned(const char *address) {
    uint32_t word;
    memcpy(&word, address - (uintptr_t)address % 4, sizeof word);
    return word == POISON;
}

/* ---- Memory ---- */

typedef struct ShadowAllocation {
    Arena *arena;
    size_t size;
    void *memory;
} ShadowAllocation;

static void perform_allocation(void *context) {
    ShadowAllocation *request = context;
    request->memory = arena_alloc(request->arena, request->size);
}

static void *try_allocate(RaceDetector *detector, size_t size) {
    ShadowAllocation request = {&detector->arena, size};
    if (!detector->status) detector->status = arena_try(&detector->arena, perform_allocation, &request);
    detector->is_disabled |= !request.memory;
    return request.memory;
}

static ShadowPage *find_page(ShadowPage *pages, size_t capacity, uintptr_t key) {
    size_t index = key * 0x9e3779b97f4a7c15 >> 32;
    while (pages[index &= capacity - 1].key && pages[index].key != key) index++;
    return &pages[index];
}

static bool grow_page_table(RaceDetector *detector) {
    size_t capacity = detector->capacity ? 2 * detector->capacity : INITIAL_PAGE_CAPACITY;
    ShadowPage *pages = try_allocate(detector, capacity * sizeof(ShadowPage));
    if (!pages) return false;
    for (size_t i = 0; i < detector->capacity; i++)
        if (detector->pages[i].key) *find_page(pages, capacity, detector->pages[i].key) = detector->pages[i];
    detector->pages = pages;
    detector->capacity = capacity;
    return true;
}

/* Each access `size` has separate cells, so that an array needs only one cell for each element. */
static ShadowCell *get_shadow_cell(RaceDetector *detector, const char *address, int size) {
    if (2 * detector->page_count >= detector->capacity && !grow_page_table(detector)) return NULL;
    uintptr_t element = (uintptr_t)address >> __builtin_ctz((unsigned)size);
    uintptr_t key = element / CELLS_PER_PAGE * 16 + (uintptr_t)size;
    ShadowPage *page = find_page(detector->pages, detector->capacity, key);
    if (!page->key) {
        *page = (ShadowPage){key, try_allocate(detector, CELLS_PER_PAGE * sizeof(ShadowCell))};
        detector->page_count++;
    }
    return page->cells ? &page->cells[element % CELLS_PER_PAGE] : NULL;
}

/* ---- Happens-before order ---- */

void race_detector_sync_lanes(CpuBlock *block, int first_thread, uint32_t lanes) {
    if (!block->clocks) return;
    LogicalTime(*lane_clocks)[WARP_SIZE] = block->clocks->lane_clocks + first_thread, merged[WARP_SIZE] = {0},
    now = ++block->race_detector->now;
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        if (!(lanes >> lane & 1)) continue;
        lane_clocks[lane][lane] = now;
        for (int other = 0; other < WARP_SIZE; other++)
            if (lane_clocks[lane][other] > merged[other]) merged[other] = lane_clocks[lane][other];
    }
    for (int lane = 0; lane < WARP_SIZE; lane++)
        if (lanes >> lane & 1) memcpy(lane_clocks[lane], merged, sizeof merged);
}

void race_detector_sync_block(CpuBlock *block) {
    if (block->clocks) block->clocks->barrier_time = ++block->race_detector->now;
}

void race_detector_sync_cluster(CpuBlock *first) {
    EACH_CLUSTER_BLOCK (block, first)
        if (block->clocks) block->clocks->cluster_barrier_time = ++block->race_detector->now;
}

void race_detector_sync_grid(RaceDetector *detector) { detector->grid_barrier_time = ++detector->now; }

static bool happens_before(const CpuBlock *block, const ShadowAccess *earlier, int thread) {
    const BlockClocks *clocks = block->clocks;
    LogicalTime time = earlier->time;
    if (time <= block->race_detector->grid_barrier_time) return true;
    if (earlier->block_fences->fence_time > time && clocks->fences->acquire_time > time) return true;
    if (time < clocks->cluster_barrier_time && earlier->block_fences->cluster == clocks->fences->cluster) return true;
    if (earlier->block_fences != clocks->fences) return false;
    if (earlier->thread == thread || time < clocks->barrier_time) return true;
    return earlier->thread / WARP_SIZE == thread / WARP_SIZE &&
           time < clocks->lane_clocks[thread][earlier->thread % WARP_SIZE];
}

/* ---- Accesses ---- */

static bool is_within(const char *address, const void *start, const void *end) {
    return (uintptr_t)address >= (uintptr_t)start && (uintptr_t)address < (uintptr_t)end;
}

/* Whether `address` is thread-private: in the block's frame, or on the stack above this call. */
static bool is_thread_private(const CpuBlock *block, const char *address) {
    return is_within(address, block->work.shared + block->work.shared_size, (char *)block + block->memory_size) ||
           is_within(address, __builtin_frame_address(0), block->stack_top);
}

/* If `address` is in the shared memory of a block of the cluster, returns the same address in that of `block`.
 * Otherwise returns NULL. */
static const char *find_own_shared_address(const CpuBlock *block, const char *address) {
    EACH_CLUSTER_BLOCK (owner, block->cluster_first)
        if (is_within(address, owner, owner->work.frame)) return (const char *)block + (address - (char *)owner);
    return NULL;
}

typedef struct AccessedElement {
    const char *address;
    int size;
} AccessedElement;

/* The site's values are the element's name, and then, for a race, the line, thread and block of `earlier`. */
static void report_access(CpuBlock *block, AccessedElement element, int thread, int site, const ShadowAccess *earlier) {
    enum { LINE = KL_TEXT_VALUE_COUNT, THREAD = LINE + 1, BLOCK = THREAD + 3, COUNT = BLOCK + 3 };
    long long values[COUNT] = {0};
    format_element_name(block->clocks->arrays, element.address, element.size, (char *)values, LINE * sizeof *values);
    if (earlier) {
        unsigned block_index[3], thread_index[3];
        delinearise_index(earlier->block_fences->block, block->work.grid, block_index);
        delinearise_index((uint64_t)earlier->thread, block->work.block, thread_index);
        values[LINE] = earlier->line;
        for (int axis = 0; axis < 3; axis++) {
            values[THREAD + axis] = thread_index[axis];
            values[BLOCK + axis] = block_index[axis];
        }
    }
    block->race_detector->is_disabled = true;
    cpu_raise_values(&block->work, thread, site, COUNT, values);
}

static void check_for_race(CpuBlock *block, AccessedElement element, const ShadowAccess *earlier,
                           const ShadowAccess *access, int site) {
    if (block->race_detector->is_disabled || (earlier->is_atomic && access->is_atomic) ||
        happens_before(block, earlier, access->thread))
        return;
    report_access(block, element, access->thread, site, earlier);
}

static void record_access(CpuBlock *block, AccessedElement element, ShadowCell *cell, const ShadowAccess *access,
                          bool is_write, int first_site) {
    check_for_race(block, element, &cell->write, access, first_site + KL_SITE_RACE_WITH_WRITE);
    if (!is_write) {
        /* Keep `reads[0]` if it is unordered with this read, since it may still race with a later write. */
        cell->reads[!happens_before(block, &cell->reads[0], access->thread)] = *access;
        return;
    }
    for (int i = 0; i < COUNT_OF(cell->reads); i++)
        check_for_race(block, element, &cell->reads[i], access, first_site + KL_SITE_RACE_WITH_READ);
    cell->write = *access;
}

static void handle_access(kl_cpu_work *work, int thread, int kind, char *address, int size, unsigned long long bits,
                          int line, int first_site) {
    CpuBlock *block = (CpuBlock *)work;
    RaceDetector *detector = block->race_detector;
    if (detector->is_disabled) return;
    BlockFences *fences = block->clocks->fences;
    ShadowAccess access = {fences, ++detector->now, line, (short)thread,
                           kind == KL_ACCESS_ATOMIC || kind == KL_ACCESS_ATOMIC_LOAD};
    if (kind == KL_ACCESS_NEW_LOCAL) cpu_poison(address, (size_t)size);
    if (kind == KL_ACCESS_FENCE) fences->fence_time = access.time;
    if (kind == KL_ACCESS_FENCE || kind == KL_ACCESS_ATOMIC) fences->acquire_time = access.time;
    if (kind >= KL_ACCESS_FENCE || (kind == KL_ACCESS_STORE && !memcmp(address, &bits, (size_t)size))) return;

    ShadowCell *cell = is_thread_private(block, address) ? NULL : get_shadow_cell(detector, address, size);
    /* A later block reuses the same shared memory, so discard accesses from before this block started. */
    const char *own_address = find_own_shared_address(block, address);
    if (cell && own_address) {
        if (cell->write.time < block->clocks->start_time) cell->write = (ShadowAccess){0};
        for (int i = 0; i < COUNT_OF(cell->reads); i++)
            if (cell->reads[i].time < block->clocks->start_time) cell->reads[i] = (ShadowAccess){0};
    }
    AccessedElement element = {own_address ? own_address : address, size};
    if (kind != KL_ACCESS_STORE && is_poisoned(address) && !(cell && cell->write.time))
        report_access(block, element, thread, first_site + KL_SITE_UNINITIALISED_READ, NULL);
    if (cell)
        record_access(block, element, cell, &access, kind == KL_ACCESS_STORE || kind == KL_ACCESS_ATOMIC, first_site);
}

static void declare_array(kl_cpu_work *work, int thread, const char *name, char *address, long long item_size, int ndim,
                          ...) {
    CpuBlock *block = (CpuBlock *)work;
    if (thread || block->race_detector->is_disabled) return;
    va_list layout;
    va_start(layout, ndim);
    if (!add_array_name(&block->clocks->arrays, name, address, item_size, ndim, layout)) {
        block->race_detector->is_disabled = true;
        block->race_detector->status = status_no_memory();
    }
    va_end(layout);
}

/* ---- Setup and teardown ---- */

RaceDetector *race_detector_create(void) { return calloc(1, sizeof(RaceDetector)); }

kl_status race_detector_destroy(RaceDetector *detector) {
    kl_status status = detector->status;
    arena_free(&detector->arena);
    free(detector);
    return status;
}

void race_detector_begin_block(CpuBlock *block) {
    RaceDetector *detector = block->race_detector;
    kl_cpu_work *work = &block->work;
    work->report_access = handle_access;
    work->declare_array = declare_array;
    cpu_poison(work->static_shared, (size_t)(work->shared + work->shared_size - work->static_shared));
    BlockFences *fences = try_allocate(detector, sizeof *fences);
    block->clocks = calloc(1, sizeof(BlockClocks) + (size_t)block->thread_count * sizeof block->clocks->lane_clocks[0]);
    if (!fences || !block->clocks) {
        detector->is_disabled = true;
        if (!detector->status) detector->status = status_no_memory();
        return;
    }
    fences->block = block->linear_index;
    fences->cluster = block->cluster_first->linear_index;
    block->clocks->fences = fences;
    block->clocks->start_time = ++detector->now;
}

void race_detector_end_block(CpuBlock *block) {
    if (block->clocks) free_array_names(block->clocks->arrays);
    free(block->clocks);
    block->clocks = NULL;
}
