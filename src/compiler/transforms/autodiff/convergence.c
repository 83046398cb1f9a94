#include "compiler/transforms/autodiff/convergence.h"

#include "compiler/transforms/autodiff/control_flow.h"
#include "compiler/transforms/autodiff/memory_objects.h"

/* ---- Variance ---- */

enum { VARIES_IN_BLOCK = VARIES_IN_ROW | VARIES_BETWEEN_ROWS };

Variance get_variance(const Differentiator *d, Node *node) {
    if (node->op != OP_SPECIAL) return get_value_info(d, node)->variance;
    if (node->index == SPECIAL_LANE) return (Variance)VARIES_IN_BLOCK;
    return node->index == SPECIAL_THREAD_INDEX ? VARIES_IN_ROW
           : node->index < SPECIAL_BLOCK_INDEX ? VARIES_BETWEEN_ROWS
                                               : 0;
}

/* The phi of a header compares threads in the same iteration. */
static Variance compute_variance(const Differentiator *d, const Node *node) {
    Effects effects = get_node_effects(node);
    if (effects & SYNC_BLOCK) return 0;
    if (node->op == OP_LOAD ? get_memory_object(d, node)->is_mutable : effects) return (Variance)VARIES_IN_BLOCK;
    if (node->op == OP_CALL || (node->op == OP_PHI && !is_header_block(d, node->block)))
        return (Variance)VARIES_IN_BLOCK;
    Variance variance = 0;
    for (int i = 0; i < node->arg_count; i++) variance |= get_variance(d, node->args[i]);
    return variance;
}

void analyse_variance(Differentiator *d) {
    for (bool changed = true; changed;) {
        changed = false;
        EACH (block, d->function->blocks)
            EACH_NODE (node, block) {
                Variance variance = compute_variance(d, node);
                changed |= variance != get_value_info(d, node)->variance;
                get_value_info(d, node)->variance = variance;
            }
    }
}

/* ---- Checks ---- */

typedef struct ConvergenceAnalysis { /* Each array is by block id. */
    Differentiator *d;
    bool *follows_interaction;  /* Its reverse sweep would synchronise, or access other threads' adjoints. */
    bool *precedes_interaction; /* It, or a later block, synchronises or accesses such memory. */
    Effects *scopes;            /* Of the synchronisation that it has, or that its branch decides. */
    Effects *branch_scopes;     /* Of only the latter. */
} ConvergenceAnalysis;

bool is_reversed_synchronisation(const Differentiator *d, Node *node) {
    if (get_node_effects(node) & SYNC_BLOCK || is_intrinsic(node, INTRINSIC_WARP_BARRIER)) return d->has_communication;
    return get_node_effects(node) & SYNC_WARP && is_active(d, node);
}

/* Returns whether the reverse sweep synchronises at all. */
static bool find_interactions(ConvergenceAnalysis *analysis) {
    Differentiator *d = analysis->d;
    bool synchronises = false;
    EACH (block, d->function->blocks)
        EACH_NODE (node, block) {
            bool is_reversed = is_reversed_synchronisation(d, node);
            bool communicates = is_access(node) && is_communicating_object(get_memory_object(d, node));
            synchronises |= is_reversed;
            analysis->follows_interaction[block->id] |= is_reversed || communicates;
            analysis->scopes[block->id] |= get_node_effects(node) & CONVERGENT;
            if (communicates || analysis->scopes[block->id])
                mark_ancestors(d->arena, block, analysis->precedes_interaction);
        }
    for (bool changed = true; changed;) {
        changed = false;
        EACH (block, d->function->blocks)
            EACH (predecessor, block->predecessors)
                if (analysis->follows_interaction[predecessor->id] && !analysis->follows_interaction[block->id])
                    changed = analysis->follows_interaction[block->id] = true;
    }
    return synchronises;
}

/* Adds the scopes of `target` to each branch that it is control dependent on. A path that raises is disregarded. */
static bool mark_controlling_branches(ConvergenceAnalysis *analysis, const Block *target) {
    const Differentiator *d = analysis->d;
    bool *may_avoid_target = NEW_ARRAY(d->arena, bool, d->block_count), changed = false;
    may_avoid_target[target->id] = true;
    EACH (block, d->function->blocks)
        if (block->last->op == OP_RETURN) mark_ancestors(d->arena, block, may_avoid_target);
    may_avoid_target[target->id] = false;
    EACH (block, d->function->blocks) {
        const Block *first = block->successors[0], *second = block->successors[1];
        if (!second || !get_block_info(first)->reaches_return || !get_block_info(second)->reaches_return) continue;
        if (may_avoid_target[first->id] == may_avoid_target[second->id]) continue;
        changed |= (analysis->scopes[target->id] & ~analysis->scopes[block->id]) != 0;
        analysis->scopes[block->id] |= analysis->scopes[target->id];
        analysis->branch_scopes[block->id] |= analysis->scopes[target->id];
    }
    return changed;
}

static Node *build_any_thread(Builder *b, Node *condition, bool is_block_wide) {
    Node *vote = build_convert(b, SCALAR_U32, condition), *mask = build_constant(b, SCALAR_U32, UINT32_MAX);
    return build_convert(b, SCALAR_BOOL,
                         is_block_wide ? build_intrinsic(b, INTRINSIC_BARRIER_OR, SCALAR_U32, NODES(vote))
                                       : build_intrinsic(b, INTRINSIC_VOTE_ANY, SCALAR_U32, NODES(mask, vote)));
}

static void add_branch_check(const ConvergenceAnalysis *analysis, const Block *block) {
    const Differentiator *d = analysis->d;
    Node *condition = block->last->args[0];
    bool is_early_return =
        !analysis->follows_interaction[block->id] && (!analysis->precedes_interaction[block->successors[0]->id] ||
                                                      !analysis->precedes_interaction[block->successors[1]->id]);
    if (is_early_return || !get_variance(d, condition)) return;
    bool is_block_wide = analysis->branch_scopes[block->id] & SYNC_BLOCK;
    Builder b = create_builder_before(d->p, d->function, block->last);
    Node *is_taken = build_any_thread(&b, condition, is_block_wide);
    Node *is_not_taken = build_any_thread(&b, build_unary(&b, OP_NOT, condition), is_block_wide);
    build_rejection(&b, build_binary(&b, OP_AND, is_taken, is_not_taken),
                    is_block_wide ? "a branch at which only some threads of a block skip a barrier"
                                  : "a branch at which only some lanes of a warp skip a warp operation");
}

void add_convergence_checks(Differentiator *d) {
    ConvergenceAnalysis analysis = {
        d, NEW_ARRAY(d->arena, bool, d->block_count), NEW_ARRAY(d->arena, bool, d->block_count),
        NEW_ARRAY(d->arena, Effects, d->block_count), NEW_ARRAY(d->arena, Effects, d->block_count)};
    if (!find_interactions(&analysis)) return;
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = d->block_count - 1; i >= 0; i--)
            if (analysis.scopes[i]) changed |= mark_controlling_branches(&analysis, d->function->blocks.items[i]);
    }
    EACH (block, d->function->blocks)
        if (analysis.branch_scopes[block->id]) add_branch_check(&analysis, block);
}
