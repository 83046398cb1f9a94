#include "compiler/tiles/instructions.h"

#include "base/text.h"
#include "compiler/tiles/assembly.h"

void check_emulated_alignment(TileLowering *l, Node *address, int size) {
    Builder *b = &l->builder;
    if (!l->p->target->cpu) return;
    Node *is_misaligned =
        build_intrinsic(b, INTRINSIC_IS_MISALIGNED, SCALAR_BOOL, NODES(address, build_int(b, 0), build_int(b, size)));
    raise_tile_error(b, is_misaligned, "a vector access of a tile is misaligned");
}

Node *try_convert_pair(TileLowering *l, Node *const *elements) {
    if (l->p->target->cpu || l->path == TILE_PATH_PLAIN || !scalar_is_half(elements[0]->type)) return NULL;
    for (int i = 0; i < 2; i++)
        if (elements[i]->op != OP_CONVERT || elements[i]->args[0]->type != SCALAR_F32) return NULL;
    const char *c_template = elements[0]->type == SCALAR_F16 ? "kl_pack_f16($0, $1)" : "kl_pack_bf16($0, $1)";
    return build_intrinsic_with_template(&l->builder, INTRINSIC_LIBRARY_FUNCTION, c_template, SCALAR_U32,
                                         NODES(elements[0]->args[0], elements[1]->args[0]));
}

void reset_emulation(TileLowering *l) {
    if (l->p->target->cpu) emulate_instruction(l, "kl_emulate_reset", NULL, 0, NULL);
}

Node *build_warp_rank(TileLowering *l) {
    Builder *b = &l->builder;
    if (l->p->target->cpu) return build_with_constant(b, OP_AND, l->rank, -(1 << LANE_BITS));
    return build_intrinsic(b, INTRINSIC_SHUFFLE, SCALAR_U32, NODES(build_u32(b, -1), l->rank, build_u32(b, 0)));
}

Node *elect_lane(TileLowering *l) {
    Builder *b = &l->builder;
    if (l->p->target->cpu) return build_with_constant(b, OP_EQ, l->rank, 0);
    Statement statement = begin_statement(l);
    Node *is_elected = build_u32(b, 0);
    add_asm_outputs(&statement, 1, &is_elected, false);
    finish_asm(&statement, "{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }");
    return build_with_constant(b, OP_NE, is_elected, 0);
}

/* The address in the shared state space. The emulation takes offsets. */
static Node *build_shared_address(TileLowering *l, Node *offset) {
    Builder *b = &l->builder;
    if (l->p->target->cpu) return offset;
    Node *start = build_intrinsic_with_template(b, INTRINSIC_LIBRARY_FUNCTION, "kl_shared_address($0)", SCALAR_U32,
                                                NODES(l->memory));
    return build_binary(b, OP_ADD, start, offset);
}

/* `ptx` refers to `operands` as %0, %1... `failure` describes why `emulation` may return true, or is NULL. */
static void add_instruction(TileLowering *l, const char *ptx, const char *emulation, const char *failure, int count,
                            Node *const *operands) {
    if (l->p->target->cpu) {
        emulate_instruction(l, emulation, failure, count, operands);
        return;
    }
    Statement statement = begin_statement(l);
    for (int i = 0; i < count; i++) add_asm_input(&statement, operands[i]);
    finish_asm(&statement, ptx);
}

void prefetch_sector(TileLowering *l, Node *address) {
    add_instruction(l, "prefetch.L2 [%0];", NULL, NULL, NODES(address));
}

/* ---- cp.async ---- */

void build_async_copy(TileLowering *l, Node *offset, Node *source, Node *size) {
    add_instruction(l, "{ .reg .u64 g; cvta.to.global.u64 g, %0; cp.async.cg.shared.global [%1], [g], 16, %2; }",
                    "kl_emulate_copy", "cp.async has a misaligned address, or overwrites a copy in progress",
                    NODES(source, build_shared_address(l, offset), size));
}

void commit_async_copies(TileLowering *l) {
    add_instruction(l, "cp.async.commit_group;", "kl_emulate_commit_copies", NULL, 0, NULL);
}

