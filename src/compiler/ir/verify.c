#include "compiler/ir/verify.h"

#include "compiler/ir/patterns.h"
#include "compiler/ir/text.h"

#include <stdio.h>
#include <stdlib.h>

static bool operands_have_type(const Node *node, int first, ScalarType type) {
    for (int i = first; i < node->arg_count; i++)
        if (node->args[i]->type != type) return false;
    return true;
}

static bool matches_callee(const Node *call) {
    if (call->callee->external) return true;
    if (call->arg_count != call->callee->parameters.count) return false;
    EACH (parameter, call->callee->parameters)
        if (parameter->type != call->args[parameter_index]->type) return false;
    return true;
}

static bool matches_results(const Function *function, const Node *node) {
    if (node->arg_count != function->results.count) return false;
    EACH (type, function->results)
        if (type != node->args[type_index]->type) return false;
    return true;
}

static bool is_well_typed(const Function *function, const Node *node) {
    if (node->type == SCALAR_STATIC || node->op > OP_UNREACHABLE) return false;
    if (node->op == OP_PHI && node->arg_count != node->block->predecessors.count) return false;
    if (node->op == OP_PHI || node->op == OP_WRAP || (node->op >= OP_ADD && node->op <= OP_SHR))
        return operands_have_type(node, 0, node->type);
    if (is_comparison(node)) return node->type == SCALAR_BOOL && operands_have_type(node, 1, node->args[0]->type);
    switch (node->op) {
    case OP_SELECT: return node->args[0]->type == SCALAR_BOOL && operands_have_type(node, 1, node->type);
    case OP_BITCAST: return get_scalar_size(node->type) == get_scalar_size(node->args[0]->type);
    case OP_OFFSET: return node->args[0]->type == SCALAR_PTR && operands_have_type(node, 1, SCALAR_I64);
    case OP_LOAD:
    case OP_STORE: return node->args[0]->type == SCALAR_PTR;
    case OP_CHECK:
    case OP_BRANCH: return node->args[0]->type == SCALAR_BOOL;
    case OP_CALL: return matches_callee(node);
    case OP_RETURN: return matches_results(function, node);
    default: return true;
    }
}

static bool is_available(const Function *function, const Node *user, int operand_index) {
    const Node *operand = user->args[operand_index];
    if (operand->replacement || operand->type == SCALAR_STATIC) return false;
    if (node_is_interned(operand)) return true;
    if (operand->op == OP_PARAMETER)
        return operand->id < function->parameters.count && function->parameters.items[operand->id] == operand;
    if (!operand->block) return false;
    if (user->op == OP_PHI) return block_dominates(operand->block, user->block->predecessors.items[operand_index]);
    return operand->block == user->block ? operand->id < user->id : block_dominates(operand->block, user->block);
}

/* The rule that `node` breaks, or NULL. */
static const char *find_violation(const Function *function, const Node *node) {
    if (!is_well_typed(function, node)) return "is ill typed";
    if (node->op == OP_PHI && node->previous && node->previous->op != OP_PHI) return "is a phi after another node";
    if ((node->op >= OP_JUMP) != (node->next == NULL)) return "must end its block, or must not";
    for (int i = 0; i < node->arg_count; i++)
        if (!is_available(function, node, i)) return "has an operand that does not reach it";
    return NULL;
}

void verify_function(Arena *arena, Function *function) {
#ifdef NDEBUG
    return;
#endif
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            const char *violation = find_violation(function, node);
            if (!violation) continue;
            fprintf(stderr, "%sThe %s node with id %d, in b%d, %s\n", print_ir_function(arena, function),
                    get_op_name(node->op), node->id, block->id, violation);
            abort();
        }
}
