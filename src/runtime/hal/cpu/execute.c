/* Distributes a grid's blocks over the cores.
 *
 * A worker takes a chunk of blocks, and runs each to completion in the same memory. A block that must wait for others,
 * at a grid barrier or in a spin loop, keeps its memory and is suspended. The launch repeats in rounds until no block
 * is suspended. For a kernel that uses clusters, a whole cluster takes the role of a block. */
#include "base/arena.h"
#include "runtime/hal/cpu/block.h"
#include "system/settings.h"
#include "system/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 256,
    STACK_RESERVE = 1 << 20,        /* For the innermost call's local arrays, and the C library. */
    SMALL_GRID_THREADS = 1 << 13,   /* Without loops, this many threads finish before another core could wake. */
    CHUNKS_PER_WORKER = 8,          /* Balances the load when blocks take different times. */
    MAX_SPINNING_THREADS = 1 << 18, /* About a large GPU's resident threads. Beyond it, no new block starts. */
};

typedef struct GridExecution {
    const CpuLaunch *launch;
    uint64_t block_count; /* Or the number of clusters. */
    unsigned cluster[3];  /* All 1 unless the kernel uses clusters. */
    int thread_count, cluster_block_count, worker_count;
    RaceDetector *race_detector;
    atomic_uint_fast64_t next_block;
    atomic_bool is_out_of_memory, has_raised;
    pthread_mutex_t lock; /* Guards the three lists. */
    CpuBlock *resumed_blocks, *spinning_blocks, *barrier_blocks;
    atomic_int spinning_count;
} GridExecution;

/* ---- Services for generated code ---- */

void delinearise_index(uint64_t linear_index, const unsigned size[3], unsigned out_index[3]) {
    out_index[0] = (unsigned)(linear_index % size[0]);
    out_index[1] = (unsigned)(linear_index / size[0] % size[1]);
    out_index[2] = (unsigned)(linear_index / size[0] / size[1]);
}

void cpu_raise_values(kl_cpu_work *work, int thread, int site, int count, const long long *values) {
    const kl_fault_port *port = ((const CpuBlock *)work)->launch->parameters;
    kl_fault *fault = port->fault;
    ((CpuBlock *)work)->has_raised = true;
    if (!__sync_bool_compare_and_swap(&fault->claimed, 0, 1)) return;
    fault->kernel = port->kernel;
    fault->site = (unsigned)site;
    memcpy(fault->block, work->block_index, sizeof fault->block);
    delinearise_index((uint64_t)thread, work->loop_size, fault->thread);
    for (int axis = 0; axis < 3; axis++) { /* In merged blocks, the index may lie beyond the first. */
        fault->block[axis] += fault->thread[axis] / work->block[axis];
        fault->thread[axis] %= work->block[axis];
    }
    fault->value_count = (unsigned)count;
    memcpy(fault->values, values, (size_t)count * sizeof *values);
    __atomic_store_n(&fault->written, 1, __ATOMIC_RELEASE);
}

void cpu_raise(kl_cpu_work *work, int thread, int site, int count, ...) {
    long long values[COUNT_OF((kl_fault){0}.values)];
    if (count > COUNT_OF(values)) count = COUNT_OF(values);
    va_list arguments;
    va_start(arguments, count);
    for (int i = 0; i < count; i++) values[i] = va_arg(arguments, long long);
    va_end(arguments);
    cpu_raise_values(work, thread, site, count, values);
}

const char *cpu_get_stack_limit(void) {
    static _Thread_local const char *limit;
    pthread_attr_t attributes;
    if (limit || pthread_getattr_np(pthread_self(), &attributes)) return limit;
    void *stack_base;
    size_t size;
    pthread_attr_getstack(&attributes, &stack_base, &size);
    pthread_attr_destroy(&attributes);
    return limit = (char *)stack_base + (size / 4 < STACK_RESERVE ? size / 4 : STACK_RESERVE);
}

/* ---- Blocks ---- */

/* Merging an element costs about as much as an atomic. Each thread is assumed to make one, or several in a loop. */
static uint64_t get_max_private_item_count(const GridExecution *execution) {
    enum { ASSUMED_TRIP_COUNT = 8 };
    unsigned traits = execution->launch->kernel->plan->traits;
    if (traits & KL_MAY_SPIN) return 0; /* A suspended block would keep its copy. */
    uint64_t block_count = execution->block_count < UINT32_MAX ? execution->block_count : UINT32_MAX;
    uint64_t atomic_count =
        block_count * (unsigned)execution->thread_count * (traits & KL_HAS_LOOPS ? ASSUMED_TRIP_COUNT : 1);
    return atomic_count / (unsigned)execution->worker_count / 2;
}

