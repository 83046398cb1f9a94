#include "compiler/analysis/barrier_phases.h"

#include "compiler/ir/cfg.h"

static void split_after_barriers(PassContext *p, Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (!is_intrinsic(node, INTRINSIC_BARRIER)) continue;
            Builder b = create_builder_before(p, function, node);
            b.before = NULL;
            build_jump(&b, split_block_after(p->arena, function, node));
            break;
        }
}

/* A block that only returns may be reached from several phases, so each predecessor gets a copy. */
static void duplicate_returns(PassContext *p, Function *function) {
    EACH (block, function->blocks)
        while (block->first->op == OP_RETURN && block->predecessors.count > 1) {
            Block *copy = split_edge(p->arena, function, block->predecessors.items[0], block);
            node_insert(copy, NULL, node_copy(p->arena, block->first));
            block_drop_predecessor(block, copy);
            copy->successors[0] = NULL;
        }
}

static Node *get_final_barrier(const Block *block) {
    Node *node = block->last->previous;
    return node && is_intrinsic(node, INTRINSIC_BARRIER) ? node : NULL;
}

BarrierPhases split_into_phases(PassContext *p, Function *function) {
    split_after_barriers(p, function);
    duplicate_returns(p, function);
    cfg_order(p->arena, function);
    cfg_dominators(p->arena, function);
    function_number(function);
    BarrierPhases phases = {0};
    int *indices = NEW_ARRAY(p->arena, int, function->blocks.count);
    EACH (block, function->blocks) {
        const Block *dominator = block->immediate_dominator;
        int index = indices[block->id] = dominator ? indices[dominator->id] + !!get_final_barrier(dominator) : 0;
        if (index == phases.count) PUSH(p->arena, phases, (BarrierPhase){0});
        BarrierPhase *phase = &phases.items[index];
        PUSH(p->arena, phase->blocks, block);
        phase->may_return |= block->last->op == OP_RETURN;
        if (!get_final_barrier(block)) continue;
        if (phase->barrier) return (BarrierPhases){0};
        phase->barrier = get_final_barrier(block);
    }
    EACH (block, function->blocks)
        EACH (predecessor, block->predecessors)
            if (indices[block->id] != indices[predecessor->id] + !!get_final_barrier(predecessor))
                return (BarrierPhases){0};
    return phases;
}
