#include "compiler/tiles/lower_tiles.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/analysis/ranges.h"
#include "compiler/ir/cfg.h"
#include "compiler/tiles/instructions.h"
#include "compiler/tiles/launch_assumptions.h"
#include "compiler/tiles/memory_order.h"
#include "compiler/tiles/pipelining.h"
#include "compiler/tiles/prefetching.h"
#include "compiler/tiles/products.h"
#include "compiler/tiles/registers.h"
#include "compiler/tiles/shared_memory.h"
#include "compiler/tiles/validation.h"
#include "compiler/transforms/bounds_elimination.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/inline.h"

static TilePath choose_path(const Target *target) {
    if (target->cpu) return target->tests_gpu_passes ? target->tile_path : TILE_PATH_PLAIN;
    TilePath best = target->capability == 90   ? TILE_PATH_TMA
                    : target->capability >= 80 ? TILE_PATH_MMA
                                               : TILE_PATH_PLAIN;
    return target->tile_path < best ? target->tile_path : best;
}

/* ---- Loops ---- */

/* A `range` is a counted loop only once the sign of its step is known, as for `gridDim.x`. narrow_integers would also
 * narrow the strides, from which tensor maps are derived. */
static void decide_sign_tests(PassContext *p, Function *function) {
    const Ranges *ranges = analyse_ranges(p, function, get_argument_ranges(p));
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_LT || !node_is_constant(node->args[1]) || node->args[1]->bits) continue;
            Interval outcomes = ranges->nodes[node->id].value;
            Builder b = create_builder_before(p, function, node);
            if (interval_is_single(outcomes)) node_replace(node, build_bool(&b, outcomes.low));
        }
    simplify_function(p, function);
}

static CountedLoops renumber_and_find_loops(TileLowering *l) {
    Arena *arena = l->p->arena;
    cfg_order(arena, l->function);
    cfg_dominators(arena, l->function);
    function_number(l->function);
    return find_counted_loops(arena, l->function, find_loops(arena, l->function));
}

static void insert_edge_block(TileLowering *l, Block *from, Block *to) {
    Builder b = {l->p->arena, l->p->module, l->function, split_edge(l->p->arena, l->function, from, to),
                 .location = from->last->location};
    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
}

/* Code that needs a tile only after its loop, such as a conversion, then goes after the loop too. */
static void add_loop_result(TileLowering *l, const CountedLoop *loop, Node *phi) {
    Builder b = create_builder_before(l->p, l->function, loop->exit->first);
    Node *result = NULL;
    EACH (block, l->function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                if (node->args[i] != phi || node == result || loop_contains(loop->loops, loop->loop, block)) continue;
                if (!result)
                    result =
                        build_tile_operation(&b, INTRINSIC_TILE_LOOP_RESULT, (TileOperation){0}, phi->type, NODES(phi));
                node->args[i] = result;
            }
}

static void list_loop_ranges(TileLowering *l) {
    Loop **loops = find_loops(l->p->arena, l->function);
    EACH (header, l->function->blocks) {
        if (!is_loop_header(header)) continue;
        PositionRange range = {header->first->id};
        EACH (block, l->function->blocks)
            if (loop_contains(loops, loops[header->id], block)) range.last = block->last->id;
        PUSH(l->p->arena, l->loops, range);
    }
}

/* Gives the entry, the body and the exit of each counted loop a block of its own. */
static CountedLoops prepare_loops(TileLowering *l) {
    CountedLoops loops = renumber_and_find_loops(l);
    EACH (loop, loops) {
        insert_edge_block(l, loop.header->predecessors.items[loop.entry_index], loop.header);
        for (int i = 0; i < 2; i++) insert_edge_block(l, loop.header, loop.header->successors[i]);
    }
    loops = renumber_and_find_loops(l);
    find_tile_nodes(l);
    EACH (loop, loops)
        for (Node *phi = loop.header->first; phi->op == OP_PHI; phi = phi->next)
            if (is_tile(phi)) add_loop_result(l, &loop, phi);
    loops = renumber_and_find_loops(l);
    find_tile_nodes(l);
    list_loop_ranges(l);
    return loops;
}

/* ---- Lowering ---- */

static void plan_products(TileLowering *l) {
    LIST(Node *) products = {0};
    EACH (block, l->function->blocks)
        EACH_NODE (node, block)
            if (is_intrinsic(node, INTRINSIC_TILE_MMA)) PUSH(l->p->arena, products, node);
    bool uses_tensor_cores = false;
    EACH (product, products) {
        const ProductPlan *plan = get_tile_info(product)->plan = plan_product(l, product, products.count > 1);
        uses_tensor_cores |= plan->kind != PRODUCT_BY_THREADS;
    }
    if (!uses_tensor_cores) l->path = TILE_PATH_PLAIN;
}

static void build_thread_rank(TileLowering *l, const int *block) {
    Node *first = l->function->blocks.items[0]->first;
    Builder *b = begin_code(l, insert_anchor(l, first, first->id, l->function->location));
    l->rank = build_u32(b, 0);
    for (int axis = 2; axis >= 0; axis--) {
        if (block[axis] == 1) continue;
        Node *index = build_convert(b, SCALAR_U32, get_special_register(b, SPECIAL_THREAD_INDEX + axis));
        l->rank = build_binary(b, OP_ADD, build_with_constant(b, OP_MUL, l->rank, block[axis]), index);
    }
    if (l->path != TILE_PATH_PLAIN) reset_emulation(l);
    if (l->path >= TILE_PATH_WGMMA) l->warp_rank = build_warp_rank(l);
    end_code(l);
}

