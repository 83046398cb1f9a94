#include "compiler/frontend/values/fusion.h"

#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/temporary_arrays.h"
#include "compiler/ir/patterns.h"

#include <string.h>

enum { MAX_FUSED_OPERATIONS = 128 }; /* Reusing a result twice in each step doubles the size of the tree. */

/* The `scratch` of a temporary's LOCAL node. */
typedef struct StoredExpression {
    const ArrayExpression *expression;
    const Block *next_block; /* Starts after the stores. Each block that is created later has a higher id. */
    int loop_count;          /* That of the LoweringContext. */
} StoredExpression;

/* ---- Whether memory may have changed ---- */

typedef LIST(const Function *) VisitedCallees;

static bool may_change_memory(Arena *arena, const Node *node, int first_private_id, VisitedCallees *visited);

/* The effects of a function are not computed until it is complete, as are its callers. */
static bool may_call_change_memory(Arena *arena, const Function *callee, VisitedCallees *visited) {
    EACH (function, *visited)
        if (function == callee) return false;
    PUSH(arena, *visited, callee);
    if (callee->external || !callee->node_count) return true;
    EACH (block, callee->blocks)
        EACH_NODE (node, block)
            if (may_change_memory(arena, node, 0, visited)) return true;
    return false;
}

bool may_function_change_memory(Arena *arena, const Function *function) {
    return may_call_change_memory(arena, function, &(VisitedCallees){0});
}

/* Ignores a store to a LOCAL in a block whose id is at least `first_private_id`. */
static bool may_change_memory(Arena *arena, const Node *node, int first_private_id, VisitedCallees *visited) {
    if (node->op == OP_CALL) return may_call_change_memory(arena, node->callee, visited);
    if (node->op != OP_STORE) return get_node_effects(node) & (WRITES | ORDERS_MEMORY);
    const Node *base = get_base_address(node->args[0]);
    return base->op != OP_LOCAL || base->block->id < first_private_id;
}

/* Whether `node` is the counter of a loop from build_loops whose body is not complete. */
static bool is_open_counter(const Node *node) { return node->op == OP_PHI && node->arg_count == 2 && !node->args[1]; }

/* Searches the paths from `stored` to the current block. The rest of a loop's body is not lowered yet, so a path that
 * enters a loop is assumed to change memory. */
static bool is_still_valid(Builder *b, const StoredExpression *stored) {
    if (stored->loop_count != get_lowering_context(b)->loop_count) return false;
    int first_id = stored->next_block->id;
    bool *is_visited = NEW_ARRAY(b->arena, bool, b->function->blocks.count - first_id);
    VisitedCallees callees = {0};
    LIST(const Block *) worklist = {0};
    PUSH(b->arena, worklist, b->block);
    EACH (block, worklist) {
        if (block->id < first_id) return false;
        if (is_visited[block->id - first_id]) continue;
        is_visited[block->id - first_id] = true;
        EACH_NODE (node, block)
            if (is_open_counter(node) || may_change_memory(b->arena, node, first_id, &callees)) return false;
        if (block != stored->next_block)
            EACH (predecessor, block->predecessors) PUSH(b->arena, worklist, predecessor);
    }
    return true;
}

/* ---- From values to expressions ---- */

static Value compute_vector_member(Builder *b, const ArrayExpression *expression, Node *const *indices) {
    const Value *vector = expression->context;
    Value member = get_member(*vector, 0);
    for (int i = 1; i < vector->type->member_count; i++)
        member = value_select(b, build_binary(b, OP_EQ, indices[0], build_int(b, i)), get_member(*vector, i), member);
    member.is_strong = true;
    return member;
}

static bool is_same_view(Value x, Value y) {
    return x.type == y.type && !memcmp(x.components, y.components, (size_t)x.type->component_count * sizeof(Node *));
}

