#include "compiler/analysis/polling.h"

#include "compiler/analysis/loops.h"
#include "compiler/ir/patterns.h"

typedef struct PollingEvidence {
    bool is_unbounded, rereads_address, has_effect;
} PollingEvidence;

static bool is_fence(const Node *node) {
    if (node->op != OP_INTRINSIC || (node->intrinsic->effects & (ORDERS_MEMORY | CONVERGENT)) != ORDERS_MEMORY)
        return false;
    for (int i = 0; i < node->arg_count; i++)
        if (node->args[i]->type == SCALAR_PTR) return false;
    return true;
}

static bool may_be_invariant(Loop *const *loops, const Loop *loop, const Node *node, int *budget) {
    if (!loop_contains(loops, loop, node->block) || --*budget < 0) return true;
    if (node->op == OP_PHI) return false;
    for (int i = 0; i < node->arg_count; i++)
        if (!may_be_invariant(loops, loop, node->args[i], budget)) return false;
    return true;
}

static bool reads_invariant_address(Loop *const *loops, const Loop *loop, const Node *node) {
    if (!(get_node_effects(node) & READS)) return false;
    if (node->op != OP_LOAD) return true;
    Op base = get_base_address(node->args[0])->op;
    int budget = 32;
    return base != OP_LOCAL && base != OP_SHARED && base != OP_DATA &&
           may_be_invariant(loops, loop, node->args[0], &budget);
}

static bool has_effect(const Node *node) {
    if (node->op == OP_STORE) return get_base_address(node->args[0])->op != OP_LOCAL;
    return (node->op == OP_INTRINSIC || node->op == OP_CALL) && get_node_effects(node) & ~READS;
}

static bool function_may_poll(PassContext *p, const Function *function) {
    Loop **loops = find_loops(p->arena, function);
    PollingEvidence *by_header = NEW_ARRAY(p->arena, PollingEvidence, function->blocks.count);
    EACH (block, function->blocks) {
        EACH_NODE (node, block)
            if (is_fence(node)) return true;
        Node *condition = get_exit_condition(loops, block);
        if (condition && !compares_induction_variable(loops[block->id], condition))
            by_header[loops[block->id]->header->id].is_unbounded = true;
    }
    EACH (block, function->blocks)
        for (const Loop *loop = loops[block->id]; loop; loop = loop->parent) {
            PollingEvidence *evidence = &by_header[loop->header->id];
            if (!evidence->is_unbounded) continue;
            EACH_NODE (node, block) {
                evidence->rereads_address |= reads_invariant_address(loops, loop, node);
                evidence->has_effect |= has_effect(node);
            }
            if (evidence->rereads_address && evidence->has_effect) return true;
        }
    return false;
}

bool may_poll_memory(PassContext *p) {
    EACH (function, p->module->functions)
        if (function->external || function_may_poll(p, function)) return true;
    return false;
}
