#include "compiler/tiles/products.h"

#include "compiler/ir/words.h"
#include "compiler/tiles/array_access.h"
#include "compiler/tiles/instructions.h"
#include "compiler/tiles/registers.h"
#include "compiler/tiles/shared_memory.h"
#include "compiler/tiles/vectors.h"

#include <string.h>

enum { LEFT, RIGHT, ACCUMULATOR };
enum { ROWS, COLUMNS };
enum { STEP_SIZE = 32 };         /* The bytes along K that one instruction takes. */
enum { WARP_BLOCK_BITS = 4 };    /* A warp has at least 16 rows and 16 columns, */
enum { WARPGROUP_ROW_BITS = 6 }; /* and a warpgroup has at least 64 rows. */
enum { WARPGROUP_BITS = 7, MAX_WARPGROUP_COLUMN_BITS = 8, MAX_SEPARATE_COLUMN_BITS = 7 };
enum { SECOND_HALF = 8 }; /* The row or column at which the second half of a 16 by 16 block starts. */

static int16_t get_index_bit(const PaddedShape *shape, int axis, int bit) {
    return (int16_t)(shape->first_bits[axis] + bit);
}

/* ---- Planning ---- */

static bool has_tensor_types(const Node *mma) {
    ScalarType left = mma->args[LEFT]->type, right = mma->args[RIGHT]->type;
    if (scalar_is_float8(left)) return scalar_is_float8(right) && mma->type == SCALAR_F32;
    if (left != right) return false;
    if (left == SCALAR_I8 || left == SCALAR_U8) return mma->type == SCALAR_I32;
    return mma->type == SCALAR_F32 &&
           (scalar_is_half(left) || (left == SCALAR_F32 && get_tile_operation(mma)->allows_tf32));
}

static ProductKind choose_kind(const TileLowering *l, const Node *mma, const PaddedShape *left) {
    const PaddedShape *shape = &get_tile_info(mma)->shape;
    if (l->path == TILE_PATH_PLAIN || l->thread_count != 1 << l->thread_bit_count || l->thread_bit_count < LANE_BITS ||
        get_scalar_size(mma->args[LEFT]->type) << left->bit_counts[COLUMNS] < STEP_SIZE ||
        shape->bit_counts[ROWS] < WARP_BLOCK_BITS || shape->bit_counts[COLUMNS] < WARP_BLOCK_BITS ||
        !has_tensor_types(mma))
        return PRODUCT_BY_THREADS;
    if (l->path >= TILE_PATH_WGMMA && l->thread_bit_count >= WARPGROUP_BITS &&
        shape->bit_counts[ROWS] >= WARPGROUP_ROW_BITS)
        return PRODUCT_BY_WARPGROUPS;
    return PRODUCT_BY_WARPS;
}

/* The mma.sync for 8-bit floats needs sm_89 and CUDA 12.4. float16 holds each of their values. */
static void widen_operand(TileLowering *l, Node *mma, int side, const PaddedShape *shape) {
    Builder b = create_builder_before(l->p, l->function, mma);
    bool has_elements = is_tile(mma->args[side]);
    Node *operand = mma->args[side] = build_node(&b, OP_CONVERT, SCALAR_F16, NODES(mma->args[side]));
    operand->id = mma->id;
    if (has_elements) operand->scratch = arena_copy(b.arena, &(TileInfo){true, *shape}, sizeof(TileInfo));
}

/* Each thread gets a block that is as square as possible, with runs of up to four columns. */
static RegisterLayout make_thread_layout(const TileLowering *l, const PaddedShape *shape) {
    int counts[2] = {shape->bit_counts[ROWS], shape->bit_counts[COLUMNS]}; /* The bits left for registers. */
    for (int bit = 0; bit < l->thread_bit_count && counts[ROWS] + counts[COLUMNS]; bit++)
        counts[counts[COLUMNS] > counts[ROWS]]--;
    RegisterLayout layout = make_empty_bit_map();
    int thread_bit = 0, run_bit_count = counts[COLUMNS] < 2 ? counts[COLUMNS] : 2;
    for (int axis = COLUMNS; axis >= ROWS; axis--)
        for (int i = 0; i < shape->bit_counts[axis] - counts[axis]; i++)
            layout.targets[thread_bit++] = get_index_bit(shape, axis, axis == COLUMNS ? run_bit_count + i : i);
    return layout;
}

