#include "compiler/analysis/loop_properties.h"

#include "compiler/ir/patterns.h"

bool is_spin_operation(const Node *node) {
    if (node->op == OP_CALL) return node->callee->effects & ORDERS_MEMORY && !node->callee->external;
    return (get_node_effects(node) & (ORDERS_MEMORY | CONVERGENT)) == ORDERS_MEMORY;
}

static bool depends_on_spin_operation(const Node *node, int max_depth) {
    if (node->op == OP_INTRINSIC && is_spin_operation(node)) return true;
    for (int i = 0; max_depth && node->op != OP_PHI && i < node->arg_count; i++)
        if (depends_on_spin_operation(node->args[i], max_depth - 1)) return true;
    return false;
}

LoopProperties *analyse_loops(Arena *arena, const Function *function, Loop *const *loops) {
    LoopProperties *by_header = NEW_ARRAY(arena, LoopProperties, function->blocks.count);
    EACH (block, function->blocks) {
        const Loop *loop = loops[block->id];
        if (!loop) continue;
        LoopProperties *properties = &by_header[loop->header->id];
        if (loop->parent) by_header[loop->parent->header->id].has_inner_loop = true;
        const Node *condition = get_exit_condition(loops, block);
        if (condition && compares_induction_variable(loop, condition)) {
            properties->is_counted = true;
            properties->has_32_bit_counter |=
                condition->op != OP_SELECT && get_scalar_size(condition->args[0]->type) == 4;
        } else if (condition) {
            properties->exits_on_spin_result |= depends_on_spin_operation(condition, 4);
        }
        EACH_NODE (node, block) {
            properties->has_call |= node->op == OP_CALL;
            properties->computes_addresses |=
                node->op == OP_OFFSET && loop_contains(loops, loop, strip_conversions(node->args[1])->block);
            for (const Loop *enclosing = loop; enclosing && is_spin_operation(node); enclosing = enclosing->parent)
                by_header[enclosing->header->id].has_spin_operation = true;
        }
    }
    return by_header;
}