typedef LIST(Node *) TileNodes;

/* Phis run together, and so do the results of one loop, so each such group has one position. */
static TileNodes insert_anchors(TileLowering *l) {
    TileNodes nodes = {0};
    EACH (block, l->function->blocks)
        EACH_NODE (node, block)
            if (get_tile_info(node) && node->op != OP_CALL) PUSH(l->p->arena, nodes, node);
    EACH (node, nodes) {
        Node *next = node->next;
        while (next->op == OP_PHI || next->op == OP_RESULT) next = next->next;
        int position = node->id;
        if (node->op == OP_PHI) position = node->block->first->id;
        if (is_intrinsic(node, INTRINSIC_TILE_LOOP_RESULT)) position = node->block->last->id;
        get_tile_info(node)->anchor = insert_anchor(l, next, position, node->location);
    }
    return nodes;
}

static bool is_consumer(const Node *node) {
    return !is_tile(node) || get_node_effects(node->op == OP_RESULT ? node->args[0] : node) & ~READS;
}

static void remove_tile_nodes(TileLowering *l) {
    EACH (block, l->function->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_CALL && is_tile(node)) node->callee->inlining = INLINE_AUTO;
            if (get_tile_info(node) || has_trait(node, TRAIT_TILE)) node_remove(node);
        }
}

static void add_note(TileLowering *l, const char *text) { PUSH(l->p->arena, l->p->specialisation->notes, text); }

static void describe_products(TileLowering *l, TileNodes nodes) {
    static const char *const methods[] = {"plain loops", "mma.sync", "wgmma"};
    EACH (node, nodes) {
        const ProductPlan *plan = get_tile_info(node)->plan;
        if (!plan) continue;
        add_note(
            l, arena_format(l->p->arena, "the product at line %d uses %s", node->location->line, methods[plan->kind]));
        l->p->specialisation->needs_architecture_features |= plan->kind == PRODUCT_BY_WARPGROUPS;
    }
}

/* Returns false if the pipelines took shared memory that something else needed. */
static bool try_lower_entry(PassContext *p, const int *block, int max_stage_count) {
    int thread_count = block[0] * block[1] * block[2];
    TileLowering *l = &(TileLowering){p, get_entry_function(p->module), choose_path(p->target), thread_count,
                                      31 - __builtin_clz((unsigned)thread_count)};
    Data memory = {"tile_memory", .alignment = SWIZZLE_PERIOD};
    l->memory =
        module_intern(p->module, OP_SHARED, SCALAR_PTR, (uintptr_t)arena_copy(p->arena, &memory, sizeof memory));
    CountedLoops loops = prepare_loops(l);
    check_tile_shapes(l);
    check_uniformity(l);
    plan_products(l);
    choose_layouts(l);
    LIST(Pipeline *) pipelines = {0};
    EACH (loop, loops) {
        Pipeline *pipeline = plan_pipeline(l, &loop, max_stage_count);
        if (pipeline) PUSH(p->arena, pipelines, pipeline);
        if (!p->target->cpu) plan_prefetches(l, &loop);
    }
    TileNodes nodes = insert_anchors(l);
    order_tile_accesses(l);
    describe_products(l, nodes);
    build_thread_rank(l, block);
    EACH (pipeline, pipelines) build_pipeline(l, pipeline);
    EACH (node, nodes)
        if (is_consumer(node)) lower_consumer(l, node);
    remove_tile_nodes(l);
    return try_allocate_shared_buffers(l, pipelines.count > 0);
}

void lower_tiles(PassContext *p) {
    enum { DEFAULT_THREAD_COUNT = 128 };
    Function *entry = get_entry_function(p->module);
    if (!p->given || p->program->convention != CONVENTION_KERNEL)
        reject_tile_code(p, entry->location,
                         "code that uses tiles is compiled for the block size of a launch, so it cannot be exported "
                         "or compiled for another caller");
    int block[3], required_count = count_required_threads(entry);
    int thread_count = required_count > DEFAULT_THREAD_COUNT ? required_count : DEFAULT_THREAD_COUNT;
    assume_block_shape(p, p->target->max_threads ? p->target->max_threads : thread_count, block);
    p->specialisation->thread_count = block[0] * block[1] * block[2];
    if (p->specialisation->thread_count > 1 << MAX_THREAD_BITS)
        reject_tile_code(p, entry->location, "a block may have at most %d threads, and this launch has %d",
                         1 << MAX_THREAD_BITS, p->specialisation->thread_count);
    decide_sign_tests(p, entry);
    fix_bounds_checks_in_place(p, entry);
    const Module *original = p->module;
    int note_count = p->specialisation->notes.count;
    for (int max_stage_count = MAX_STAGE_COUNT;; max_stage_count--) {
        p->module = module_copy(p->arena, original, entry);
        p->specialisation->notes.count = note_count;
        p->specialisation->tensor_maps.count = 0;
        p->specialisation->pairs_blocks = false;
        EACH (function, p->module->functions)
            if (!function->external) clean_up_function(p, function);
        if (try_lower_entry(p, block, max_stage_count)) break;
    }
    simplify_function(p, get_entry_function(p->module));
    order_functions(p);
    if (p->module->functions.count > 1) inline_calls(p);
}
