#include "compiler/targets/gpu/mapping_search.h"

#include "compiler/targets/gpu/cost_model.h"

#include <math.h>

enum { MAX_WIDTH = 16, MAX_SECOND_WIDTH = 8, MAX_THIRD_WIDTH = 2, MAX_PATCH_SIZE = 64, MAX_UNROLL_FACTOR = 64 };
/* The model overrates large patches where memory is the limit, so this rank goes to a mapping with a small one. */
enum { SIMPLE_RANK = 2, SIMPLE_PATCH_SIZE = 2 };
enum { RANKED_COUNT = 64, FIRST_AXIS_CHOICES = 2, SECOND_AXIS_CHOICES = 3 };
/* The factors on a mapping's time for each better one with the same patch, and with the same patch and unrolling. */
#define SAME_PATCH_PENALTY 1.06
#define SAME_CODE_PENALTY 1.1
#define ORDER_PENALTY 1.001 /* It breaks ties in favour of the order of the axes in memory. */
#define SIMPLE_BONUS 1.6    /* It gets SIMPLE_RANK unless it is slower than the best by more than this factor. */
/* For each instruction. The first candidate is compiled early, and a process that exits waits for the compiler. */
#define FIRST_CODE_SIZE_PENALTY 2e-4
#define CODE_SIZE_PENALTY 3e-5

typedef struct MappingSearch {
    PassContext *p;
    Workload workload;
    DivergentRegions *regions[1 << AXIS_COUNT]; /* By the mask of the axes that vary in a patch. Computed on demand. */
    int64_t max_trip_count;                     /* Among the loops that can be unrolled. */
    ThreadMappings *mappings;
} MappingSearch;

/* A longer stride costs slightly more even beyond a cache line, so that consecutive rows are adjacent in memory. */
static double measure_stride(const AccessPattern *pattern, int axis) {
    double stride = fabs((double)pattern->strides[axis]);
    return pattern->scattered_mask >> axis & 1 ? LINE_SIZE : fmin(stride, LINE_SIZE + 1e-6 * log2(1 + stride));
}

/* Proportional to the memory that a warp would touch if its lanes were adjacent along `axis`. */
static double measure_scatter(const Workload *workload, int axis) {
    if (get_axis_extent(workload->space, axis) == 1) return INFINITY;
    double total = 0;
    EACH (block, workload->space->function->blocks)
        EACH (pattern, workload->blocks[block->id].patterns)
            total += workload->blocks[block->id].frequency * pattern.offsets.count * measure_stride(&pattern, axis);
    return total;
}

static void sort_axes(const Workload *workload, int *out_order) {
    double scatter[AXIS_COUNT];
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        int position = axis;
        scatter[axis] = measure_scatter(workload, axis);
        for (; position && scatter[out_order[position - 1]] > scatter[axis]; position--)
            out_order[position] = out_order[position - 1];
        out_order[position] = axis;
    }
}

static const DivergentRegions *get_regions(MappingSearch *s, const ThreadMapping *mapping) {
    unsigned mask = 0;
    for (int axis = 0; axis < AXIS_COUNT; axis++) mask |= (unsigned)(get_patch_extent(mapping, axis) > 1) << axis;
    if (!s->regions[mask]) {
        const ThreadSpace *space = mapping->interior;
        DivergentRegions regions = find_divergent_regions(s->p->arena, space->function, space->axes, AXIS_COUNT, mask);
        s->regions[mask] = arena_copy(s->p->arena, &regions, sizeof regions);
    }
    return s->regions[mask];
}

static void add_block_shapes(MappingSearch *s, ThreadMapping mapping) {
    static const int shapes[][2] = {{128, 0}, {256, 0}, {32, 0}, {128, 32}, {128, 8}, {256, 16}, {64, 8}};
    bool has_second_axis = get_axis_extent(mapping.interior, mapping.order[1]) > 1;
    for (int i = 0; i < COUNT_OF(shapes) && (has_second_axis || !shapes[i][1]); i++) {
        mapping.block_size = shapes[i][0];
        mapping.tile_width = shapes[i][1];
        if (!estimate_cost(&s->workload, get_regions(s, &mapping), &mapping)) break;
        PUSH(s->p->arena, *s->mappings, mapping);
    }
    static const int staged_shapes[][2] = {{32, 32}, {64, 64}, {128, 128}, {64, 8}, {128, 8}, {128, 16}, {256, 16}};
    mapping.is_staged = true;
    for (int i = 0; i < COUNT_OF(staged_shapes) && !s->workload.may_raise; i++) {
        mapping.block_size = staged_shapes[i][0];
        mapping.tile_width = staged_shapes[i][1];
        if (count_patch_blocks(&mapping) && estimate_cost(&s->workload, get_regions(s, &mapping), &mapping))
            PUSH(s->p->arena, *s->mappings, mapping);
    }
}

static int get_patch_size(const ThreadMapping *mapping) {
    int size = 1;
    for (int axis = 0; axis < AXIS_COUNT; axis++) size *= get_patch_extent(mapping, axis);
    return size;
}

