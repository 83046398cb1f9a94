#include "compiler/tiles/registers.h"

#include "compiler/ir/patterns.h"
#include "compiler/tiles/array_access.h"
#include "compiler/tiles/instructions.h"
#include "compiler/tiles/products.h"
#include "compiler/tiles/reductions.h"
#include "compiler/tiles/shared_memory.h"

#include <string.h>

bool get_index_map(const TileLowering *l, const Node *node, PaddedShape *out_source_shape, BitMap *out_map) {
    bool is_view = is_intrinsic(node, INTRINSIC_TILE_VIEW);
    if (!is_view && !is_intrinsic(node, INTRINSIC_TILE_RESHAPE)) return false;
    const PaddedShape *shape = &get_tile_info(node)->shape;
    *out_source_shape = resolve_shape(l, get_tile_operation(node)->source);
    *out_map = is_view ? make_view_map(shape, out_source_shape, get_tile_operation(node)->source_axes)
                       : make_compressing_map((1U << shape->bit_count) - 1);
    return is_view || !is_shape_padded(shape);
}

/* ---- Choosing layouts ---- */

RegisterLayout get_own_layout(const TileLowering *l, const Node *node, const PaddedShape *shape) {
    if (is_tile(node) && get_tile_info(node)->priority) return get_tile_info(node)->layout;
    return get_coalesced_layout(l, shape, shape->ndim - 1, node->type == SCALAR_VOID ? SCALAR_I32 : node->type);
}

static void choose_layout(TileLowering *l, const Node *node, TileInfo *info) {
    PaddedShape source_shape;
    BitMap map;
    if (get_index_map(l, node, &source_shape, &map)) {
        if (!is_tile(node->args[0]) || source_shape.bit_count < info->shape.bit_count) return;
        map = invert_bit_map(&map);
        info->priority = get_tile_info(node->args[0])->priority;
        info->layout = compose_bit_maps(&get_tile_info(node->args[0])->layout, &map);
    } else if (is_intrinsic(node, INTRINSIC_TILE_MMA)) {
        info->priority = PRODUCT_LAYOUT;
        info->layout = info->plan->layout;
    } else if (is_intrinsic(node, INTRINSIC_TILE_REDUCE)) {
        source_shape = resolve_shape(l, get_tile_operation(node)->source);
        RegisterLayout source_layout = get_own_layout(l, node->args[0], &source_shape);
        map = make_reduction_map(l, node);
        info->priority = COMPUTED_LAYOUT;
        info->layout = compose_bit_maps(&source_layout, &map);
    } else if (is_intrinsic(node, INTRINSIC_TILE_LOAD)) {
        /* It depends only on types, so that every specialisation adds the elements in the same order. */
        info->priority = LOADED_LAYOUT;
        info->layout = get_coalesced_layout(l, &info->shape, get_tile_operation(node)->inner_axis, node->type);
    } else if (!has_trait(node, TRAIT_TILE) || is_intrinsic(node, INTRINSIC_TILE_LOOP_RESULT)) {
        info->priority = ANY_LAYOUT;
        for (int i = 0; i < node->arg_count; i++) {
            /* The last operand of a loop's phi is the value from its body. */
            const Node *operand = node->args[node->op == OP_PHI ? node->arg_count - 1 - i : i];
            if (!is_tile(operand) || get_tile_info(operand)->priority <= info->priority) continue;
            info->priority = get_tile_info(operand)->priority;
            info->layout = get_tile_info(operand)->layout;
        }
    }
}

void choose_layouts(TileLowering *l) {
    enum { SWEEP_COUNT = 4 }; /* Each carries a layout across one more back edge. */
    for (int sweep = 0; sweep < SWEEP_COUNT; sweep++)
        EACH (block, l->function->blocks)
            EACH_NODE (node, block)
                if (is_tile(node)) choose_layout(l, node, get_tile_info(node));
}

/* ---- Elements in C order, through shared memory ---- */

static Node *build_slot_address(TileLowering *l, const SharedBuffer *buffer, Node *position, ScalarType type) {
    Node *offset = build_with_constant(&l->builder, OP_MUL, position, get_scalar_size(type));
    return build_shared_pointer(l, build_binary(&l->builder, OP_ADD, buffer->offset, offset));
}

