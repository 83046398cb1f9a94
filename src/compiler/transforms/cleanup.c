/* ---- Phis ---- */
#include "compiler/transforms/cleanup.h"

#include "compiler/ir/cfg.h"

Node *get_unique_phi_value(Node *phi) {
    Node *unique_value = NULL;
    for (int i = 0; i < phi->arg_count; i++) {
        Node *value = node_resolve(phi->args[i]);
        if (value == phi || value == unique_value) continue;
        if (unique_value) return NULL;
        unique_value = value;
    }
    return unique_value;
}

static bool remove_trivial_phis(Block *block) {
    bool changed = false;
    EACH_NODE (node, block) {
        if (node->op != OP_PHI) break;
        Node *unique_value = get_unique_phi_value(node);
        if (unique_value) node_replace(node, unique_value);
        changed |= unique_value != NULL;
    }
    return changed;
}

/* The forward sweep resolves a sequence of merges at once, and the backward sweep a nest of loops. */
static void remove_all_trivial_phis(Function *function) {
    for (bool changed = true; changed;) {
        changed = false;
        EACH (block, function->blocks) changed |= remove_trivial_phis(block);
        for (int i = function->blocks.count - 1; changed && i >= 0; i--) remove_trivial_phis(function->blocks.items[i]);
    }
}

/* ---- Dead nodes ---- */

static void eliminate_dead_code(PassContext *p, Function *function) {
    function_number(function);
    bool *is_live = NEW_ARRAY(p->arena, bool, function->node_count);
    Node **stack = NEW_ARRAY(p->arena, Node *, function->node_count);
    int depth = 0;
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if ((is_live[node->id] = get_node_effects(node) & ~READS)) stack[depth++] = node;
    while (depth) {
        Node *node = stack[--depth];
        for (int i = 0; i < node->arg_count; i++) {
            Node *arg = node->args[i] = node_resolve(node->args[i]);
            if (!arg->block || is_live[arg->id]) continue;
            is_live[arg->id] = true;
            stack[depth++] = arg;
        }
    }
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (!is_live[node->op == OP_RESULT ? node->args[0]->id : node->id]) node_remove(node);
}

/* ---- Blocks ---- */

/* Appends to `block` a successor that has no other predecessor, and leaves that unreachable. */
static void merge_successor(Block *block, Block *next) {
    node_remove(block->last);
    EACH_NODE (node, next) {
        if (node->op == OP_PHI) {
            node_replace(node, node->args[0]);
        } else {
            node_remove(node);
            node_insert(block, NULL, node);
        }
    }
    for (int i = 0; i < 2; i++) {
        Block *successor = block->successors[i] = next->successors[i];
        if (successor) successor->predecessors.items[get_predecessor_index(successor, next)] = block;
        next->successors[i] = NULL;
    }
}

static bool have_equal_phi_operands(const Block *block, const Block *a, const Block *b) {
    int i = get_predecessor_index(block, a), j = get_predecessor_index(block, b);
    for (Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
        if (node_resolve(phi->args[i]) != node_resolve(phi->args[j])) return false;
    return true;
}

/* Redirects one edge of a branch past a block that only jumps. Returns whether the branch became a jump. */
static bool bypass_empty_block(Block *block, int successor_index) {
    Block *empty = block->successors[successor_index], *successor = empty->successors[0];
    if (empty->first->op != OP_JUMP || empty->predecessors.count != 1) return false;
    if (block->successors[!successor_index] == successor) {
        if (!have_equal_phi_operands(successor, block, empty)) return false;
        fold_branch(block, !successor_index);
        block_drop_predecessor(successor, empty);
    } else {
        block->successors[successor_index] = successor;
        successor->predecessors.items[get_predecessor_index(successor, empty)] = block;
    }
    empty->successors[0] = NULL;
    return !block->successors[1];
}

/* Returns whether it removed a branch, whose condition may now be dead. */
static bool simplify_cfg(Function *function) {
    EACH (block, function->blocks)
        while (block->successors[0] && !block->successors[1] && block->successors[0]->predecessors.count == 1)
            merge_successor(block, block->successors[0]);
    bool removed_branch = false;
    for (int i = function->blocks.count - 1; i >= 0; i--) {
        Block *block = function->blocks.items[i];
        if (block->successors[1]) removed_branch |= bypass_empty_block(block, 0) || bypass_empty_block(block, 1);
    }
    return removed_branch;
}

void clean_up_function(PassContext *p, Function *function) {
    enum { MAX_ITERATIONS = 3 };
    bool changed = true;
    cfg_order(p->arena, function);
    for (int iteration = 1; changed; iteration++) {
        remove_all_trivial_phis(function);
        eliminate_dead_code(p, function);
        changed = simplify_cfg(function) && iteration < MAX_ITERATIONS;
        cfg_order(p->arena, function);
    }
    function_resolve(function);
    function_number(function);
    cfg_dominators(p->arena, function);
}
