#include "compiler/tiles/shared_memory.h"

#include "compiler/tiles/instructions.h"
#include "compiler/tiles/vectors.h"

/* ---- Allocation ---- */

SharedBuffer *create_buffer(TileLowering *l, int size) {
    SharedBuffer buffer = {node_new(l->p->arena, OP_UNASSIGNED, SCALAR_U32, 0, NULL), size, l->anchor->id,
                           l->anchor->id, l->anchor->location};
    PUSH(l->p->arena, l->buffers, arena_copy(l->p->arena, &buffer, sizeof buffer));
    return l->buffers.items[l->buffers.count - 1];
}

void keep_buffer_live(TileLowering *l, SharedBuffer *buffer) {
    if (l->anchor->id > buffer->last_position) buffer->last_position = l->anchor->id;
}

static int get_shared_memory_limit(const Target *target) {
    int capability = target->capability;
    if (target->cpu || (capability >= 90 && capability < 120)) return 227 << 10;
    if (capability == 80 || capability == 87) return 163 << 10;
    return (capability > 80 ? 99 : capability == 75 ? 64 : 96) << 10;
}

int get_shared_memory_budget(const TileLowering *l) {
    size_t size = 0;
    Map counted = {0};
    EACH (function, l->p->module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                for (Node **operand = node->args; operand < node->args + node->arg_count; operand++) {
                    if ((*operand)->op != OP_SHARED || *operand == l->memory) continue;
                    if (!map_get(&counted, operand, sizeof(Node *)))
                        size += align_up((*operand)->data->size, SWIZZLE_PERIOD);
                    map_put(l->p->arena, &counted, operand, sizeof(Node *), *operand);
                }
    int limit = get_shared_memory_limit(l->p->target);
    return size < (size_t)limit ? limit - (int)size : 0;
}

/* A buffer that is live on entry to a loop is live throughout it. */
static void extend_over_loops(const TileLowering *l, SharedBuffer *buffer) {
    EACH (loop, l->loops) /* In ascending order of `first`. */
        if (buffer->first_position < loop.first && loop.first <= buffer->last_position &&
            buffer->last_position < loop.last)
            buffer->last_position = loop.last;
}

/* The lowest offset at which `buffer` overlaps no live one that has an offset. */
static size_t find_free_offset(const TileLowering *l, const SharedBuffer *buffer) {
    size_t offset = 0,
           alignment = buffer->size < SWIZZLE_PERIOD ? 1U << count_index_bits(buffer->size) : SWIZZLE_PERIOD;
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        EACH (other, l->buffers) {
            if (!other->offset->replacement || other->last_position < buffer->first_position ||
                buffer->last_position < other->first_position)
                continue;
            size_t start = other->offset->replacement->bits, end = start + (size_t)other->size;
            if (end <= offset || offset + (size_t)buffer->size <= start) continue;
            offset = align_up(end, alignment);
            has_moved = true;
        }
    }
    return offset;
}

bool try_allocate_shared_buffers(TileLowering *l, bool can_retry) {
    size_t budget = (size_t)get_shared_memory_budget(l);
    Data *memory = (Data *)l->memory->data;
    EACH (buffer, l->buffers) extend_over_loops(l, buffer);
    for (int i = 0; i < l->buffers.count; i++) {
        SharedBuffer *largest = NULL;
        EACH (buffer, l->buffers)
            if (!buffer->offset->replacement && (!largest || buffer->size > largest->size)) largest = buffer;
        if (!largest) break;
        size_t offset = find_free_offset(l, largest), end = offset + (size_t)largest->size;
        if (end > budget && can_retry) return false;
        if (end > budget)
            reject_tile_code(l->p, largest->location,
                             "these tiles are too large: they need %zu bytes of shared memory, and the limit is %zu",
                             end, budget);
        node_replace(largest->offset, module_intern(l->p->module, OP_CONSTANT, SCALAR_U32, offset));
        if (end > memory->size) memory->size = end;
    }
    return true;
}

/* ---- Addresses ---- */

Node *build_shared_pointer(TileLowering *l, Node *offset) {
    Builder *b = &l->builder;
    size_t constant = 0; /* Kept apart, so that it can be an immediate of the instruction. */
    if (offset->op == OP_ADD && node_is_constant(offset->args[1])) {
        constant = offset->args[1]->bits;
        offset = offset->args[0];
    }
    return build_offset_by(b, build_offset(b, l->memory, build_convert(b, SCALAR_I64, offset), build_int(b, 1)),
                           constant);
}

