#include "compiler/targets/gpu/cost_model.h"

#include "compiler/program/guard_operands.h"
#include "compiler/targets/gpu/access_groups.h"
#include "compiler/targets/gpu/access_merging.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/staging.h"
#include "compiler/targets/gpu/tile_layout.h"

#include <math.h>
#include <stdlib.h>

enum { SCHEDULER_COUNT = 4, MAX_RESIDENT_WARPS = 64, MAX_RESIDENT_BLOCKS = 32 };
enum { REGISTER_FILE_SIZE = 65536, SHARED_MEMORY_SIZE = 200 << 10, BASE_REGISTERS = 22, MAX_REGISTERS = 232 };
enum { SCATTERED_STRIDE = 4096 };
enum { MAX_OFFSETS = 2048, MAX_CODE_SIZE = 6000, MAX_PATCH_LOCAL_BYTES = 128, MAX_STAGED_WORDS = 32 };
/* For each multiprocessor and cycle. */
#define MEMORY_BYTES_PER_CYCLE 13.0
#define L2_BYTES_PER_CYCLE 22.0
/* A load from the first-level cache takes this many cycles for each byte of a lane, or for each line of the warp. */
#define CACHE_CYCLES_PER_BYTE 0.45
#define CACHE_CYCLES_PER_LINE 2.0
/* The cost of storing part of a sector, as a multiple of a whole one's. */
#define PARTIAL_SECTOR_FACTOR 3.0
/* In cycles. */
#define MEMORY_LATENCY 900.0
#define CACHE_LATENCY 300.0
#define BARRIER_LATENCY 60.0
#define ARITHMETIC_LATENCY 5.0
#define BLOCK_LAUNCH_INTERVAL 1.1
#define PROLOGUE_INSTRUCTIONS 20.0
#define SMALL_BLOCK_PENALTY 0.03 /* It breaks ties. */

typedef struct WarpCost { /* Of one warp, over the whole kernel. */
    double instructions, wavefronts, l2_bytes, latency;
    double loaded_words; /* The most that a thread loads in one block. */
    double carried_words;
    double shared_size; /* Of a block, in bytes. */
    double code_size;   /* In issue slots. */
} WarpCost;

typedef struct CostEstimator {
    const ThreadMapping *mapping;
    int lane_counts[2];  /* The patches that a warp spans along the first two axes of the order, */
    int block_counts[2]; /* and those that a block spans. */
    int copy_count;
    /* For the current block. */
    bool is_divergent;
    int unroll_factor;
    double frequency, latency;
    WarpCost cost;
} CostEstimator;

static int count_copies(const ThreadMapping *mapping, unsigned mask) {
    int count = 1;
    for (int axis = 0; axis < AXIS_COUNT; axis++) count *= mask >> axis & 1 ? get_patch_extent(mapping, axis) : 1;
    return count;
}

/* ---- Accesses ---- */

typedef struct OffsetSet {
    int count;
    int64_t offsets[MAX_OFFSETS];
} OffsetSet;

