#include "compiler/frontend/values/temporary_arrays.h"

#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/memory.h"

LoopNest build_array_loops(Builder *b, ArrayShape shape) {
    LoopNest loops = build_loops(b, shape.ndim, shape.extents);
    for (int axis = 0; axis < shape.ndim; axis++) loops.indices[axis]->flags |= NODE_ARRAY;
    return loops;
}

Node *is_small_constant(Builder *b, Node *size, int limit) {
    if (node_is_constant(size)) return build_bool(b, size->bits <= (uint64_t)limit);
    return build_intrinsic(b, INTRINSIC_IS_SMALL_CONSTANT, SCALAR_BOOL, NODES(size, build_int(b, limit)));
}

/* `needed_bytes` is NULL if `capacity` elements are known to be enough. */
static Node *build_temporary(Builder *b, const Type *element, int64_t capacity, Node *needed_bytes) {
    Node *local = build_local(b, capacity ? (size_t)capacity * element->size : 1, element->alignment);
    local->flags |= NODE_ARRAY;
    if (needed_bytes) {
        local->args = arena_copy(b->arena, &needed_bytes, sizeof(Node *));
        local->arg_count = 1;
    }
    return local;
}

static const Type *get_temporary_type(Builder *b, const Type *element, ArrayShape shape) {
    if (!element->size || element->kind == TYPE_ARRAY) throw_type_error(b, "an array cannot hold %s", element->name);
    return get_array_type(b->arena, element, shape.ndim, 'C');
}

Value make_bounded_array(Builder *b, const Type *element, ArrayShape shape, int64_t max_size) {
    Node *size = get_shape_size(b, shape);
    int64_t capacity = node_is_constant(size) && size->bits < (uint64_t)max_size ? (int64_t)size->bits : max_size;
    return array_new(b, get_temporary_type(b, element, shape), build_temporary(b, element, capacity, NULL),
                     shape.extents, NULL);
}

Value make_temporary_array(Builder *b, const Type *element, ArrayShape shape) {
    const Type *type = get_temporary_type(b, element, shape);
    Node *bound = get_saturated_size(b, get_shape_bounds(b, shape), MAX_ARRAY_BYTES + 1);
    Node *size = get_saturated_size(b, shape, MAX_ARRAY_BYTES + 1);
    if (node_is_constant(bound) && bound->bits * element->size <= MAX_ARRAY_BYTES &&
        (node_is_constant(size) || bound->bits <= MAX_TEMPORARY_SIZE))
        return make_bounded_array(b, element, shape, (int64_t)bound->bits);
    /* Only the entry's extents can be taken from the launch. */
    if (b->function->inlining == INLINE_AUTO) b->function->inlining = INLINE_ALWAYS;
    int64_t capacity = (int64_t)(MAX_ARRAY_BYTES / element->size);
    Node *data = build_temporary(b, element, capacity < MAX_TEMPORARY_SIZE ? capacity : MAX_TEMPORARY_SIZE,
                                 build_binary(b, OP_MUL, size, build_int(b, (int64_t)element->size)));
    return array_new(b, type, data, shape.extents, NULL);
}

/* ---- Accumulators ---- */

void store_accumulator(Builder *b, Accumulator accumulator, Value value) {
    store_value(b, accumulator.type, accumulator.address, false, value);
}

Value load_accumulator(Builder *b, Accumulator accumulator) {
    return load_value(b, accumulator.type, accumulator.address, false);
}

Accumulator make_accumulator(Builder *b, Value initial) {
    Accumulator accumulator = {initial.type, build_temporary(b, initial.type, 1, NULL)};
    store_accumulator(b, accumulator, initial);
    return accumulator;
}