/* Lanes are as the instructions fix them. Warps take rows from the lowest bit, and columns from the highest. */
static RegisterLayout make_tensor_layout(const TileLowering *l, const PaddedShape *shape, ProductKind kind,
                                         bool prefers_rows) {
    RegisterLayout layout = make_empty_bit_map();
    for (int bit = 0; bit < LANE_BITS; bit++)
        layout.targets[bit] = bit < 2 ? get_index_bit(shape, COLUMNS, bit + 1) : get_index_bit(shape, ROWS, bit - 2);
    /* A warpgroup's columns must be whole rows of a panel in shared memory. */
    int min_column_bits = kind == PRODUCT_BY_WARPGROUPS ? WARPGROUP_ROW_BITS : WARP_BLOCK_BITS;
    int next_row_bit = WARP_BLOCK_BITS, column_bits = shape->bit_counts[COLUMNS];
    for (int bit = LANE_BITS; bit < l->thread_bit_count; bit++) {
        int spare_row_bits = shape->bit_counts[ROWS] - next_row_bit, spare_column_bits = column_bits - min_column_bits;
        if (spare_row_bits && (prefers_rows || spare_row_bits >= spare_column_bits))
            layout.targets[bit] = get_index_bit(shape, ROWS, next_row_bit++);
        else if (spare_column_bits > 0)
            layout.targets[bit] = get_index_bit(shape, COLUMNS, --column_bits);
    }
    return layout;
}

static void find_source(const TileLowering *l, ProductOperand *operand) {
    for (Node *view = operand->source; is_intrinsic(view, INTRINSIC_TILE_VIEW); view = operand->source) {
        const TileOperation *operation = get_tile_operation(view);
        PaddedShape source_shape = resolve_shape(l, operation->source);
        if (source_shape.ndim != 2 || operation->source_axes[0] != 1 || operation->source_axes[1] != 0) return;
        operand->source = view->args[0];
        operand->is_transposed = !operand->is_transposed;
    }
}

ProductPlan *plan_product(TileLowering *l, Node *mma, bool feeds_product) {
    const PaddedShape *shape = &get_tile_info(mma)->shape;
    const Type *left = get_tile_operation(mma)->source;
    const Type *right = get_tile_type(l->p->arena, left->element, 2, (int64_t[]){left->shape[1], shape->extents[1]});
    ProductPlan *plan = NEW(l->p->arena, ProductPlan);
    for (int side = LEFT; side <= RIGHT; side++) {
        ProductOperand *operand = &plan->operands[side];
        *operand =
            (ProductOperand){resolve_shape(l, side == LEFT ? left : right), side == LEFT, COLUMNS, mma->args[side]};
        if (side == LEFT) plan->kind = choose_kind(l, mma, &operand->shape);
        if (plan->kind == PRODUCT_BY_WARPS && scalar_is_float8(mma->args[side]->type)) {
            widen_operand(l, mma, side, &operand->shape);
            operand->source = mma->args[side];
        }
        find_source(l, operand);
        bool is_load = is_intrinsic(operand->source, INTRINSIC_TILE_LOAD);
        operand->inner_axis = (is_load ? get_contiguous_axis(operand->source) : COLUMNS) ^ operand->is_transposed;
        /* The instructions can transpose only 16-bit elements. */
        if (plan->kind != PRODUCT_BY_THREADS && !scalar_is_half(mma->args[side]->type))
            operand->inner_axis = operand->depth_axis;
    }
    plan->layout = plan->kind == PRODUCT_BY_THREADS
                       ? make_thread_layout(l, shape)
                       : make_tensor_layout(l, shape, plan->kind, feeds_product || plan->kind == PRODUCT_BY_WARPGROUPS);
    return plan;
}

/* wgmma sums 8-bit floats with only about 14 bits. */
bool adds_product_separately(const Node *mma) {
    return scalar_is_float8(mma->args[LEFT]->type) && !(mma->flags & NODE_FAST);
}

/* ---- Operands ---- */

/* Maps the row bits of an index of the result to the left operand's, or its column bits to the right operand's. */
static BitMap make_operand_map(const PaddedShape *shape, const ProductOperand *operand) {
    int axes[2] = {NEW_AXIS, NEW_AXIS};
    axes[!operand->depth_axis] = !operand->depth_axis;
    return make_view_map(shape, &operand->shape, axes);
}

