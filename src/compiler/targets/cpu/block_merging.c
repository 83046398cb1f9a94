#include "compiler/targets/cpu/block_merging.h"

#include "compiler/ir/patterns.h"

static bool is_block_size(const PassContext *p, const Node *node, int axis) {
    if (!node_is_constant(node) || !p->assumptions) return is_extended_special(node, SPECIAL_BLOCK_SIZE + axis);
    if (has_own_geometry(p->specialisation)) return p->specialisation->geometry.block[axis] == node->bits;
    ValueAssumption size = p->assumptions->ranges[p->assumptions->component_count + OPERAND_BLOCK_SIZE + axis];
    return assumption_is_constant(size) && (uint64_t)size.low == node->bits;
}

static bool is_scaled_by_block_size(const PassContext *p, const Node *node, int special, int axis) {
    for (int i = 0; node->op == OP_MUL && i < 2; i++)
        if (is_extended_special(node->args[i], special + axis) && is_block_size(p, node->args[!i], axis)) return true;
    return false;
}

static bool is_block_start(const PassContext *p, const Node *node, int axis) {
    return is_scaled_by_block_size(p, node, SPECIAL_BLOCK_INDEX, axis);
}

bool is_grid_size(const PassContext *p, const Node *node, int axis) {
    return is_scaled_by_block_size(p, node, SPECIAL_GRID_SIZE, axis);
}

bool is_global_index(const PassContext *p, const Node *node, int axis) {
    for (int i = 0; node->op == OP_ADD && i < 2; i++)
        if (is_extended_special(node->args[i], SPECIAL_THREAD_INDEX + axis) && is_block_start(p, node->args[!i], axis))
            return true;
    return false;
}

/* Whether `node` has another value in a merged block. */
static bool observes_block(const PassContext *p, const Node *node, int axis) {
    return is_extended_special(node, SPECIAL_THREAD_INDEX + axis) ||
           is_extended_special(node, SPECIAL_BLOCK_INDEX + axis) || is_block_start(p, node, axis) ||
           is_special(node, SPECIAL_LANE) || is_special(node, SPECIAL_THREAD_RANK) || is_shared_base(node);
}

bool can_merge_blocks(const PassContext *p, const Function *kernel, int axis) {
    EACH (block, kernel->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_CALL || get_node_effects(node) & CONVERGENT) return false;
            if (observes_block(p, node, axis) || is_global_index(p, node, axis)) continue;
            for (int i = 0; i < node->arg_count; i++)
                if (observes_block(p, node->args[i], axis)) return false;
        }
    return true;
}
