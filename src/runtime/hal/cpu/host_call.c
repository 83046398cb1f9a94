/* Calls a host function, and runs its prange loops in parallel. */
#include "runtime/hal/cpu/block.h"
#include "system/process.h"
#include "system/thread_pool.h"

#include <pthread.h>
#include <time.h>

typedef struct HostCall { /* The `stop` of every thread's kl_cpu_work points here. */
    atomic_bool is_interrupted;
    int64_t last_poll_time; /* In milliseconds; 0 before the first poll. */
} HostCall;

static HostCall *get_host_call(const kl_cpu_work *work) { return (HostCall *)work->stop; }

static int poll_on_worker(kl_cpu_work *work) {
    work->poll_budget = KL_POLL_BUDGET;
    return get_host_call(work)->is_interrupted;
}

/* `interrupt_check` may wait for the GIL, so it is called at intervals, and never in a short call. */
static int poll_on_caller(kl_cpu_work *work) {
    enum { INTERVAL_MILLISECONDS = 100 };
    HostCall *call = get_host_call(work);
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (!call->last_poll_time) call->last_poll_time = now;
    bool (*check)(void) = interrupt_check;
    if (check && !call->is_interrupted && now - call->last_poll_time >= INTERVAL_MILLISECONDS) {
        call->last_poll_time = now;
        call->is_interrupted = check();
    }
    return poll_on_worker(work);
}

typedef struct ParallelForCall {
    pthread_t caller_thread;
    const CpuBlock *caller;
    CpuFunction run;
    uint64_t trip_count, chunk_count;
    char *frame;
    unsigned long long *results;
    size_t result_count;
    atomic_uint_fast64_t next_chunk;
    atomic_bool has_stopped;
} ParallelForCall;

static void run_chunks(void *context) {
    ParallelForCall *loop = context;
    CpuBlock block = *loop->caller;
    block.work.stack_limit = cpu_get_stack_limit();
    block.work.frame = (kl_cpu_frame *)loop->frame;
    if (!pthread_equal(pthread_self(), loop->caller_thread)) block.work.poll = poll_on_worker;
    uint64_t chunk_size = loop->trip_count / loop->chunk_count, remainder = loop->trip_count % loop->chunk_count;
    for (uint64_t chunk; !loop->has_stopped && (chunk = loop->next_chunk++) < loop->chunk_count;) {
        block.work.chunk_start = chunk * chunk_size + (chunk < remainder ? chunk : remainder);
        block.work.chunk_end = block.work.chunk_start + chunk_size + (chunk < remainder);
        block.work.results = loop->results + chunk * loop->result_count;
        loop->run(block.launch->parameters, &block.work);
        if (block.has_raised || *block.work.stop) loop->has_stopped = true;
    }
}

/* The chunks depend only on `trip_count`, so a floating-point reduction gives the same bits on any number of cores. */
static long long run_parallel_for(kl_cpu_work *work, long long region_index, unsigned long long trip_count, char *frame,
                                  char *results, long long result_count) {
    if (!trip_count) return 0;
    const CpuBlock *caller = (const CpuBlock *)work;
    ParallelForCall loop = {pthread_self(),
                            caller,
                            caller->launch->kernel->plan->regions[region_index].run,
                            trip_count,
                            trip_count < KL_MAX_CHUNKS ? trip_count : KL_MAX_CHUNKS,
                            frame,
                            (unsigned long long *)results,
                            (size_t)result_count};
    thread_pool_run((int)loop.chunk_count - 1, run_chunks, &loop);
    return loop.has_stopped ? -1 : (long long)loop.chunk_count;
}

kl_status cpu_call_host_function(const CpuKernel *function, const void *parameters, uint64_t *out_results) {
    HostCall call = {0};
    CpuBlock block = {
        .work = {{1, 1, 1},
                 {1, 1, 1},
                 .stop = (const unsigned char *)&call,
                 .stack_limit = cpu_get_stack_limit(),
                 .raise = cpu_raise,
                 .parallel_for = run_parallel_for,
                 .poll_budget = KL_POLL_BUDGET,
                 .poll = poll_on_caller,
                 .loop_size = {1, 1, 1}},
        .launch = &(CpuLaunch){function, parameters},
    };
    block.work.results = (unsigned long long *)out_results;
    function->run(parameters, &block.work);
    return call.is_interrupted ? status_new(KL_INTERRUPTED, "interrupted") : NULL;
}