static int count_word_bits(ScalarType type) { return count_index_bits(WORD_SIZE / get_scalar_size(type)); }

/* The layout in which the instructions take the left operand from registers. */
static RegisterLayout make_left_layout(const Node *mma) {
    const TileInfo *info = get_tile_info(mma);
    BitMap to_operand = make_operand_map(&info->shape, &info->plan->operands[LEFT]);
    RegisterLayout layout = compose_bit_maps(&info->layout, &to_operand);
    for (int bit = 0; bit < 2; bit++) layout.targets[bit] = (int16_t)(count_word_bits(mma->args[LEFT]->type) + bit);
    return layout;
}

/* NULL unless another product has left the operand where this one needs it. */
static const TileRegisters *try_compute_left_registers(TileLowering *l, const Node *mma) {
    const ProductPlan *plan = get_tile_info(mma)->plan;
    Node *left = mma->args[LEFT];
    if (plan->kind == PRODUCT_BY_THREADS || !is_tile(left) || get_tile_info(left)->priority != PRODUCT_LAYOUT)
        return NULL;
    RegisterLayout layout = make_left_layout(mma);
    if (memcmp(&layout, &get_tile_info(left)->layout, sizeof layout) != 0) return NULL;
    return compute_registers(l, left, &plan->operands[LEFT].shape, &layout);
}

/* The copy is made where the operand is defined, which may be outside the product's loop. */
static SharedTile compute_shared_operand(TileLowering *l, const Node *mma, const ProductOperand *operand) {
    Node *source = operand->source;
    bool is_transposed = operand->is_transposed && is_tile(source);
    TileInfo *info = is_tile(source) ? get_tile_info(source) : get_tile_info(mma);
    const PaddedShape *shape = is_tile(source) ? &info->shape : &operand->shape;
    int axis = operand->inner_axis ^ is_transposed;
    const SharedTile **cached = is_tile(source) ? &info->shared[axis] : NEW(l->p->arena, const SharedTile *);
    RegisterLayout layout = is_intrinsic(source, INTRINSIC_TILE_LOAD)
                                ? get_coalesced_layout(l, shape, get_contiguous_axis(source), source->type)
                                : get_own_layout(l, source, shape);
    const TileRegisters *registers = *cached ? NULL : compute_registers(l, source, shape, &layout);
    if (!*cached) {
        begin_code(l, info->anchor);
        *cached = write_shared_tile(l, shape, registers, axis, true);
        end_code(l);
    }
    SharedTile tile = **cached;
    BitMap transpose = make_view_map(&operand->shape, shape, (int[]){is_transposed, !is_transposed});
    tile.layout.address_bits = compose_bit_maps(&transpose, &tile.layout.address_bits);
    return tile;
}

void compute_product_operands(TileLowering *l, const Node *mma) {
    const TileInfo *info = get_tile_info(mma);
    for (int side = try_compute_left_registers(l, mma) ? RIGHT : LEFT; side <= RIGHT; side++)
        if (is_tile(info->plan->operands[side].source)) compute_shared_operand(l, mma, &info->plan->operands[side]);
    compute_registers(l, mma->args[ACCUMULATOR], &info->shape, &info->layout);
}

typedef struct Product {
    TileLowering *l;
    const Node *mma;
    const PaddedShape *shape;
    const ProductOperand *operands;
    SharedTile tiles[2];
    const TileRegisters *left_registers; /* If not NULL, the left operand has no tile. */
    BitMap to_operands[2];               /* See make_operand_map. */
    TileRegisters *sums;
    int step_count;
} Product;

/* The index of the element at coordinate `depth` on K that contributes to the result's element `index`. */
static unsigned get_operand_index(const Product *product, int side, unsigned index, int depth) {
    const ProductOperand *operand = &product->operands[side];
    return map_bits(&product->to_operands[side], index) | (unsigned)depth
                                                              << operand->shape.first_bits[operand->depth_axis];
}

static int get_step_depth(const Product *product) {
    return STEP_SIZE / get_scalar_size(product->mma->args[LEFT]->type);
}

