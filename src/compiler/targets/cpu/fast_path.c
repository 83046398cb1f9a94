#include "compiler/targets/cpu/fast_path.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/cpu/group_jamming.h"
#include "compiler/targets/cpu/if_conversion.h"
#include "compiler/targets/cpu/interior.h"
#include "compiler/targets/cpu/interleave.h"
#include "compiler/targets/cpu/safepoints.h"
#include "compiler/targets/cpu/vector_checks.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/licm.h"
#include "compiler/transforms/load_elimination.h"
#include "compiler/transforms/loop_unrolling.h"

enum {
    MAX_UNROLLED_NODES = 600,
    MAX_UNROLLED_TRIP_COUNT = 11, /* A longer loop gains more from jamming. */
    MAX_UNROLLING_ROUNDS = 2,
    MAX_JAMMED_NODES = 800,
    MAX_IF_CONVERSION_ROUNDS = 4,
    MAX_ACCUMULATORS = 8, /* Half of AVX2's registers, and enough to hide the latency of a multiply-add. */
};

static const UniformityInfo *analyse_fast_path(PassContext *p, Function *function, int axis) {
    return analyse_speculative_uniformity(p, function, axis, analyse_speculation(p, function).is_speculable);
}

/* ---- Scalar preparation ---- */

static void remove_interrupt_checks(Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_CHECK || !is_intrinsic(node->args[0], INTRINSIC_IS_INTERRUPTED)) continue;
            node_remove(node->args[0]);
            node_remove(node);
        }
}

/* The general version raises the exception, so the message's values are not needed. */
static void restart_on_failed_checks(PassContext *p, Function *function) {
    const bool *is_restartable = analyse_speculation(p, function).is_restartable;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (!is_check(node) || !node->site || !is_restartable[node->id]) continue;
            node->site = &restart_site;
            node->arg_count = node->op == OP_BOUNDS ? FIRST_BOUNDS_VALUE : 1;
            node->flags &= ~NODE_THREAD_INDICES;
        }
}

/* If-conversion needs the paths of a branch to join. */
static void merge_returns(PassContext *p, Function *function) {
    Block *exit = block_new(p->arena, function);
    Builder b = {p->arena, p->module, function, exit, .location = function->location};
    build_node(&b, OP_RETURN, SCALAR_VOID, 0, NULL);
    EACH (block, function->blocks) {
        if (block == exit || block->last->op != OP_RETURN) continue;
        node_remove(block->last);
        b.block = block;
        build_jump(&b, exit);
    }
}

static Function *prepare_with_budget(PassContext *p, const Function *source, int axis, int max_unrolled_nodes) {
    Function *function = clone_function(p->arena, source);
    remove_interrupt_checks(function);
    clean_up_function(p, function);
    assume_interior(p, function);
    /* Each round removes branches and checks from the unrolled code, which makes room for an outer loop. */
    int max_node_count = function->node_count + max_unrolled_nodes;
    for (int round = 0; round < MAX_UNROLLING_ROUNDS && function->node_count < max_node_count; round++) {
        if (!unroll_short_loops(p, function, max_node_count - function->node_count, MAX_UNROLLED_TRIP_COUNT)) break;
        assume_interior(p, function);
        eliminate_redundant_loads_in(p, function);
        hoist_loop_invariants_in(p, function);
    }
    add_safepoints(p, function);
    merge_returns(p, function);
    clean_up_function(p, function);
    restart_on_failed_checks(p, function);
    expand_raising_checks(p, function);
    const UniformityInfo *info = analyse_fast_path(p, function, axis);
    for (int round = 0; info && round < MAX_IF_CONVERSION_ROUNDS && convert_divergent_branches(p, info); round++)
        info = analyse_fast_path(p, function, axis);
    return info ? function : NULL;
}

Function *prepare_fast_path(PassContext *p, const Function *function, int axis) {
    /* Unrolling may give more blocks than the uniformity analysis accepts. */
    for (int budget = MAX_UNROLLED_NODES; budget > MAX_UNROLLED_NODES / 8; budget /= 2) {
        Function *prepared = prepare_with_budget(p, function, axis, budget);
        if (prepared) return prepared;
    }
    return prepare_with_budget(p, function, axis, 0);
}