/* The position, without padding, of this thread's element at register `index`. */
static Node *build_flat_position(TileLowering *l, const PaddedShape *shape, const RegisterLayout *layout,
                                 unsigned index) {
    Builder *b = &l->builder;
    Node *position = build_u32(b, 0);
    int constant = 0;
    for (int axis = 0; axis < shape->ndim; axis++) {
        position = build_binary(b, OP_ADD, build_with_constant(b, OP_MUL, position, shape->extents[axis]),
                                build_thread_coordinate(l, shape, layout, axis));
        constant = constant * shape->extents[axis] + get_coordinate(shape, axis, index);
    }
    return build_with_constant(b, OP_ADD, position, constant);
}

static const SharedBuffer *write_flat_tile(TileLowering *l, const PaddedShape *shape, const TileRegisters *registers) {
    Builder *b = &l->builder;
    ScalarType type = registers->elements[0]->type;
    const SharedBuffer *buffer = create_buffer(l, count_tile_elements(shape) * get_scalar_size(type));
    build_barrier(b);
    Node *is_owner = build_is_owner(l, &registers->layout);
    EACH_INDEX(index, registers->mask) {
        IfBlocks guard =
            begin_guard(b, build_binary(b, OP_AND, is_owner, build_is_element(l, shape, &registers->layout, index)));
        Node *position = build_flat_position(l, shape, &registers->layout, index);
        build_store(b, build_slot_address(l, buffer, position, type), *get_register(registers, index));
        end_guard(b, &guard);
    }
    build_barrier(b);
    return buffer;
}

static const SharedBuffer *write_thread_values(TileLowering *l, Node *value) {
    const SharedBuffer *buffer = create_buffer(l, l->thread_count * get_scalar_size(value->type));
    build_barrier(&l->builder);
    build_store(&l->builder, build_slot_address(l, buffer, l->rank, value->type), value);
    build_barrier(&l->builder);
    return buffer;
}

static void read_flat_tile(TileLowering *l, const Node *node, const SharedBuffer *buffer, TileRegisters *registers) {
    Builder *b = &l->builder;
    const PaddedShape *shape = &get_tile_info(node)->shape;
    EACH_INDEX(index, registers->mask) {
        Node *position = build_flat_position(l, shape, &registers->layout, index);
        if (is_shape_padded(shape)) position = build_with_constant(b, OP_MIN, position, count_tile_elements(shape) - 1);
        *get_register(registers, index) =
            build_load(b, node->type, build_slot_address(l, buffer, position, node->type));
    }
}

/* ---- Each kind of node ---- */

static const TileRegisters *compute_source(TileLowering *l, const Node *node, PaddedShape *out_shape) {
    *out_shape = resolve_shape(l, get_tile_operation(node)->source);
    RegisterLayout layout = get_own_layout(l, node->args[0], out_shape);
    return compute_registers(l, node->args[0], out_shape, &layout);
}

/* A RESULT repeats its call. Padding must not reach a call or a check, which could raise or never return. */
static void compute_elementwise(TileLowering *l, Node *node, TileRegisters *result) {
    TileInfo *info = get_tile_info(node);
    const Node *operation = node->op == OP_RESULT ? node->args[0] : node;
    const TileRegisters **operands = NEW_ARRAY(l->p->arena, const TileRegisters *, operation->arg_count);
    for (int i = 0; i < operation->arg_count; i++)
        operands[i] = compute_registers(l, operation->args[i], &info->shape, &result->layout);
    Builder *b = begin_code(l, info->anchor);
    bool needs_guard = operation->op == OP_CALL || is_check(operation);
    EACH_INDEX(index, result->mask) {
        IfBlocks guard = {0};
        if (needs_guard) guard = begin_guard(b, build_is_element(l, &info->shape, &result->layout, index));
        Node *element = node_copy(b->arena, operation);
        element->name = NULL;
        for (int i = 0; i < operation->arg_count; i++) element->args[i] = *get_register(operands[i], index);
        node_insert(b->block, NULL, element);
        if (operation->op == OP_CALL)
            element = build_results(b, element, operation->callee->results.count,
                                    operation->callee->results.items)[node->index];
        end_guard(b, &guard);
        if (node->type != SCALAR_VOID)
            *get_register(result, index) = merge_guarded_value(b, &guard, element, build_constant(b, node->type, 0));
    }
    end_code(l);
}