void wait_for_async_copies(TileLowering *l, int pending_count) {
    add_instruction(l, arena_format(l->p->arena, "cp.async.wait_group %d;", pending_count),
                    "kl_emulate_wait_for_copies", NULL, NODES(build_u32(&l->builder, pending_count)));
}

void build_async_proxy_fence(TileLowering *l) {
    if (!l->p->target->cpu && l->path >= TILE_PATH_WGMMA)
        add_instruction(l, "fence.proxy.async.shared::cta;", NULL, NULL, 0, NULL);
}

/* ---- mma.sync ---- */

static const char *get_ptx_type(ScalarType type) {
    switch (type) {
    case SCALAR_F32: return "tf32";
    case SCALAR_I8: return "s8";
    default: return get_scalar_name(type);
    }
}

/* The shape's K and the types, as in "k16.f32.f16.f16". `infix` goes between the two. */
static const char *format_product_types(Arena *arena, const ScalarType *types, const char *infix) {
    return arena_format(arena, "k%d%s.%s.%s.%s", 32 / get_scalar_size(types[0]), infix,
                        scalar_is_float(types[0]) ? "f32" : "s32", get_ptx_type(types[0]), get_ptx_type(types[1]));
}

static const char *format_emulated_types(Arena *arena, const ScalarType *types) {
    return arena_format(arena, "kl_format_%s, kl_format_%s", get_ptx_type(types[0]), get_ptx_type(types[1]));
}

Node **load_matrices(TileLowering *l, int count, Node *const *offsets, bool is_transposed) {
    Builder *b = &l->builder;
    Node **words = NEW_ARRAY(b->arena, Node *, 4 * count);
    for (int i = 0; i < 4 * count; i++) words[i] = build_u32(b, 0);
    if (l->p->target->cpu) {
        publish_words(l, count, offsets, 0, NULL);
        emulate_update(l,
                       arena_format(b->arena, "kl_emulate_load_matrices(@, kl_values, %d, %d)", count, is_transposed),
                       0, NULL, 4 * count, words);
        return words;
    }
    for (int i = 0; i < count; i++) {
        Statement statement = begin_statement(l);
        const char *results = add_asm_outputs(&statement, 4, &words[4 * i], false);
        finish_asm(&statement, arena_format(b->arena, "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 %s, [%s];",
                                            is_transposed ? ".trans" : "", results,
                                            add_asm_input(&statement, build_shared_address(l, offsets[i]))));
    }
    return words;
}

void multiply_in_warp(TileLowering *l, const WarpProduct *product) {
    Arena *arena = l->p->arena;
    int row_count = product->row_block_count, column_count = product->column_block_count;
    if (l->p->target->cpu) {
        publish_words(l, 4 * row_count, product->left_words, 2 * column_count, product->right_words);
        emulate_update(l,
                       arena_format(arena, "kl_emulate_warp_products(@, kl_values, %s, %d, %d)",
                                    format_emulated_types(arena, product->types), row_count, column_count),
                       0, NULL, 4 * row_count * column_count, product->accumulators);
        return;
    }
    for (int row = 0; row < row_count; row++)
        for (int column = 0; column < column_count; column++) {
            Statement statement = begin_statement(l);
            const char *sums =
                add_asm_outputs(&statement, 4, &product->accumulators[4 * (row * column_count + column)], true);
            const char *left = add_asm_inputs(&statement, 4, &product->left_words[4 * row]);
            const char *right = add_asm_inputs(&statement, 2, &product->right_words[2 * column]);
            finish_asm(&statement,
                       arena_format(arena, "mma.sync.aligned.m16n8%s.%s %s, %s, %s, %s;",
                                    format_product_types(arena, product->types, ".row.col"),
                                    scalar_is_float(product->types[0]) ? "f32" : "s32", sums, left, right, sums));
        }
}

/* ---- wgmma ---- */

