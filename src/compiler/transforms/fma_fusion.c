#include "compiler/transforms/fma_fusion.h"

static bool is_fusible_sum(const PassContext *p, const Node *node) {
    if ((node->op != OP_ADD && node->op != OP_SUB) || (node->type != SCALAR_F32 && node->type != SCALAR_F64))
        return false;
    bool is_enabled = p->program->convention != CONVENTION_HOST && !p->program->options.disables_fma;
    return node->args[0] != node->args[1] && (is_enabled || node->flags & NODE_FAST);
}

static void fuse_product(Builder *b, Node *sum, int product_index) {
    Node *product = sum->args[product_index], *factor = product->args[0], *addend = sum->args[!product_index];
    if (sum->op == OP_SUB && product_index == 0) addend = build_unary(b, OP_NEG, addend);
    if (sum->op == OP_SUB && product_index == 1) factor = build_unary(b, OP_NEG, factor);
    Node *fused = build_node(b, OP_FMA, sum->type, NODES(factor, product->args[1], addend));
    fused->name = sum->name;
    node_replace(sum, fused);
}

void fuse_multiply_adds(PassContext *p, Function *function) {
    bool *has_other_use = NEW_ARRAY(p->arena, bool, function->node_count);
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++)
                if (node->args[i]->op == OP_MUL && !is_fusible_sum(p, node)) has_other_use[node->args[i]->id] = true;

    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (!is_fusible_sum(p, node)) continue;
            for (int product_index = 0; product_index < 2 && node->block; product_index++) {
                if (node->args[product_index]->op != OP_MUL || has_other_use[node->args[product_index]->id]) continue;
                Builder b = create_builder_before(p, function, node);
                fuse_product(&b, node, product_index);
            }
        }
    function_resolve(function);
}
