#include "compiler/tiles/array_access.h"

#include "compiler/ir/patterns.h"
#include "compiler/tiles/instructions.h"
#include "compiler/tiles/launch_assumptions.h"
#include "compiler/tiles/shared_memory.h"
#include "compiler/tiles/vectors.h"

static const PaddedShape *get_access_shape(const Node *access) { return &get_tile_info(access)->shape; }
static int get_item_size(const Node *access) { return get_scalar_size(access->args[TILE_VALUE_OPERAND]->type); }
static int get_first_axis(const Node *access) { return get_access_shape(access)->ndim - count_array_axes(access); }

Node *const *get_axis_operands(const Node *access, Node *const *operands, int axis) {
    return &operands[FIRST_AXIS_OPERAND + (axis - get_first_axis(access)) * AXIS_OPERAND_COUNT];
}

static bool has_unit_stride(const Node *access, int axis) {
    const Node *stride = get_axis_operands(access, access->args, axis)[AXIS_STRIDE];
    return node_is_constant(stride) && stride->bits == (uint64_t)get_item_size(access);
}

int get_contiguous_axis(const Node *access) {
    for (int axis = get_access_shape(access)->ndim - 1; axis >= 0; axis--)
        if (has_unit_stride(access, axis)) return axis;
    return get_tile_operation(access)->inner_axis;
}

bool is_predictable_load(const CountedLoop *loop, const Node *load) {
    if (!is_intrinsic(load, INTRINSIC_TILE_LOAD) || loop->loops[load->block->id] != loop->loop) return false;
    const Node *base = get_base_address(load->args[TILE_DATA_OPERAND]);
    if (base->op != OP_PARAMETER && base->op != OP_CAPTURE) return false;
    for (int i = 0; i < load->arg_count; i++)
        if (!is_function_of_counter(loop, load->args[i])) return false;
    return runs_in_every_iteration(loop, load->block);
}

/* ---- Alignment ---- */

/* Returns the largest vector size up to `limit` that `access` allows. With `needs_whole_vectors`, a vector is also
 * either inside the array or outside it. */
static int visit_alignment_conditions(TileLowering *l, const Node *access, int limit, bool needs_whole_vectors,
                                      bool adds_assumptions) {
    int item_size = get_item_size(access), inner_axis = get_contiguous_axis(access);
    if (!has_unit_stride(access, inner_axis)) return item_size;
    typedef struct AlignedValue {
        const Node *node;
        int scale;
    } AlignedValue;
    LIST(AlignedValue) values = {0};
    PUSH(l->p->arena, values, ((AlignedValue){access->args[TILE_DATA_OPERAND], 1}));
    for (int axis = get_first_axis(access); axis < get_access_shape(access)->ndim; axis++) {
        Node *const *operands = get_axis_operands(access, access->args, axis);
        if (axis != inner_axis) {
            PUSH(l->p->arena, values, ((AlignedValue){operands[AXIS_STRIDE], 1}));
            continue;
        }
        PUSH(l->p->arena, values, ((AlignedValue){operands[AXIS_OFFSET], item_size}));
        if (needs_whole_vectors) PUSH(l->p->arena, values, ((AlignedValue){operands[AXIS_EXTENT], item_size}));
    }
    EACH (value, values) {
        if (limit <= item_size) return item_size;
        if (adds_assumptions)
            assume_alignment(l->p, value.node, limit / value.scale);
        else
            limit = value.scale * find_alignment(l->p, value.node, limit / value.scale);
    }
    return limit < item_size ? item_size : limit;
}

bool try_assume_aligned_rows(TileLowering *l, const Node *access) {
    if (visit_alignment_conditions(l, access, VECTOR_SIZE, false, false) < VECTOR_SIZE) return false;
    visit_alignment_conditions(l, access, VECTOR_SIZE, false, true);
    return true;
}

/* The number of elements in each vector, which start at index bit 0 of the contiguous axis. */
static int choose_vector_length(TileLowering *l, const Node *access, unsigned register_mask) {
    const PaddedShape *shape = get_access_shape(access);
    int axis = get_contiguous_axis(access), item_size = get_item_size(access), length = 1;
    while (length * item_size < VECTOR_SIZE && shape->extents[axis] % (2 * length) == 0 &&
           get_coordinate(shape, axis, register_mask) & length)
        length *= 2;
    int size = visit_alignment_conditions(l, access, length * item_size, true, false);
    visit_alignment_conditions(l, access, size, true, true);
    return size / item_size;
}

