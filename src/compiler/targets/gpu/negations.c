#include "compiler/targets/gpu/negations.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"

enum { MAX_DEPTH = 8 };

typedef struct AffineOrigin { /* Of a value that is `root` scaled and offset by constants. */
    Node *root;
    Node *negation;   /* If the sign differs from that of `root`: a node that changes it. */
    bool has_counter; /* The derivation includes a loop phi. */
} AffineOrigin;

static Node *get_initial_value(const Node *phi) {
    EACH (predecessor, phi->block->predecessors)
        if (predecessor->id < phi->block->id) return phi->args[predecessor_index];
    return NULL;
}

static AffineOrigin find_origin(Node *node) {
    AffineOrigin origin = {0};
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        node = strip_conversions(node_resolve(node));
        bool is_linear = node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL || node->op == OP_SHL;
        bool negates = node->op == OP_NEG;
        Node *inner = negates ? node->args[0] : NULL;
        if (is_linear && node_is_constant(node->args[1])) {
            inner = node->args[0];
            negates = node->op == OP_MUL && (int64_t)node->args[1]->bits < 0;
        } else if (node->op == OP_SUB && node_is_constant(node->args[0])) {
            inner = node->args[1];
            negates = true;
        } else if (node->op == OP_PHI && !origin.has_counter && is_loop_header(node->block)) {
            inner = get_initial_value(node);
            origin.has_counter = true;
        }
        if (!inner) break;
        if (negates) origin.negation = origin.negation ? NULL : node;
        node = inner;
    }
    origin.root = node;
    return origin;
}

static void hide_negation(PassContext *p, Function *function, Node *node) {
    Builder b = create_builder_before(p, function, node);
    Node *x = node_resolve(node->args[node->op == OP_SUB]);
    ScalarType wide = get_scalar_size(node->type) == 8 ? SCALAR_I64 : SCALAR_I32;
    Node *negated = build_intrinsic(&b, INTRINSIC_OPAQUE_NEGATE, wide, NODES(build_convert(&b, wide, x)));
    negated = build_convert(&b, node->type, negated);
    if (node->op == OP_SUB) negated = build_binary(&b, OP_ADD, negated, node->args[0]);
    if (node->op == OP_MUL) negated = build_binary(&b, OP_MUL, negated, build_unary(&b, OP_NEG, node->args[1]));
    node_replace(node, negated);
}

/* Two operands of a call may become the bounds of a loop once NVRTC has inlined the callee. */
static void hide_operand_negations(PassContext *p, Function *function, const Node *user) {
    for (int i = 0; i < user->arg_count; i++) {
        if (!scalar_is_integer(user->args[i]->type)) continue;
        AffineOrigin negated = find_origin(user->args[i]);
        for (int j = 0; negated.negation && j < user->arg_count; j++) {
            AffineOrigin plain = find_origin(user->args[j]);
            if (plain.root != negated.root || plain.negation) continue;
            if (user->op != OP_CALL && !plain.has_counter && !negated.has_counter) continue;
            hide_negation(p, function, negated.negation);
            break;
        }
    }
}

void hide_negations(PassContext *p, Function *function) {
    LIST(Node *) users = {0};
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_comparison(node) || node->op == OP_CALL) PUSH(p->arena, users, node);
    EACH (user, users) hide_operand_negations(p, function, user);
    function_resolve(function);
}