/* The four words of the left operand for the 16 rows at `index`, from its registers. */
static void pack_left_words(const Product *product, unsigned index, int step, Node **out_words) {
    TileLowering *l = product->l;
    ScalarType type = product->mma->args[LEFT]->type;
    int depth = get_step_depth(product);
    for (int word = 0; word < 4; word++) {
        Node *elements[WORD_SIZE];
        for (int i = 0; i < 1 << count_word_bits(type); i++) {
            unsigned row = index | (unsigned)(word % 2 * SECOND_HALF) << product->shape->first_bits[ROWS];
            unsigned element_index = get_operand_index(product, LEFT, row, step * depth + word / 2 * depth / 2 + i);
            Node *is_element =
                build_is_element(l, &product->operands[LEFT].shape, &product->left_registers->layout, element_index);
            elements[i] = build_select(&l->builder, is_element, *get_register(product->left_registers, element_index),
                                       build_constant(&l->builder, type, 0));
        }
        out_words[word] = pack_word(l, elements);
    }
}

/* ---- Plain loops ---- */

static const TileRegisters *read_operand_slice(const Product *product, int side, Node *depth) {
    TileLowering *l = product->l;
    const ProductOperand *operand = &product->operands[side];
    const SharedTile *tile = &product->tiles[side];
    RegisterLayout layout = compose_bit_maps(&product->sums->layout, &product->to_operands[side]);
    BitMap coordinate = make_coordinate_map(&operand->shape, operand->depth_axis),
           to_index = invert_bit_map(&coordinate);
    Node *variable_part = build_binary(&l->builder, OP_XOR, build_swizzled_offset(l, &tile->layout, &layout, l->rank),
                                       build_swizzled_offset(l, &tile->layout, &to_index, depth));
    TileRegisters *slice = create_registers(l, &operand->shape, &layout);
    unsigned mask = slice->mask & ~get_axis_mask(&operand->shape, operand->depth_axis);
    read_shared_elements(l, tile, product->mma->args[side]->type, variable_part, mask, slice);
    EACH_INDEX(index, mask)
    *get_register(slice, index) = build_convert(&l->builder, product->mma->type, *get_register(slice, index));
    return slice;
}

static void multiply_by_threads(const Product *product) {
    Builder *b = &product->l->builder;
    TileRegisters *sums = product->sums;
    LoopNest loop = build_loops(b, NODES(build_int(b, product->operands[LEFT].shape.extents[COLUMNS])));
    Builder header = *b;
    header.before = loop.indices[0];
    header.block = header.before->block;
    Node *depth = build_convert(b, SCALAR_U32, loop.indices[0]);
    const TileRegisters *left = read_operand_slice(product, LEFT, depth),
                        *right = read_operand_slice(product, RIGHT, depth);
    EACH_INDEX(index, sums->mask) {
        Node **sum = get_register(sums, index), *x = *get_register(left, get_operand_index(product, LEFT, index, 0)),
             *y = *get_register(right, get_operand_index(product, RIGHT, index, 0));
        *sum = build_node(&header, OP_PHI, x->type, NODES(*sum, NULL));
        (*sum)->args[1] = scalar_is_float(x->type) ? build_node(b, OP_FMA, x->type, NODES(x, y, *sum))
                                                   : build_binary(b, OP_ADD, *sum, build_binary(b, OP_MUL, x, y));
    }
    build_end_loops(b, &loop);
}

/* ---- Tensor cores ---- */

/* Lists the registers of the sums in the instructions' order, for each block of 16 rows within `row_mask` and each
 * block of 8 columns within `column_mask`. All have the bits of `first`. */
static Node ***list_sums(const Product *product, unsigned first, unsigned row_mask, unsigned column_mask) {
    LIST(Node **) list = {0};
    EACH_INDEX(row, row_mask)
    EACH_INDEX(column, column_mask)
    for (unsigned i = 0; i < 4; i++) {
        unsigned index = first | row | column | (i / 2 * SECOND_HALF) << product->shape->first_bits[ROWS] | i % 2;
        PUSH(product->l->p->arena, list, get_register(product->sums, index));
    }
    return list.items;
}

static Node **read_sums(Arena *arena, Node **const *registers, int count) {
    Node **values = NEW_ARRAY(arena, Node *, count);
    for (int i = 0; i < count; i++) values[i] = *registers[i];
    return values;
}

/* The register bits that select a block of 16 rows or of 16 columns. */
static unsigned get_block_mask(const Product *product, int axis) {
    return product->sums->mask & get_axis_mask(product->shape, axis) &
           ~0U << get_index_bit(product->shape, axis, WARP_BLOCK_BITS);
}