/* One allocation holds the struct, static and dynamic shared memory, the threads' local arrays, and the frame; and the
 * same for each further block of the cluster. */
static CpuBlock *create_block(const GridExecution *execution) {
    const CpuLaunch *launch = execution->launch;
    const kl_cpu_plan *plan = launch->kernel->plan;
    size_t static_offset = align_up(sizeof(CpuBlock), ALIGNMENT);
    size_t dynamic_offset = align_up(static_offset + plan->shared_size, ALIGNMENT);
    size_t frame_offset = align_up(
        dynamic_offset + launch->shared_size + plan->per_thread_size * (size_t)execution->thread_count, ALIGNMENT);
    size_t size = align_up(frame_offset + plan->frame_size, ALIGNMENT);
    char *allocation = aligned_alloc(ALIGNMENT, size * (size_t)execution->cluster_block_count);
    for (int rank = 0; allocation && rank < execution->cluster_block_count; rank++) {
        char *memory = allocation + (size_t)rank * size;
        CpuBlock *block = (CpuBlock *)memory;
        *block = (CpuBlock){
            .work = {.shared_size = launch->shared_size,
                     .shared = memory + dynamic_offset,
                     .static_shared = memory + static_offset,
                     .frame = (kl_cpu_frame *)(memory + frame_offset),
                     .stop = (const volatile unsigned char *)launch->stop,
                     .raise = cpu_raise,
                     .privatise = cpu_privatise,
                     .cluster_rank = (unsigned)rank,
                     .block_stride = (long long)size},
            .launch = launch,
            .thread_count = execution->thread_count,
            .max_private_item_count = get_max_private_item_count(execution),
            .memory_size = size,
            .race_detector = execution->race_detector,
            .cluster_first = (CpuBlock *)allocation,
            .cluster_next = rank + 1 < execution->cluster_block_count ? (CpuBlock *)(memory + size) : NULL,
        };
        memcpy(block->work.grid, launch->grid, sizeof launch->grid);
        memcpy(block->work.block, launch->block, sizeof launch->block);
        memcpy(block->work.loop_size, launch->block, sizeof launch->block);
        memcpy(block->work.cluster, execution->cluster, sizeof execution->cluster);
        for (int thread = block->thread_count; plan->frame_size && thread % WARP_SIZE; thread++)
            block->work.frame->state[thread] = KL_EXITED;
    }
    return (CpuBlock *)allocation;
}

/* Accepts NULL. */
static void destroy_block(CpuBlock *first) {
    EACH_CLUSTER_BLOCK (block, first) merge_private_arrays(&block->work);
    free(first);
}

/* `stack_top` is the frame address of the worker's function that runs the block. */
static void set_block_stack(CpuBlock *first, const void *stack_top) {
    EACH_CLUSTER_BLOCK (block, first) {
        block->work.stack_limit = cpu_get_stack_limit();
        block->stack_top = stack_top;
    }
}

static void push_block(CpuBlock **list, CpuBlock *block) {
    block->next = *list;
    *list = block;
}

/* Returns false if `block` was suspended, and so no longer belongs to the caller. */
static bool run_block(GridExecution *execution, CpuBlock *block) {
    const kl_cpu_plan *plan = block->launch->kernel->plan;
    BlockOutcome outcome = plan->traits & KL_USES_CLUSTERS ? cluster_advance(block)
                           : plan->frame_size              ? block_advance(block)
                                                           : BLOCK_EXITED;
    EACH_CLUSTER_BLOCK (member, block)
        if (member->has_raised) execution->has_raised = true;
    /* A spinning block may be waiting for the thread that raised. */
    if (outcome == BLOCK_EXITED || (outcome == BLOCK_SPINNING && execution->has_raised)) {
        EACH_CLUSTER_BLOCK (member, block)
            if (member->race_detector) race_detector_end_block(member);
        return true;
    }
    pthread_mutex_lock(&execution->lock);
    push_block(outcome == BLOCK_SPINNING ? &execution->spinning_blocks : &execution->barrier_blocks, block);
    pthread_mutex_unlock(&execution->lock);
    if (outcome == BLOCK_SPINNING) {
        execution->spinning_count += execution->cluster_block_count;
        sched_yield();
    }
    return false;
}

