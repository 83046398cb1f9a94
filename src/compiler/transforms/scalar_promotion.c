#include "compiler/transforms/scalar_promotion.h"

#include "compiler/ir/patterns.h"

typedef struct MemoryElement {
    const Node *origin;
    uint64_t offset; /* In bytes, wrapping. */
    ScalarType type;
} MemoryElement;

static MemoryElement get_element(const Node *access) {
    const Node *address = access->args[0];
    uint64_t offset = 0;
    while (address->op == OP_OFFSET && node_is_constant(address->args[1]) && node_is_constant(address->args[2])) {
        offset += address->args[1]->bits * address->args[2]->bits;
        address = address->args[0];
    }
    return (MemoryElement){address, offset, get_accessed_type(access)};
}

static bool are_same_element(MemoryElement a, MemoryElement b) {
    return a.origin == b.origin && a.offset == b.offset && a.type == b.type;
}

static bool are_disjoint(MemoryElement a, MemoryElement b) {
    return a.origin == b.origin && a.offset - b.offset >= (uint64_t)get_scalar_size(b.type) &&
           b.offset - a.offset >= (uint64_t)get_scalar_size(a.type);
}

static bool is_plain_access(const Node *node) { return node->op == OP_LOAD || node->op == OP_STORE; }

bool accesses_same_element(const Node *node, const Node *access) {
    return is_plain_access(node) && are_same_element(get_element(node), get_element(access));
}

bool may_overlap_partly(const Node *node, const Node *access) {
    if (accesses_same_element(node, access)) return false;
    if (is_plain_access(node) && are_disjoint(get_element(node), get_element(access))) return false;
    for (int i = 0; i < node->arg_count; i++) {
        if (node->args[i]->type != SCALAR_PTR) continue;
        const Node *base = get_base_address(node->args[i]);
        bool is_known = node_is_interned(base) || base->op == OP_PARAMETER || base->op == OP_LOCAL;
        if (!is_known || base == get_base_address(access->args[0])) return true;
    }
    return false;
}

LoopBlocks list_promotable_blocks(PassContext *p, const Function *function, Loop *const *loops, const Loop *loop) {
    LoopBlocks blocks = {0};
    if (!p->target->vector_size || p->target->check_races || function->node_count > MAX_VECTORISED_NODES) return blocks;
    EACH (block, function->blocks) {
        if (loops[block->id] == loop)
            PUSH(p->arena, blocks, block);
        else if (loop_contains(loops, loop, block))
            return (LoopBlocks){0};
    }
    return blocks;
}

bool can_promote(const LoopBlocks *blocks, const Node *load) {
    EACH (block, *blocks)
        EACH_NODE (node, block)
            if (get_node_effects(node) & WRITES && may_overlap_partly(node, load)) return false;
    return blocks->count > 0;
}

void promote_element(Arena *arena, const LoopBlocks *blocks, const Node *load, const Block *entry,
                     Node *initial_value) {
    MemoryElement element = get_element(load);
    EACH (block, *blocks) {
        Node *value = node_new(arena, OP_PHI, element.type, 0, NULL);
        node_insert(block, block->first, value);
        EACH_NODE (node, block) {
            if (!accesses_same_element(node, load)) continue;
            if (node->op == OP_STORE) value = node->args[1];
            /* The header runs even if the body does not, and `initial_value` is then invalid. */
            if (node->op == OP_LOAD && block_index > 0) node_replace(node, value);
        }
        block->scratch = value;
    }
    EACH (block, *blocks) {
        Node *phi = block->first;
        phi->arg_count = block->predecessors.count;
        phi->args = NEW_ARRAY(arena, Node *, phi->arg_count);
        EACH (predecessor, block->predecessors)
            phi->args[predecessor_index] = predecessor == entry ? initial_value : predecessor->scratch;
    }
}