/* Loads four words for each 16 by 16 block of the operand in this step. */
static Node **load_operand_words(const Product *product, int side, int step) {
    TileLowering *l = product->l;
    const ProductOperand *operand = &product->operands[side];
    const SharedTile *tile = &product->tiles[side];
    int depth_axis = operand->depth_axis, depth = get_step_depth(product), count = 0;
    unsigned block_mask = get_block_mask(product, !depth_axis);
    Node **nodes = NEW_ARRAY(l->p->arena, Node *, 4 << __builtin_popcount(block_mask));
    if (side == LEFT && product->left_registers) {
        EACH_INDEX(block, block_mask) pack_left_words(product, block, step, nodes + 4 * count++);
        return nodes;
    }
    /* Eight lanes give the rows of a matrix, and the next two bits of the lane select the matrix. */
    BitMap rows = compose_bit_maps(&product->sums->layout, &product->to_operands[side]);
    for (int bit = 0; bit < 3; bit++) rows.targets[bit] = get_index_bit(&operand->shape, !operand->inner_axis, bit);
    rows.targets[side == LEFT ? 3 : 4] = get_index_bit(&operand->shape, !depth_axis, 3);
    rows.targets[side == LEFT ? 4 : 3] = get_index_bit(&operand->shape, depth_axis, count_index_bits(depth / 2));
    Node *thread_part = build_swizzled_offset(l, &tile->layout, &rows, l->rank);
    EACH_INDEX(block, block_mask)
    nodes[count++] = build_element_offset(l, tile, thread_part, get_operand_index(product, side, block, step * depth));
    return load_matrices(l, count, nodes, operand->inner_axis != depth_axis);
}

static void multiply_by_warps(const Product *product) {
    unsigned row_mask = get_block_mask(product, ROWS), column_mask = get_block_mask(product, COLUMNS) | SECOND_HALF;
    int count = count_registers(product->sums);
    Node ***sums = list_sums(product, 0, row_mask, column_mask);
    WarpProduct instruction = {{product->mma->args[LEFT]->type, product->mma->args[RIGHT]->type},
                               1 << __builtin_popcount(row_mask),
                               1 << __builtin_popcount(column_mask),
                               .accumulators = read_sums(product->l->p->arena, sums, count)};
    for (int step = 0; step < product->step_count; step++) {
        instruction.left_words = load_operand_words(product, LEFT, step);
        instruction.right_words = load_operand_words(product, RIGHT, step);
        multiply_in_warp(product->l, &instruction);
    }
    for (int i = 0; i < count; i++) *sums[i] = instruction.accumulators[i];
}

/* A descriptor for each step, of the part of an operand that gives the warpgroup's sums from index `first`. */
static Node **build_descriptors(const Product *product, int side, unsigned first) {
    TileLowering *l = product->l;
    Builder *b = &l->builder;
    const SharedTile *tile = &product->tiles[side];
    BitMap warpgroups = product->sums->layout;
    for (int bit = 0; bit < WARPGROUP_BITS; bit++) warpgroups.targets[bit] = NO_BIT;
    BitMap to_index = compose_bit_maps(&warpgroups, &product->to_operands[side]);
    BitMap to_offset = compose_bit_maps(&to_index, &tile->layout.address_bits);
    Node *start = build_binary(b, OP_ADD, tile->offset, build_mapped_bits(b, &to_offset, l->warp_rank));
    Node *descriptor = build_matrix_descriptor(l, start, &tile->layout);
    Node **descriptors = NEW_ARRAY(b->arena, Node *, product->step_count);
    for (int step = 0; step < product->step_count; step++) {
        unsigned index = get_operand_index(product, side, first, step * get_step_depth(product));
        descriptors[step] =
            build_with_constant(b, OP_ADD, descriptor, map_bits(&tile->layout.address_bits, index) / VECTOR_SIZE);
    }
    return descriptors;
}

static void start_warpgroup_product(const Product *product, unsigned first, unsigned column_mask, bool ignores_sums) {
    Arena *arena = product->l->p->arena;
    int count = 4 << __builtin_popcount(column_mask);
    Node ***sums = list_sums(product, first, 0, column_mask);
    WarpgroupProduct instruction = {{product->mma->args[LEFT]->type, product->mma->args[RIGHT]->type},
                                    2 * count,
                                    product->step_count,
                                    .ignores_accumulators = ignores_sums,
                                    .accumulators = read_sums(arena, sums, count)};
    if (product->left_registers) instruction.left_words = NEW_ARRAY(arena, Node *, 4 * product->step_count);
    for (int step = 0; product->left_registers && step < product->step_count; step++)
        pack_left_words(product, first, step, instruction.left_words + 4 * step);
    for (int side = product->left_registers ? RIGHT : LEFT; side <= RIGHT; side++) {
        instruction.descriptors[side] = build_descriptors(product, side, first);
        instruction.is_transposed[side] = product->operands[side].inner_axis != product->operands[side].depth_axis;
    }
    multiply_in_warpgroup(product->l, &instruction);
    for (int i = 0; i < count; i++) *sums[i] = instruction.accumulators[i];
}

