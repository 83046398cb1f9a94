#include "compiler/tiles/pipelining.h"

#include "compiler/tiles/array_access.h"
#include "compiler/tiles/instructions.h"
#include "compiler/tiles/shared_memory.h"
#include "compiler/tiles/tensor_maps.h"

static Node *build_stage_offset(Builder *b, const SharedBuffer *buffer, Node *stage, int size) {
    return build_binary(b, OP_ADD, buffer->offset, build_with_constant(b, OP_MUL, stage, size));
}

static Node *build_barrier_offset(Builder *b, const Pipeline *pipeline, Node *stage) {
    return build_stage_offset(b, pipeline->barriers, stage, MBARRIER_SIZE);
}

static SharedTile build_stage_tile(Builder *b, const Pipeline *pipeline, const EarlyLoad *load, Node *stage) {
    Node *start = build_stage_offset(b, pipeline->stages, stage, pipeline->stage_size);
    return (SharedTile){pipeline->stages, build_with_constant(b, OP_ADD, start, load->offset), load->layout};
}

static Node *build_will_run(Builder *b, const Pipeline *pipeline, Node *counter, int count) {
    return build_binary(b, OP_LT, build_later_counter(b, &pipeline->loop, counter, count), pipeline->loop.stop);
}

typedef struct ElectedThread {
    IfBlocks warp, lane;
} ElectedThread;

/* The code up to end_elected_thread runs in one thread of the block, if the uniform `condition` is true. */
static ElectedThread begin_elected_thread(TileLowering *l, Node *condition) {
    Builder *b = &l->builder;
    IfBlocks warp = build_if(b, build_binary(b, OP_AND, condition, build_with_constant(b, OP_EQ, l->warp_rank, 0)));
    return (ElectedThread){warp, build_if(b, elect_lane(l))};
}

static void end_elected_thread(TileLowering *l, ElectedThread *thread) {
    build_end_if(&l->builder, &thread->lane);
    build_end_if(&l->builder, &thread->warp);
}

/* The stage of the iteration that is `count` after the current one, and the parity to wait for there. */
static Node *build_later_stage(Builder *b, const Pipeline *pipeline, int count, Node **out_parity) {
    Node *wraps = build_binary(b, OP_LE, build_u32(b, pipeline->stage_count - count), pipeline->stage);
    *out_parity = build_binary(b, OP_XOR, pipeline->parity, build_convert(b, SCALAR_U32, wraps));
    return build_binary(b, OP_ADD, pipeline->stage,
                        build_select(b, wraps, build_u32(b, count - pipeline->stage_count), build_u32(b, count)));
}

/* If `is_multicast`, the two blocks take the panels in turn, and swap them with each stage. */
static void copy_panels(TileLowering *l, const Pipeline *pipeline, const EarlyLoad *load, Node *const *inputs,
                        Node *stage, bool is_multicast) {
    Builder *b = &l->builder;
    Node *offset = build_stage_tile(b, pipeline, load, stage).offset,
         *barrier = build_barrier_offset(b, pipeline, stage);
    Node *block_index = build_convert(b, SCALAR_U32, get_special_register(b, SPECIAL_BLOCK_INDEX));
    Node *own_parity = build_with_constant(b, OP_AND, build_binary(b, OP_XOR, block_index, stage), 1);
    Node *coordinates[MAX_TENSOR_RANK] = {0};
    for (int axis = 0; axis < load->map.rank; axis++)
        coordinates[axis] =
            build_convert(b, SCALAR_I32, build_clamped(b, inputs[axis], -MAX_TENSOR_EXTENT, MAX_TENSOR_EXTENT));
    for (int start = 0; start < load->layout.size; start += load->layout.panel_size) {
        Node *is_own = build_with_constant(b, OP_EQ, own_parity, start / load->layout.panel_size % 2);
        IfBlocks guard = begin_guard(b, is_multicast ? is_own : build_bool(b, true));
        build_tensor_copy(l, build_with_constant(b, OP_ADD, offset, start), barrier, load->map_index, coordinates,
                          is_multicast);
        end_guard(b, &guard);
        coordinates[0] = build_with_constant(b, OP_ADD, coordinates[0], load->layout.row_size / load->layout.item_size);
    }
}

/* The prologue's copies are never multicast, so they need not wait for the partner to start. */
static void copy_with_tma(TileLowering *l, const Pipeline *pipeline, const EarlyLoad *load, int input_index,
                          Node *stage) {
    IfBlocks choice = {0};
    if (load->is_multicast && input_index == pipeline->distance) {
        choice = build_if(&l->builder, load->is_multicast);
        copy_panels(l, pipeline, load, load->inputs[input_index], stage, true);
        build_else(&l->builder, &choice);
    }
    copy_panels(l, pipeline, load, load->inputs[input_index], stage, false);
    end_guard(&l->builder, &choice);
}

static void start_copies(TileLowering *l, const Pipeline *pipeline, int input_index, Node *stage, Node *will_run) {
    Builder *b = &l->builder;
    if (pipeline->uses_tma) {
        ElectedThread thread = begin_elected_thread(l, will_run);
        expect_transfer(l, build_barrier_offset(b, pipeline, stage), pipeline->transfer_size);
        EACH (load, pipeline->loads) copy_with_tma(l, pipeline, load, input_index, stage);
        end_elected_thread(l, &thread);
        return;
    }
    IfBlocks guard = begin_guard(b, will_run);
    EACH (load, pipeline->loads) {
        SharedTile tile = build_stage_tile(b, pipeline, load, stage);
        copy_tile_to_shared(l, load->node, load->inputs[input_index], &tile);
    }
    end_guard(b, &guard);
    commit_async_copies(l);
}

