#include "compiler/targets/cpu/scalarise.h"

#include "compiler/targets/cpu/vector_builder.h"
#include "compiler/targets/cpu/vector_values.h"

/* Stores one lane's `result` in a new local array, and returns the array. */
static Node *store_lane_result(Vectoriser *v, Node *result, Node *lane) {
    size_t size = (size_t)get_scalar_size(result->type);
    Node *array = build_local(&v->b, size * (size_t)v->lane_count, 64);
    build_store(&v->b,
                build_offset(&v->b, array, build_convert(&v->b, SCALAR_I64, lane), build_int(&v->b, (int64_t)size)),
                result);
    return array;
}

static Node *load_lane_results(Vectoriser *v, ScalarType type, Node *array) {
    return convert_from_storage(v, type, build_vector_load(v, get_storage_type(type), array, build_full_mask(v)));
}

Node *scalarise_node(Vectoriser *v, const Node *node) {
    Builder *b = &v->b;
    add_vector_cost(v, v->lane_count * (2.0 + estimate_scalar_cost(node)) + 10);
    Block *loop = block_new(b->arena, b->function), *after = block_new(b->arena, b->function);
    build_jump(b, loop);
    b->block = loop;
    Node *remaining = build_node(b, OP_PHI, SCALAR_U32, NODES(v->mask, NULL)),
         *lane = build_first_lane_index(v, remaining);
    Node **args = NEW_ARRAY(b->arena, Node *, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) args[i] = get_lane_value(v, node->args[i], lane);
    Node *copy = copy_with_operands(v, node, args), *array = node->type ? store_lane_result(v, copy, lane) : NULL;

    LIST(const Node *) results = {0};
    LIST(Node *) copies = {0};
    for (const Node *next = node->next; next; next = next->next) {
        if (next->op != OP_RESULT || next->args[0] != node) continue;
        PUSH(b->arena, results, next);
        PUSH(b->arena, copies, copy_with_operands(v, next, &copy));
    }
    EACH (result, copies) copies.items[result_index] = store_lane_result(v, result, lane);
    remaining->args[1] =
        build_binary(b, OP_AND, remaining, build_binary(b, OP_SUB, remaining, build_constant(b, SCALAR_U32, 1)));
    build_branch(b, build_is_mask_empty(v, remaining->args[1]), after, loop);
    b->block = after;
    EACH (result, results)
        write_vector_variable(v, result, ROLE_VALUE, load_lane_results(v, result->type, copies.items[result_index]));
    return array ? load_lane_results(v, node->type, array) : NULL;
}

Node *finish_with_scalar_fallback(Vectoriser *v, IfBlocks *if_blocks, Node *fast_value, const Node *node) {
    double cost = v->cost;
    build_else(&v->b, if_blocks);
    Node *fallback_value = scalarise_node(v, node);
    build_end_if(&v->b, if_blocks);
    v->cost = cost + 3 * v->frequency;
    if (!fallback_value) return NULL;
    Node *merged = build_if_result(&v->b, fast_value, fallback_value);
    merged->flags |= fast_value->flags & NODE_VECTOR;
    return merged;
}
