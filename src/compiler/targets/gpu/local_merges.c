#include "compiler/targets/gpu/local_merges.h"

#include "compiler/ir/patterns.h"

enum { MAY_BE_LOCAL = 1, MAY_BE_NON_LOCAL = 2 };

static bool is_address_merge(const Node *node) {
    return node->type == SCALAR_PTR && (node->op == OP_PHI || node->op == OP_SELECT);
}

typedef struct AddressSpaces {
    bool is_entry_function;
    uint8_t *of_merges; /* By node id. */
} AddressSpaces;

/* NVRTC inlines calls, so a parameter or a result may become either. */
static int get_address_spaces(const AddressSpaces *spaces, Node *address) {
    const Node *base = get_base_address(address);
    if (base->type != SCALAR_PTR || node_is_constant(base)) return 0;
    if (is_address_merge(base)) return spaces->of_merges[base->id];
    if (base->op == OP_RESULT || (base->op == OP_PARAMETER && !spaces->is_entry_function))
        return MAY_BE_LOCAL | MAY_BE_NON_LOCAL;
    return base->op == OP_LOCAL ? MAY_BE_LOCAL : MAY_BE_NON_LOCAL;
}

static bool merges_with_non_local(const AddressSpaces *spaces, const Node *merge, Node *operand) {
    const Node *base = get_base_address(operand);
    for (int i = 0; i < merge->arg_count && base != merge; i++) {
        Node *other = get_base_address(merge->args[i]);
        if (other != base && other != merge && get_address_spaces(spaces, other) & MAY_BE_NON_LOCAL) return true;
    }
    return false;
}

void hide_merged_locals(PassContext *p, Function *function) {
    LIST(Node *) merges = {0};
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_address_merge(node)) PUSH(p->arena, merges, node);
    AddressSpaces spaces = {function == get_entry_function(p->module),
                            NEW_ARRAY(p->arena, uint8_t, function->node_count)};
    for (bool changed = true; changed;) {
        changed = false;
        EACH (merge, merges)
            for (int i = 0; i < merge->arg_count; i++) {
                int added = get_address_spaces(&spaces, merge->args[i]) & ~spaces.of_merges[merge->id];
                spaces.of_merges[merge->id] |= (uint8_t)added;
                changed |= added != 0;
            }
    }
    EACH (merge, merges)
        for (int i = 0; i < merge->arg_count; i++) {
            Node *operand = merge->args[i];
            if (!(get_address_spaces(&spaces, operand) & MAY_BE_LOCAL) ||
                !merges_with_non_local(&spaces, merge, operand))
                continue;
            Node *user = merge->op == OP_PHI ? merge->block->predecessors.items[i]->last : merge;
            Builder b = create_builder_before(p, function, user);
            merge->args[i] = build_intrinsic(&b, INTRINSIC_OPAQUE_ADDRESS, SCALAR_PTR, NODES(operand));
        }
}
