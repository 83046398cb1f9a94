#include "compiler/tiles/layouts.h"

PaddedShape get_tile_shape(const Type *type, int thread_count) {
    PaddedShape shape = {type->ndim};
    for (int axis = type->ndim - 1; axis >= 0; axis--) {
        shape.extents[axis] = type->shape[axis] == BLOCK_EXTENT ? thread_count : (int)type->shape[axis];
        shape.first_bits[axis] = shape.bit_count;
        shape.bit_count += shape.bit_counts[axis] = count_index_bits(shape.extents[axis]);
    }
    return shape;
}

int count_tile_elements(const PaddedShape *shape) {
    int count = 1;
    for (int axis = 0; axis < shape->ndim; axis++) count *= shape->extents[axis];
    return count;
}

int get_bit_axis(const PaddedShape *shape, int bit) {
    int axis = 0;
    while (bit < shape->first_bits[axis]) axis++;
    return axis;
}

bool is_shape_padded(const PaddedShape *shape) { return count_tile_elements(shape) != 1 << shape->bit_count; }

/* ---- Bits ---- */

BitMap make_empty_bit_map(void) {
    BitMap map;
    for (int bit = 0; bit < MAX_TILE_BITS; bit++) map.targets[bit] = NO_BIT;
    return map;
}

unsigned map_bits(const BitMap *map, unsigned bits) {
    unsigned result = 0;
    for (int bit = 0; bit < MAX_TILE_BITS; bit++)
        if (bits >> bit & 1 && map->targets[bit] != NO_BIT) result |= 1U << map->targets[bit];
    return result;
}

BitMap compose_bit_maps(const BitMap *first, const BitMap *second) {
    BitMap map = make_empty_bit_map();
    for (int bit = 0; bit < MAX_TILE_BITS; bit++)
        if (first->targets[bit] != NO_BIT) map.targets[bit] = second->targets[first->targets[bit]];
    return map;
}

BitMap invert_bit_map(const BitMap *map) {
    BitMap inverse = make_empty_bit_map();
    for (int bit = 0; bit < MAX_TILE_BITS; bit++)
        if (map->targets[bit] != NO_BIT) inverse.targets[map->targets[bit]] = (int16_t)bit;
    return inverse;
}

BitMap make_compressing_map(unsigned mask) {
    BitMap map = make_empty_bit_map();
    for (int bit = 0, count = 0; bit < MAX_TILE_BITS; bit++)
        if (mask >> bit & 1) map.targets[bit] = (int16_t)count++;
    return map;
}

BitMap make_coordinate_map(const PaddedShape *shape, int axis) {
    return make_compressing_map(get_axis_mask(shape, axis));
}

BitMap make_view_map(const PaddedShape *result, const PaddedShape *source, const int *source_axes) {
    BitMap map = make_empty_bit_map();
    for (int axis = 0; axis < result->ndim; axis++) {
        int source_axis = source_axes[axis];
        for (int i = 0; source_axis != NEW_AXIS && i < source->bit_counts[source_axis]; i++)
            map.targets[result->first_bits[axis] + i] = (int16_t)(source->first_bits[source_axis] + i);
    }
    return map;
}

Node *build_mapped_bits(Builder *b, const BitMap *map, Node *bits) {
    Node *result = build_constant(b, SCALAR_U32, 0);
    for (int bit = 0, length = 1; bit < MAX_TILE_BITS; bit += length, length = 1) {
        int target = map->targets[bit];
        if (target == NO_BIT) continue;
        while (bit + length < MAX_TILE_BITS && map->targets[bit + length] == target + length) length++;
        Node *field = build_binary(b, OP_AND, bits, build_constant(b, SCALAR_U32, ((1U << length) - 1) << bit));
        Node *distance = build_constant(b, SCALAR_U32, (uint64_t)(target > bit ? target - bit : bit - target));
        result = build_binary(b, OP_OR, result, build_binary(b, target > bit ? OP_SHL : OP_SHR, field, distance));
    }
    return result;
}

/* ---- Registers ---- */

/* The index bits of `inner_axis`, and then the others, each in ascending order. */
static BitMap list_bits_inner_first(const PaddedShape *shape, int inner_axis) {
    BitMap order = make_empty_bit_map();
    int count = 0;
    for (int is_outer = 0; is_outer < 2; is_outer++)
        for (int bit = 0; bit < shape->bit_count; bit++)
            if ((get_bit_axis(shape, bit) != inner_axis) == is_outer) order.targets[count++] = (int16_t)bit;
    return order;
}

RegisterLayout make_layout_of_runs(const PaddedShape *shape, int inner_axis, int run_bit_count, int thread_bit_count) {
    BitMap order = list_bits_inner_first(shape, inner_axis), layout = make_empty_bit_map();
    for (int bit = 0; bit < thread_bit_count; bit++) layout.targets[bit] = order.targets[run_bit_count + bit];
    return layout;
}

RegisterLayout make_coalesced_layout(const PaddedShape *shape, int inner_axis, int item_size, int thread_bit_count) {
    int vector_bit_count = count_index_bits(VECTOR_SIZE / item_size);
    while (vector_bit_count &&
           (vector_bit_count > shape->bit_counts[inner_axis] || vector_bit_count + thread_bit_count > shape->bit_count))
        vector_bit_count--;
    return make_layout_of_runs(shape, inner_axis, vector_bit_count, thread_bit_count);
}

bool is_coalesced(const PaddedShape *shape, const RegisterLayout *layout, int inner_axis, int item_size) {
    if (shape->bit_counts[inner_axis] == shape->bit_count) return true;
    BitMap owners = invert_bit_map(layout);
    bool has_lane_bit = false;
    for (int i = 0; i < shape->bit_counts[inner_axis] && item_size << i < SECTOR_SIZE; i++) {
        int thread_bit = owners.targets[shape->first_bits[inner_axis] + i];
        if (thread_bit >= LANE_BITS || (thread_bit == NO_BIT && has_lane_bit)) return false;
        has_lane_bit = thread_bit != NO_BIT;
    }
    return true;
}

/* ---- Shared memory ---- */

SharedLayout make_shared_layout(const PaddedShape *shape, int inner_axis, int item_size) {
    int inner_bit_count = shape->bit_counts[inner_axis], outer_bit_count = shape->bit_count - inner_bit_count;
    int row_size = item_size << inner_bit_count < MAX_ROW_SIZE ? item_size << inner_bit_count : MAX_ROW_SIZE;
    int item_bit_count = count_index_bits(item_size), row_bit_count = count_index_bits(row_size / item_size);
    SharedLayout layout = {make_empty_bit_map(), item_size, row_size, row_size << outer_bit_count,
                           item_size << shape->bit_count};
    BitMap order = list_bits_inner_first(shape, inner_axis);
    for (int i = 0; i < shape->bit_count; i++) {
        int position = i < row_bit_count     ? i
                       : i < inner_bit_count ? i + outer_bit_count
                                             : i - inner_bit_count + row_bit_count;
        layout.address_bits.targets[order.targets[i]] = (int16_t)(item_bit_count + position);
    }
    return layout;
}