static void add_patches(MappingSearch *s, ThreadMapping mapping) {
    int first = mapping.order[0], second = mapping.order[1];
    int *width = &mapping.widths[first], *groups = &mapping.groups[first], *height = &mapping.widths[second];
    for (*width = 1; *width <= MAX_WIDTH; *width *= 2)
        for (*groups = 1; *groups <= 4; *groups *= 2)
            for (*height = 1; *height <= MAX_SECOND_WIDTH; *height *= 2) {
                if (get_patch_size(&mapping) > MAX_PATCH_SIZE || (*groups == 4 && *height > 1)) continue;
                if (get_patch_count(&mapping, first) < 1 || get_patch_count(&mapping, second) < 1) continue;
                for (mapping.unroll_factor = 1; mapping.unroll_factor <= MAX_UNROLL_FACTOR; mapping.unroll_factor *= 2)
                    if (mapping.unroll_factor == 1 || 2 * (int64_t)mapping.unroll_factor <= s->max_trip_count)
                        add_block_shapes(s, mapping);
            }
}

/* Whether the kernel loads both `a[i, j]` and `a[j, i]`. */
static bool loads_transposed_pair(const Workload *workload, int first, int second) {
    EACH (block, workload->space->function->blocks)
        EACH (x, workload->blocks[block->id].patterns)
            EACH (y, workload->blocks[block->id].patterns)
                if (!x.is_store && !y.is_store && x.base == y.base && x.strides[first] > 0 &&
                    x.strides[second] > x.strides[first] && x.strides[first] == y.strides[second] &&
                    x.strides[second] == y.strides[first])
                    return true;
    return false;
}

void add_thread_mappings(PassContext *p, const ThreadSpace *whole, const ThreadSpace *interior,
                         ThreadMappings *mappings) {
    MappingSearch s = {p, measure_workload(p, interior), .mappings = mappings};
    EACH (block, interior->function->blocks) {
        const BlockWorkload *workload = &s.workload.blocks[block->id];
        if (workload->is_unrollable && workload->trip_count > s.max_trip_count) s.max_trip_count = workload->trip_count;
    }
    bool has_unrolled_loops = mappings->count && mappings->items[mappings->count - 1].whole == whole;
    int sorted[AXIS_COUNT];
    sort_axes(&s.workload, sorted);
    for (int first = 0; first < FIRST_AXIS_CHOICES; first++)
        for (int second = 0; second < SECOND_AXIS_CHOICES; second++) {
            bool is_default = first == 0 && second == 1;
            if (first == second || (!is_default && (get_axis_extent(interior, sorted[first]) == 1 ||
                                                    get_axis_extent(interior, sorted[second]) == 1)))
                continue;
            ThreadMapping mapping = {whole,
                                     interior,
                                     {sorted[first], sorted[second]},
                                     .has_diagonal_order =
                                         loads_transposed_pair(&s.workload, sorted[first], sorted[second]),
                                     .has_unrolled_loops = has_unrolled_loops};
            for (int i = 0, position = 2; i < AXIS_COUNT; i++) {
                mapping.widths[i] = mapping.groups[i] = 1;
                if (i != first && i != second) mapping.order[position++] = sorted[i];
            }
            int third = mapping.order[2], *depth = &mapping.widths[third], start = mappings->count;
            for (*depth = 1; *depth <= MAX_THIRD_WIDTH && get_patch_count(&mapping, third) > 0; *depth *= 2)
                add_patches(&s, mapping);
            for (int i = start; i < mappings->count && !is_default; i++) mappings->items[i].cycles *= ORDER_PENALTY;
        }
}

double estimate_plain_cycles(const ThreadMappings *mappings) {
    double cycles = INFINITY;
    EACH (mapping, *mappings)
        if (!mapping.is_staged && get_patch_size(&mapping) == 1) cycles = fmin(cycles, mapping.cycles);
    return cycles;
}

static double get_similarity_penalty(const ThreadMapping *a, const ThreadMapping *b) {
    if (a->is_staged != b->is_staged) return 1;
    int first = a->order[0];
    if (a->interior != b->interior || a->widths[first] != b->widths[first] || a->groups[first] != b->groups[first] ||
        get_patch_size(a) != get_patch_size(b))
        return 1;
    return a->unroll_factor == b->unroll_factor ? SAME_CODE_PENALTY : SAME_PATCH_PENALTY;
}

static bool is_simple(const ThreadMapping *mapping) {
    return !mapping->tile_width && mapping->widths[mapping->order[0]] == SIMPLE_PATCH_SIZE &&
           get_patch_size(mapping) == SIMPLE_PATCH_SIZE;
}

static double get_score(const ThreadMapping *mapping, int rank) {
    double penalty = rank ? CODE_SIZE_PENALTY : FIRST_CODE_SIZE_PENALTY;
    return mapping->cycles * (1 + penalty * mapping->code_size) /
           (rank == SIMPLE_RANK && is_simple(mapping) ? SIMPLE_BONUS : 1);
}

ThreadMapping select_thread_mapping(ThreadMappings *mappings, int rank) {
    if (rank >= RANKED_COUNT || rank >= mappings->count) return mappings->items[rank % mappings->count];
    for (int current = 0;; current++) {
        ThreadMapping *best = mappings->items;
        for (ThreadMapping *each = best; each < mappings->items + mappings->count; each++)
            if (get_score(each, current) < get_score(best, current)) best = each;
        ThreadMapping selected = *best;
        if (current == rank) return selected;
        *best = mappings->items[--mappings->count];
        for (int i = 0; i < mappings->count; i++)
            mappings->items[i].cycles *= get_similarity_penalty(&mappings->items[i], &selected);
    }
}