static int compare_integers(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void remove_duplicates(OffsetSet *set) {
    qsort(set->offsets, (size_t)set->count, sizeof *set->offsets, compare_integers);
    int count = 0;
    for (int i = 0; i < set->count; i++)
        if (!count || set->offsets[i] != set->offsets[count - 1]) set->offsets[count++] = set->offsets[i];
    set->count = count;
}

/* Returns the number of times that the set stands for, which is 1 unless it would be too large. */
static int repeat_offsets(OffsetSet *set, int64_t stride, int repeat_count) {
    if (!stride || repeat_count == 1) return 1;
    if (set->count * repeat_count > MAX_OFFSETS) return repeat_count;
    for (int i = set->count; i < set->count * repeat_count; i++)
        set->offsets[i] = (int64_t)((uint64_t)set->offsets[i - set->count] + (uint64_t)stride);
    set->count *= repeat_count;
    remove_duplicates(set);
    return 1;
}

static double get_lane_stride(const CostEstimator *s, const AccessPattern *pattern, int position) {
    int axis = s->mapping->order[position];
    return pattern->scattered_mask >> axis & 1 ? SCATTERED_STRIDE
                                               : fabs((double)pattern->strides[axis]) * s->mapping->widths[axis];
}

/* The number of aligned units of `unit` bytes that a warp touches, if each lane accesses `size` bytes. */
static double count_units(const CostEstimator *s, const AccessPattern *pattern, int size, int unit) {
    double strides[] = {get_lane_stride(s, pattern, 0), get_lane_stride(s, pattern, 1)}, span = size, run_count = 1;
    for (int i = 0; i < 2; i++) {
        int position = i ^ (strides[1] < strides[0]);
        if (strides[position] >= span + unit)
            run_count *= s->lane_counts[position];
        else
            span += strides[position] * (s->lane_counts[position] - 1);
    }
    return fmin(WARP_SIZE, run_count * ceil(span / unit));
}

/* The fraction of a block's threads that load different bytes. The first-level cache serves the others. */
static double get_distinct_fraction(const CostEstimator *s, const AccessPattern *pattern) {
    double fraction = 1;
    for (int position = 0; position < 2; position++)
        if (!get_lane_stride(s, pattern, position)) fraction /= s->block_counts[position];
    return fraction;
}

typedef struct PatchAccesses { /* All that a hardware thread accesses for one pattern. */
    OffsetSet set;
    double multiplicity; /* The set stands for this many. */
    int alignment;
} PatchAccesses;

static void list_patch_accesses(const CostEstimator *s, const AccessPattern *pattern, PatchAccesses *out) {
    const ThreadMapping *mapping = s->mapping;
    out->set.count = 0;
    EACH (offset, pattern->offsets)
        if (out->set.count < MAX_OFFSETS) out->set.offsets[out->set.count++] = offset;
    remove_duplicates(&out->set);
    out->alignment =
        reduce_alignment(pattern->alignment, (int64_t)((uint64_t)pattern->loop_stride * (unsigned)s->unroll_factor));
    out->multiplicity = repeat_offsets(&out->set, pattern->loop_stride, s->unroll_factor);
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        bool is_separate = s->is_divergent || pattern->scattered_mask >> axis & 1;
        int64_t stride = pattern->strides[axis],
                run_stride = (int64_t)((uint64_t)stride * (unsigned)mapping->widths[axis]);
        out->alignment = reduce_alignment(out->alignment, is_separate ? stride : run_stride);
        if (is_separate) {
            out->multiplicity *= get_patch_extent(mapping, axis);
        } else {
            out->multiplicity *= repeat_offsets(&out->set, stride, mapping->widths[axis]);
            out->multiplicity *=
                repeat_offsets(&out->set, (int64_t)((uint64_t)run_stride * (uint64_t)get_patch_count(mapping, axis)),
                               mapping->groups[axis]);
        }
    }
}

/* The fraction of a patch's loads that the other rows of its block do not load too, as they do for a stencil. A block
 * that is a tile gains nothing measurable from them. */
static double get_unshared_fraction(const CostEstimator *s, const AccessPattern *pattern, const OffsetSet *patch) {
    int axis = s->mapping->order[1], row_count = s->block_counts[1];
    if (s->mapping->tile_width || pattern->offsets.count == 1 || !pattern->strides[axis] || s->is_divergent) return 1;
    OffsetSet rows = *patch;
    int64_t stride = (int64_t)((uint64_t)pattern->strides[axis] * (unsigned)s->mapping->widths[axis]);
    int multiplicity = repeat_offsets(&rows, stride, row_count);
    return (double)rows.count * multiplicity / patch->count / row_count;
}

static bool find_tile_shape(const CostEstimator *s, const AccessPattern *pattern, const PatchAccesses *accesses,
                            TileShape *out_shape) {
    if (!s->mapping->is_staged || s->is_divergent || pattern->scattered_mask || accesses->multiplicity > 1)
        return false;
    *out_shape = (TileShape){pattern->element_size, accesses->alignment};
    for (int position = 0; position < 2; position++)
        for (int step = 1; step < s->block_counts[position]; step *= 2)
            out_shape->thread_strides[out_shape->thread_bit_count++] =
                (int64_t)fmin(get_lane_stride(s, pattern, position), INT32_MAX) * step;
    return find_access_strides(out_shape, accesses->set.offsets, accesses->set.count) &&
           benefits_from_staging(out_shape, pattern->is_store, s->frequency > 1);
}

