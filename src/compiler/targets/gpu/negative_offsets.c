#include "compiler/targets/gpu/negative_offsets.h"

#include "compiler/ir/patterns.h"

enum { MAX_DEPTH = 8 }; /* The alias analysis follows 6 operations. */

/* Whether NVRTC may fold `node` to a negative constant, as it does to a counter when it unrolls a loop. */
static bool may_fold_to_negative(const Node *node, int depth) {
    if (node_is_constant(node)) return scalar_is_integer(node->type) && (int64_t)node->bits < 0;
    if (depth == MAX_DEPTH || (node->op != OP_PHI && !is_arithmetic(node))) return false;
    bool result = node->op == OP_SUB || node->op == OP_NEG;
    for (int i = 0; i < node->arg_count; i++) {
        const Node *operand = node->args[i];
        if (operand->op == OP_PARAMETER || operand->op == OP_SPECIAL || operand->op == OP_LOAD) return false;
        result = result || may_fold_to_negative(operand, depth + 1);
    }
    return result;
}

/* Whether `node` has a term with a negative coefficient. NVRTC may rewrite a subtraction as a product. */
static bool has_negative_term(const Node *node, int depth) {
    if (depth == MAX_DEPTH) return false;
    switch (node->op) {
    case OP_NEG:
    case OP_NOT: return scalar_is_integer(node->type);
    case OP_SUB:
        if (!node_is_constant(node->args[1])) return true;
        break;
    case OP_MUL:
        if (may_fold_to_negative(node->args[0], 0) || may_fold_to_negative(node->args[1], 0)) return true;
        break;
    case OP_ADD:
    case OP_SHL:
    case OP_CONVERT:
    case OP_SELECT:
    case OP_PHI: break;
    default: return false;
    }
    for (int i = 0; i < node->arg_count; i++)
        if (has_negative_term(node->args[i], depth + 1)) return true;
    return false;
}

static bool is_in_read_only_argument(const PassContext *p, const Function *function, Node *address) {
    const Node *base = get_base_address(address);
    return function == get_entry_function(p->module) && base->op == OP_PARAMETER &&
           base->index < p->program->component_count && !p->access_info.written[base->index];
}

void hide_negative_offsets(PassContext *p, Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_OFFSET || node_is_constant(node->args[1]) || is_in_read_only_argument(p, function, node))
                continue;
            if (!has_negative_term(node->args[1], 0) && !may_fold_to_negative(node->args[2], 0)) continue;
            Builder b = create_builder_before(p, function, node);
            node->args[1] = build_intrinsic(&b, INTRINSIC_OPAQUE_INDEX, SCALAR_I64,
                                            NODES(build_convert(&b, SCALAR_I64, node->args[1])));
        }
}
