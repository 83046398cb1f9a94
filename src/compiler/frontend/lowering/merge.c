#include "compiler/frontend/lowering/merge.h"

#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/lowering/promotion.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

enum { MAX_NESTING_DEPTH = 12 };

int count_phis(const Block *block) {
    int count = 0;
    for (const Node *node = block->first; node->op == OP_PHI; node = node->next) count++;
    return count;
}

/* ---- Types ---- */

/* Copies the static components of `from` to `merged`, whose type is a widening of that of `from`. */
static void merge_statics(Builder *b, Value merged, Value from, const char *description) {
    for (int i = 0, j = 0; i < from.type->component_count; i++) {
        if (from.type->component_types[i] != SCALAR_STATIC) continue;
        while (merged.type->component_types[j] != SCALAR_STATIC) j++;
        Node *existing = merged.components[j], *incoming = from.components[i];
        if (existing && existing->op == OP_STATIC && incoming->op == OP_STATIC && existing != incoming)
            throw_unsupported(
                b,
                "%s is `%s` on one path and `%s` on another\nA choice among functions, types or modules must "
                "be made at compile time.",
                description, existing->constant_info->name, incoming->constant_info->name);
        if (!existing || incoming->op == OP_STATIC) merged.components[j] = incoming;
        j++;
    }
}

static bool exceeds_nesting_depth(const Type *type, int depth) {
    if (depth < 0) return true;
    if (type->kind == TYPE_OPTIONAL) return exceeds_nesting_depth(type->element, depth);
    for (int i = 0; i < type->member_count; i++)
        if (exceeds_nesting_depth(type->members[i].type, depth - 1)) return true;
    return false;
}

bool widen_value(Builder *b, Value *merged, Value value, const char *description) {
    const Type *type = get_merged_type(b, *merged, value);
    if (!type)
        throw_type_error(b, "Cannot unify %s and %s for %s\nEvery path must give it a type that the others convert to.",
                         describe_value(b, *merged), describe_value(b, value), description);
    Value old = *merged;
    /* A tuple that a loop nests inside itself would widen without end. */
    if (type != old.type && old.type != type_undefined && exceeds_nesting_depth(type, MAX_NESTING_DEPTH))
        throw_type_error(b, "%s does not converge: its type nests tuples more than %d deep",
                         get_function_lowering(b)->instance->is_recursive ? "Return type of recursive function"
                                                                          : description,
                         MAX_NESTING_DEPTH);
    if (type != old.type) {
        *merged = (Value){type, NEW_ARRAY(b->arena, Node *, type->component_count)};
        merge_statics(b, *merged, old, description);
    }
    merge_statics(b, *merged, value, description);
    merged->is_strong = old.is_strong || value.is_strong;
    return type != old.type || merged->is_strong != old.is_strong;
}

bool widen_phis(Builder *b, const Block *block, Value *merged, PendingEdge edge) {
    bool is_changed = false;
    b->location = edge.location;
    const Value *value = edge.values;
    for (const Node *phi = block->first; phi->op == OP_PHI; phi = phi->next, merged++, value++) {
        if (merged->type == value->type && type_is_number(value->type) && merged->is_strong >= value->is_strong)
            continue;
        is_changed |=
            widen_value(b, merged, *value, phi->name ? arena_format(b->arena, "'%s'", phi->name) : "this value");
    }
    return is_changed;
}

/* ---- Phis ---- */

/* Ends the block of `edge` with a jump to `target`, and returns its values converted to the types of `merged`. */
static Value *connect_edge(Builder *b, PendingEdge *edge, int count, const Value *merged, Block *target) {
    Value *values = NEW_ARRAY(b->arena, Value, count);
    b->block = edge->from;
    b->location = edge->location;
    for (int i = 0; i < count; i++) values[i] = convert_value(b, edge->values[i], merged[i].type);
    build_jump(b, target);
    edge->from = b->block;
    return values;
}

/* A component that is the same on every edge needs no phi, unless a back edge may change it. */
static Value merge_variable(Builder *b, int edge_count, Value *const *incoming, int phi_index, Value merged,
                            bool is_loop_header) {
    Value value = value_new(b, merged.type, merged.type->component_count, merged.components);
    value.is_strong = merged.is_strong;
    for (int i = 0; i < value.type->component_count; i++) {
        if (value.type->component_types[i] == SCALAR_STATIC) continue;
        Node *first = value.components[i] = incoming[0][phi_index].components[i];
        bool needs_phi = is_loop_header && is_loop_variant_component(value.type, i);
        for (int e = 1; e < edge_count; e++) needs_phi |= incoming[e][phi_index].components[i] != first;
        if (!needs_phi) continue;
        value.components[i] = build_node(b, OP_PHI, first->type, edge_count, NULL);
        for (int e = 0; e < edge_count; e++) value.components[i]->args[e] = incoming[e][phi_index].components[i];
    }
    return value;
}

Value *merge_edges(Builder *b, const Block *block, int edge_count, PendingEdge *edges, const Value *merged,
                   bool is_loop_header) {
    int count = count_phis(block);
    Block *target = block_new(b->arena, b->function);
    Value **incoming = NEW_ARRAY(b->arena, Value *, edge_count), *values = NEW_ARRAY(b->arena, Value, count);
    for (int e = 0; e < edge_count; e++) incoming[e] = connect_edge(b, &edges[e], count, merged, target);
    b->block = target;
    b->location = block->first->location;
    for (int i = 0; i < count; i++) values[i] = merge_variable(b, edge_count, incoming, i, merged[i], is_loop_header);
    return values;
}

Value merge_results(Builder *b, int edge_count, PendingEdge *edges, const char *description) {
    Value merged = {type_undefined};
    for (int e = 0; e < edge_count; e++) widen_value(b, &merged, edges[e].values[0], description);
    Block *target = block_new(b->arena, b->function);
    Value **incoming = NEW_ARRAY(b->arena, Value *, edge_count);
    for (int e = 0; e < edge_count; e++) incoming[e] = connect_edge(b, &edges[e], 1, &merged, target);
    b->block = target;
    return merge_variable(b, edge_count, incoming, 0, merged, false);
}

/* Doubling the capacity keeps a loop with many back edges linear. Once the operands have outgrown the node's inline
 * storage, the capacity is a power of two. */
static void add_operand(Arena *arena, Node *phi, Node *operand) {
    int count = phi->arg_count++, capacity = 2;
    if (phi->args == (Node **)(phi + 1) || !(count & (count - 1))) {
        while (capacity <= count) capacity *= 2;
        Node **args = NEW_ARRAY(arena, Node *, capacity);
        for (int i = 0; i < count; i++) args[i] = phi->args[i];
        phi->args = args;
    }
    phi->args[count] = operand;
}

void merge_back_edge(Builder *b, Block *header, int count, const Value *phis, PendingEdge edge) {
    const Value *values = connect_edge(b, &edge, count, phis, header);
    for (int p = 0; p < count; p++)
        for (int i = 0; i < phis[p].type->component_count; i++) {
            Node *component = phis[p].components[i];
            if (component->op == OP_PHI && component->block == header)
                add_operand(b->arena, component, values[p].components[i]);
        }
}
