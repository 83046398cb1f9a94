#include "compiler/tiles/pipeline_plan.h"

#include "compiler/ir/patterns.h"
#include "compiler/tiles/array_access.h"
#include "compiler/tiles/block_pairs.h"
#include "compiler/tiles/launch_assumptions.h"
#include "compiler/tiles/memory_order.h"
#include "compiler/tiles/products.h"
#include "compiler/tiles/shared_memory.h"
#include "compiler/tiles/tensor_maps.h"

#include <string.h>

static bool may_be_written(TileLowering *l, const Node *load, int block_count, Block *const *blocks) {
    for (int i = 0; i < block_count; i++)
        EACH_NODE (node, blocks[i])
            if (may_conflict(l, load, node)) return true;
    return false;
}

static bool can_load_early(TileLowering *l, const CountedLoop *loop, const ProductOperand *operand) {
    Node *load = operand->source;
    if (!is_predictable_load(loop, load)) return false;
    const Node *fill = load->args[TILE_VALUE_OPERAND];
    if (!node_is_constant(fill) || fill->bits || get_contiguous_axis(load) != get_source_axis(operand)) return false;
    return !may_be_written(l, load, loop->blocks.count, loop->blocks.items) && try_assume_aligned_rows(l, load);
}

static void add_load(TileLowering *l, Pipeline *pipeline, Node *node) {
    EACH (load, pipeline->loads)
        if (load->node == node) return;
    EarlyLoad *load = NEW(l->p->arena, EarlyLoad);
    load->node = node;
    load->layout =
        make_shared_layout(&get_tile_info(node)->shape, get_contiguous_axis(node), get_scalar_size(node->type));
    load->offset = pipeline->stage_size;
    pipeline->stage_size += (int)align_up((size_t)load->layout.size, SWIZZLE_PERIOD);
    pipeline->transfer_size += load->layout.size;
    /* TMA would see the kernel's own writes only after a costly fence. */
    pipeline->uses_tma = pipeline->uses_tma &&
                         !may_be_written(l, node, l->function->blocks.count, l->function->blocks.items) &&
                         try_describe_tensor(l, node, &load->layout, &load->map, load->coordinates);
    PUSH(l->p->arena, pipeline->loads, load);
}

/* Returns false if the loop may end for only some threads, or may wait for another block. */
static bool collect_loop_nodes(TileLowering *l, Pipeline *pipeline) {
    const CountedLoop *loop = &pipeline->loop;
    EACH (block, loop->blocks)
        EACH_NODE (node, block) {
            if (l->may_raise_alone[node->id] || get_node_effects(node) & SYNC_GRID) return false;
            if (is_check(node) && block == loop->header) return false;
            if (is_check(node)) PUSH(l->p->arena, pipeline->checks, node);
            if (is_intrinsic(node, INTRINSIC_TILE_MMA)) PUSH(l->p->arena, pipeline->products, node);
        }
    return true;
}

static bool is_loaded_early(const Pipeline *pipeline, const ProductOperand *operand) {
    EACH (load, pipeline->loads)
        if (load->node == operand->source && get_contiguous_axis(load->node) == get_source_axis(operand)) return true;
    return false;
}

static int count_uses(const Function *function, const Node *value) {
    int count = 0;
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) count += node->args[i] == value;
    return count;
}

/* If the loop's only product can run on into the next iteration, returns the loop's result that must wait for it. */
static Node *find_pending_result(const TileLowering *l, const Pipeline *pipeline) {
    const CountedLoop *loop = &pipeline->loop;
    const Node *mma = pipeline->products.items[0], *phi = mma->args[2];
    const ProductPlan *plan = get_tile_info(mma)->plan;
    if (pipeline->products.count != 1 || pipeline->checks.count || plan->kind != PRODUCT_BY_WARPGROUPS ||
        adds_product_separately(mma) || phi->op != OP_PHI || phi->block != loop->header || phi->arg_count != 2 ||
        phi->args[!loop->entry_index] != mma || count_uses(l->function, mma) != 1 ||
        count_uses(l->function, phi) != 2 ||
        memcmp(&get_tile_info(phi)->layout, &plan->layout, sizeof plan->layout) != 0)
        return NULL;
    if (!is_loaded_early(pipeline, &plan->operands[0]) || !is_loaded_early(pipeline, &plan->operands[1])) return NULL;
    EACH_NODE (node, loop->exit)
        if (is_intrinsic(node, INTRINSIC_TILE_LOOP_RESULT) && node->args[0] == phi) return node;
    return NULL;
}

/* A second resident block hides the first one's waits, so it is worth a stage, if there are registers for it. */
static int choose_stage_count(const TileLowering *l, const Pipeline *pipeline, int max_stage_count) {
    enum { REGISTER_FILE_SIZE = 1 << 16, OTHER_REGISTER_COUNT = 32, RESERVED_SHARED_SIZE = 1024 };
    int budget = get_shared_memory_budget(l), other_size = RESERVED_SHARED_SIZE;
    int register_count = OTHER_REGISTER_COUNT * l->thread_count;
    EACH (product, pipeline->products) {
        const TileInfo *info = get_tile_info(product);
        register_count += (1 + adds_product_separately(product)) << info->shape.bit_count;
        for (const ProductOperand *operand = info->plan->operands; operand < info->plan->operands + 2; operand++) {
            bool is_computed = is_tile(operand->source) && get_tile_info(operand->source)->priority == PRODUCT_LAYOUT;
            if (!is_computed && !is_loaded_early(pipeline, operand))
                other_size += get_scalar_size(operand->source->type) << operand->shape.bit_count;
        }
    }
    int count = (budget / 2 - other_size) / pipeline->stage_size;
    if (2 * register_count > REGISTER_FILE_SIZE || count < MIN_STAGE_COUNT + (pipeline->products.count == 1))
        count = budget / pipeline->stage_size;
    return count < max_stage_count ? count : max_stage_count;
}

