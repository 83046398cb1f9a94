#include "compiler/targets/gpu/coarsen.h"

#include "base/text.h"
#include "compiler/analysis/lockstep.h"
#include "compiler/analysis/work_estimate.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/axis_merging.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/interior.h"
#include "compiler/targets/gpu/logical_blocks.h"
#include "compiler/targets/gpu/loop_flattening.h"
#include "compiler/targets/gpu/mapping_code.h"
#include "compiler/targets/gpu/mapping_search.h"
#include "compiler/targets/gpu/segment_loops.h"
#include "compiler/targets/gpu/staging.h"
#include "compiler/targets/gpu/workload.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/if_conversion.h"
#include "compiler/transforms/load_elimination.h"
#include "compiler/transforms/loop_unrolling.h"
#include "compiler/transforms/narrow.h"
#include "compiler/transforms/window_loops.h"

enum { SURE_SPEEDUP = 2 };
/* With the padding of partial blocks and tiles, each index still fits in an i32. */
#define MAX_LOGICAL_THREADS (INT32_MAX - (1 << 20))

/* ---- Legality ---- */

static const char *find_cooperation(const Node *node) {
    for (int i = 0; i < node->arg_count; i++) {
        if (is_shared_base(node->args[i])) return "uses shared memory";
        if (node->args[i]->op == OP_SPECIAL && node->args[i]->index >= SPECIAL_LANE) return "reads laneid";
    }
    return get_node_effects(node) & CONVERGENT ? "has a barrier or a warp operation" : NULL;
}

/* NULL if the logical threads may be interleaved in any order. */
static const char *find_obstacle(PassContext *p, const Function *entry) {
    const char *obstacle = find_remapping_obstacle(p);
    EACH (block, entry->blocks)
        EACH_NODE (node, block)
            if (!obstacle) obstacle = find_cooperation(node);
    if (obstacle) return obstacle;
    if (!can_always_exit(p->arena, entry)) return "has an endless loop";
    return may_rely_on_lockstep(p->arena, entry) ? "may pass values between threads with no barrier" : NULL;
}

/* ---- Candidates ---- */

static void prepare_for_interleaving(PassContext *p, Function *function) {
    unify_exits(p->arena, function);
    clean_up_function(p, function);
}

/* Unrolling a loop fully removes the tests at a filter's border, but leaves less room for a large patch. So there is an
 * interior for each of a few budgets. */
static void add_mappings(PassContext *p, ThreadSpace *whole, ThreadMappings *mappings) {
    static const int unrolling_budgets[] = {100, 1200, 4000};
    if (count_logical_threads(whole) > MAX_LOGICAL_THREADS) return;
    merge_contiguous_axes(p, whole);
    if (!can_always_exit(p->arena, whole->function)) return;
    ThreadSpace rolled = copy_thread_space(p, whole);
    shrink_to_interior(p, &rolled);
    if (rebase_window_loops_in(p, rolled.function, get_parameter_ranges(p, &rolled))) {
        simplify_thread_space(p, &rolled);
        shrink_to_interior(p, &rolled);
    }
    int previous_node_count = 0;
    for (int i = 0; i < COUNT_OF(unrolling_budgets); i++) {
        ThreadSpace copy = copy_thread_space(p, &rolled), *interior = arena_copy(p->arena, &copy, sizeof copy);
        unroll_constant_loops(p, interior->function, unrolling_budgets[i]);
        if (interior->function->node_count == previous_node_count) continue;
        previous_node_count = interior->function->node_count;
        simplify_thread_space(p, interior);
        shrink_to_interior(p, interior);
        convert_branches_to_selects(p, interior->function);
        if (!can_always_exit(p->arena, interior->function)) continue;
        align_segment_loops(p, interior);
        prepare_for_interleaving(p, interior->function);
        add_thread_mappings(p, whole, interior, mappings);
    }
}