static void compute_phi(TileLowering *l, Node *phi, TileRegisters *result) {
    Builder b = create_builder_before(l->p, l->function, phi);
    EACH_INDEX(index, result->mask)
    *get_register(result, index) = build_node(&b, OP_PHI, phi->type, phi->arg_count, phi->args);
    for (int i = 0; i < phi->arg_count; i++) {
        const TileRegisters *operand = compute_registers(l, phi->args[i], &get_tile_info(phi)->shape, &result->layout);
        EACH_INDEX(index, result->mask)(*get_register(result, index))->args[i] = *get_register(operand, index);
    }
}

static void compute_arange(TileLowering *l, const TileInfo *info, TileRegisters *result) {
    Builder *b = begin_code(l, info->anchor);
    Node *start = build_convert(b, SCALAR_I32, build_thread_coordinate(l, &info->shape, &result->layout, 0));
    EACH_INDEX(index, result->mask) * get_register(result, index) = build_with_constant(b, OP_ADD, start, index);
    end_code(l);
}

static void copy_registers(const TileRegisters *source, TileRegisters *destination) {
    EACH_INDEX(index, destination->mask) * get_register(destination, index) = *get_register(source, index);
}

static void compute_tile_operation(TileLowering *l, Node *node, TileRegisters *result) {
    TileInfo *info = get_tile_info(node);
    PaddedShape source_shape;
    const TileRegisters *source;
    switch (node->intrinsic->id) {
    case INTRINSIC_TILE_ARANGE: compute_arange(l, info, result); return;
    case INTRINSIC_TILE_MMA: compute_product(l, node, result); return;
    case INTRINSIC_TILE_LOOP_RESULT:
        copy_registers(compute_registers(l, node->args[0], &info->shape, &result->layout), result);
        begin_code(l, info->anchor);
        if (info->is_pending) wait_for_warpgroup(l, 0, count_registers(result), result->elements);
        break;
    case INTRINSIC_TILE_LOAD:
        begin_code(l, info->anchor);
        copy_registers(load_tile(l, node, &result->layout), result);
        if (result == info->registers.items[0]) prefetch_next_tile(l, node);
        break;
    case INTRINSIC_TILE_FROM_THREADS:
        begin_code(l, info->anchor);
        read_flat_tile(l, node, write_thread_values(l, node->args[0]), result);
        break;
    default:
        source = compute_source(l, node, &source_shape);
        begin_code(l, info->anchor);
        if (is_intrinsic(node, INTRINSIC_TILE_REDUCE))
            copy_registers(reduce_tile(l, node, source), result);
        else
            read_flat_tile(l, node, write_flat_tile(l, &source_shape, source), result);
    }
    end_code(l);
}

/* The layout in which to compute `node` when `layout` is requested. */
static RegisterLayout choose_computed_layout(const TileLowering *l, const Node *node, const RegisterLayout *layout) {
    const TileInfo *info = get_tile_info(node);
    if (is_intrinsic(node, INTRINSIC_TILE_LOAD)) {
        int axis = get_contiguous_axis(node);
        if (is_coalesced(&info->shape, layout, axis, get_scalar_size(node->type))) return *layout;
        return get_coalesced_layout(l, &info->shape, axis, node->type);
    }
    if (is_intrinsic(node, INTRINSIC_TILE_REDUCE)) {
        PaddedShape source_shape = resolve_shape(l, get_tile_operation(node)->source);
        BitMap source_layout = get_own_layout(l, node->args[0], &source_shape), map = make_reduction_map(l, node);
        return compose_bit_maps(&source_layout, &map);
    }
    bool is_merged = node->op == OP_PHI || is_intrinsic(node, INTRINSIC_TILE_LOOP_RESULT);
    return info->priority >= (is_merged ? LOADED_LAYOUT : COMPUTED_LAYOUT) ? info->layout : *layout;
}

static const TileRegisters *find_registers(const TileInfo *info, const RegisterLayout *layout) {
    EACH (registers, info->registers)
        if (!memcmp(&registers->layout, layout, sizeof *layout)) return registers;
    return NULL;
}

/* A cycle of requests passes through a phi, whose registers exist before its operands are requested. So a request may
 * complete while an outer one for the same node is still waiting for its operands. */
static void compute_operands(TileLowering *l, const Node *node, const RegisterLayout *layout) {
    if (node->op == OP_PHI) return;
    if (is_intrinsic(node, INTRINSIC_TILE_MMA)) {
        compute_product_operands(l, node);
    } else if (has_trait(node, TRAIT_TILE) && get_tile_operation(node)->source) {
        compute_source(l, node, &(PaddedShape){0});
    } else {
        const Node *operation = node->op == OP_RESULT ? node->args[0] : node;
        for (int i = 0; i < operation->arg_count; i++)
            if (is_tile(operation->args[i]))
                compute_registers(l, operation->args[i], &get_tile_info(node)->shape, layout);
    }
}

