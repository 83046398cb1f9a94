#include "compiler/targets/cpu/interleaved_stores.h"

#include "compiler/targets/cpu/vector_values.h"

enum { MAX_GROUP_SIZE = 4 };

/* A region's other parameters may be derived from an argument. */
static bool is_argument(const Vectoriser *v, const Node *base) {
    return base->op == OP_PARAMETER && base->index < v->p->program->component_count;
}

/* Whether `store` may move across `node`. */
static bool is_independent(const Vectoriser *v, const Node *store, const Node *node) {
    if (node->op != OP_LOAD) return !get_node_effects(node);
    const Node *array = get_base_address(store->args[0]), *other = get_base_address(node->args[0]);
    return is_argument(v, array) && is_argument(v, other) && other != array && v->p->access_info.noalias[array->id];
}

/* The nearest node after `store` in its block, or before it, that it cannot move across; or NULL. */
static const Node *find_dependent_node(const Vectoriser *v, const Node *store, bool is_later) {
    const Node *node = store;
    do node = is_later ? node->next : node->previous;
    while (node && is_independent(v, store, node));
    return node;
}

/* Whether `node` stores the element that is `position` elements after that of the store `first`. */
static bool stores_at_position(const Node *node, const Node *first, int position) {
    ScalarType type = first->args[1]->type;
    if (!node || node->op != OP_STORE || node->args[1]->type != type || node->flags & NODE_UNALIGNED) return false;
    const Node *address = node->args[0];
    if (!position) return true;
    return address->op == OP_OFFSET && address->args[0] == first->args[0] && node_is_constant(address->args[1]) &&
           node_is_constant(address->args[2]) &&
           address->args[1]->bits * address->args[2]->bits == (uint64_t)position * get_scalar_size(type);
}

/* Finds the group of `size` stores that starts at `first`. */
static bool match_group(const Vectoriser *v, const Node *first, int size, const Node **out_stores) {
    for (int position = 0; position < size; position++) {
        out_stores[position] = position ? find_dependent_node(v, out_stores[position - 1], true) : first;
        if (!stores_at_position(out_stores[position], first, position)) return false;
    }
    return true;
}

/* The number of stores that would fill the gaps between the lanes of `store`, or 0 if no such group is supported. */
static int get_group_size(const Vectoriser *v, const Node *store) {
    ScalarType type = store->args[1]->type;
    Uniformity uniformity = get_current_uniformity(v, store->args[0]);
    if (!v->is_convergent || uniformity.kind != UNIFORMITY_STRIDED || type == SCALAR_BOOL) return 0;
    int64_t size = get_scalar_size(type);
    if (size == 1) return uniformity.stride == 3 || uniformity.stride == 4 ? (int)uniformity.stride : 0;
    return size >= 4 && uniformity.stride == 2 * size ? 2 : 0;
}

static void build_group_store(Vectoriser *v, const Node *const *stores, int size) {
    Node *values[MAX_GROUP_SIZE], *address = get_scalar_value(v, stores[0]->args[0]);
    for (int i = 0; i < MAX_GROUP_SIZE; i++) values[i] = i < size ? get_vector_value(v, stores[i]->args[1]) : values[0];
    if (size == 2)
        build_intrinsic_with_template(&v->b, INTRINSIC_VECTOR_STORE, "kl_vector_store_pairs_$T($*)", SCALAR_VOID,
                                      NODES(values[0], values[1], address));
    else
        build_intrinsic_with_template(
            &v->b, INTRINSIC_VECTOR_STORE, "kl_vector_store_channels($*)", SCALAR_VOID,
            NODES(values[0], values[1], values[2], values[3], address, build_int(&v->b, size)));
    add_vector_cost(v, 2 * size);
}

bool vectorise_interleaved_store(Vectoriser *v, const Node *store) {
    int size = get_group_size(v, store);
    const Node *stores[MAX_GROUP_SIZE], *first = store;
    bool is_in_group = false;
    for (int position = 0; position < size && first && first->op == OP_STORE; position++) {
        bool matches = match_group(v, first, size, stores);
        if (matches && position == size - 1) build_group_store(v, stores, size);
        is_in_group |= matches;
        first = find_dependent_node(v, first, false);
    }
    return is_in_group;
}