const ArrayExpression *get_expression(Builder *b, Value value) {
    if (value.type->kind == TYPE_VECTOR)
        return make_indexed_expression(b, (ArrayExpression){value.type->element,
                                                            {NODES(build_int(b, value.type->member_count))},
                                                            .compute = compute_vector_member,
                                                            .context = arena_copy(b->arena, &value, sizeof value)});
    Value array = value.type->kind == TYPE_TUPLE ? try_builtin(b, "$tuple_to_array", 1, &value) : NO_VALUE;
    if (array.type) value = array;
    const Node *data = value.type->kind == TYPE_ARRAY ? get_array_data(value) : NULL;
    const StoredExpression *stored = data && data->op == OP_LOCAL ? data->scratch : NULL;
    bool can_fuse = stored && is_same_view(value, stored->expression->value) && is_still_valid(b, stored);
    return can_fuse ? stored->expression : make_leaf_expression(b, value);
}

/* ---- From expressions to values ---- */

/* A conversion to the same type keeps fuse_multiply_adds from fusing a product, and is folded afterwards. */
static Value round_products(Builder *b, const ArrayExpression *expression, Value *elements) {
    (void)expression;
    Value result = elements[0];
    result.components = arena_copy(b->arena, result.components, (size_t)result.type->component_count * sizeof(Node *));
    for (Node **part = result.components; part < result.components + result.type->component_count; part++)
        if ((*part)->op == OP_MUL) *part = build_node(b, OP_CONVERT, (*part)->type, 1, part);
    return result;
}

/* A result that is assigned to a variable may have several consumers. All must see the same rounded values, and none
 * should repeat a loop. */
static void record_expression(Builder *b, Value array, const ArrayExpression *expression) {
    bool is_named = get_result_name(b);
    if (expression->operation_count > MAX_FUSED_OPERATIONS || (is_named && expression->is_costly)) return;
    /* A leaf needs a parent to hold `array`. */
    if (is_named || expression->value.type)
        expression = make_elementwise_expression(b, round_products, NULL, 1, &expression);
    ArrayExpression *copy = arena_copy(b->arena, expression, sizeof *expression);
    copy->value = array;
    Block *next_block = block_new(b->arena, b->function);
    build_jump(b, next_block);
    b->block = next_block;
    StoredExpression stored = {copy, next_block, get_lowering_context(b)->loop_count};
    get_array_data(array)->scratch = arena_copy(b->arena, &stored, sizeof stored);
}

Value materialise_as_array(Builder *b, const ArrayExpression *expression) {
    const Type *element = expression->element;
    Value array = make_temporary_array(b, element, expression->shape);
    store_expression(b, array, expression);
    if (element->kind != TYPE_RECORD && element->kind != TYPE_CHARS) record_expression(b, array, expression);
    return array;
}

Value materialise_expression(Builder *b, const ArrayExpression *expression) {
    return expression->shape.ndim ? materialise_as_array(b, expression) : evaluate_element(b, expression, NULL);
}

Value make_vector(Builder *b, const ArrayExpression *expression, int length) {
    Value *members = NEW_ARRAY(b->arena, Value, length);
    for (int i = 0; i < length; i++)
        members[i] = evaluate_broadcast_element(b, expression, make_shape(b, NODES(build_int(b, length))),
                                                (Node *[]){build_int(b, i)});
    return make_aggregate(b, get_vector_type(b->arena, expression->element, length), members);
}

Value materialise_like(Builder *b, const ArrayExpression *expression, int count, const Value *arguments) {
    bool has_vector = false, has_other_axes = false;
    for (const Value *argument = arguments; argument < arguments + count; argument++) {
        has_vector |= argument->type->kind == TYPE_VECTOR;
        has_other_axes |= argument->type->kind == TYPE_TUPLE || argument->type->ndim;
    }
    if (!has_vector || has_other_axes || expression->shape.ndim != 1 || !type_is_real(expression->element))
        return materialise_expression(b, expression);
    return make_vector(b, expression, (int)expression->shape.extents[0]->bits);
}