/* `count` must not carry index[0] beyond size[0]. */
static void advance_index(unsigned index[3], const unsigned size[3], unsigned count) {
    for (int axis = 0; axis < 3 && (index[axis] += axis ? 1 : count) == size[axis]; axis++) index[axis] = 0;
}

/* The axes of the grid, from the one that varies fastest. */
static const int *get_axis_order(const kl_cpu_plan *plan) {
    static const int orders[][3] = {{0, 1, 2}, {1, 0, 2}, {2, 1, 0}};
    return orders[plan->traits & KL_Y_FIRST ? 1 : plan->traits & KL_Z_FIRST ? 2 : 0];
}

/* `width` is the block's size on the fastest axis. A frame has room for only one full block of threads. */
static unsigned get_max_merged_count(const GridExecution *execution, unsigned width) {
    const kl_cpu_plan *plan = execution->launch->kernel->plan;
    if (!(plan->traits & KL_MERGES_BLOCKS)) return 1;
    return plan->frame_size ? plan->max_merged_size / (unsigned)execution->thread_count
                            : (plan->max_merged_size + width - 1) / width;
}

/* Starts the blocks in [first, end). `block` is memory to reuse, or NULL. Returns memory that can be reused, or
 * NULL. */
static CpuBlock *start_blocks(GridExecution *execution, CpuBlock *block, uint64_t first, uint64_t end) {
    const CpuLaunch *launch = execution->launch;
    const char *stack_limit = cpu_get_stack_limit();
    const kl_cpu_plan *plan = launch->kernel->plan;
    const int *axes = get_axis_order(plan);
    unsigned index[3], size[3] = {launch->grid[axes[0]], launch->grid[axes[1]], launch->grid[axes[2]]};
    unsigned width = launch->block[axes[0]];
    unsigned max_merged_count = get_max_merged_count(execution, width);
    delinearise_index(first, size, index);
    for (uint64_t linear_index = first; linear_index < end && !*launch->stop;) {
        if (!block && !(block = create_block(execution))) {
            execution->is_out_of_memory = true;
            break;
        }
        block->linear_index = linear_index;
        block->work.stack_limit = stack_limit;
        block->stack_top = __builtin_frame_address(0);
        for (int i = 0; i < 3; i++) block->work.block_index[axes[i]] = index[i];
        unsigned merged_count = size[0] - index[0] < max_merged_count ? size[0] - index[0] : max_merged_count;
        if (merged_count > end - linear_index) merged_count = (unsigned)(end - linear_index);
        block->work.loop_size[axes[0]] = merged_count * width;
        linear_index += merged_count;
        advance_index(index, size, merged_count);
        if (block->race_detector) race_detector_begin_block(block);
        block_start(block);
        if (!run_block(execution, block)) block = NULL;
    }
    return block;
}

/* As start_blocks, for the clusters in [first, end). */
static CpuBlock *start_clusters(GridExecution *execution, CpuBlock *block, uint64_t first, uint64_t end) {
    for (uint64_t index = first; index < end && !*execution->launch->stop; index++) {
        if (!block && !(block = create_block(execution))) {
            execution->is_out_of_memory = true;
            break;
        }
        set_block_stack(block, __builtin_frame_address(0));
        cluster_start(block, index);
        if (!run_block(execution, block)) block = NULL;
    }
    return block;
}

/* ---- Workers ---- */

static CpuBlock *pop_resumed_block(GridExecution *execution) {
    pthread_mutex_lock(&execution->lock);
    CpuBlock *block = execution->resumed_blocks;
    if (block) execution->resumed_blocks = block->next;
    pthread_mutex_unlock(&execution->lock);
    return block;
}

/* Chunks shrink towards the end of the grid. Blocks that may spin start strictly in order, as programs expect of a
 * GPU. */
static uint64_t get_chunk_size(const GridExecution *execution) {
    uint64_t started_count = atomic_load_explicit(&execution->next_block, memory_order_relaxed);
    if (execution->launch->kernel->plan->traits & KL_MAY_SPIN || started_count >= execution->block_count) return 1;
    if (execution->worker_count == 1) return execution->block_count;
    return (execution->block_count - started_count) / ((uint64_t)execution->worker_count * CHUNKS_PER_WORKER) + 1;
}