static void compute_inputs(TileLowering *l, Pipeline *pipeline, EarlyLoad *load) {
    const CountedLoop *loop = &pipeline->loop;
    int count = pipeline->uses_tma ? load->map.rank : load->node->arg_count;
    Node *const *originals = pipeline->uses_tma ? load->coordinates : load->node->args;
    for (int i = 0; i <= pipeline->distance; i++) {
        bool is_in_body = i == pipeline->distance;
        Builder b =
            create_builder_before(l->p, l->function, is_in_body ? pipeline->body_anchor : pipeline->entry_anchor);
        Node *counter = build_later_counter(&b, loop, is_in_body ? loop->counter : loop->start, i);
        load->inputs[i] = NEW_ARRAY(b.arena, Node *, count);
        for (int k = 0; k < count; k++) load->inputs[i][k] = build_for_iteration(&b, loop, originals[k], counter);
    }
}

static void insert_anchors(TileLowering *l, Pipeline *pipeline) {
    const CountedLoop *loop = &pipeline->loop;
    const SourceLocation *location = pipeline->loads.items[0]->node->location;
    Node *entry = loop->header->predecessors.items[loop->entry_index]->last;
    Node *body = loop->header->successors[0]->last, *exit = loop->exit->first;
    pipeline->entry_anchor = insert_anchor(l, entry, entry->id, location);
    pipeline->body_anchor = insert_anchor(l, body, body->id, location);
    pipeline->exit_anchor = insert_anchor(l, exit, exit->id, location);
    EACH (check, pipeline->checks)
        PUSH(l->p->arena, pipeline->check_anchors, insert_anchor(l, check, check->id, location));
}

static const Node *get_row_stride(const Node *load) {
    return get_axis_operands(load, load->args, !get_contiguous_axis(load))[AXIS_STRIDE];
}

/* A row that straddles cache lines takes several requests, and only then does the L2 cache limit a product. */
static bool try_assume_whole_lines(TileLowering *l, const Pipeline *pipeline) {
    EACH (load, pipeline->loads)
        if (find_alignment(l->p, get_row_stride(load->node), load->layout.row_size) < load->layout.row_size)
            return false;
    EACH (load, pipeline->loads) assume_alignment(l->p, get_row_stride(load->node), load->layout.row_size);
    return true;
}

/* The cluster's barrier is slower than the block's, so this suits only a product that runs on across it. */
static void plan_multicast(TileLowering *l, Pipeline *pipeline) {
    Builder b = create_builder_before(l->p, l->function, pipeline->entry_anchor);
    Node *has_partner = build_has_partner(l, &b, &pipeline->loop);
    if (!has_partner || try_assume_whole_lines(l, pipeline)) return;
    EACH (load, pipeline->loads) {
        Node *agrees = build_partner_agrees(&b, &pipeline->loop, load->map.rank, load->coordinates);
        if (!agrees) continue;
        load->is_multicast = build_binary(&b, OP_AND, has_partner, agrees);
        pipeline->is_paired =
            pipeline->is_paired ? build_binary(&b, OP_OR, pipeline->is_paired, load->is_multicast) : load->is_multicast;
    }
}

Pipeline *plan_pipeline(TileLowering *l, const CountedLoop *loop, int max_stage_count) {
    enum { MAX_STEP = 1 << 24 };
    Pipeline *pipeline = NEW(l->p->arena, Pipeline);
    *pipeline = (Pipeline){*loop, .uses_tma = l->path == TILE_PATH_TMA};
    if (!node_is_constant(loop->step) || loop->step->bits - 1 >= MAX_STEP || get_scalar_size(loop->step->type) < 4 ||
        !collect_loop_nodes(l, pipeline))
        return NULL;
    EACH (product, pipeline->products) {
        const ProductPlan *plan = get_tile_info(product)->plan;
        for (int side = 0; side < 2 && plan->kind != PRODUCT_BY_THREADS; side++)
            if (can_load_early(l, loop, &plan->operands[side])) add_load(l, pipeline, plan->operands[side].source);
    }
    if (!pipeline->loads.count) return NULL;
    pipeline->stage_count = choose_stage_count(l, pipeline, max_stage_count);
    if (pipeline->stage_count < MIN_STAGE_COUNT) return NULL;
    pipeline->distance = pipeline->stage_count - 1;
    Node *pending_result = pipeline->distance > 1 ? find_pending_result(l, pipeline) : NULL;
    if (pending_result) {
        pipeline->distance--; /* The previous iteration's stage is still being read. */
        get_tile_info(pipeline->products.items[0])->plan->is_left_pending = true;
        get_tile_info(pending_result)->is_pending = true;
        /* Its wait must precede any other use of the stages' memory. */
        node_remove(pending_result);
        node_insert(loop->exit, loop->exit->first, pending_result);
    }
    EACH (product, pipeline->products) get_tile_info(product)->plan->is_in_pipeline = true;
    insert_anchors(l, pipeline);
    EACH (load, pipeline->loads) compute_inputs(l, pipeline, load);
    if (pending_result && pipeline->uses_tma) plan_multicast(l, pipeline);
    return pipeline;
}
