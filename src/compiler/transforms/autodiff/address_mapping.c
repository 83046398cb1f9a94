/* The IR has no indices, only offsets in bytes. If both arrays have one contiguous layout, the offset is the same. If
 * only the accessed array is contiguous, dividing the offset gives the indices. Otherwise the offset is linear in the
 * strides, so it is computed again with those of the other array. */
#include "compiler/transforms/autodiff/address_mapping.h"

#include "compiler/transforms/autodiff/base_addresses.h"
#include "compiler/transforms/autodiff/memory_objects.h"

static ArrayMapping *create_mapping(Differentiator *d, ArrayMapping mapping) {
    return arena_copy(d->arena, &mapping, sizeof mapping);
}

ArrayMapping *map_to_argument(Differentiator *d, const GuardOperand *array, const GuardOperand *target) {
    char layout = target->type->layout;
    return create_mapping(d, (ArrayMapping){array, get_array_component(d, target, 0), layout,
                                            build_strides(d, &d->setup, target, layout)});
}

ArrayMapping *map_to_copy(Differentiator *d, const GuardOperand *array, Node *base) {
    if (!array) return create_mapping(d, (ArrayMapping){.base = base});
    char layout = get_copy_layout(array);
    return create_mapping(d, (ArrayMapping){array, base, layout, build_strides(d, &d->setup, array, layout)});
}

/* ---- From a contiguous array ---- */

Node *map_item_index(const Differentiator *d, Builder *b, const ArrayMapping *mapping, Node *index) {
    const GuardOperand *array = mapping->array;
    char order = get_copy_layout(array);
    if (mapping->layout == order)
        return build_offset(b, mapping->base, index, build_int(b, (int64_t)get_item_type(array)->size));
    Node *address = mapping->base;
    for (int rank = 0; rank < array->type->ndim; rank++) {
        int axis = get_axis_by_rank(array, order, rank);
        Node *extent = get_array_extent(d, array, axis);
        bool is_outermost = rank == array->type->ndim - 1;
        Node *axis_index = is_outermost ? index : build_binary(b, OP_REM, index, extent);
        address = build_offset(b, address, axis_index, mapping->strides[axis]);
        index = build_binary(b, OP_DIV, index, extent);
    }
    return address;
}

static Node *build_item_index(Builder *b, const Node *address, Node *item_size) {
    if (address->op != OP_OFFSET) return build_int(b, 0);
    Node *term = address->args[1];
    if (address->args[2] != item_size)
        term = build_binary(b, OP_DIV, build_binary(b, OP_MUL, term, address->args[2]), item_size);
    return build_binary(b, OP_ADD, build_item_index(b, address->args[0], item_size), term);
}

/* ---- From a strided array ---- */

static Node *find_mapped_value(const ArrayMapping *mapping, const Node *value) {
    return map_get(&mapping->mapped_values, &value, sizeof(Node *));
}

static void set_mapped_value(Arena *arena, ArrayMapping *mapping, const Node *value, Node *counterpart) {
    map_put(arena, &mapping->mapped_values, &value, sizeof(Node *), counterpart);
}

static void find_stride_dependents(const Differentiator *d, ArrayMapping *mapping) {
    for (int axis = 0; axis < mapping->array->type->ndim && !mapping->array->layout; axis++)
        set_mapped_value(d->arena, mapping, get_stride_component(d, mapping->array, axis), mapping->strides[axis]);
    for (bool changed = true; changed;) {
        changed = false;
        for (int id = 1; id < d->block_count; id++)
            EACH_NODE (node, d->function->blocks.items[id])
                for (int i = 0; i < node->arg_count && scalar_is_integer(node->type); i++) {
                    if (find_mapped_value(mapping, node) || !find_mapped_value(mapping, node->args[i])) continue;
                    set_mapped_value(d->arena, mapping, node, node);
                    changed = true;
                }
    }
    mapping->has_found_dependents = true;
}

static bool is_zero_constant(const Node *node) { return node_is_constant(node) && !node->bits; }

static bool is_linear_in_strides(const ArrayMapping *mapping, const Node *node) {
    if (node->op == OP_PHI || node->op == OP_SELECT) {
        /* An operand that is another array's stride is not used with this array, but a constant may be. */
        for (int i = node->op == OP_SELECT; i < node->arg_count; i++)
            if (node_is_constant(node->args[i]) && node->args[i]->bits) return false;
        return true;
    }
    if (node->op != OP_ADD && node->op != OP_SUB && node->op != OP_MUL && node->op != OP_OFFSET)
        return node->op == OP_NEG;
    const Node *x = node->args[node->arg_count - 2], *y = node->args[node->arg_count - 1];
    bool is_x_linear = find_mapped_value(mapping, x) || is_zero_constant(x);
    bool is_y_linear = find_mapped_value(mapping, y) || is_zero_constant(y);
    if (node->op == OP_ADD || node->op == OP_SUB) return is_x_linear && is_y_linear;
    return is_x_linear != is_y_linear || is_zero_constant(x) || is_zero_constant(y);
}

static bool is_field_offset(const ArrayMapping *mapping, const Node *node) {
    return node->op == OP_OFFSET && node_is_constant(node->args[1]) && node_is_constant(node->args[2]) &&
           node->args[1]->bits * node->args[2]->bits < get_item_type(mapping->array)->size;
}

static Node *substitute_strides(const Differentiator *d, ArrayMapping *mapping, Node *node, const Node *access) {
    if (node->type == SCALAR_PTR && node->op != OP_OFFSET) return mapping->base;
    Node *counterpart = node->op == OP_OFFSET ? node : find_mapped_value(mapping, node);
    if (counterpart != node) return counterpart ? counterpart : node;
    if (!is_linear_in_strides(mapping, node) && !is_field_offset(mapping, node))
        reject_node(d, access, "this access to the strided array `%s`\nPass a contiguous array.", mapping->array->name);
    counterpart = node_copy(d->arena, node);
    node_insert(node->block, node, counterpart);
    get_value_info(d, counterpart)->variance = get_value_info(d, node)->variance;
    if (node->op != OP_OFFSET) set_mapped_value(d->arena, mapping, node, counterpart);
    for (int i = 0; i < node->arg_count; i++)
        counterpart->args[i] = substitute_strides(d, mapping, node->args[i], access);
    return counterpart;
}

Node *map_access_address(Differentiator *d, ArrayMapping *mapping, Node *access) {
    Builder b = create_builder_before(d->p, d->function, access);
    const Type *type = mapping->array ? mapping->array->type : NULL;
    if (!type || !type->ndim || (type->layout == mapping->layout && type->layout != 'A'))
        return rebase_address(&b, access->args[0], mapping->base);
    if (type->layout != 'A') {
        Node *index = build_item_index(&b, access->args[0], build_int(&b, (int64_t)type->element->size));
        return map_item_index(d, &b, mapping, index);
    }
    if (!mapping->has_found_dependents) find_stride_dependents(d, mapping);
    return substitute_strides(d, mapping, access->args[0], access);
}