static void visit_mbarriers(TileLowering *l, const Pipeline *pipeline, void (*visit)(TileLowering *, Node *)) {
    Builder *b = &l->builder;
    ElectedThread thread = begin_elected_thread(l, build_bool(b, true));
    for (int stage = 0; stage < pipeline->stage_count; stage++)
        visit(l, build_barrier_offset(b, pipeline, build_u32(b, stage)));
    build_async_proxy_fence(l);
    end_elected_thread(l, &thread);
}

/* Waits for every thread whose copies or products use this block's stages. */
static void build_stage_barrier(TileLowering *l, const Pipeline *pipeline) {
    IfBlocks choice = {0};
    if (pipeline->is_paired) {
        choice = build_if(&l->builder, pipeline->is_paired);
        wait_for_partner(l);
        build_else(&l->builder, &choice);
    }
    build_barrier(&l->builder);
    end_guard(&l->builder, &choice);
}

static void build_prologue(TileLowering *l, Pipeline *pipeline) {
    Builder *b = begin_code(l, pipeline->entry_anchor);
    pipeline->stages = create_buffer(l, pipeline->stage_count * pipeline->stage_size);
    require_whole_block(l);
    if (pipeline->uses_tma) build_async_proxy_fence(l);
    build_barrier(b);
    if (pipeline->uses_tma) {
        EACH (load, pipeline->loads) load->map_index = add_tensor_map(l, &load->map);
        pipeline->barriers = create_buffer(l, pipeline->stage_count * MBARRIER_SIZE);
        visit_mbarriers(l, pipeline, initialise_mbarrier);
    }
    if (pipeline->is_paired) publish_mbarriers(l);
    for (int i = 0; i < pipeline->distance; i++)
        start_copies(l, pipeline, i, build_u32(b, i), build_will_run(b, pipeline, pipeline->loop.start, i));
    end_code(l);
}

static Node *add_header_phi(TileLowering *l, const Block *header) {
    Builder b = create_builder_before(l->p, l->function, header->first);
    Node *phi = build_node(&b, OP_PHI, SCALAR_U32, header->predecessors.count, NULL);
    for (int i = 0; i < phi->arg_count; i++) phi->args[i] = build_u32(&b, 0);
    return phi;
}

static void build_iteration(TileLowering *l, Pipeline *pipeline) {
    const CountedLoop *loop = &pipeline->loop;
    pipeline->stage = add_header_phi(l, loop->header);
    pipeline->parity = add_header_phi(l, loop->header);
    Builder *b = begin_code(l, pipeline->body_anchor);
    if (!pipeline->uses_tma) {
        wait_for_async_copies(l, pipeline->distance - 1);
        build_async_proxy_fence(l);
    }
    build_stage_barrier(l, pipeline);
    Node *parity, *stage = build_later_stage(b, pipeline, pipeline->distance, &parity);
    start_copies(l, pipeline, pipeline->distance, stage,
                 build_will_run(b, pipeline, loop->counter, pipeline->distance));
    if (pipeline->uses_tma) wait_for_mbarrier(l, build_barrier_offset(b, pipeline, pipeline->stage), pipeline->parity);
    EACH (load, pipeline->loads) {
        SharedTile tile = build_stage_tile(b, pipeline, load, pipeline->stage);
        get_tile_info(load->node)->shared[get_contiguous_axis(load->node)] = arena_copy(b->arena, &tile, sizeof tile);
    }
    stage = build_later_stage(b, pipeline, 1, &parity);
    for (int i = 0; i < loop->header->predecessors.count; i++) {
        if (i == loop->entry_index) continue;
        pipeline->stage->args[i] = stage;
        pipeline->parity->args[i] = parity;
    }
    end_code(l);
}

/* A block must not end while TMA is writing to its shared memory. */
static void drain_before_raise(TileLowering *l, const Pipeline *pipeline, const Node *check, Node *anchor) {
    Builder *b = begin_code(l, anchor);
    IfBlocks failure = build_if(b, check->op == OP_BOUNDS ? build_bounds_failure(b, check) : check->args[0]);
    for (int i = 1; i <= pipeline->distance; i++) {
        IfBlocks guard = build_if(b, build_will_run(b, pipeline, pipeline->loop.counter, i));
        Node *parity, *stage = build_later_stage(b, pipeline, i, &parity);
        wait_for_mbarrier(l, build_barrier_offset(b, pipeline, stage), parity);
        build_end_if(b, &guard);
    }
    build_end_if(b, &failure);
    end_code(l);
}

void build_pipeline(TileLowering *l, Pipeline *pipeline) {
    PUSH(l->p->arena, l->p->specialisation->notes,
         arena_format(l->p->arena, "the loads from line %d use %s, in %d stages%s",
                      pipeline->entry_anchor->location->line, pipeline->uses_tma ? "TMA" : "cp.async",
                      pipeline->stage_count, pipeline->is_paired ? ", and pairs of blocks share them" : ""));
    if (pipeline->is_paired) l->p->specialisation->pairs_blocks = true;
    build_prologue(l, pipeline);
    build_iteration(l, pipeline);
    EACH (check, pipeline->checks)
        if (pipeline->uses_tma) drain_before_raise(l, pipeline, check, pipeline->check_anchors.items[check_index]);
    begin_code(l, pipeline->exit_anchor);
    keep_buffer_live(l, pipeline->stages);
    if (pipeline->uses_tma) {
        keep_buffer_live(l, pipeline->barriers);
        build_stage_barrier(l, pipeline);
        visit_mbarriers(l, pipeline, invalidate_mbarrier);
    }
    end_code(l);
}