/* The cost of copying a tile between global and shared memory. */
static void add_copy_cost(CostEstimator *s, const AccessPattern *pattern, const TileShape *shape) {
    TileLayout layout = lay_out_tile(shape);
    double bytes = shape->element_size << layout.copy_bit_count, line_count = 1;
    for (int bit = 0; 1 << bit < WARP_SIZE; bit++) line_count *= layout.copy_global.thread[bit] >= LINE_SIZE ? 2 : 1;
    double access_count =
        bytes / fmax(fmin((double)layout.copy_global.thread[0], MAX_ACCESS_SIZE), shape->element_size);
    s->cost.instructions += s->frequency * (2 * access_count + 2);
    s->cost.wavefronts +=
        s->frequency *
        (fmax(bytes * CACHE_CYCLES_PER_BYTE, access_count * line_count * CACHE_CYCLES_PER_LINE) + bytes / 4);
    s->cost.l2_bytes += s->frequency * WARP_SIZE * bytes;
    bool is_prefetched = !pattern->is_store && s->unroll_factor > 1;
    s->cost.shared_size = is_prefetched ? s->cost.shared_size + layout.size : fmax(s->cost.shared_size, layout.size);
    s->cost.carried_words += is_prefetched ? bytes / 4 : 0;
    s->latency = fmax(s->latency, 2 * BARRIER_LATENCY + (pattern->is_store ? 0
                                                         : is_prefetched   ? CACHE_LATENCY
                                                                           : MEMORY_LATENCY));
}

static void add_direct_access_cost(CostEstimator *s, const AccessPattern *pattern, int size, double frequency) {
    s->cost.wavefronts += frequency * fmax(count_units(s, pattern, size, LINE_SIZE) * CACHE_CYCLES_PER_LINE,
                                           size * CACHE_CYCLES_PER_BYTE);
    if (!pattern->is_store) return;
    double bytes = count_units(s, pattern, size, SECTOR_SIZE) * SECTOR_SIZE;
    s->cost.l2_bytes += frequency * bytes * (bytes > size * WARP_SIZE ? PARTIAL_SECTOR_FACTOR : 1);
}

/* Returns the words of loaded values that a thread must hold. */
static double add_pattern_cost(CostEstimator *s, const AccessPattern *pattern) {
    PatchAccesses accesses;
    TileShape shape;
    list_patch_accesses(s, pattern, &accesses);
    const OffsetSet *set = &accesses.set;
    bool is_staged = find_tile_shape(s, pattern, &accesses, &shape), is_shared = get_distinct_fraction(s, pattern) < 1;
    double frequency = s->frequency * accesses.multiplicity, bytes = set->count * pattern->element_size;
    for (int first = 0, size; first < set->count; first += size / pattern->element_size) {
        size = get_merged_size(set->offsets + first, set->count - first, pattern->element_size, accesses.alignment);
        s->cost.instructions += frequency * (pattern->element_size < 4 ? (double)size / pattern->element_size : 1);
        s->cost.code_size += 2 * accesses.multiplicity;
        if (is_staged)
            s->cost.wavefronts += frequency * fmax(1, size / (is_shared ? 8.0 : 4.0));
        else
            add_direct_access_cost(s, pattern, size, frequency);
    }
    if (is_staged) add_copy_cost(s, pattern, &shape);
    if (pattern->is_store) return 0;
    /* A load from shared memory is quick, so it need not be issued early. */
    if (is_staged) return fmin(bytes / 4, MAX_STAGED_WORDS);
    /* The rest of a sector may be evicted before a later iteration reads it. */
    bool is_strided = count_units(s, pattern, 1, SECTOR_SIZE) == WARP_SIZE;
    s->cost.l2_bytes += frequency * WARP_SIZE * get_distinct_fraction(s, pattern) *
                        get_unshared_fraction(s, pattern, set) *
                        (is_strided && bytes < SECTOR_SIZE ? sqrt(bytes * SECTOR_SIZE) : bytes);
    s->latency = fmax(s->latency, is_shared ? CACHE_LATENCY : MEMORY_LATENCY);
    return accesses.multiplicity * bytes / 4;
}

/* ---- Blocks ---- */

static void add_block_cost(CostEstimator *s, const BlockWorkload *workload) {
    s->unroll_factor = workload->is_unrollable && workload->trip_count >= 2 * (int64_t)s->mapping->unroll_factor
                           ? s->mapping->unroll_factor
                           : 1;
    s->frequency = workload->frequency / s->unroll_factor;
    bool is_header = workload->is_unrollable && workload->block->successors[1];
    for (unsigned mask = 0; mask < 1 << AXIS_COUNT; mask++) {
        if (!workload->instructions[mask] && !workload->carried_words[mask]) continue;
        int copy_count = s->is_divergent ? s->copy_count : count_copies(s->mapping, mask);
        s->cost.instructions +=
            (is_header ? s->frequency : workload->frequency) * workload->instructions[mask] * copy_count;
        s->cost.code_size += workload->instructions[mask] * copy_count * s->unroll_factor;
        s->cost.carried_words += workload->carried_words[mask] * (s->is_divergent ? 1 : copy_count);
    }
    double loaded_words = s->latency = 0;
    EACH (pattern, workload->patterns) loaded_words += add_pattern_cost(s, &pattern);
    int serial_count = s->is_divergent ? s->copy_count : 1;
    s->cost.latency += s->frequency * serial_count * s->latency +
                       workload->frequency * workload->serial_instructions * s->copy_count * ARITHMETIC_LATENCY;
    s->cost.loaded_words = fmax(s->cost.loaded_words, loaded_words / serial_count);
}

