#include "compiler/tiles/memory_order.h"

#include "compiler/ir/patterns.h"
#include "compiler/tiles/launch_assumptions.h"

static bool is_tile_access(const Node *node) {
    return has_trait(node, TRAIT_TILE) && get_node_effects(node) & (READS | WRITES);
}

static bool is_atomic(const Node *node) {
    return has_trait(node, TRAIT_ATOMIC) || is_intrinsic(node, INTRINSIC_TILE_ATOMIC_ADD);
}

bool may_conflict(TileLowering *l, const Node *access, const Node *node) {
    Effects effects = get_node_effects(node);
    if (!(effects & (READS | WRITES)) || !((effects | get_node_effects(access)) & WRITES)) return false;
    if (is_atomic(access) && is_atomic(node)) return false;
    if (node->op == OP_CALL) return true;
    for (int i = 0; i < node->arg_count; i++) {
        const Node *base = get_base_address(node->args[i]);
        if (base->type != SCALAR_PTR || base->op == OP_LOCAL || base->op == OP_DATA) continue;
        if (!try_assume_disjoint(l->p, get_base_address(access->args[TILE_DATA_OPERAND]), base)) return true;
    }
    return false;
}

static bool may_precede(const TileLowering *l, const Node *first, const Node *second) {
    EACH (loop, l->loops)
        if (loop.first <= second->id && first->id <= loop.last) return true;
    return first->id < second->id;
}

void order_tile_accesses(TileLowering *l) {
    LIST(Node *) accesses = {0};
    EACH (block, l->function->blocks)
        EACH_NODE (node, block)
            if (get_node_effects(node) & (READS | WRITES)) PUSH(l->p->arena, accesses, node);
    EACH (access, accesses) {
        if (!is_tile_access(access)) continue;
        bool has_earlier = false, has_later = false;
        EACH (other, accesses) {
            has_earlier = has_earlier || (may_precede(l, other, access) && may_conflict(l, access, other));
            has_later = has_later ||
                        (!is_tile_access(other) && may_precede(l, access, other) && may_conflict(l, access, other));
        }
        Builder before = create_builder_before(l->p, l->function, access), after = before;
        after.before = get_tile_info(access)->anchor->next;
        if (has_earlier) build_barrier(&before);
        if (has_later) build_barrier(&after);
    }
}
