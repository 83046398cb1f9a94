#include "compiler/targets/cpu/if_conversion.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/cpu/private_sums.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/if_conversion.h"

enum { MAX_ARM_NODES = 12 };

/* Whether `node` loads or stores at a constant offset inside a local array, so that it cannot fault or race. */
static bool is_constant_local_access(const Node *node) {
    if (node->op != OP_LOAD && node->op != OP_STORE) return false;
    const Node *address = node->args[0];
    uint64_t offset = 0;
    for (; address->op == OP_OFFSET; address = address->args[0]) {
        if (!node_is_constant(address->args[1]) || !node_is_constant(address->args[2])) return false;
        offset += address->args[1]->bits * address->args[2]->bits;
    }
    ScalarType type = node->op == OP_LOAD ? node->type : node->args[1]->type;
    return address->op == OP_LOCAL && type != SCALAR_BOOL && offset < address->data->size &&
           offset + (uint64_t)get_scalar_size(type) <= address->data->size;
}

/* Whether all threads can run the nodes of `arm` before its terminator. */
static bool can_flatten(const Block *arm) {
    int count = 0;
    for (const Node *node = arm->first; node != arm->last; node = node->next) {
        bool can_predicate = is_constant_local_access(node) || is_intrinsic(node, INTRINSIC_ADD_PRIVATE);
        if (++count > MAX_ARM_NODES || (is_arithmetic(node) ? is_division(node) : !can_predicate)) return false;
    }
    return arm->predecessors.count == 1;
}

/* Moves the nodes of the successor `arm_index` of `block` before the branch. Returns the condition for that arm. */
static Node *flatten_arm(Builder *b, Block *block, int arm_index) {
    Node *condition = arm_index ? build_unary(b, OP_NOT, block->last->args[0]) : block->last->args[0];
    Block *arm = block->successors[arm_index];
    for (Node *node; (node = arm->first) != arm->last;) {
        node_remove(node);
        node->flags &= ~NODE_WELL_DEFINED;
        if (node->op == OP_STORE)
            node->args[1] =
                build_select(b, condition, node->args[1], build_load(b, node->args[1]->type, node->args[0]));
        if (is_intrinsic(node, INTRINSIC_ADD_PRIVATE))
            node->args[PRIVATE_ADDITION_CONDITION] =
                build_binary(b, OP_AND, condition, node->args[PRIVATE_ADDITION_CONDITION]);
        node_insert(block, block->last, node);
    }
    return condition;
}

/* `block` branches to `join` and to an arm, which either jumps to `join` or branches to it and to a third block. */
static void absorb_arm(Builder *b, Block *block, int arm_index) {
    Block *arm = block->successors[arm_index], *join = block->successors[!arm_index];
    Node *condition = flatten_arm(b, block, arm_index);
    int block_position = get_predecessor_index(join, block), arm_position = get_predecessor_index(join, arm);
    for (Node *phi = join->first; phi->op == OP_PHI; phi = phi->next)
        phi->args[block_position] = build_select(b, condition, phi->args[arm_position], phi->args[block_position]);
    block_drop_predecessor(join, arm);
    bool is_join_first = arm->successors[0] == join;
    Block *third = arm->successors[is_join_first];
    arm->successors[0] = arm->successors[1] = NULL;
    if (!third) {
        fold_branch(block, !arm_index);
        return;
    }
    Node *inner_condition = is_join_first ? build_unary(b, OP_NOT, arm->last->args[0]) : arm->last->args[0];
    block->last->args[0] = build_binary(b, OP_AND, condition, inner_condition);
    block->successors[0] = third;
    block->successors[1] = join;
    third->predecessors.items[get_predecessor_index(third, arm)] = block;
}

static bool jumps_to(const Block *block, const Block *target) {
    return block->successors[0] == target && !block->successors[1];
}

static bool convert_branch(Builder *b, Block *block) {
    Block *first = block->successors[0], *second = block->successors[1], *join = first->successors[0];
    if (join && jumps_to(first, join) && jumps_to(second, join) && can_flatten(first) && can_flatten(second)) {
        flatten_arm(b, block, 0);
        join->predecessors.items[get_predecessor_index(join, first)] = block;
        block->successors[0] = join;
        first->successors[0] = NULL;
    }
    for (int arm_index = 0; arm_index < 2; arm_index++) {
        const Block *arm = block->successors[arm_index], *other = block->successors[!arm_index];
        if ((arm->successors[0] != other && arm->successors[1] != other) || !can_flatten(arm)) continue;
        absorb_arm(b, block, arm_index);
        return true;
    }
    return convert_branch_to_select(b, block);
}

bool convert_divergent_branches(PassContext *p, const UniformityInfo *info) {
    bool changed = false;
    for (int position = info->schedule_length - 1; position >= 0; position--) {
        const ScheduleEntry *entry = &info->schedule[position];
        Builder b = create_builder_before(p, info->function, entry->block->last);
        while (entry->has_divergent_branch && entry->block->successors[1] && convert_branch(&b, entry->block))
            changed = true;
    }
    if (changed) simplify_function(p, info->function);
    return changed;
}
