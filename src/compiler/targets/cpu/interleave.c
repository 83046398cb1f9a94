#include "compiler/targets/cpu/interleave.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/cleanup.h"

static Node *get_local_base(Node *node) {
    Node *base = node->type == SCALAR_PTR ? get_base_address(node) : NULL;
    return base && base->op == OP_LOCAL ? base : NULL;
}

/* A power of two that divides every byte offset that the OFFSET node can add. */
static uint64_t get_offset_alignment(const Node *offset) {
    const Node *index = offset->args[1], *stride = offset->args[2];
    uint64_t step = (node_is_constant(index) ? index->bits : 1) * stride->bits | 64;
    return step & -step;
}

typedef struct LocalArrayUses { /* The uses of one local array. */
    int element_size;           /* The size of each element that is loaded or stored. */
    bool has_unsupported_use;
    uint64_t offset_alignments; /* The bitwise OR of get_offset_alignment over its OFFSET nodes. */
} LocalArrayUses;

static void record_use(LocalArrayUses *uses, const Node *user, int operand_index) {
    if (operand_index == 0 && user->op == OP_OFFSET && node_is_constant(user->args[2])) {
        uses->offset_alignments |= get_offset_alignment(user);
    } else if (operand_index == 0 && (user->op == OP_LOAD || user->op == OP_STORE)) {
        int element_size = get_scalar_size(user->op == OP_LOAD ? user->type : user->args[1]->type);
        uses->has_unsupported_use |=
            (uses->element_size && uses->element_size != element_size) || user->flags & NODE_UNALIGNED;
        uses->element_size = element_size;
    } else {
        uses->has_unsupported_use = true;
    }
}

static bool can_interleave(LocalArrayUses uses) {
    return uses.element_size && !uses.has_unsupported_use &&
           !(uses.offset_alignments & (uint64_t)(uses.element_size - 1));
}

Function *interleave_locals(PassContext *p, Function *function, int lane_count) {
    LocalArrayUses *uses = NEW_ARRAY(p->arena, LocalArrayUses, function->node_count);
    bool uses_locals = false;
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                const Node *local = get_local_base(node->args[i]);
                if (local) record_use(&uses[local->id], node, i);
                uses_locals |= local != NULL;
            }
    if (!uses_locals) return function;

    Function *copy = clone_function_header(p->arena, function);
    Node **node_map = NEW_ARRAY(p->arena, Node *, function->node_count);
    Block **block_map = NEW_ARRAY(p->arena, Block *, function->blocks.count);
    clone_blocks(p->arena, copy, function->blocks.items, function->blocks.count, block_map, node_map);
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            const Node *local = get_local_base(node);
            if (!local || !can_interleave(uses[local->id])) continue;
            Node *cloned_node = node_map[node->id];
            if (node == local) {
                Data data = *local->data;
                data.lane_stride = uses[local->id].element_size;
                cloned_node->data = arena_copy(p->arena, &data, sizeof data);
            } else {
                Builder b = create_builder_before(p, copy, cloned_node);
                cloned_node->args[2] =
                    build_constant(&b, node->args[2]->type, node->args[2]->bits * (uint64_t)lane_count);
            }
        }
    clean_up_function(p, copy);
    return copy;
}
