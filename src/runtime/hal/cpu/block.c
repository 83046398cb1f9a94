/* Schedules the threads of a block, and implements its barriers and warp collectives.
 *
 * A thread's state is the index of its next barrier region (a kl_cpu_region). The lowest region that any thread is
 * ready for runs next, so divergent threads reconverge as they do on a GPU. Barriers and collectives complete only when
 * no thread is ready. As on a GPU, no thread waits for one that has exited, and any barrier of the block matches any
 * other. */
#include "runtime/hal/cpu/block.h"

/* After this many rounds with the same number of spinning threads, they are assumed to wait for another block. */
enum { MAX_IDLE_ROUNDS = 128 };

static const kl_cpu_region *get_region(const CpuBlock *block, int state) {
    return &block->launch->kernel->plan->regions[state & ~KL_WAITING];
}

/* Returns KL_SYNC_NONE for a thread that has exited or is ready. */
static kl_sync_kind get_wait_kind(const CpuBlock *block, int thread) {
    int state = block->work.frame->state[thread];
    return state == KL_EXITED || state < KL_WAITING ? KL_SYNC_NONE : (kl_sync_kind)get_region(block, state)->sync_kind;
}

static bool is_barrier(kl_sync_kind wait) { return wait >= KL_SYNC_BARRIER && wait <= KL_SYNC_BARRIER_OR; }

/* ---- Scans of all states. The frame is padded with exited threads, so that these can use whole vectors. ---- */

typedef int StateVector __attribute__((vector_size(16)));
enum { STATES_PER_VECTOR = sizeof(StateVector) / sizeof(int) };

typedef struct StateSummary {
    int min_state;
    bool is_uniform; /* All threads that have not exited are in `min_state`. */
} StateSummary;

static StateSummary summarise_states(const CpuBlock *block) {
    const int *states = block->work.frame->state;
    int first_live = 0;
    while (first_live < block->thread_count - 1 && states[first_live] == KL_EXITED) first_live++;
    StateVector mismatches = {0};
    for (int i = 0; i < block->thread_count; i += STATES_PER_VECTOR) {
        StateVector vector = *(const StateVector *)(states + i);
        mismatches |= (vector != states[first_live]) & (vector != KL_EXITED);
    }
    StateSummary summary = {states[first_live], !(mismatches[0] | mismatches[1] | mismatches[2] | mismatches[3])};
    for (int i = first_live; !summary.is_uniform && i < block->thread_count; i++)
        summary.min_state = states[i] < summary.min_state ? states[i] : summary.min_state;
    return summary;
}

static void unblock_all_threads(CpuBlock *block) {
    for (int i = 0; i < block->thread_count; i += STATES_PER_VECTOR) {
        StateVector *vector = (StateVector *)(block->work.frame->state + i);
        *vector &= ~KL_WAITING | (*vector == KL_EXITED);
    }
}

/* ---- Warps ---- */

#define EACH_LANE(lane, lanes) \
    for (uint32_t lane##_rest = (lanes), lane; lane##_rest && (lane = (uint32_t)__builtin_ctz(lane##_rest), true); \
         lane##_rest &= lane##_rest - 1)

static uint32_t find_lanes_with_value(const uint64_t *values, uint32_t lanes, uint64_t value) {
    uint32_t matching_lanes = 0;
    EACH_LANE(lane, lanes) matching_lanes |= (uint32_t)(values[lane] == value) << lane;
    return matching_lanes;
}

/* Returns the lane whose value a shuffle reads: `lane` itself if the source is outside the warp. */
static uint32_t get_source_lane(kl_sync_kind wait, uint32_t lane, uint32_t operand) {
    operand %= WARP_SIZE;
    uint32_t source = wait == KL_SYNC_SHUFFLE        ? operand
                      : wait == KL_SYNC_SHUFFLE_UP   ? lane - operand
                      : wait == KL_SYNC_SHUFFLE_DOWN ? lane + operand
                                                     : lane ^ operand;
    return source < WARP_SIZE ? source : lane;
}

/* The result of a collective that gives all of `lanes` the same value. */
static uint32_t compute_uniform_result(kl_sync_kind wait, const uint64_t *values, uint32_t lanes) {
    if (wait < KL_SYNC_ALL) return lanes;
    if (wait == KL_SYNC_MATCH_ALL)
        return find_lanes_with_value(values, lanes, values[__builtin_ctz(lanes)]) == lanes ? lanes : 0;
    uint32_t true_lanes = find_lanes_with_value(values, lanes, 1);
    return wait == KL_SYNC_BALLOT ? true_lanes
           : wait == KL_SYNC_ALL  ? true_lanes == lanes
           : wait == KL_SYNC_ANY  ? true_lanes != 0
                                  : true_lanes == lanes || !true_lanes;
}

static void complete_warp_operation(CpuBlock *block, int first_thread, kl_sync_kind wait, uint32_t lanes) {
    kl_cpu_frame *frame = block->work.frame;
    unsigned long long *results = frame->value + first_thread;
    uint64_t values[WARP_SIZE];
    __builtin_memcpy(values, results, sizeof values);
    if (wait >= KL_SYNC_SHUFFLE) {
        EACH_LANE(lane, lanes) {
            uint32_t source = get_source_lane(wait, lane, frame->lane[first_thread + (int)lane]);
            results[lane] = lanes >> source & 1 ? values[source] : 0; /* A GPU leaves an inactive source undefined. */
        }
    } else if (wait == KL_SYNC_MATCH_ANY) {
        EACH_LANE(lane, lanes) results[lane] = find_lanes_with_value(values, lanes, values[lane]);
    } else {
        uint32_t result = compute_uniform_result(wait, values, lanes);
        EACH_LANE(lane, lanes) results[lane] = result;
    }
    EACH_LANE(lane, lanes) frame->state[first_thread + (int)lane] &= ~KL_WAITING;
    if (block->race_detector && wait != KL_SYNC_ACTIVE_MASK) race_detector_sync_lanes(block, first_thread, lanes);
}

static uint32_t get_live_lanes(const CpuBlock *block, int first_thread) {
    uint32_t live = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++)
        live |= (uint32_t)(block->work.frame->state[first_thread + lane] != KL_EXITED) << lane;
    return live;
}

