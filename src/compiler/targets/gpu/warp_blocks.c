#include "compiler/targets/gpu/warp_blocks.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/thread_indices.h"
#include "compiler/targets/gpu/warp_layout.h"

enum {
    MIN_BLOCK_COUNT = 2048,
    MIN_BLOCK_COUNT_WITH_LOOP = 8192, /* The copies of a loop run in sequence, so only other warps hide its latency. */
    MAX_COPIED_NODES = 16000,
    MAX_LIVE_NODES = 3000,
};

typedef struct LogicalWarp {
    LogicalIndices indices;
    Node **node_map;
    Node *is_running; /* False in a lane whose logical thread has returned. */
} LogicalWarp;

typedef struct WarpMapper {
    const ThreadValues *values;
    WarpLayout layout;
    LogicalWarp warps[MAX_WARP_COUNT];
    int block_count;   /* The basic blocks of the original. */
    bool *is_live_out; /* By node id: a later phase uses it. */
    Builder b;         /* At the end of the new code. */
    Builder shuffles;  /* At the start of the current phase. */
} WarpMapper;

/* The estimate of the result omits what depends only on threadIdx, since most of that folds. */
static bool is_too_large(const Function *function, const ThreadValues *values) {
    int warp_count = values->thread_count / LANE_COUNT, live_node_count = 0;
    EACH (block, function->blocks)
        for (const Node *node = block->first; node != block->last; node = node->next)
            for (int warp = 0; warp < warp_count && !values->values[node->id]; warp++)
                live_node_count += values->active[block->id].warps[warp] != 0;
    return live_node_count > MAX_LIVE_NODES || function->node_count * warp_count > MAX_COPIED_NODES;
}

static bool *find_live_out_values(Arena *arena, const Function *function, const BarrierPhases *phases) {
    bool *is_live_out = NEW_ARRAY(arena, bool, function->node_count);
    EACH (phase, *phases)
        EACH (block, phase.blocks)
            EACH_NODE (node, block)
                for (Node **arg = node->args; arg < node->args + node->arg_count; arg++)
                    if ((*arg)->block && !block_dominates(phase.blocks.items[0], (*arg)->block))
                        is_live_out[(*arg)->id] = true;
    return is_live_out;
}

static void specialise_copy(WarpMapper *m, Node *node, int warp) {
    Node *copy = m->warps[warp].node_map[node->id];
    Node *constant = get_common_value(m->values, node, warp * LANE_COUNT, LANE_COUNT);
    if (constant) node_replace(copy, constant);
    relocate_shared_operands(&m->layout, copy);
    /* A condition from a dominating block may be constant only in the lanes that reach this branch. */
    for (int i = 0; i < 2 && node->op == OP_BRANCH; i++)
        if (!m->values->active[node->block->successors[i]->id].warps[warp]) copy->args[0] = build_bool(&m->b, i);
    const SharedArray *array = is_access(node) ? find_shared_array(&m->layout, get_base_address(node->args[0])) : NULL;
    if (array && array->promoted) promote_access(&m->shuffles, array->promoted, m->values, node, warp, copy);
}

/* The value at the builder's block: `value` from its first predecessor, and zero from the others. */
static Node *merge_with_zero(Builder *b, Node *value) {
    if (b->block->predecessors.count == 1) return value;
    Node *phi = build_node(b, OP_PHI, value->type, b->block->predecessors.count, NULL);
    for (int i = 0; i < phi->arg_count; i++) phi->args[i] = i ? build_constant(b, value->type, 0) : value;
    return phi;
}

static void redirect_to_join(Builder *b, Block *from, Block *join) {
    node_remove(from->last);
    b->block = from;
    build_jump(b, join);
}

static void copy_phase(WarpMapper *m, const BarrierPhase *phase, int warp_index) {
    Builder *b = &m->b;
    LogicalWarp *warp = &m->warps[warp_index];
    Block **block_map = NEW_ARRAY(b->arena, Block *, m->block_count), *before = b->block;
    clone_blocks(b->arena, b->function, phase->blocks.items, phase->blocks.count, block_map, warp->node_map);
    Block *start = block_map[phase->blocks.items[0]->id], *join = block_new(b->arena, b->function);
    EACH (block, phase->blocks) {
        apply_logical_indices(&warp->indices, block_map[block->id]);
        EACH_NODE (node, block) specialise_copy(m, node, warp_index);
    }
    if (phase->barrier) {
        node_remove(warp->node_map[phase->barrier->id]);
        redirect_to_join(b, block_map[phase->barrier->block->id], join);
    }
    EACH (block, phase->blocks)
        if (block->last->op == OP_RETURN) redirect_to_join(b, block_map[block->id], join);
    start->predecessors.count = 0;
    b->block = before;
    if (node_is_constant(warp->is_running))
        build_jump(b, start);
    else
        build_branch(b, warp->is_running, start, join);
    b->block = join;
    if (!phase->barrier) return;
    warp->is_running = merge_with_zero(b, build_bool(b, true));
    EACH (block, phase->blocks)
        EACH_NODE (node, block)
            if (m->is_live_out[node->id]) warp->node_map[node->id] = merge_with_zero(b, warp->node_map[node->id]);
}

const char *map_blocks_to_warps(PassContext *p, const LaunchGeometry *geometry, const BarrierPhases *phases,
                                const ThreadValues *values) {
    Function *entry = get_entry_function(p->module);
    if (is_too_large(entry, values)) return "is too large";
    int min_block_count = MIN_BLOCK_COUNT, warp_count = values->thread_count / LANE_COUNT;
    EACH (block, entry->blocks)
        if (is_loop_header(block)) min_block_count = MIN_BLOCK_COUNT_WITH_LOOP;
    WarpMapper *m = &(WarpMapper){values, .block_count = entry->blocks.count};
    const char *obstacle = plan_warp_layout(p, geometry, values, phases, min_block_count, &m->layout);
    if (obstacle) return obstacle;

    attach_thread_indices(p, entry);
    m->is_live_out = find_live_out_values(p->arena, entry, phases);
    m->b = begin_warp_kernel(p, &m->layout);
    Builder *b = &m->b;
    for (int i = 0; i < warp_count; i++) {
        m->warps[i] =
            (LogicalWarp){m->layout.indices, NEW_ARRAY(p->arena, Node *, entry->node_count), build_bool(b, true)};
        Node *rank = build_multiply_add(b, get_special_register(b, SPECIAL_THREAD_INDEX), 1,
                                        build_i32(b, (int64_t)i * LANE_COUNT));
        set_logical_indices(b, &m->warps[i].indices, SPECIAL_THREAD_INDEX, rank, geometry->block);
    }
    EACH (phase, *phases) {
        /* The jump keeps the shuffles of this phase before all of its copies. */
        Block *start = block_new(p->arena, entry);
        build_jump(b, start);
        m->shuffles = *b;
        m->shuffles.before = b->block->last;
        b->block = start;
        for (int warp = 0; warp < warp_count; warp++) copy_phase(m, &phase, warp);
        if (phase.barrier) build_warp_barrier(b);
    }
    build_node(b, OP_RETURN, SCALAR_VOID, 0, NULL);
    return NULL;
}