/* ---- Addresses and masks ---- */

typedef struct ThreadWindow { /* An access, as one thread sees it. */
    const PaddedShape *shape;
    Node *address; /* Of the thread's element at register 0. */
    Node *strides[MAX_TILE_NDIM];
    /* These are u32. A coordinate `c` of a register is inside the array if `starts + c` is below `lengths`. */
    Node *starts[MAX_TILE_NDIM], *lengths[MAX_TILE_NDIM];
    Node *is_active;
} ThreadWindow;

static ThreadWindow create_window(TileLowering *l, const Node *access, Node *const *operands,
                                  const RegisterLayout *layout) {
    Builder *b = &l->builder;
    const PaddedShape *shape = get_access_shape(access);
    ThreadWindow window = {shape, operands[TILE_DATA_OPERAND], .is_active = build_bool(b, true)};
    for (int axis = get_first_axis(access); axis < shape->ndim; axis++) {
        Node *const *axis_operands = get_axis_operands(access, operands, axis);
        Node *offset = axis_operands[AXIS_OFFSET], *extent = axis_operands[AXIS_EXTENT];
        int tile_extent = axis < 0 ? 1 : shape->extents[axis];
        /* This limit changes no mask, and keeps the arithmetic from overflowing. */
        offset = build_binary(b, OP_MIN, build_with_constant(b, OP_MAX, offset, -tile_extent), extent);
        window.address = build_offset(b, window.address, offset, axis_operands[AXIS_STRIDE]);
        Node *low = build_with_constant(b, OP_MAX, build_unary(b, OP_NEG, offset), 0);
        Node *high = build_with_constant(b, OP_MIN, build_binary(b, OP_SUB, extent, offset), tile_extent);
        Node *length = build_convert(b, SCALAR_U32, build_binary(b, OP_SUB, high, low));
        if (axis < 0) {
            window.is_active = build_binary(b, OP_AND, window.is_active, build_with_constant(b, OP_NE, length, 0));
            continue;
        }
        window.starts[axis] =
            build_binary(b, OP_SUB, build_thread_coordinate(l, shape, layout, axis), build_convert(b, SCALAR_U32, low));
        window.lengths[axis] = length;
        window.strides[axis] = axis_operands[AXIS_STRIDE];
    }
    for (int axis = 0; axis < shape->ndim; axis++) {
        Node *coordinate = build_convert(b, SCALAR_I64, build_thread_coordinate(l, shape, layout, axis));
        window.address = build_offset(b, window.address, coordinate, window.strides[axis]);
    }
    return window;
}

static Node *build_position(Builder *b, const ThreadWindow *window, int axis, unsigned index) {
    return build_with_constant(b, OP_ADD, window->starts[axis], get_coordinate(window->shape, axis, index));
}

static Node *build_is_inside(Builder *b, const ThreadWindow *window, unsigned index) {
    Node *is_inside = window->is_active;
    for (int axis = 0; axis < window->shape->ndim; axis++)
        is_inside = build_binary(b, OP_AND, is_inside,
                                 build_binary(b, OP_LT, build_position(b, window, axis, index), window->lengths[axis]));
    return is_inside;
}

static Node *build_address(Builder *b, const ThreadWindow *window, unsigned index) {
    Node *address = window->address;
    for (int is_constant = 0; is_constant < 2; is_constant++)
        for (int axis = 0; axis < window->shape->ndim; axis++)
            if (node_is_constant(window->strides[axis]) == is_constant)
                address = build_offset(b, address, build_int(b, get_coordinate(window->shape, axis, index)),
                                       window->strides[axis]);
    return address;
}

/* ---- Accesses ---- */

