#include "compiler/analysis/address_flow.h"

NodeList list_locals(Arena *arena, const Function *function) {
    NodeList locals = {0};
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (node->op == OP_LOCAL) PUSH(arena, locals, node);
    return locals;
}

AddressFlow build_address_flow(Arena *arena, const Function *function) {
    AddressFlow flow = {arena, function, NEW_ARRAY(arena, AddressUse *, function->node_count),
                        NEW_ARRAY(arena, const Node *, function->node_count),
                        NEW_ARRAY(arena, int, function->blocks.count)};
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                const Node *operand = node->args[i];
                if (!operand->block || (operand->type != SCALAR_PTR && operand->op != OP_CALL)) continue;
                flow.uses[operand->id] =
                    arena_copy(arena, &(AddressUse){node, i, flow.uses[operand->id]}, sizeof(AddressUse));
            }
    return flow;
}

NodeList list_derived_nodes(AddressFlow *flow, Node *local) {
    NodeList derived = {0};
    PUSH(flow->arena, derived, local);
    EACH (node, derived)
        for (const AddressUse *use = flow->uses[node->id]; use; use = use->next) {
            Node *user = use->user;
            bool is_derived =
                user->op == OP_CALL || user->op == OP_RETURN || (user->type == SCALAR_PTR && user->op != OP_LOAD);
            if (!is_derived || flow->node_visitor[user->id] == local) continue;
            flow->node_visitor[user->id] = local;
            PUSH(flow->arena, derived, user);
        }
    return derived;
}

bool node_dominates(const Node *a, const Node *b) {
    return a->block == b->block ? a->id < b->id : block_dominates(a->block, b->block);
}

bool is_live_at(AddressFlow *flow, const Node *value, const Node *point) {
    LIST(const Block *) live_out = {0};
    int query = ++flow->query_count;
    for (const AddressUse *use = flow->uses[value->id]; use; use = use->next) {
        const Node *user = use->user;
        if (user->op == OP_PHI) user = user->block->predecessors.items[use->operand_index]->last;
        if (user->block == point->block && user->id > point->id) return true;
        if (user->block != value->block)
            EACH (predecessor, user->block->predecessors) PUSH(flow->arena, live_out, predecessor);
    }
    while (live_out.count) {
        const Block *block = live_out.items[--live_out.count];
        if (block == point->block) return true;
        if (block == value->block || flow->block_visitor[block->id] == query) continue;
        flow->block_visitor[block->id] = query;
        EACH (predecessor, block->predecessors) PUSH(flow->arena, live_out, predecessor);
    }
    return false;
}
