#include "compiler/targets/cpu/vector_values.h"

#include "compiler/targets/cpu/vector_builder.h"

#include <string.h>

/* ---- Variables ---- */

typedef struct VariableKey {
    const Block *block;
    const Node *node;
    uintptr_t role;
} VariableKey;

bool is_scalar_variable(const Vectoriser *v, const Node *node, VariableRole role) {
    return role != ROLE_LIVE_OUT && v->uniformity_info->nodes[node->id].kind == UNIFORMITY_STRIDED;
}

Node *build_variable_zero(Vectoriser *v, Builder *b, const Node *node, VariableRole role) {
    if (role != ROLE_MASK && is_scalar_variable(v, node, role)) return build_constant(b, node->type, 0);
    return build_zero_vector(b, role == ROLE_MASK ? SCALAR_BOOL : node->type);
}

/* If `block` has not written the variable, it gets a phi, whose operands complete_vector_phis adds later. */
static Node *read_variable_in(Vectoriser *v, Block *block, const Node *node, VariableRole role) {
    VariableKey key = {block, node, role};
    Node *value = map_get(&v->definitions, &key, sizeof key);
    if (value) return value;
    Builder b = v->b;
    b.block = b.function->blocks.items[0];
    b.before = b.block->last;
    value = build_variable_zero(v, &b, node, role);
    if (block != b.block) {
        NodeFlags flags = value->flags & NODE_VECTOR;
        value = node_new(b.arena, OP_PHI, value->type, 0, NULL);
        value->flags = flags;
        value->name = role == ROLE_MASK ? "mask" : node->name;
        node_insert(block, block->first, value);
        PUSH(b.arena, v->incomplete_phis, ((IncompletePhi){value, node, role}));
    }
    map_put(b.arena, &v->definitions, &key, sizeof key, value);
    return value;
}

Node *read_vector_variable(Vectoriser *v, const Node *node, VariableRole role) {
    return read_variable_in(v, v->b.block, node, role);
}

void write_vector_variable(Vectoriser *v, const Node *node, VariableRole role, Node *value) {
    VariableKey key = {v->b.block, node, role};
    map_put(v->b.arena, &v->definitions, &key, sizeof key, value);
}

void complete_vector_phis(Vectoriser *v) {
    EACH (incomplete, v->incomplete_phis) {
        Node *phi = incomplete.phi;
        phi->arg_count = phi->block->predecessors.count;
        phi->args = NEW_ARRAY(v->b.arena, Node *, phi->arg_count);
        EACH (predecessor, phi->block->predecessors)
            phi->args[predecessor_index] = read_variable_in(v, predecessor, incomplete.node, incomplete.role);
    }
}

/* ---- Operands ---- */

Node *get_scalar_value(Vectoriser *v, const Node *node) {
    return node->block ? read_vector_variable(v, node, ROLE_VALUE) : (Node *)node;
}

Node *get_vector_value(Vectoriser *v, const Node *node) {
    if (is_special(node, SPECIAL_LANE))
        return build_vector_binary(v, "$0 & $1", build_strided_vector(v, (Node *)node, 1),
                                   build_constant_splat(v, SCALAR_I32, 31));
    if (is_temporally_divergent(v->uniformity_info, node, v->source_block))
        return read_vector_variable(v, node, ROLE_LIVE_OUT);
    Uniformity uniformity = get_current_uniformity(v, node);
    return uniformity.kind == UNIFORMITY_STRIDED ? build_strided_vector(v, get_scalar_value(v, node), uniformity.stride)
                                                 : read_vector_variable(v, node, ROLE_VALUE);
}

Node *get_lane_value(Vectoriser *v, const Node *node, Node *lane) {
    Builder *b = &v->b;
    Uniformity uniformity = get_current_uniformity(v, node);
    if (is_uniform(uniformity)) return get_scalar_value(v, node);
    if (node->op == OP_CONVERT && scalar_is_integer(node->type) && scalar_is_integer(node->args[0]->type) &&
        !is_temporally_divergent(v->uniformity_info, node, v->source_block))
        return build_convert(b, node->type, get_lane_value(v, node->args[0], lane));
    if (uniformity.kind != UNIFORMITY_STRIDED) return build_extract_lane(v, get_vector_value(v, node), lane);
    if (node->type == SCALAR_PTR)
        return build_offset(b, get_scalar_value(v, node), build_convert(b, SCALAR_I64, lane),
                            build_int(b, uniformity.stride));
    Node *distance = build_binary(b, OP_MUL, build_convert(b, node->type, lane),
                                  build_constant(b, node->type, (uint64_t)uniformity.stride));
    return build_binary(b, OP_ADD, get_scalar_value(v, node), distance);
}

Node *copy_with_operands(Vectoriser *v, const Node *node, Node *const *args) {
    Node *copy = node_copy(v->b.arena, node);
    memcpy(copy->args, args, (size_t)node->arg_count * sizeof(Node *));
    node_insert(v->b.block, NULL, copy);
    return copy;
}