const TileRegisters *compute_registers(TileLowering *l, Node *node, const PaddedShape *shape,
                                       const RegisterLayout *layout) {
    TileInfo *info = get_tile_info(node);
    if (is_tile(node) && find_registers(info, layout)) return find_registers(info, layout);
    TileRegisters *result = create_registers(l, shape, layout);
    PaddedShape source_shape;
    BitMap map;
    if (!is_tile(node)) {
        EACH_INDEX(index, result->mask) * get_register(result, index) = node;
        return result;
    }
    if (get_index_map(l, node, &source_shape, &map)) {
        RegisterLayout source_layout = compose_bit_maps(layout, &map);
        const TileRegisters *source = compute_registers(l, node->args[0], &source_shape, &source_layout);
        EACH_INDEX(index, result->mask) * get_register(result, index) = *get_register(source, map_bits(&map, index));
        return result;
    }
    RegisterLayout computed_layout = choose_computed_layout(l, node, layout);
    bool needs_conversion = memcmp(&computed_layout, layout, sizeof *layout) != 0;
    const TileRegisters *source = needs_conversion ? compute_registers(l, node, shape, &computed_layout) : NULL;
    if (!source) compute_operands(l, node, layout);
    if (find_registers(info, layout)) return find_registers(info, layout);
    PUSH(l->p->arena, info->registers, result);
    if (source) {
        begin_code(l, info->anchor);
        copy_registers(convert_layout(l, shape, source, layout), result);
        end_code(l);
    } else if (node->op == OP_PHI) {
        compute_phi(l, node, result);
    } else if (has_trait(node, TRAIT_TILE)) {
        compute_tile_operation(l, node, result);
    } else {
        compute_elementwise(l, node, result);
    }
    return result;
}

/* ---- Consumers ---- */

/* The cache applies the atomics of one sector together, so neighbouring lanes should have neighbouring elements. */
static bool should_interleave_atomics(const Node *access, const RegisterLayout *layout, int axis) {
    enum { MIN_RUN_MASK = 3, MAX_CONVERTED_SIZE = 32 << 10 };
    const PaddedShape *shape = &get_tile_info(access)->shape;
    return is_intrinsic(access, INTRINSIC_TILE_ATOMIC_ADD) &&
           (get_coordinate(shape, axis, get_register_mask(shape, layout)) & MIN_RUN_MASK) == MIN_RUN_MASK &&
           get_scalar_size(access->args[TILE_VALUE_OPERAND]->type) << shape->bit_count <= MAX_CONVERTED_SIZE;
}

static void lower_write(TileLowering *l, const Node *access) {
    const TileInfo *info = get_tile_info(access);
    Node *tile = access->args[TILE_VALUE_OPERAND];
    int axis = get_contiguous_axis(access);
    RegisterLayout layout = get_own_layout(l, tile, &info->shape);
    if (!is_coalesced(&info->shape, &layout, axis, get_scalar_size(tile->type)))
        layout = get_coalesced_layout(l, &info->shape, axis, tile->type);
    if (should_interleave_atomics(access, &layout, axis))
        layout = make_layout_of_runs(&info->shape, axis, 0, l->thread_bit_count);
    const TileRegisters *registers = compute_registers(l, tile, &info->shape, &layout);
    begin_code(l, info->anchor);
    write_tile(l, access, registers);
    end_code(l);
}

void lower_consumer(TileLowering *l, Node *node) {
    const TileInfo *info = get_tile_info(node);
    if (info->is_tile) {
        RegisterLayout layout = get_own_layout(l, node, &info->shape);
        compute_registers(l, node, &info->shape, &layout);
    } else if (node->type == SCALAR_VOID) {
        lower_write(l, node);
    } else {
        PaddedShape shape;
        const TileRegisters *source = compute_source(l, node, &shape);
        Builder *b = begin_code(l, info->anchor);
        Node *scalar = is_intrinsic(node, INTRINSIC_TILE_REDUCE)
                           ? reduce_tile(l, node, source)->elements[0]
                           : build_load(b, node->type,
                                        build_slot_address(l, write_flat_tile(l, &shape, source), l->rank, node->type));
        end_code(l);
        node_replace(node, scalar);
    }
}
