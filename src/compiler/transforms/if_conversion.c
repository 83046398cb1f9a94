#include "compiler/transforms/if_conversion.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"

enum { MAX_ARM_NODES = 12, MAX_ADDRESS_DEPTH = 6, MAX_NESTING = 8 };

typedef struct Arm {
    Block *block; /* NULL if the branch goes directly to `join`. */
    Block *join;
    Node *store;
} Arm;

static Arm match_arm(Block *block) {
    Arm arm = {block, block->successors[0]}, empty = {NULL, block};
    if (block->predecessors.count != 1 || block->last->op != OP_JUMP) return empty;
    int node_count = 0;
    for (Node *node = block->first; node != block->last; node = node->next) {
        if (node->op == OP_STORE && !arm.store)
            arm.store = node;
        else if (!is_arithmetic(node) || is_division(node) || ++node_count > MAX_ARM_NODES)
            return empty;
    }
    return arm;
}

static bool are_equal_expressions(const Node *x, const Node *y, int depth) {
    if (x == y) return true;
    if (!depth || !is_arithmetic(x) || x->op != y->op || x->type != y->type) return false;
    for (int i = 0; i < x->arg_count; i++)
        if (!are_equal_expressions(x->args[i], y->args[i], depth - 1)) return false;
    return true;
}

static bool can_merge_stores(const Node *x, const Node *y) {
    if (!x || !y) return x == y;
    return x->args[1]->type == y->args[1]->type && x->flags == y->flags &&
           are_equal_expressions(x->args[0], y->args[0], MAX_ADDRESS_DEPTH);
}

/* A proof that an operation has no edge case may rest on the condition. */
static void speculate_arm(const Arm *arm, Block *target) {
    if (!arm->block) return;
    EACH_NODE (node, arm->block) {
        if (node == arm->block->last) break;
        node_remove(node);
        node->flags &= ~NODE_WELL_DEFINED;
        if (node != arm->store) node_insert(target, target->last, node);
    }
}

bool convert_branch_to_select(Builder *b, Block *block) {
    Arm arms[] = {match_arm(block->successors[0]), match_arm(block->successors[1])};
    for (int k = 0; k < 2; k++)
        if (arms[k].join == block->successors[!k]) arms[!k] = (Arm){NULL, arms[k].join};
    Block *join = arms[0].join;
    if (join != arms[1].join || !can_merge_stores(arms[0].store, arms[1].store)) return false;
    int indices[2];
    for (int k = 0; k < 2; k++) indices[k] = get_predecessor_index(join, arms[k].block ? arms[k].block : block);
    for (const Node *phi = join->first; phi->op == OP_PHI; phi = phi->next)
        if (phi->type == SCALAR_PTR) return false;
    Node *condition = block->last->args[0];
    for (int k = 0; k < 2; k++) speculate_arm(&arms[k], block);
    if (arms[0].store) {
        arms[0].store->args[1] = build_select(b, condition, arms[0].store->args[1], arms[1].store->args[1]);
        node_insert(block, block->last, arms[0].store);
    }
    for (Node *phi = join->first; phi->op == OP_PHI; phi = phi->next)
        phi->args[indices[0]] = phi->args[indices[1]] =
            build_select(b, condition, phi->args[indices[0]], phi->args[indices[1]]);
    /* The path through a block stays, and the other becomes unreachable. */
    fold_branch(block, !arms[0].block);
    return true;
}

void convert_branches_to_selects(PassContext *p, Function *function) {
    bool changed = true;
    for (int nesting = 0; changed && nesting < MAX_NESTING; nesting++) {
        changed = false;
        EACH (block, function->blocks) {
            Builder b = create_builder_before(p, function, block->last);
            if (block->successors[1]) changed |= convert_branch_to_select(&b, block);
        }
        if (changed) simplify_function(p, function);
    }
}
