#include "compiler/transforms/autodiff/primal_values.h"

#include "compiler/transforms/autodiff/control_flow.h"
#include "compiler/transforms/autodiff/integers.h"
#include "compiler/transforms/autodiff/memory_objects.h"
#include "compiler/transforms/autodiff/variables.h"

/* These limit the recursion, and the code for a phi of phis, which grows exponentially. */
enum { MAX_OPERAND_DEPTH = 64, MAX_MERGE_DEPTH = 2 };

/* ---- Recomputing or saving ---- */

static bool is_iteration_counter(const Differentiator *d, const Node *node) {
    return is_header_block(d, node->block) && get_block_info(node->block)->selector == node;
}

/* Whether two copies of `node` may round differently, as the scalar and the vector code of a function may. */
static bool is_inexact_operation(const Node *node) {
    static const IntrinsicId exact[] = {INTRINSIC_FMAX, INTRINSIC_FMIN,  INTRINSIC_SQRT, INTRINSIC_FLOOR,
                                        INTRINSIC_CEIL, INTRINSIC_TRUNC, INTRINSIC_RINT, INTRINSIC_COPYSIGN};
    if (!scalar_is_float(node->type) || node->op == OP_LOAD) return false;
    bool is_exact = node->op != OP_INTRINSIC;
    for (int i = 0; i < COUNT_OF(exact); i++) is_exact |= is_intrinsic(node, exact[i]);
    return !is_exact || node->flags & NODE_FAST;
}

static void add_dependency(const Differentiator *d, ValueInfo *info, Node *operand) {
    const ValueInfo *other = get_value_info(d, operand);
    if (other->is_saved) return;
    info->is_inexact |= other->is_inexact;
    if (other->operand_depth >= info->operand_depth) info->operand_depth = other->operand_depth + 1;
    if (other->merge_depth > info->merge_depth) info->merge_depth = other->merge_depth;
}

static void add_decision_dependencies(const Differentiator *d, ValueInfo *info, const Decision *decision) {
    for (; decision->condition; decision = decision->if_false) {
        add_dependency(d, info, decision->condition);
        add_decision_dependencies(d, info, decision->if_true);
    }
}

static bool can_recompute_phi(const Differentiator *d, Node *phi, ValueInfo *info) {
    InductionVariable variable;
    if (is_header_block(d, phi->block)) {
        if (!match_induction_variable(phi, &variable)) return false;
        add_dependency(d, info, variable.start);
        add_dependency(d, info, variable.step);
        return true;
    }
    const BlockInfo *block_info = get_block_info(phi->block);
    if (phi->arg_count == 1 || block_info->selector || !d->loops[phi->block->id]) return false;
    for (int i = 0; i < phi->arg_count; i++) add_dependency(d, info, phi->args[i]);
    add_decision_dependencies(d, info, block_info->decision);
    return ++info->merge_depth <= MAX_MERGE_DEPTH;
}

static bool can_recompute(const Differentiator *d, Node *node, ValueInfo *info) {
    if (node->op == OP_PHI) return can_recompute_phi(d, node, info);
    if (node->op == OP_LOAD ? get_memory_object(d, node)->is_mutable : get_node_effects(node) || node->op == OP_RESULT)
        return false;
    for (int i = 0; i < node->arg_count; i++) {
        if (node->args[i]->type == SCALAR_PTR && node->op != OP_OFFSET && node->op != OP_LOAD) return false;
        add_dependency(d, info, node->args[i]);
    }
    info->is_inexact |= is_inexact_operation(node);
    /* Outside loops, saving needs no tape. Branches and indices must be exactly those of the forward sweep. */
    return scalar_is_float(node->type) ? d->loops[node->block->id] != NULL : !info->is_inexact;
}

void classify_primal_values(Differentiator *d) {
    EACH (block, d->function->blocks)
        EACH_NODE (node, block) {
            ValueInfo *info = get_value_info(d, node);
            if (block == d->setup.block) continue;
            if (is_iteration_counter(d, node))
                info->saved_variable = create_variable(d->arena, build_int(&d->setup, 0));
            else
                info->is_saved = !can_recompute(d, node, info) ||
                                 (info->operand_depth > MAX_OPERAND_DEPTH && node->type != SCALAR_PTR);
        }
}

/* ---- Values in the reverse sweep ---- */

Node *get_iteration_variable(const Differentiator *d, const Loop *loop) {
    return get_value_info(d, get_block_info(loop->header)->selector)->saved_variable;
}

void forget_primals(ReverseSweep *sweep, int count) {
    while (sweep->cached_primals.count > count)
        get_value_info(sweep->d, sweep->cached_primals.items[--sweep->cached_primals.count])->primal = NULL;
}

static Node *recompute_phi(ReverseSweep *sweep, const Node *phi, const Decision *decision) {
    if (!decision->condition) return get_primal(sweep, phi->args[decision->predecessor_index]);
    IfBlocks blocks = build_if(&sweep->b, get_primal(sweep, decision->condition));
    int cached_count = sweep->cached_primals.count;
    Node *if_true = recompute_phi(sweep, phi, decision->if_true);
    forget_primals(sweep, cached_count);
    build_else(&sweep->b, &blocks);
    Node *if_false = recompute_phi(sweep, phi, decision->if_false);
    forget_primals(sweep, cached_count);
    build_end_if(&sweep->b, &blocks);
    return build_if_result(&sweep->b, if_true, if_false);
}

static Node *recompute_induction_variable(ReverseSweep *sweep, Node *phi) {
    Builder *b = &sweep->b;
    InductionVariable variable;
    match_induction_variable(phi, &variable);
    Node *iteration = build_convert(b, phi->type, get_primal(sweep, get_block_info(phi->block)->selector));
    Node *distance = build_binary(b, OP_MUL, iteration, get_primal(sweep, variable.step));
    return build_binary(b, OP_ADD, get_primal(sweep, variable.start), distance);
}

static Node *recompute_value(ReverseSweep *sweep, Node *node) {
    if (is_intrinsic(node, INTRINSIC_CUSTOM_DERIVATIVE)) return get_primal(sweep, node->args[0]);
    if (node->op == OP_PHI)
        return is_header_block(sweep->d, node->block)
                   ? recompute_induction_variable(sweep, node)
                   : recompute_phi(sweep, node, get_block_info(node->block)->decision);
    Node *copy = node_copy(sweep->d->arena, node);
    copy->flags &= NODE_FAST | NODE_UNALIGNED;
    for (int i = 0; i < node->arg_count; i++) copy->args[i] = get_primal(sweep, node->args[i]);
    node_insert(sweep->b.block, NULL, copy);
    return copy;
}

Node *get_primal(ReverseSweep *sweep, Node *node) {
    Differentiator *d = sweep->d;
    if (!node->block || node->block == d->setup.block) return node;
    ValueInfo *info = get_value_info(d, node);
    if (info->primal) return info->primal;
    if (info->is_saved && !info->saved_variable) {
        info->saved_variable = create_variable(d->arena, build_constant(&sweep->b, node->type, 0));
        PUSH(d->arena, d->saved_values, node);
        if (d->loops[node->block->id]) PUSH(d->arena, get_block_info(node->block)->taped_values, node);
    }
    Node *primal = info->saved_variable ? read_variable(&sweep->b, info->saved_variable) : recompute_value(sweep, node);
    PUSH(d->arena, sweep->cached_primals, node);
    return info->primal = primal;
}