/* Returns the lanes in the mask of `thread` that have not reached the same collective with the same mask. */
static uint32_t find_missing_lanes(const CpuBlock *block, int thread, uint32_t live) {
    const kl_cpu_frame *frame = block->work.frame;
    int first_thread = thread - thread % WARP_SIZE;
    uint32_t mask = frame->mask[thread] & live, missing = 0;
    EACH_LANE(lane, mask) {
        int other = first_thread + (int)lane;
        bool has_arrived =
            frame->state[other] == frame->state[thread] || get_wait_kind(block, other) == get_wait_kind(block, thread);
        missing |= (uint32_t)(!has_arrived || (frame->mask[other] & live) != mask) << lane;
    }
    return missing;
}

/* Completes activemask() for the `requesting_lanes` that are at the earliest call site. Those go first so that they can
 * reconverge with the others. */
static bool complete_active_mask(CpuBlock *block, int first_thread, uint32_t requesting_lanes) {
    const int *states = block->work.frame->state + first_thread;
    int min_state = KL_EXITED;
    uint32_t lanes = 0;
    EACH_LANE(lane, requesting_lanes) min_state = states[lane] < min_state ? states[lane] : min_state;
    EACH_LANE(lane, requesting_lanes) lanes |= (uint32_t)(states[lane] == min_state) << lane;
    if (lanes) complete_warp_operation(block, first_thread, KL_SYNC_ACTIVE_MASK, lanes);
    return lanes;
}

/* Returns whether any lane became ready. */
static bool advance_warp(CpuBlock *block, int first_thread) {
    uint32_t live = get_live_lanes(block, first_thread), requesting_lanes = 0;
    bool has_progressed = false;
    for (uint32_t remaining_lanes = live; remaining_lanes; remaining_lanes &= remaining_lanes - 1) {
        int lane = __builtin_ctz(remaining_lanes), thread = first_thread + lane;
        kl_sync_kind wait = get_wait_kind(block, thread);
        requesting_lanes |= (uint32_t)(wait == KL_SYNC_ACTIVE_MASK) << lane;
        if (wait < KL_SYNC_WARP || find_missing_lanes(block, thread, live)) continue;
        uint32_t lanes = (block->work.frame->mask[thread] & live) | 1u << lane;
        complete_warp_operation(block, first_thread, wait, lanes);
        remaining_lanes = (remaining_lanes & ~lanes) | 1u << lane;
        has_progressed = true;
    }
    return has_progressed || complete_active_mask(block, first_thread, requesting_lanes);
}

/* ---- Barriers ---- */

static void complete_barrier(CpuBlock *block, bool may_vote) {
    kl_cpu_frame *frame = block->work.frame;
    unsigned voter_count = 0, true_count = 0;
    for (int thread = 0; may_vote && thread < block->thread_count; thread++) {
        if (get_wait_kind(block, thread) <= KL_SYNC_BARRIER) continue;
        voter_count++;
        true_count += frame->value[thread] != 0;
    }
    for (int thread = 0; voter_count && thread < block->thread_count; thread++) {
        kl_sync_kind wait = get_wait_kind(block, thread);
        frame->value[thread] = wait == KL_SYNC_BARRIER_COUNT ? true_count
                               : wait == KL_SYNC_BARRIER_AND ? true_count == voter_count
                                                             : true_count != 0;
    }
    unblock_all_threads(block);
    if (block->race_detector) race_detector_sync_block(block);
}

void block_pass_grid_barrier(CpuBlock *block) { unblock_all_threads(block); }