static void divide_lanes(const ThreadMapping *mapping, int thread_count, int *out_counts) {
    int64_t width = mapping->tile_width ? mapping->tile_width : get_patch_count(mapping, mapping->order[0]);
    out_counts[0] = width < thread_count ? (int)width : thread_count;
    out_counts[1] = (int)divide_rounding_up(thread_count, out_counts[0]);
}

/* The threads of the interior that no patch covers run one at a time, mostly with scattered accesses. */
static double estimate_remainder_cycles(const Workload *workload, const ThreadMapping *mapping) {
    double covered_count = 1, access_count = 0;
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        covered_count *= (double)get_patch_count(mapping, axis) * get_patch_extent(mapping, axis);
    EACH (block, workload->space->function->blocks)
        EACH (pattern, workload->blocks[block->id].patterns)
            access_count += pattern.offsets.count * workload->blocks[block->id].frequency;
    return ((double)count_logical_threads(workload->space) - covered_count) * access_count / 8 / MULTIPROCESSOR_COUNT;
}

bool estimate_cost(const Workload *workload, const DivergentRegions *regions, ThreadMapping *mapping) {
    CostEstimator s = {mapping, .copy_count = count_copies(mapping, ~0U), .cost.instructions = PROLOGUE_INSTRUCTIONS};
    if (s.copy_count > 1 && workload->local_bytes * (size_t)s.copy_count > MAX_PATCH_LOCAL_BYTES) return false;
    divide_lanes(mapping, WARP_SIZE, s.lane_counts);
    divide_lanes(mapping, mapping->block_size, s.block_counts);
    EACH (block, workload->space->function->blocks) {
        s.is_divergent = regions->by_member[block->id];
        add_block_cost(&s, &workload->blocks[block->id]);
    }
    double registers = BASE_REGISTERS + s.cost.carried_words + 0.75 * s.cost.loaded_words;
    bool is_plain = s.copy_count == 1 && mapping->unroll_factor == 1 && !mapping->has_unrolled_loops;
    if (!is_plain && (registers > MAX_REGISTERS || s.cost.code_size > MAX_CODE_SIZE)) return false;
    if (mapping->is_staged && (!s.cost.shared_size || s.cost.shared_size > MAX_STAGING_SIZE)) return false;

    /* These are for the busiest multiprocessor. */
    double block_count = (double)count_patch_blocks(mapping), block_warps = (double)mapping->block_size / WARP_SIZE;
    double warp_count = ceil(block_count / MULTIPROCESSOR_COUNT) * block_warps;
    double resident_blocks = floor(
        fmin(MAX_RESIDENT_WARPS, REGISTER_FILE_SIZE / (fmin(registers, MAX_REGISTERS) * WARP_SIZE)) / block_warps);
    resident_blocks = fmin(resident_blocks, floor(SHARED_MEMORY_SIZE / (s.cost.shared_size + 1)));
    double wave_count = fmax(1, warp_count / (fmin(resident_blocks, MAX_RESIDENT_BLOCKS) * block_warps));
    double limits[] = {
        warp_count * s.cost.instructions / SCHEDULER_COUNT,
        warp_count * s.cost.wavefronts,
        warp_count * s.cost.l2_bytes / L2_BYTES_PER_CYCLE,
        workload->memory_bytes / MEMORY_BYTES_PER_CYCLE / MULTIPROCESSOR_COUNT,
        wave_count * (s.cost.latency + s.cost.instructions * fmax(1, ARITHMETIC_LATENCY / s.copy_count / 2)),
        block_count * BLOCK_LAUNCH_INTERVAL,
    };
    /* The limits overlap, but not perfectly. */
    double sum = 0;
    for (int i = 0; i < COUNT_OF(limits); i++) sum += limits[i] * limits[i] * limits[i];
    mapping->cycles =
        cbrt(sum) * (1 + SMALL_BLOCK_PENALTY / block_warps) + estimate_remainder_cycles(workload, mapping);
    mapping->code_size = s.cost.code_size;
    return true;
}
