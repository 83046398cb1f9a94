#include "compiler/targets/gpu/double_conversions.h"

#include "compiler/ir/patterns.h"

enum { MAX_DEPTH = 6 };

/* Whether NVRTC may compute the float64 `node` by writing only its high word. It folds arithmetic on a choice of
 * constants into that choice. */
static bool may_keep_low_word(const Node *node, int depth) {
    if (node->op == OP_SELECT || node->op == OP_PHI || node->op == OP_BITCAST || node->op == OP_RESULT) return true;
    if (node->type == SCALAR_BOOL || is_intrinsic(node, INTRINSIC_COPYSIGN) || node_is_constant(node)) return true;
    if (!is_arithmetic(node)) return false;
    for (int i = 0; i < node->arg_count && depth < MAX_DEPTH; i++)
        if (!may_keep_low_word(node->args[i], depth + 1)) return false;
    return true;
}

void protect_double_conversions(PassContext *p, Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_CONVERT || node->args[0]->type != SCALAR_F64 || node->type == SCALAR_BOOL ||
                !may_keep_low_word(node->args[0], 0))
                continue;
            Builder b = create_builder_before(p, function, node);
            node->args[0] = build_intrinsic(&b, INTRINSIC_OPAQUE_DOUBLE, SCALAR_F64, NODES(node->args[0]));
        }
}