Node *build_swizzled_offset(TileLowering *l, const SharedLayout *layout, const BitMap *map, Node *bits) {
    Builder *b = &l->builder;
    BitMap address_bits = compose_bit_maps(map, &layout->address_bits);
    Node *offset = build_mapped_bits(b, &address_bits, bits);
    Node *row = build_with_constant(b, OP_SHR, offset, SWIZZLE_SHIFT);
    return build_binary(b, OP_XOR, offset, build_with_constant(b, OP_AND, row, get_swizzle_mask(layout)));
}

/* Only the swizzled bits can be set in both parts, so the others are added. */
Node *build_element_offset(TileLowering *l, const SharedTile *tile, Node *variable_part, unsigned index) {
    Builder *b = &l->builder;
    unsigned mask = get_swizzle_mask(&tile->layout), constant = map_bits(&tile->layout.address_bits, index);
    constant ^= constant >> SWIZZLE_SHIFT & mask;
    Node *offset = build_with_constant(b, OP_XOR, variable_part, constant & mask);
    return build_with_constant(b, OP_ADD, build_binary(b, OP_ADD, offset, tile->offset), constant & ~mask);
}

/* ---- Accesses ---- */

/* Maps a position in the longest vector of adjacent elements to its index, which is within `mask`. */
static BitMap find_vector_bits(const SharedLayout *layout, unsigned mask) {
    BitMap vector = make_empty_bit_map();
    for (int i = 0; layout->item_size << i < VECTOR_SIZE; i++) {
        for (int bit = 0; bit < MAX_TILE_BITS; bit++)
            if (map_bits(&layout->address_bits, mask & 1U << bit) == (unsigned)layout->item_size << i)
                vector.targets[i] = (int16_t)bit;
        if (vector.targets[i] == NO_BIT) break;
    }
    return vector;
}

SharedTile *write_shared_tile(TileLowering *l, const PaddedShape *shape, const TileRegisters *registers, int inner_axis,
                              bool is_operand) {
    Builder *b = &l->builder;
    ScalarType type = registers->elements[0]->type;
    SharedTile *tile = NEW(b->arena, SharedTile);
    tile->layout = make_shared_layout(shape, inner_axis, get_scalar_size(type));
    tile->buffer = create_buffer(l, tile->layout.size);
    tile->offset = tile->buffer->offset;
    BitMap vector = find_vector_bits(&tile->layout, registers->mask);
    unsigned vector_mask = map_bits(&vector, ~0U);
    int count = 1 << __builtin_popcount(vector_mask);
    build_barrier(b);
    IfBlocks guard = begin_guard(b, build_is_owner(l, &registers->layout));
    Node *thread_part = build_swizzled_offset(l, &tile->layout, &registers->layout, l->rank);
    EACH_INDEX(first, registers->mask & ~vector_mask) {
        Node *elements[VECTOR_SIZE];
        for (int i = 0; i < count; i++) {
            unsigned index = first | map_bits(&vector, (unsigned)i);
            Node *is_kept = is_operand ? build_is_element(l, shape, &registers->layout, index) : build_bool(b, true);
            elements[i] = build_select(b, is_kept, *get_register(registers, index), build_constant(b, type, 0));
        }
        store_vector(l, build_shared_pointer(l, build_element_offset(l, tile, thread_part, first)), count, elements);
    }
    end_guard(b, &guard);
    if (is_operand) build_async_proxy_fence(l);
    build_barrier(b);
    return tile;
}

void read_shared_elements(TileLowering *l, const SharedTile *tile, ScalarType type, Node *variable_part, unsigned mask,
                          TileRegisters *out_registers) {
    Builder *b = &l->builder;
    BitMap vector = find_vector_bits(&tile->layout, mask);
    unsigned vector_mask = map_bits(&vector, ~0U);
    int count = 1 << __builtin_popcount(vector_mask);
    EACH_INDEX(first, mask & ~vector_mask) {
        Node *address = build_shared_pointer(l, build_element_offset(l, tile, variable_part, first));
        Node *elements[VECTOR_SIZE];
        load_vector(l, build_bool(b, true), address, build_constant(b, type, 0), count, elements);
        for (int i = 0; i < count; i++)
            *get_register(out_registers, first | map_bits(&vector, (unsigned)i)) = elements[i];
    }
}

const TileRegisters *convert_layout(TileLowering *l, const PaddedShape *shape, const TileRegisters *registers,
                                    const RegisterLayout *layout) {
    int first_lane_bit = registers->layout.targets[0];
    int inner_axis = first_lane_bit == NO_BIT ? shape->ndim - 1 : get_bit_axis(shape, first_lane_bit);
    const SharedTile *tile = write_shared_tile(l, shape, registers, inner_axis, false);
    TileRegisters *result = create_registers(l, shape, layout);
    read_shared_elements(l, tile, registers->elements[0]->type,
                         build_swizzled_offset(l, &tile->layout, layout, l->rank), result->mask, result);
    return result;
}
