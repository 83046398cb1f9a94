#include "compiler/frontend/values/tiles.h"

#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/fusion.h"

const Type *get_checked_tile_type(Builder *b, const Type *element, int ndim, const int64_t *shape) {
    if (!type_is_real(element))
        throw_type_error(b, "a tile holds bools, integers or floats, and cannot hold %s", element->name);
    if (ndim < 1 || ndim > MAX_TILE_NDIM) throw_type_error(b, "a tile has 1 to %d axes, not %d", MAX_TILE_NDIM, ndim);
    int bit_count = 0;
    for (int axis = 0; axis < ndim; axis++) bit_count += count_index_bits(shape[axis]);
    const Type *type = get_tile_type(b->arena, element, ndim, shape);
    if (bit_count > MAX_TILE_BITS)
        throw_unsupported(b,
                          "%s is too large: a tile may have at most %d elements\n"
                          "Each extent counts as the next power of two. Loop over smaller tiles.",
                          type->name, 1 << MAX_TILE_BITS);
    return type;
}

void mark_tile_use(Builder *b) {
    if (get_lowering_context(b)->is_on_host) throw_unsupported(b, "tiles exist only in kernels");
    build_tile_operation(b, INTRINSIC_TILE_MARKER, (TileOperation){0}, SCALAR_VOID, 0, NULL);
}

Value make_tile(Builder *b, const Type *type, Node *element) {
    mark_tile_use(b);
    return value_new(b, type, NODES(element));
}

Value make_tile_view(Builder *b, Value tile, int ndim, const int64_t *shape, const int *source_axes) {
    TileOperation view = {.result = get_checked_tile_type(b, tile.type->element, ndim, shape), .source = tile.type};
    bool is_identity = view.result == tile.type;
    for (int axis = 0; axis < ndim; axis++) is_identity &= (view.source_axes[axis] = source_axes[axis]) == axis;
    if (is_identity) return tile;
    return make_tile(b, view.result,
                     build_tile_operation(b, INTRINSIC_TILE_VIEW, view, tile.type->scalar_type, 1, tile.components));
}

Value convert_tile(Builder *b, Value tile, const Type *element) {
    const Type *type = get_checked_tile_type(b, element, tile.type->ndim, tile.type->shape);
    return make_tile(b, type, convert_to_scalar(b, (Value){tile.type->element, tile.components, true}, element));
}

/* ---- Broadcasting ---- */

bool contains_tile(const Type *type) {
    for (int i = 0; i < type->member_count; i++)
        if (contains_tile(type->members[i].type)) return true;
    return type->kind == TYPE_OPTIONAL ? contains_tile(type->element) : type_is_tile(type);
}

bool has_tile(int count, const Value *values) {
    for (int i = 0; i < count; i++)
        if (values[i].type && type_is_tile(values[i].type)) return true;
    return false;
}

/* BLOCK_EXTENT broadcasts to any other extent, and lower_tiles checks that the two are equal. */
static const Type *broadcast_tile_types(Builder *b, const Type *x, const Type *y) {
    if (x->ndim < y->ndim) return broadcast_tile_types(b, y, x);
    int64_t shape[MAX_TILE_NDIM];
    for (int axis = 0, other_axis = y->ndim - x->ndim; axis < x->ndim; axis++, other_axis++) {
        int64_t extent = x->shape[axis], other = other_axis < 0 ? 1 : y->shape[other_axis];
        if (extent > 1 && other > 1 && extent != other)
            throw_type_error(b, "operands could not be broadcast together: %s and %s", x->name, y->name);
        shape[axis] = extent == 1 || other > 1 ? other : extent;
    }
    return get_checked_tile_type(b, x->element, x->ndim, shape);
}

const ArrayExpression **get_tile_elements(Builder *b, int count, const Value *values, const Type **out_shape) {
    const Type *shape = NULL;
    for (const Value *value = values; value < values + count; value++) {
        if (has_axes(value->type))
            throw_type_error(b, "a tile cannot be combined with %s\nRead an array with cuda.tile.load().",
                             value->type->name);
        if (type_is_tile(value->type)) shape = shape ? broadcast_tile_types(b, shape, value->type) : value->type;
    }
    const ArrayExpression **elements = NEW_ARRAY(b->arena, const ArrayExpression *, count);
    for (int i = 0; i < count; i++) {
        Value value = values[i];
        if (type_is_tile(value.type)) {
            int source_axes[MAX_TILE_NDIM], added_count = shape->ndim - value.type->ndim;
            for (int axis = 0; axis < shape->ndim; axis++)
                source_axes[axis] = axis < added_count ? NEW_AXIS : axis - added_count;
            Node **element = make_tile_view(b, value, shape->ndim, shape->shape, source_axes).components;
            value = (Value){value.type->element, element, .is_strong = true};
        }
        elements[i] = make_leaf_expression(b, value);
    }
    *out_shape = shape;
    return elements;
}

/* ---- Elementwise operations ---- */

static bool is_pure_expression(const Function *function) {
    if (function->blocks.count > 1) return false;
    for (const Node *node = function->blocks.items[0]->first; node->op != OP_RETURN; node = node->next)
        if (node->type == SCALAR_VOID || node->op == OP_LOCAL || get_node_effects(node)) return false;
    return true;
}

/* Gives `function` a parameter for each value of the current function that it uses, and calls it. */
static Node *call_outlined_function(Builder *b, Function *function) {
    Map local_values = {0}; /* From a node to its value in `function`. */
    LIST(Node *) arguments = {0};
    EACH (block, function->blocks)
        EACH_NODE (node, block) map_put(b->arena, &local_values, &node, sizeof(Node *), node);
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (Node **operand = node->args; operand < node->args + node->arg_count; operand++) {
                if (node_is_interned(*operand)) continue;
                Node *value = map_get(&local_values, operand, sizeof(Node *));
                if (!value) {
                    value = node_new(b->arena, OP_PARAMETER, (*operand)->type, 0, NULL);
                    value->index = arguments.count;
                    PUSH(b->arena, function->parameters, value);
                    PUSH(b->arena, arguments, *operand);
                    map_put(b->arena, &local_values, operand, sizeof(Node *), value);
                }
                *operand = value;
            }
    function_number(function);
    if (may_function_change_memory(b->arena, function))
        throw_unsupported(b, "a function that is mapped over a tile may not write to arrays, synchronise or use tiles");
    function->id = b->module->functions.count;
    PUSH(b->arena, b->module->functions, function);
    return build_call(b, function, arguments.count, arguments.items)[0];
}

/* Control flow cannot depend on a tile, so an element that needs any is computed by a call, which stays a call until
 * lower_tiles has repeated it for each element. */
Value map_tile_elements(Builder *b, const Type *shape, const ArrayExpression *expression) {
    const Type *type = get_checked_tile_type(b, expression->element, shape->ndim, shape->shape);
    Builder outer = *b;
    Function *function = b->function = NEW(b->arena, Function);
    *function = (Function){"tile_element", b->location, .inlining = INLINE_NEVER};
    b->block = block_new(b->arena, function);
    Node *element = convert_to_scalar(b, evaluate_element(b, expression, NULL), type->element);
    PUSH(b->arena, function->results, element->type);
    build_node(b, OP_RETURN, SCALAR_VOID, NODES(element));
    cfg_order(b->arena, function);
    *b = outer;
    if (!is_pure_expression(function)) return make_tile(b, type, call_outlined_function(b, function));
    EACH_NODE (node, function->blocks.items[0]) {
        node_remove(node);
        if (node->op != OP_RETURN) node_insert(b->block, NULL, node);
    }
    return make_tile(b, type, element);
}
