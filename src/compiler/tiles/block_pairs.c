#include "compiler/tiles/block_pairs.h"

#include "compiler/ir/patterns.h"

enum { MAX_NODE_COUNT = 256 };

typedef enum Dependence {
    DEPENDS_ON_BLOCK = 1 << 0, /* On blockIdx.x. */
    DEPENDS_ON_COUNTER = 1 << 1,
    DEPENDS_ON_UNKNOWN = 1 << 2,
} Dependence;

static unsigned collect_dependences(const CountedLoop *loop, const Node *node, int *budget) {
    if (node == loop->counter) return DEPENDS_ON_COUNTER;
    if (is_special(node, SPECIAL_BLOCK_INDEX)) return DEPENDS_ON_BLOCK;
    if (node->op == OP_SPECIAL)
        return node->index > SPECIAL_BLOCK_INDEX && node->index < SPECIAL_LANE ? 0 : DEPENDS_ON_UNKNOWN;
    if (node_is_constant(node) || node->op == OP_PARAMETER) return 0;
    if (!is_arithmetic(node) || --*budget < 0) return DEPENDS_ON_UNKNOWN;
    unsigned dependences = 0;
    for (int i = 0; i < node->arg_count; i++) dependences |= collect_dependences(loop, node->args[i], budget);
    return dependences;
}

static unsigned get_dependences(const CountedLoop *loop, const Node *node) {
    return collect_dependences(loop, node, &(int){MAX_NODE_COUNT});
}

/* `node` in the block whose blockIdx.x is `block_index`. */
static Node *build_for_block(Builder *b, Node *node, Node *block_index) {
    if (is_special(node, SPECIAL_BLOCK_INDEX)) return block_index;
    if (!is_arithmetic(node)) return node;
    Node *operands[3];
    for (int i = 0; i < node->arg_count; i++) operands[i] = build_for_block(b, node->args[i], block_index);
    Builder flagged = *b;
    flagged.flags = node->flags & NODE_FAST;
    return build_operation(&flagged, node->op, node->type, node->arg_count, operands);
}

Node *build_partner_agrees(Builder *b, const CountedLoop *loop, int count, Node *const *values) {
    Node *own_index = get_special_register(b, SPECIAL_BLOCK_INDEX), *agrees = build_bool(b, true);
    for (int i = 0; i < count; i++) {
        unsigned dependences = get_dependences(loop, values[i]);
        if (!(dependences & ~DEPENDS_ON_COUNTER)) continue;
        if (dependences != DEPENDS_ON_BLOCK || !scalar_is_integral(values[i]->type)) return NULL;
        Node *other = build_for_block(b, values[i], build_with_constant(b, OP_XOR, own_index, 1));
        agrees =
            build_binary(b, OP_AND, agrees, build_binary(b, OP_EQ, build_for_block(b, values[i], own_index), other));
    }
    return agrees;
}

/* A kernel that could read its cluster's size must get the launch's own. */
static bool may_observe_cluster(const Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (node->op == OP_CALL || is_intrinsic(node, INTRINSIC_THIS_CLUSTER)) return true;
    return false;
}

static Node *build_is_in_pair(Builder *b) {
    Node *is_pair = build_bool(b, true);
    for (int axis = 0; axis < 3; axis++) {
        Node *size = build_intrinsic(b, INTRINSIC_CLUSTER_SIZE, SCALAR_I32, NODES(build_i32(b, axis)));
        is_pair = build_binary(b, OP_AND, is_pair, build_with_constant(b, OP_EQ, size, axis ? 1 : 2));
    }
    return is_pair;
}

Node *build_has_partner(TileLowering *l, Builder *b, const CountedLoop *loop) {
    if (l->p->target->cpu || l->p->target->max_cluster || l->may_lose_threads || may_observe_cluster(l->function) ||
        get_dependences(loop, loop->start) || get_dependences(loop, loop->stop))
        return NULL;
    LIST(Node *) decisions = {0}; /* The values that decide whether a block reaches the loop. */
    for (const Block *block = b->block; block; block = block->immediate_dominator) {
        if (block->predecessors.count > 1) return NULL;
        EACH_NODE (node, block) {
            if (node->op == OP_BRANCH || node->op == OP_CHECK) PUSH(b->arena, decisions, node->args[0]);
            if (node->op == OP_BOUNDS) PUSH(b->arena, decisions, build_bounds_failure(b, node));
        }
        if (!block->predecessors.count) break;
    }
    Node *agrees = build_partner_agrees(b, loop, decisions.count, decisions.items);
    return agrees ? build_binary(b, OP_AND, build_is_in_pair(b), agrees) : NULL;
}