/* Each group is added before the next starts, so that only one needs registers beside the accumulator. */
static void add_groups_separately(const Product *product) {
    TileLowering *l = product->l;
    unsigned column_blocks = get_block_mask(product, COLUMNS) | SECOND_HALF;
    unsigned column_mask = column_blocks & ((1U << MAX_SEPARATE_COLUMN_BITS) - 1);
    int count = 4 << __builtin_popcount(column_mask);
    EACH_INDEX(first, get_block_mask(product, ROWS) | (column_blocks & ~column_mask)) {
        Node ***sums = list_sums(product, first, 0, column_mask), **addends = read_sums(l->p->arena, sums, count);
        start_warpgroup_product(product, first, column_mask, true);
        Node **values = read_sums(l->p->arena, sums, count);
        wait_for_warpgroup(l, 0, count, values);
        for (int i = 0; i < count; i++) *sums[i] = build_binary(&l->builder, OP_ADD, addends[i], values[i]);
        /* This wait only keeps NVRTC from moving the additions below the next group. */
        values = read_sums(l->p->arena, sums, count);
        wait_for_warpgroup(l, 0, count, values);
        for (int i = 0; i < count; i++) *sums[i] = values[i];
    }
}

static void multiply_by_warpgroups(const Product *product) {
    const Node *accumulator = product->mma->args[ACCUMULATOR];
    bool is_zero = accumulator == build_constant(&product->l->builder, accumulator->type, 0);
    if (!is_zero && adds_product_separately(product->mma)) {
        add_groups_separately(product);
        return;
    }
    unsigned column_blocks = get_block_mask(product, COLUMNS) | SECOND_HALF;
    unsigned column_mask = column_blocks & ((1U << MAX_WARPGROUP_COLUMN_BITS) - 1);
    unsigned group_mask = get_block_mask(product, ROWS) | (column_blocks & ~column_mask);
    EACH_INDEX(first, group_mask) start_warpgroup_product(product, first, column_mask, is_zero);
    bool is_left_pending = get_tile_info(product->mma)->plan->is_left_pending;
    wait_for_warpgroup(product->l, is_left_pending ? 1 << __builtin_popcount(group_mask) : 0,
                       count_registers(product->sums), product->sums->elements);
}

void compute_product(TileLowering *l, const Node *mma, TileRegisters *result) {
    const TileInfo *info = get_tile_info(mma);
    const ProductPlan *plan = info->plan;
    Product product = {
        l, mma, &info->shape, plan->operands, .left_registers = try_compute_left_registers(l, mma), .sums = result};
    product.step_count = (1 << plan->operands[LEFT].shape.bit_counts[COLUMNS]) / get_step_depth(&product);
    for (int side = LEFT; side <= RIGHT; side++) {
        product.to_operands[side] = make_operand_map(&info->shape, &plan->operands[side]);
        if (side == RIGHT || !product.left_registers)
            product.tiles[side] = compute_shared_operand(l, mma, &plan->operands[side]);
    }
    const TileRegisters *initial_sums = compute_registers(l, mma->args[ACCUMULATOR], &info->shape, &info->layout);
    EACH_INDEX(index, result->mask) * get_register(result, index) = *get_register(initial_sums, index);

    begin_code(l, info->anchor);
    for (int side = LEFT; side <= RIGHT; side++)
        if (product.tiles[side].buffer) keep_buffer_live(l, product.tiles[side].buffer);
    if (plan->kind != PRODUCT_BY_THREADS && !plan->is_in_pipeline) require_whole_block(l);
    if (plan->kind == PRODUCT_BY_THREADS)
        multiply_by_threads(&product);
    else if (plan->kind == PRODUCT_BY_WARPS)
        multiply_by_warps(&product);
    else
        multiply_by_warpgroups(&product);
    end_code(l);
}