/* ---- When no thread is ready ---- */

typedef struct WaitCounts { /* By wait class: the number of threads, and the lowest thread index. */
    int count[KL_SYNC_KIND_COUNT], first[KL_SYNC_KIND_COUNT], total;
} WaitCounts;

static kl_sync_kind get_wait_class(kl_sync_kind wait) {
    return is_barrier(wait) ? KL_SYNC_BARRIER : wait >= KL_SYNC_ACTIVE_MASK ? KL_SYNC_WARP : wait;
}

static WaitCounts count_waiting_threads(const CpuBlock *block) {
    WaitCounts waiting = {0};
    for (int thread = block->thread_count - 1; thread >= 0; thread--) {
        kl_sync_kind wait_class = get_wait_class(get_wait_kind(block, thread));
        waiting.count[wait_class]++;
        waiting.first[wait_class] = thread;
        waiting.total += wait_class != KL_SYNC_NONE;
    }
    return waiting;
}

static bool advance_warps(CpuBlock *block) {
    bool has_progressed = false;
    for (int first_thread = 0; first_thread < block->thread_count; first_thread += WARP_SIZE)
        has_progressed |= advance_warp(block, first_thread);
    return has_progressed;
}

static void unblock_spinning_threads(CpuBlock *block) {
    for (int thread = 0; thread < block->thread_count; thread++)
        if (get_wait_kind(block, thread) == KL_SYNC_YIELD) block->work.frame->state[thread] &= ~KL_WAITING;
}

static void report_deadlock(CpuBlock *block, const WaitCounts *waiting) {
    int thread = waiting->first[KL_SYNC_BARRIER], missing_thread = waiting->first[KL_SYNC_GRID];
    if (waiting->count[KL_SYNC_WARP]) {
        thread = waiting->first[KL_SYNC_WARP];
        int first_thread = thread - thread % WARP_SIZE;
        missing_thread =
            first_thread + __builtin_ctz(find_missing_lanes(block, thread, get_live_lanes(block, first_thread)));
    }
    int site = get_region(block, block->work.frame->state[thread])->deadlock_site;
    block->work.raise(&block->work, thread, site, 1, (long long)missing_thread);
}

/* A region stores the next one's index, unless its threads exit. */
static void run_uniform_regions(CpuBlock *block) {
    const kl_cpu_region *regions = block->launch->kernel->plan->regions;
    int *state = block->work.frame->state;
    while (*state != KL_EXITED && !block->has_raised && !*block->work.stop) {
        const kl_cpu_region *region = &regions[*state];
        *state = KL_EXITED;
        region->run(block->launch->parameters, &block->work);
    }
}

void block_start(CpuBlock *block) {
    const CpuLaunch *launch = block->launch;
    block->has_raised = false;
    if (launch->kernel->plan->traits & KL_UNIFORM_BARRIERS) block->work.frame->state[0] = KL_EXITED;
    launch->kernel->run(launch->parameters, &block->work);
}

BlockOutcome block_advance(CpuBlock *block) {
    if (block->launch->kernel->plan->traits & KL_UNIFORM_BARRIERS) {
        run_uniform_regions(block);
        return BLOCK_EXITED;
    }
    int spinning_count = 0, idle_rounds = 0;
    while (!*block->work.stop) {
        StateSummary summary = summarise_states(block);
        if (summary.min_state == KL_EXITED) break;
        const kl_cpu_region *region = get_region(block, summary.min_state);
        if (summary.min_state >= KL_WAITING && summary.is_uniform && is_barrier((kl_sync_kind)region->sync_kind)) {
            complete_barrier(block, region->sync_kind != KL_SYNC_BARRIER);
            summary.min_state &= ~KL_WAITING;
        }
        if (summary.min_state < KL_WAITING) {
            region->run(block->launch->parameters, &block->work);
            continue;
        }
        if (summary.is_uniform && region->sync_kind >= KL_SYNC_ACTIVE_MASK && advance_warps(block)) continue;

        WaitCounts waiting = count_waiting_threads(block);
        bool has_progressed = waiting.count[KL_SYNC_WARP] && advance_warps(block);
        if (waiting.count[KL_SYNC_YIELD]) {
            unblock_spinning_threads(block);
            idle_rounds = waiting.count[KL_SYNC_YIELD] == spinning_count ? idle_rounds + 1 : 0;
            spinning_count = waiting.count[KL_SYNC_YIELD];
            if (idle_rounds == MAX_IDLE_ROUNDS) return BLOCK_SPINNING;
        } else if (waiting.count[KL_SYNC_BARRIER] == waiting.total) {
            complete_barrier(block, true);
        } else if (waiting.count[KL_SYNC_GRID] == waiting.total) {
            return BLOCK_AT_GRID_BARRIER;
        } else if (!has_progressed) {
            report_deadlock(block, &waiting);
            break;
        }
    }
    return BLOCK_EXITED;
}
