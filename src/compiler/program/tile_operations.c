#include "compiler/program/tile_operations.h"

const Type *get_tile_type(Arena *arena, const Type *element, int ndim, const int64_t *shape) {
    return type_intern(arena, &(Type){TYPE_TILE, element, .ndim = ndim, .shape = shape});
}

Node *build_tile_operation(Builder *b, IntrinsicId id, TileOperation operation, ScalarType type, int count,
                           Node *const *args) {
    /* The template is never compiled. It lists every attribute, because value numbering compares templates. */
    const int *axes = operation.source_axes;
    const char *attributes = arena_format(
        b->arena, "%s <- %s [%d %d %d %d] %u %d %d %d", operation.result ? operation.result->name : "scalar",
        operation.source ? operation.source->name : "scalar", axes[0], axes[1], axes[2], axes[3],
        operation.reduced_axes, operation.reduction, operation.inner_axis, operation.allows_tf32);
    Node *node = build_intrinsic_with_template(b, id, attributes, type, count, args);
    operation.intrinsic = *node->intrinsic;
    node->intrinsic = arena_copy(b->arena, &operation, sizeof operation);
    return node;
}