Node *build_matrix_descriptor(TileLowering *l, Node *offset, const SharedLayout *layout) {
    enum { ADDRESS_MASK = 0x3ffff, UNIT_SHIFT = 4, LEADING_SHIFT = 16, STRIDE_SHIFT = 32, SWIZZLE_MODE_SHIFT = 62 };
    Builder *b = &l->builder;
    uint64_t mode = layout->row_size == 128 ? 1 : layout->row_size == 64 ? 2 : 3;
    /* The stride offset separates groups of 8 rows. The leading offset separates panels, and is used only if the rows
     * run along M or N. */
    uint64_t fields = (uint64_t)((layout->panel_size & ADDRESS_MASK) >> UNIT_SHIFT) << LEADING_SHIFT |
                      (uint64_t)(8 * layout->row_size >> UNIT_SHIFT) << STRIDE_SHIFT | mode << SWIZZLE_MODE_SHIFT;
    Node *address = build_with_constant(b, OP_AND, build_shared_address(l, offset), ADDRESS_MASK);
    return build_binary(b, OP_OR, build_convert(b, SCALAR_U64, build_with_constant(b, OP_SHR, address, UNIT_SHIFT)),
                        build_constant(b, SCALAR_U64, fields));
}

static void emulate_warpgroup_product(TileLowering *l, const WarpgroupProduct *product) {
    Builder *b = &l->builder;
    int step_count = product->step_count;
    Node **descriptors = NEW_ARRAY(b->arena, Node *, 2 * step_count);
    for (int i = 0; i < 2 * step_count; i++)
        descriptors[i] = product->descriptors[i % 2] ? product->descriptors[i % 2][i / 2] : build_int(b, 0);
    if (product->left_words) publish_words(l, 4 * step_count, product->left_words, 0, NULL);
    emulate_update(l,
                   arena_format(b->arena, "kl_emulate_warpgroup_products(@, kl_values, #, %d, %s, %d, %d, %d, %d)",
                                step_count, format_emulated_types(b->arena, product->types), product->column_count,
                                product->is_transposed[0], product->is_transposed[1], !product->ignores_accumulators),
                   2 * step_count, descriptors, product->column_count / 2, product->accumulators);
}

/* One statement holds the whole group, so that the compiler puts nothing between its instructions. */
void multiply_in_warpgroup(TileLowering *l, const WarpgroupProduct *product) {
    if (l->p->target->cpu) {
        emulate_warpgroup_product(l, product);
        return;
    }
    Arena *arena = l->p->arena;
    Statement statement = begin_statement(l);
    const char *sums =
        add_asm_outputs(&statement, product->column_count / 2, product->accumulators, !product->ignores_accumulators);
    Text ptx = {arena};
    text_add(&ptx, "wgmma.fence.sync.aligned; ");
    for (int step = 0; step < product->step_count; step++) {
        const char *left = product->left_words ? add_asm_inputs(&statement, 4, &product->left_words[4 * step])
                                               : add_asm_input(&statement, product->descriptors[0][step]);
        text_format(&ptx, "wgmma.mma_async.sync.aligned.m64n%d%s %s, %s, %s, %d", product->column_count,
                    format_product_types(arena, product->types, ""), sums, left,
                    add_asm_input(&statement, product->descriptors[1][step]), step || !product->ignores_accumulators);
        if (scalar_is_float(product->types[0])) text_add(&ptx, ", 1, 1");
        for (int i = product->left_words ? 1 : 0; scalar_is_half(product->types[0]) && i < 2; i++)
            text_format(&ptx, ", %d", product->is_transposed[i]);
        text_add(&ptx, "; ");
    }
    text_add(&ptx, "wgmma.commit_group.sync.aligned;");
    finish_asm(&statement, text_get_string(&ptx));
}

void wait_for_warpgroup(TileLowering *l, int pending_count, int accumulator_count, Node **accumulators) {
    if (l->p->target->cpu) {
        emulate_instruction(l, "kl_emulate_wait_for_products", "an operand of wgmma changed before it completed",
                            NODES(build_u32(&l->builder, pending_count)));
        return;
    }
    Statement statement = begin_statement(l);
    add_asm_outputs(&statement, accumulator_count, accumulators, true);
    finish_asm(&statement, arena_format(l->p->arena, "wgmma.wait_group.sync.aligned %d;", pending_count));
}

/* ---- mbarrier and TMA ---- */