static void run_worker(void *context) {
    GridExecution *execution = context;
    for (CpuBlock *block; execution->launch->kernel->plan->frame_size && (block = pop_resumed_block(execution));) {
        set_block_stack(block, __builtin_frame_address(0));
        if (run_block(execution, block)) destroy_block(block);
    }
    CpuBlock *reusable_block = NULL;
    while (execution->spinning_count < MAX_SPINNING_THREADS / (execution->thread_count + 3 * WARP_SIZE)) {
        uint64_t chunk_size = get_chunk_size(execution), first = atomic_fetch_add(&execution->next_block, chunk_size);
        if (first >= execution->block_count || *execution->launch->stop || execution->is_out_of_memory) break;
        uint64_t end = first + chunk_size < execution->block_count ? first + chunk_size : execution->block_count;
        bool uses_clusters = execution->launch->kernel->plan->traits & KL_USES_CLUSTERS;
        reusable_block = (uses_clusters ? start_clusters : start_blocks)(execution, reusable_block, first, end);
    }
    destroy_block(reusable_block);
}

/* Returns whether another round is needed. Suspended blocks resume in the order in which they were suspended. */
static bool prepare_round(GridExecution *execution) {
    bool is_aborted = *execution->launch->stop || execution->is_out_of_memory;
    bool have_all_started = is_aborted || execution->next_block >= execution->block_count;
    bool passes_barrier = have_all_started && !execution->spinning_blocks;
    CpuBlock **suspended = passes_barrier ? &execution->barrier_blocks : &execution->spinning_blocks;
    if (passes_barrier && execution->race_detector) race_detector_sync_grid(execution->race_detector);
    for (CpuBlock *block; (block = *suspended);) {
        *suspended = block->next;
        if (passes_barrier) block_pass_grid_barrier(block);
        if (is_aborted) block->work.stop = (const unsigned char *)"\1";
        push_block(&execution->resumed_blocks, block);
    }
    execution->spinning_count = 0;
    return execution->resumed_blocks || !have_all_started;
}

static int choose_worker_count(const GridExecution *execution) {
    unsigned traits = execution->launch->kernel->plan->traits;
    bool is_small =
        !(traits & KL_HAS_LOOPS) && execution->block_count <= SMALL_GRID_THREADS / (unsigned)execution->thread_count;
    if (is_small || traits & KL_CHECKS_RACES) return 1;
    return execution->block_count < (uint64_t)thread_pool_get_size() ? (int)execution->block_count
                                                                     : thread_pool_get_size();
}

kl_status cpu_execute_grid(const CpuLaunch *launch) {
    GridExecution execution = {
        .launch = launch,
        .block_count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
        .thread_count = (int)(launch->block[0] * launch->block[1] * launch->block[2]),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    bool has_clusters = launch->kernel->plan->traits & KL_USES_CLUSTERS && launch->cluster[0];
    for (int axis = 0; axis < 3; axis++) execution.cluster[axis] = has_clusters ? launch->cluster[axis] : 1;
    execution.cluster_block_count = (int)(execution.cluster[0] * execution.cluster[1] * execution.cluster[2]);
    if (has_clusters) execution.block_count /= (unsigned)execution.cluster_block_count;
    execution.worker_count = choose_worker_count(&execution);
    if (launch->kernel->plan->traits & KL_CHECKS_RACES && !(execution.race_detector = race_detector_create()))
        return status_no_memory();
    do {
        if (execution.worker_count > 1)
            thread_pool_run(execution.worker_count - 1, run_worker, &execution);
        else
            run_worker(&execution);
    } while (prepare_round(&execution));
    if (execution.race_detector) TRY(race_detector_destroy(execution.race_detector));
    return execution.is_out_of_memory ? status_no_memory() : NULL;
}

int cpu_get_vector_size(void) {
    int bits = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) bits = 256;
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq")) bits = 512;
#elif defined __aarch64__
    bits = 128; /* Every such processor has NEON. */
#endif
    int limit = (int)get_numeric_setting(NUMERIC_CPU_VECTOR_BITS, bits);
    while (bits > limit && bits) bits = bits > 128 ? bits / 2 : 0;
    return bits / 8;
}
