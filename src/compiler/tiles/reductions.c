#include "compiler/tiles/reductions.h"

#include "compiler/ir/interval.h"
#include "compiler/tiles/shared_memory.h"

#include <math.h>

static unsigned get_reduced_mask(const PaddedShape *shape, const Node *node) {
    unsigned mask = 0;
    for (int axis = 0; axis < shape->ndim; axis++)
        if (get_tile_operation(node)->reduced_axes >> axis & 1) mask |= get_axis_mask(shape, axis);
    return mask;
}

BitMap make_reduction_map(const TileLowering *l, const Node *node) {
    PaddedShape shape = resolve_shape(l, get_tile_operation(node)->source);
    return make_compressing_map(((1U << shape.bit_count) - 1) & ~get_reduced_mask(&shape, node));
}

static Node *build_identity(Builder *b, TileReduction reduction, ScalarType type) {
    if (scalar_is_float(type))
        return build_real(b, type, reduction == TILE_SUM ? -0.0 : reduction == TILE_MAX ? -INFINITY : INFINITY);
    Interval range = get_type_range(type);
    return build_constant(b, type,
                          (uint64_t)(reduction == TILE_SUM   ? 0
                                     : reduction == TILE_MAX ? range.low
                                                             : range.high));
}

/* Each of these is commutative, so that two threads that exchange values get the same bits. */
static Node *combine_pair(Builder *b, TileReduction reduction, Node *x, Node *y) {
    if (reduction == TILE_SUM) return build_binary(b, OP_ADD, x, y);
    if (!scalar_is_float(x->type)) return build_binary(b, reduction == TILE_MAX ? OP_MAX : OP_MIN, x, y);
    return build_intrinsic(b, reduction == TILE_MAX ? INTRINSIC_MAXIMUM : INTRINSIC_MINIMUM, x->type, NODES(x, y));
}

/* Combines `values` pairwise, and overwrites them. `count` is a power of two. */
static Node *combine_all(Builder *b, TileReduction reduction, int count, Node **values) {
    for (int distance = 1; distance < count; distance *= 2)
        for (int i = 0; i < count; i += 2 * distance)
            values[i] = combine_pair(b, reduction, values[i], values[i + distance]);
    return values[0];
}

static void combine_lanes(TileLowering *l, TileReduction reduction, TileRegisters *partial, int lane_bit) {
    Builder *b = &l->builder;
    Node *lanes = build_u32(b, l->thread_bit_count < LANE_BITS ? (1 << l->thread_count) - 1 : -1);
    EACH_INDEX(index, partial->mask) {
        Node **value = get_register(partial, index);
        ScalarType type = (*value)->type, word_type = get_integer_scalar(get_scalar_size(type), false);
        Node *other = build_intrinsic(b, INTRINSIC_SHUFFLE_XOR, word_type,
                                      NODES(lanes, build_bitcast(b, word_type, *value), build_u32(b, 1 << lane_bit)));
        *value = combine_pair(b, reduction, *value, build_bitcast(b, type, other));
    }
}

/* Combines the threads whose ranks differ only in `combined_bits`. `owners` has a target for each bit of a rank on
 * which `partial` still depends. */
static void combine_threads(TileLowering *l, TileReduction reduction, TileRegisters *partial,
                            const RegisterLayout *owners, unsigned combined_bits) {
    Builder *b = &l->builder;
    BitMap ranks = invert_bit_map(owners), slots = make_compressing_map(map_bits(&ranks, ~0U));
    ScalarType type = partial->elements[0]->type;
    int size = get_scalar_size(type), row_size = size * (int)(map_bits(&slots, ~0U) + 1);
    int register_count = count_registers(partial);
    Node *start = create_buffer(l, register_count * row_size)->offset;
    Node *slot = build_mapped_bits(b, &slots, l->rank);
    Node *first_slot = build_with_constant(b, OP_AND, slot, ~map_bits(&slots, combined_bits));
    Node *own = build_shared_pointer(l, build_binary(b, OP_ADD, start, build_with_constant(b, OP_MUL, slot, size)));
    Node *first =
        build_shared_pointer(l, build_binary(b, OP_ADD, start, build_with_constant(b, OP_MUL, first_slot, size)));
    build_barrier(b);
    IfBlocks guard = begin_guard(b, build_is_owner(l, owners));
    for (int i = 0; i < register_count; i++)
        build_store(b, build_offset_by(b, own, (size_t)i * (size_t)row_size), partial->elements[i]);
    end_guard(b, &guard);
    build_barrier(b);
    for (int i = 0; i < register_count; i++) {
        Node *values[1 << LANE_BITS];
        int count = 0;
        EACH_INDEX(other, map_bits(&slots, combined_bits))
        values[count++] =
            build_load(b, type, build_offset_by(b, first, (size_t)i * (size_t)row_size + (size_t)other * size));
        partial->elements[i] = combine_all(b, reduction, count, values);
    }
}

const TileRegisters *reduce_tile(TileLowering *l, const Node *node, const TileRegisters *source) {
    Builder *b = &l->builder;
    const TileOperation *operation = get_tile_operation(node);
    TileReduction reduction = operation->reduction;
    PaddedShape shape = resolve_shape(l, operation->source);
    PaddedShape result_shape = operation->result ? resolve_shape(l, operation->result) : (PaddedShape){0};
    unsigned reduced_mask = get_reduced_mask(&shape, node);
    BitMap to_result = make_reduction_map(l, node), layout = compose_bit_maps(&source->layout, &to_result);
    TileRegisters *partial = create_registers(l, &result_shape, &layout);
    Node **values = NEW_ARRAY(b->arena, Node *, count_registers(source));
    EACH_INDEX(kept, source->mask & ~reduced_mask) {
        int count = 0;
        EACH_INDEX(reduced, source->mask & reduced_mask)
        values[count++] = build_select(b, build_is_element(l, &shape, &source->layout, kept | reduced),
                                       *get_register(source, kept | reduced), build_identity(b, reduction, node->type));
        *get_register(partial, map_bits(&to_result, kept)) = combine_all(b, reduction, count, values);
    }

    bool has_complete_warps = l->thread_count % (1 << LANE_BITS) == 0 || l->thread_count == 1 << l->thread_bit_count;
    RegisterLayout owners = source->layout;
    unsigned warp_bits = 0;
    for (int bit = 0; bit < l->thread_bit_count; bit++) {
        if (!(map_bits(&owners, 1U << bit) & reduced_mask)) continue;
        if (bit >= LANE_BITS) {
            warp_bits |= 1U << bit;
            continue;
        }
        if (has_complete_warps)
            combine_lanes(l, reduction, partial, bit);
        else
            combine_threads(l, reduction, partial, &owners, 1U << bit);
        owners.targets[bit] = NO_BIT;
    }
    if (warp_bits) combine_threads(l, reduction, partial, &owners, warp_bits);
    return partial;
}