void initialise_mbarrier(TileLowering *l, Node *barrier) {
    add_instruction(l, "mbarrier.init.shared::cta.b64 [%0], 1;", "kl_emulate_initialise", NULL,
                    NODES(build_shared_address(l, barrier)));
}

void invalidate_mbarrier(TileLowering *l, Node *barrier) {
    add_instruction(l, "mbarrier.inval.shared::cta.b64 [%0];", "kl_emulate_invalidate",
                    "an mbarrier was invalidated while a transfer was in progress",
                    NODES(build_shared_address(l, barrier)));
}

void expect_transfer(TileLowering *l, Node *barrier, int size) {
    add_instruction(l, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", "kl_emulate_expect",
                    "an mbarrier has more arrivals than it expects",
                    NODES(build_shared_address(l, barrier), build_u32(&l->builder, size)));
}

void wait_for_mbarrier(TileLowering *l, Node *barrier, Node *parity) {
    add_instruction(l, "{ .reg .pred p; retry: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra retry; }",
                    "kl_emulate_wait", "a wait for an mbarrier can never end",
                    NODES(build_shared_address(l, barrier), parity));
}

static Node *build_term(TileLowering *l, const RelationTerm *term) {
    Builder *b = &l->builder;
    Node *product = build_int(b, term->coefficient);
    for (int i = 0; i < term->degree; i++)
        product = build_binary(b, OP_MUL,
                               build_convert(b, SCALAR_I64, l->function->parameters.items[term->operands[i]]), product);
    return product;
}

static void emulate_tensor_copy(TileLowering *l, Node *offset, Node *barrier, const TensorMapSpec *map,
                                Node *const *coordinates) {
    Builder *b = &l->builder;
    enum { FIXED_OPERAND_COUNT = 7 };
    Node *operands[FIXED_OPERAND_COUNT + 3 * MAX_TENSOR_RANK] = {l->function->parameters.items[map->address_component],
                                                                 offset,
                                                                 barrier,
                                                                 build_i32(b, map->item_size),
                                                                 build_i32(b, map->row_size),
                                                                 build_i32(b, map->row_count),
                                                                 build_i32(b, map->rank)};
    int count = FIXED_OPERAND_COUNT;
    for (int axis = 0; axis < map->rank; axis++) {
        operands[count++] = build_term(l, &map->extents[axis]);
        operands[count++] = build_term(l, &map->strides[axis]);
        operands[count++] = build_convert(b, SCALAR_I64, coordinates[axis]);
    }
    emulate_instruction(l, "kl_emulate_tensor_copy", "a TMA copy has an invalid tensor map or address", count,
                        operands);
}

void build_tensor_copy(TileLowering *l, Node *offset, Node *barrier, int map_index, Node *const *coordinates,
                       bool is_multicast) {
    const TensorMapSpec *map = &l->p->specialisation->tensor_maps.items[map_index];
    if (l->p->target->cpu) {
        emulate_tensor_copy(l, offset, barrier, map, coordinates);
        return;
    }
    Statement statement = begin_statement(l);
    add_statement_operand(&statement, l->function->parameters.items[map->address_component]); /* It is read. */
    const char *destination = add_asm_input(&statement, build_shared_address(l, offset));
    const char *parameter = add_asm_text(&statement, "l", arena_format(l->p->arena, "&kl_map%d", map_index));
    const char *indices = add_asm_inputs(&statement, map->rank, coordinates);
    finish_asm(&statement,
               arena_format(l->p->arena,
                            "cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes%s [%s], [%s, "
                            "%s], [%s]%s;",
                            map->rank, is_multicast ? ".multicast::cluster" : "", destination, parameter, indices,
                            add_asm_input(&statement, build_shared_address(l, barrier)), is_multicast ? ", 3" : ""));
}

/* ---- Pairs of blocks ---- */

void publish_mbarriers(TileLowering *l) {
    add_instruction(l, "fence.mbarrier_init.release.cluster;", NULL, NULL, 0, NULL);
}

void wait_for_partner(TileLowering *l) {
    add_instruction(l, "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;", NULL, NULL, 0, NULL);
}
