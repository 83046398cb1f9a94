#include "compiler/targets/gpu/barriers.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/analysis/ranges.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/bank_padding.h"
#include "compiler/targets/gpu/barrier_elimination.h"
#include "compiler/targets/gpu/block_merging.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/logical_blocks.h"
#include "compiler/targets/gpu/warp_blocks.h"
#include "compiler/targets/gpu/warp_interleaving.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/loop_unrolling.h"
#include "compiler/transforms/narrow.h"

enum { MAX_UNROLLED_NODES = 1500, MIN_MERGED_BLOCK_COUNT = 16384 };

static void remove_passing_checks(PassContext *p, Function *entry, const LaunchGeometry *geometry) {
    const ThreadValues *values = analyse_thread_values(p, entry, geometry->block);
    LIST(Node *) checks = {0};
    EACH (block, entry->blocks)
        EACH_NODE (node, block)
            if (is_check(node) && passes_in_every_thread(values, node)) PUSH(p->arena, checks, node);
    EACH (check, checks) node_replace(check, check->args[0]);
    simplify_function(p, entry);
}

/* Returns whether each block now runs on one warp. */
static bool rewrite_phases(PassContext *p, Function *entry, const LaunchGeometry *geometry) {
    BarrierPhases phases = split_into_phases(p, entry);
    const ThreadValues *values = analyse_thread_values(p, entry, geometry->block);
    if (p->given->candidate_index == 0) {
        const char *obstacle =
            phases.count ? map_blocks_to_warps(p, geometry, &phases, values) : interleave_warps(p, geometry, values);
        if (!obstacle) return true;
        add_optimisation_note(p, "a block does not run on one warp, because the kernel %s", obstacle);
    }
    if (!phases.count) add_optimisation_note(p, "barriers are kept, because one is in a loop or under a condition");
    int count = eliminate_barriers(p, &phases, values);
    if (count)
        add_optimisation_note(p, "only %d of %d block barriers are needed", phases.count - 1 - count, phases.count - 1);
    return false;
}

/* A GPU starts blocks at a limited rate, which only a large grid of blocks without loops reaches. */
static bool merge_short_blocks(PassContext *p, Function *entry, const LaunchGeometry *geometry) {
    bool is_profitable = multiply_extents(geometry->grid) >= MIN_MERGED_BLOCK_COUNT;
    EACH (block, entry->blocks) is_profitable &= !is_loop_header(block);
    if (!is_profitable && !p->given->is_forced) return false;
    const char *obstacle = find_merging_obstacle(p, geometry);
    if (obstacle) {
        add_optimisation_note(p, "blocks are not merged, because the kernel %s", obstacle);
        return false;
    }
    MergingPlan plan = plan_block_merging(p, geometry);
    merge_blocks(p, &plan);
    simplify_function(p, entry);
    return true;
}

void optimise_barriers(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    if (!p->assumptions || !(entry->effects & SYNC_BLOCK) || has_own_geometry(p->specialisation)) return;
    const char *obstacle = find_remapping_obstacle(p);
    if (obstacle) {
        add_optimisation_note(p, "barriers are kept, because the kernel %s", obstacle);
        return;
    }
    request_constant_geometry(p);
    LaunchGeometry geometry;
    if (!get_constant_geometry(p, &geometry)) return;
    LogicalIndices sizes = {0};
    Builder b = create_builder_before(p, entry, entry->blocks.items[0]->first);
    for (int axis = 0; axis < 3; axis++)
        sizes.specials[SPECIAL_BLOCK_SIZE + axis] = build_i32(&b, geometry.block[axis]);
    EACH (block, entry->blocks) apply_logical_indices(&sizes, block);
    if (unroll_constant_loops(p, entry, MAX_UNROLLED_NODES)) narrow_function(p, entry, get_argument_ranges(p));
    remove_passing_checks(p, entry, &geometry);
    pad_shared_arrays(p, &geometry);
    bool has_warp_blocks = rewrite_phases(p, entry, &geometry);
    simplify_function(p, entry);
    order_functions(p);
    if (has_warp_blocks || (p->given->candidate_index == 0 && merge_short_blocks(p, entry, &geometry)))
        p->specialisation->candidate_count = 2;
    else
        set_hardware_geometry(p, geometry, "the blocks are those of the launch");
    order_functions(p);
}