const TileRegisters *load_tile(TileLowering *l, const Node *load, const RegisterLayout *layout) {
    Builder *b = &l->builder;
    ThreadWindow window = create_window(l, load, load->args, layout);
    TileRegisters *registers = create_registers(l, window.shape, layout);
    int length = choose_vector_length(l, load, registers->mask);
    int shift = window.shape->first_bits[get_contiguous_axis(load)];
    EACH_INDEX(first, registers->mask & ~((unsigned)(length - 1) << shift)) {
        Node *elements[VECTOR_SIZE], *is_inside = build_is_inside(b, &window, first);
        load_vector(l, is_inside, build_address(b, &window, first), load->args[TILE_VALUE_OPERAND], length, elements);
        for (int i = 0; i < length; i++) *get_register(registers, first | (unsigned)i << shift) = elements[i];
    }
    return registers;
}

void prefetch_next_tile(TileLowering *l, const Node *load) {
    Builder *b = &l->builder;
    const PaddedShape *shape = get_access_shape(load);
    NextLoad next = get_tile_info(load)->next_load;
    int axis = get_contiguous_axis(load), length = SECTOR_SIZE / get_item_size(load);
    if (!next.operands || !has_unit_stride(load, axis) || shape->extents[axis] < length) return;
    RegisterLayout layout = make_layout_of_runs(shape, axis, count_index_bits(length), l->thread_bit_count);
    ThreadWindow window = create_window(l, load, next.operands, &layout);
    Node *is_needed = build_binary(b, OP_AND, next.will_run, build_is_owner(l, &layout));
    window.is_active = build_binary(b, OP_AND, window.is_active, is_needed);
    EACH_INDEX(first, get_register_mask(shape, &layout) & ~((unsigned)(length - 1) << shape->first_bits[axis])) {
        IfBlocks guard = build_if(b, build_is_inside(b, &window, first));
        prefetch_sector(l, build_address(b, &window, first));
        build_end_if(b, &guard);
    }
}

void write_tile(TileLowering *l, const Node *access, const TileRegisters *registers) {
    Builder *b = &l->builder;
    ThreadWindow window = create_window(l, access, access->args, &registers->layout);
    window.is_active = build_binary(b, OP_AND, window.is_active, build_is_owner(l, &registers->layout));
    bool is_atomic = is_intrinsic(access, INTRINSIC_TILE_ATOMIC_ADD);
    int length = is_atomic ? 1 : choose_vector_length(l, access, registers->mask);
    int shift = window.shape->first_bits[get_contiguous_axis(access)];
    EACH_INDEX(first, registers->mask & ~((unsigned)(length - 1) << shift)) {
        Node *elements[VECTOR_SIZE] = {*get_register(registers, first)};
        for (int i = 1; i < length; i++) elements[i] = *get_register(registers, first | (unsigned)i << shift);
        IfBlocks guard = begin_guard(b, build_is_inside(b, &window, first));
        Node *address = build_address(b, &window, first);
        if (is_atomic)
            build_intrinsic(b, INTRINSIC_ATOMIC_ADD, elements[0]->type, NODES(address, elements[0]));
        else
            store_vector(l, address, length, elements);
        end_guard(b, &guard);
    }
}

void copy_tile_to_shared(TileLowering *l, const Node *load, Node *const *operands, const SharedTile *destination) {
    Builder *b = &l->builder;
    const PaddedShape *shape = get_access_shape(load);
    int axis = get_contiguous_axis(load), item_size = get_item_size(load), length = VECTOR_SIZE / item_size;
    int thread_bit_count = shape->bit_count - count_index_bits(length);
    RegisterLayout layout = make_coalesced_layout(
        shape, axis, item_size, thread_bit_count < l->thread_bit_count ? thread_bit_count : l->thread_bit_count);
    IfBlocks guard = begin_guard(b, build_is_owner(l, &layout));
    ThreadWindow window = create_window(l, load, operands, &layout);
    Node *thread_part = build_swizzled_offset(l, &destination->layout, &layout, l->rank);
    EACH_INDEX(first, get_register_mask(shape, &layout) & ~((unsigned)(length - 1) << shape->first_bits[axis])) {
        Node *remaining = build_binary(b, OP_SUB, window.lengths[axis], build_position(b, &window, axis, first));
        Node *size = build_with_constant(b, OP_MUL, build_with_constant(b, OP_MIN, remaining, length), item_size);
        size = build_select(b, build_is_inside(b, &window, first), size, build_u32(b, 0));
        build_async_copy(l, build_element_offset(l, destination, thread_part, first), build_address(b, &window, first),
                         size);
    }
    end_guard(b, &guard);
}