/* ---- Vectorisation ---- */

/* Folding a branch may have removed the path that put a check before an effect. */
static bool can_always_restart(PassContext *p, Function *function) {
    const bool *is_restartable = analyse_speculation(p, function).is_restartable;
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_check(node) && node->site == &restart_site && !is_restartable[node->id]) return false;
    return true;
}

VectorisedFunction vectorise_fast_path(PassContext *p, Function *prepared, int axis, int lane_count) {
    if (!can_always_restart(p, prepared)) return (VectorisedFunction){0};
    const UniformityInfo *info = analyse_fast_path(p, interleave_locals(p, prepared, lane_count), axis);
    return info ? vectorise_function(p, info, lane_count) : (VectorisedFunction){0};
}

/* Jamming pays where a group would wait for its own results: in a loop, in the long sum of an unrolled one, or for the
 * addresses of a histogram's bins. */
static int get_max_group_count(const PassContext *p, const UniformityInfo *info) {
    enum { MIN_UNROLLED_TERM_COUNT = 16, HISTOGRAM_GROUP_COUNT = 4 };
    int accumulator_count = 0, term_count = 0;
    bool is_histogram = false;
    EACH (block, info->function->blocks) {
        int phi_count = 0;
        EACH_NODE (node, block) {
            phi_count += node->op == OP_PHI && info->nodes[node->id].kind != UNIFORMITY_STRIDED;
            term_count += (node->op == OP_FMA || node->op == OP_ADD) && scalar_is_float(node->type);
            is_histogram |= is_intrinsic(node, INTRINSIC_ADD_PRIVATE) &&
                            get_uniformity(info, node->args[1], block).kind == UNIFORMITY_VARYING;
        }
        if (!phi_count) phi_count = 2; /* A loop that carries no vector gets half as many groups. */
        if (is_loop_header(block) && phi_count > accumulator_count) accumulator_count = phi_count;
    }
    if (accumulator_count) return MAX_ACCUMULATORS / accumulator_count;
    if (p->given->is_forced && p->given->candidate_index % 2 == 0) return MAX_ACCUMULATORS; /* Tests cover both. */
    return is_histogram ? HISTOGRAM_GROUP_COUNT : term_count >= MIN_UNROLLED_TERM_COUNT ? 2 : 1;
}

static JamShape choose_jam_shape(PassContext *p, const UniformityInfo *info, int lane_count,
                                 const unsigned max_size[3]) {
    /* Rows come first, since they tend to share their vector loads. */
    static const JamShape shapes[] = {{2, 4}, {1, 4}, {2, 2}, {4, 1}, {1, 2}, {2, 1}};
    SpeculationInfo speculation = analyse_speculation(p, info->function);
    int max_groups = get_max_group_count(p, info), row_axis = get_row_axis(info->axis);
    for (const JamShape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        int group_count = shape->column_count * shape->row_count;
        if (group_count <= max_groups && group_count * info->function->node_count <= MAX_JAMMED_NODES &&
            (unsigned)(shape->column_count * lane_count) <= max_size[info->axis] &&
            (unsigned)shape->row_count <= max_size[row_axis] && can_jam_groups(p, info, &speculation, *shape))
            return *shape;
    }
    return (JamShape){1, 1};
}

FastPath build_fast_path(PassContext *p, Function *prepared, int axis, int lane_count, const unsigned max_size[3]) {
    const UniformityInfo *info = analyse_fast_path(p, prepared, axis);
    JamShape shape = choose_jam_shape(p, info, lane_count, max_size);
    if (shape.column_count * shape.row_count > 1) prepared = jam_groups(p, info, lane_count, shape);
    return (FastPath){vectorise_fast_path(p, prepared, axis, lane_count).function, shape.column_count * lane_count,
                      shape.row_count};
}