static void unroll_inner_loops(PassContext *p, const ThreadSpace *interior, int factor) {
    Function *function = interior->function;
    for (int index = 0; factor > 1; index++) {
        CountedLoops loops = find_counted_loops(p->arena, function, find_loops(p->arena, function));
        if (index >= loops.count) break;
        const CountedLoop *loop = &loops.items[index];
        if (is_unrollable_loop(loop) && get_constant_trip_count(loop) >= 2 * (int64_t)factor)
            unroll_counted_loop(p, function, loop, factor);
    }
    simplify_thread_space(p, interior);
    prepare_for_interleaving(p, function);
}

static const char *describe_mapping(PassContext *p, const ThreadMapping *mapping) {
    Text text = {p->arena};
    int first = mapping->order[0], second = mapping->order[1], third = mapping->order[2];
    text_format(&text, "each hardware thread runs %d", mapping->widths[first]);
    if (mapping->groups[first] > 1) text_format(&text, " x %d", mapping->groups[first]);
    if (mapping->widths[second] * mapping->widths[third] > 1) text_format(&text, " by %d", mapping->widths[second]);
    if (mapping->widths[third] > 1) text_format(&text, " by %d", mapping->widths[third]);
    text_format(&text, " of %lld logical threads, in blocks of ", (long long)count_logical_threads(mapping->whole));
    if (mapping->tile_width)
        text_format(&text, "%d by %d", get_tile_extent(mapping, 0), get_tile_extent(mapping, 1));
    else
        text_format(&text, "%d", mapping->block_size);
    if (mapping->unroll_factor > 1) text_format(&text, ", with loops unrolled %d times", mapping->unroll_factor);
    return text_get_string(&text);
}

static Int128 count_launched_threads(const LaunchGeometry *geometry) {
    Int128 count = 1;
    for (int axis = 0; axis < 3; axis++) count *= (Int128)geometry->grid[axis] * geometry->block[axis];
    return count;
}

void coarsen_threads(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    if (p->program->convention != CONVENTION_KERNEL) return;
    const char *obstacle = find_obstacle(p, entry);
    if (obstacle) {
        add_optimisation_note(p, "threads are not coarsened, because the kernel %s", obstacle);
        return;
    }
    request_constant_geometry(p);
    if (p->assumptions->benefits_from_geometry) estimate_thread_work(p);
    LaunchGeometry geometry;
    if (!get_constant_geometry(p, &geometry) || count_launched_threads(&geometry) > MAX_LOGICAL_THREADS) return;
    ThreadSpace whole = create_thread_space(p, &geometry);
    int flattened_count = flatten_grid_stride_loops(p, &whole);
    split_divided_axes(p, &whole);
    trim_idle_threads(p, &whole);
    ThreadSpace flattened = copy_thread_space(p, &whole);
    ThreadMappings mappings = {0};
    add_mappings(p, &whole, &mappings);
    if (!mappings.count) return;
    double plain_cycles = estimate_plain_cycles(&mappings);
    if (flatten_uniform_loops(p, &flattened)) add_mappings(p, &flattened, &mappings);
    p->specialisation->candidate_count = mappings.count;
    ThreadMapping mapping =
        select_thread_mapping(&mappings, p->given->candidate_index < 0 ? 0 : p->given->candidate_index);
    p->specialisation->is_surely_faster = mapping.cycles * SURE_SPEEDUP < plain_cycles;
    unroll_inner_loops(p, mapping.interior, mapping.unroll_factor);
    prepare_for_interleaving(p, mapping.whole->function);
    if (flattened_count) add_optimisation_note(p, "each iteration of a grid-stride loop is a logical thread");
    if (mapping.whole == &flattened) add_optimisation_note(p, "each iteration of an inner loop is a logical thread");
    set_hardware_geometry(p, build_mapped_kernel(p, &mapping), describe_mapping(p, &mapping));
    simplify_function(p, entry);
    restore_thread_indices(p, entry, &geometry);
    narrow_function(p, entry, get_argument_ranges(p));
    eliminate_redundant_loads(p);
    if (mapping.is_staged) stage_accesses(p);
}
