#include "compiler/tiles/context.h"

#include "compiler/ir/cfg.h"

void reject_tile_code(const PassContext *p, const SourceLocation *location, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const char *message = arena_vformat(p->arena, format, values);
    va_end(values);
    arena_throw(p->arena, status_new(KL_UNSUPPORTED, "%s\n  File \"%s\", line %d, in %s", message, location->file,
                                     location->line, location->function));
}

/* ---- Adding code ---- */

Node *insert_anchor(TileLowering *l, Node *next, int position, const SourceLocation *location) {
    Builder b = create_builder_before(l->p, l->function, next);
    b.location = location;
    Node *anchor = build_intrinsic(&b, INTRINSIC_TILE_MARKER, SCALAR_VOID, 0, NULL);
    anchor->id = position;
    return anchor;
}

Builder *begin_code(TileLowering *l, Node *anchor) {
    l->anchor = anchor;
    l->continuation = split_block_after(l->p->arena, l->function, anchor);
    l->builder = (Builder){l->p->arena, l->p->module, l->function, anchor->block, .location = anchor->location};
    node_remove(anchor);
    return &l->builder;
}

void end_code(TileLowering *l) {
    node_insert(l->builder.block, NULL, l->anchor);
    build_jump(&l->builder, l->continuation);
}

void raise_tile_error(Builder *b, Node *condition, const char *text) {
    build_node(b, OP_CHECK, SCALAR_VOID, NODES(condition))->site =
        create_raise_site(b->arena, b->location, "RuntimeError", text);
}

void require_whole_block(TileLowering *l) {
    Builder *b = &l->builder;
    if (!l->may_lose_threads) return;
    Node *count = build_intrinsic(b, INTRINSIC_BARRIER_COUNT, SCALAR_U32, NODES(build_u32(b, 1)));
    raise_tile_error(b, build_with_constant(b, OP_NE, count, l->thread_count),
                     "another thread of the block has raised");
}

Node *build_clamped(Builder *b, Node *x, int64_t low, int64_t high) {
    return build_with_constant(b, OP_MIN, build_with_constant(b, OP_MAX, x, low), high);
}

IfBlocks begin_guard(Builder *b, Node *condition) {
    return condition == build_bool(b, true) ? (IfBlocks){0} : build_if(b, condition);
}

void end_guard(Builder *b, IfBlocks *blocks) {
    if (blocks->join) build_end_if(b, blocks);
}

Node *merge_guarded_value(Builder *b, const IfBlocks *blocks, Node *value, Node *otherwise) {
    return blocks->join ? build_if_result(b, value, otherwise) : value;
}

/* ---- Registers ---- */

TileRegisters *create_registers(TileLowering *l, const PaddedShape *shape, const RegisterLayout *layout) {
    unsigned mask = get_register_mask(shape, layout);
    TileRegisters registers = {*layout, mask, make_compressing_map(mask),
                               NEW_ARRAY(l->p->arena, Node *, 1 << __builtin_popcount(mask))};
    return arena_copy(l->p->arena, &registers, sizeof registers);
}

RegisterLayout get_coalesced_layout(const TileLowering *l, const PaddedShape *shape, int inner_axis, ScalarType type) {
    return make_coalesced_layout(shape, inner_axis, get_scalar_size(type), l->thread_bit_count);
}

Node *build_thread_coordinate(TileLowering *l, const PaddedShape *shape, const RegisterLayout *layout, int axis) {
    BitMap coordinate = make_coordinate_map(shape, axis), from_rank = compose_bit_maps(layout, &coordinate);
    return build_mapped_bits(&l->builder, &from_rank, l->rank);
}

Node *build_is_owner(TileLowering *l, const RegisterLayout *layout) {
    BitMap owners = invert_bit_map(layout);
    unsigned copy_bits = ((1U << count_index_bits(l->thread_count)) - 1) & ~map_bits(&owners, ~0U);
    return build_with_constant(&l->builder, OP_EQ, build_with_constant(&l->builder, OP_AND, l->rank, copy_bits), 0);
}

Node *build_is_element(TileLowering *l, const PaddedShape *shape, const RegisterLayout *layout, unsigned index) {
    Builder *b = &l->builder;
    Node *is_element = build_bool(b, true);
    for (int axis = 0; axis < shape->ndim; axis++) {
        if (get_coordinate(shape, axis, index | map_bits(layout, ~0U)) < shape->extents[axis]) continue;
        Node *coordinate = build_with_constant(b, OP_ADD, build_thread_coordinate(l, shape, layout, axis),
                                               get_coordinate(shape, axis, index));
        is_element =
            build_binary(b, OP_AND, is_element, build_with_constant(b, OP_LT, coordinate, shape->extents[axis]));
    }
    return is_element;
}
