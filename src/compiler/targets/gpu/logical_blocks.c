#include "compiler/targets/gpu/logical_blocks.h"

#include "compiler/analysis/loop_properties.h"
#include "compiler/analysis/polling.h"
#include "compiler/ir/patterns.h"

static const char *describe_obstacle(const Node *node) {
    if (node->op == OP_CALL) return "a call that is not inlined";
    /* It would end other logical threads too. After an error of Kernlet's own, the arrays are unspecified anyway. */
    if (node->op == OP_CHECK && node->site->exception) return "a raise or an assert";
    if (node->op != OP_INTRINSIC || !(node->intrinsic->effects & OBSERVABLE)) return NULL;
    kl_sync_kind kind = node->intrinsic->sync_kind;
    return kind >= KL_SYNC_BARRIER && kind != KL_SYNC_ACTIVE_MASK ? NULL : node->intrinsic->name;
}

const char *find_remapping_obstacle(PassContext *p) {
    enum { MAX_NODES = 4000 };
    const Function *entry = get_entry_function(p->module);
    if (entry->node_count > MAX_NODES) return "is too large";
    const LoopProperties *by_header = analyse_loops(p->arena, entry, find_loops(p->arena, entry));
    bool may_wait = may_poll_memory(p);
    EACH (block, entry->blocks) {
        may_wait |= may_spin_wait(by_header[block->id]);
        EACH_NODE (node, block)
            if (describe_obstacle(node))
                return arena_format(p->arena, "has %s at line %d", describe_obstacle(node), get_line(node));
    }
    return may_wait ? "has a loop that may wait for another thread" : NULL;
}

/* ---- Indices ---- */

void set_logical_indices(Builder *b, LogicalIndices *indices, SpecialRegister family, Node *rank,
                         const unsigned extents[3]) {
    Builder well_defined = *b;
    well_defined.flags = NODE_WELL_DEFINED;
    int64_t remaining_count = multiply_extents(extents);
    rank = build_convert(b, SCALAR_U32, rank);
    for (int axis = 0; axis < 3; axis++) {
        Node *extent = build_constant(b, SCALAR_U32, extents[axis]);
        remaining_count /= extents[axis];
        bool is_slowest = remaining_count == 1 && extents[axis] > 1;
        indices->specials[(int)family + axis] =
            build_convert(b, SCALAR_I32, is_slowest ? rank : build_binary(&well_defined, OP_REM, rank, extent));
        indices->specials[(int)family + SPECIAL_BLOCK_SIZE + axis] = build_convert(b, SCALAR_I32, extent);
        rank = build_binary(&well_defined, OP_DIV, rank, extent);
    }
}

void apply_logical_indices(const LogicalIndices *indices, Block *block) {
    EACH_NODE (node, block)
        for (Node **arg = node->args; arg < node->args + node->arg_count; arg++)
            if ((*arg)->op == OP_SPECIAL && (*arg)->index < SPECIAL_LANE && indices->specials[(*arg)->index])
                *arg = indices->specials[(*arg)->index];
}

/* ---- Building ---- */

Builder prepend_entry_block(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    Block *old_block = entry->blocks.items[0], *block = block_new(p->arena, entry);
    entry->blocks.items[block->id] = old_block;
    entry->blocks.items[0] = block;
    return (Builder){p->arena, p->module, entry, block, .location = old_block->first->location};
}

Node *build_multiply_add(Builder *b, Node *x, int64_t factor, Node *y) {
    Builder well_defined = *b;
    well_defined.flags = NODE_WELL_DEFINED;
    Node *product = build_binary(&well_defined, OP_MUL, x, build_i32(b, factor));
    return build_binary(&well_defined, OP_ADD, product, y);
}

Node *build_warp_shuffle(Builder *b, IntrinsicId id, Node *value, Node *lane_operand) {
    Node *bits = build_bitcast(b, get_integer_scalar(get_scalar_size(value->type), false), value);
    Node *lane = build_convert(b, SCALAR_U32, lane_operand), *mask = build_constant(b, SCALAR_U32, UINT32_MAX);
    return build_bitcast(b, value->type, build_intrinsic(b, id, bits->type, NODES(mask, bits, lane)));
}

void build_warp_barrier(Builder *b) {
    build_intrinsic(b, INTRINSIC_WARP_BARRIER, SCALAR_VOID, NODES(build_constant(b, SCALAR_U32, UINT32_MAX)));
}
