#include "compiler/transforms/gvn.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/cleanup.h"

#include <string.h>

typedef struct ValueNumbering {
    PassContext *p;
    Function *function;
    Node **table; /* Open addressing. Of equal nodes it keeps the latest, since the walk has left the others. */
    size_t mask, free_count;
} ValueNumbering;

static bool can_be_numbered(const Node *node) {
    if (node->op == OP_INTRINSIC) return node->intrinsic->effects == PURE && node->type != SCALAR_VOID;
    return node->op >= OP_ADD && node->op <= OP_OFFSET;
}

static size_t hash_node(const Node *node) {
    uint64_t hash = (uint64_t)node->op << 8 | node->type;
    for (int i = 0; i < node->arg_count; i++) hash = (hash ^ (uintptr_t)node->args[i]) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

/* Nodes that bring their own template each have their own Intrinsic. */
static bool are_same_intrinsic(const Intrinsic *a, const Intrinsic *b) {
    return a == b || (a->id == b->id && strcmp(a->cpu_template, b->cpu_template) == 0);
}

static bool are_nodes_equal(const Node *a, const Node *b) {
    return a->op == b->op && a->type == b->type && a->arg_count == b->arg_count &&
           !((a->flags ^ b->flags) & NODE_FAST) &&
           memcmp(a->args, b->args, (size_t)a->arg_count * sizeof(Node *)) == 0 &&
           (a->op != OP_INTRINSIC || are_same_intrinsic(a->intrinsic, b->intrinsic));
}

static void replace_keeping_name(Node *node, Node *replacement) {
    if (replacement->block && !replacement->name) replacement->name = node->name;
    node_replace(node, replacement);
}

static void resolve_operands(Node *node) {
    for (int i = 0; i < node->arg_count; i++) node->args[i] = node_resolve(node->args[i]);
}

static void merge_with_equal(ValueNumbering *s, Node *node) {
    size_t index = hash_node(node) & s->mask;
    while (s->table[index] && !are_nodes_equal(s->table[index], node)) index = (index + 1) & s->mask;
    Node *earlier = s->table[index];
    if (earlier && block_dominates(earlier->block, node->block)) {
        replace_keeping_name(node, earlier);
    } else if (earlier || s->free_count) {
        s->free_count -= !earlier;
        s->table[index] = node;
    }
}

static void simplify_operation(ValueNumbering *s, Node *node) {
    Builder b = create_builder_before(s->p, s->function, node);
    Node *previous = node->previous, *simpler = fold_operation(&b, node->op, node->type, node->arg_count, node->args);
    if (!simpler) {
        merge_with_equal(s, node);
        return;
    }
    for (Node *added = previous ? previous->next : b.block->first, *next; added != node; added = next) {
        next = added->next;
        resolve_operands(added);
        merge_with_equal(s, added);
    }
    replace_keeping_name(node, node_resolve(simpler));
}

static void simplify_branch(Block *block) {
    Node **condition = &block->last->args[0];
    if ((*condition)->op == OP_NOT) {
        Block *first = block->successors[0];
        block->successors[0] = block->successors[1];
        block->successors[1] = first;
        *condition = node_resolve((*condition)->args[0]);
    }
    if (!node_is_constant(*condition)) return;
    fold_branch(block, !(*condition)->bits);
}

static bool check_always_passes(const Node *node) {
    if (!node_is_constant(node->args[0])) return false;
    Int128 value = get_integer_value(node->args[0]);
    if (node->op == OP_CHECK) return !value;
    return node_is_constant(node->args[1]) && value >= 0 && value < get_integer_value(node->args[1]);
}

static void simplify_node(ValueNumbering *s, Node *node) {
    resolve_operands(node);
    if (can_be_numbered(node)) {
        simplify_operation(s, node);
    } else if (node->op == OP_PHI) {
        Node *unique_value = get_unique_phi_value(node);
        if (unique_value) replace_keeping_name(node, unique_value);
    } else if (node->op == OP_BRANCH) {
        simplify_branch(node->block);
    } else if ((node->op == OP_CHECK || node->op == OP_BOUNDS) && check_always_passes(node)) {
        node_replace(node, node->args[0]);
    }
}

static bool is_unreachable(const Block *block) {
    EACH (predecessor, block->predecessors)
        if (!block_dominates(block, predecessor)) return false;
    return block->id != 0;
}

/* Done during the walk, so that later phis fold in the same walk. */
static void remove_outgoing_edges(Block *block) {
    for (int i = 0; i < 2 && block->successors[i]; i++) block_drop_predecessor(block->successors[i], block);
    block->successors[0] = block->successors[1] = NULL;
}

static bool has_trivial_phi(const Function *function) {
    EACH (block, function->blocks)
        for (Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
            if (get_unique_phi_value(phi)) return true;
    return false;
}

/* Returns whether another iteration may simplify more. */
static bool number_values(PassContext *p, Function *function) {
    size_t size = 16;
    while (size < 2 * (size_t)function->node_count) size *= 2;
    ValueNumbering s = {p, function, NEW_ARRAY(p->arena, Node *, size), size - 1, size / 4 * 3};
    Block **order = list_dominator_preorder(p->arena, function);
    for (int i = 0; i < function->blocks.count; i++) {
        if (is_unreachable(order[i]))
            remove_outgoing_edges(order[i]);
        else
            EACH_NODE (node, order[i]) simplify_node(&s, node);
    }
    return has_trivial_phi(function);
}

void simplify_function(PassContext *p, Function *function) {
    enum { MAX_ITERATIONS = 3 };
    cfg_order(p->arena, function);
    cfg_dominators(p->arena, function);
    function_number(function);
    for (int iteration = 1, changed = true; changed; iteration++) {
        changed = number_values(p, function) && iteration < MAX_ITERATIONS;
        clean_up_function(p, function);
    }
}
