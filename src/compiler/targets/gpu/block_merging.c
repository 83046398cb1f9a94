#include "compiler/targets/gpu/block_merging.h"

#include "compiler/analysis/divergence.h"
#include "compiler/ir/interval.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/logical_blocks.h"
#include "compiler/targets/gpu/shared_arrays.h"
#include "compiler/targets/gpu/thread_indices.h"

enum {
    THREADS_PER_MULTIPROCESSOR = 2048,
    /* How many small blocks are resident depends on their registers, so a few waves are left to the GPU's scheduler. */
    MAX_UNMERGED_WAVES = 4,
    FORCED_BLOCK_COUNT = 2, /* In a test, which has a small grid: both side by side and in the grid. */
};

const char *find_merging_obstacle(PassContext *p, const LaunchGeometry *geometry) {
    Function *entry = get_entry_function(p->module);
    if (multiply_extents(geometry->grid) > INT32_MAX / 2) return "has too many blocks";
    if (!(entry->effects & CONVERGENT)) return NULL;
    const ThreadValues *values = analyse_thread_values(p, entry, geometry->block);
    const Node *node = find_divergent_synchronisation(p, values, SYNC_BLOCK);
    if (!node) node = find_divergent_synchronisation(p, values, SYNC_WARP);
    return node ? arena_format(p->arena, "has a %s at line %d that only some threads may reach", node->intrinsic->name,
                               get_line(node))
                : NULL;
}

/* An estimate, since the largest block limits a thread to 64 registers. */
static bool needs_few_registers(const Function *function) {
    enum { MAX_NODES = 1000, MAX_LOADED_BYTES = 160 };
    EACH (block, function->blocks) {
        int loaded_bytes = 0;
        EACH_NODE (node, block) loaded_bytes += node->op == OP_LOAD ? get_scalar_size(node->type) : 0;
        if (loaded_bytes > MAX_LOADED_BYTES) return false;
    }
    return function->node_count <= MAX_NODES;
}

/* Whole warps keep their lanes. */
static int count_parallel_blocks(PassContext *p, const LaunchGeometry *geometry) {
    const Function *entry = get_entry_function(p->module);
    int64_t thread_count = multiply_extents(geometry->block);
    if (entry->effects & SYNC_BLOCK || list_shared_bases(p).count || thread_count % LANE_COUNT ||
        geometry->block[2] > 1)
        return 1;
    int max_threads = needs_few_registers(entry) ? MAX_BLOCK_THREADS : MAX_BLOCK_THREADS / 4;
    int64_t limit = p->given->is_forced ? FORCED_BLOCK_COUNT : multiply_extents(geometry->grid) / MULTIPROCESSOR_COUNT;
    return (int)int128_max(int128_min(max_threads / thread_count, limit), 1);
}

MergingPlan plan_block_merging(PassContext *p, const LaunchGeometry *geometry) {
    enum { MAX_BLOCKS_PER_MULTIPROCESSOR = 32 };
    MergingPlan plan = {*geometry, *geometry, count_parallel_blocks(p, geometry)};
    plan.hardware.block[2] *= (unsigned)plan.parallel_count;
    int64_t group_count = (multiply_extents(geometry->grid) + plan.parallel_count - 1) / plan.parallel_count;
    int64_t thread_count = multiply_extents(plan.hardware.block);
    int64_t grid_size = MULTIPROCESSOR_COUNT *
                        (int64_t)int128_min(THREADS_PER_MULTIPROCESSOR / thread_count, MAX_BLOCKS_PER_MULTIPROCESSOR);
    if (p->given->is_forced)
        grid_size = (int64_t)int128_min(FORCED_BLOCK_COUNT, group_count);
    else if (group_count <= (thread_count > MAX_BLOCK_THREADS / 2 ? 1 : MAX_UNMERGED_WAVES) * grid_size)
        grid_size = group_count;
    plan.iteration_count = (group_count + grid_size - 1) / grid_size;
    plan.hardware.grid[0] = (unsigned)grid_size;
    plan.hardware.grid[1] = plan.hardware.grid[2] = 1;
    return plan;
}

/* Makes each `return` jump to a new block, which has no terminator. */
static Block *redirect_returns(PassContext *p, Function *entry) {
    Block *latch = block_new(p->arena, entry);
    EACH (block, entry->blocks) {
        if (block == latch || block->last->op != OP_RETURN) continue;
        block->last->op = OP_JUMP;
        block->successors[0] = latch;
        PUSH(p->arena, latch->predecessors, block);
    }
    return latch;
}

Node *merge_blocks(PassContext *p, const MergingPlan *plan) {
    Function *entry = get_entry_function(p->module);
    bool needs_barrier = plan->iteration_count > 1 && list_shared_bases(p).count;
    attach_thread_indices(p, entry);
    Block **old_blocks = arena_copy(p->arena, entry->blocks.items, (size_t)entry->blocks.count * sizeof(Block *));
    int old_block_count = entry->blocks.count;
    Block *latch = redirect_returns(p, entry);

    Builder b = prepend_entry_block(p);
    Node *zero = build_i32(&b, 0), *first_rank = get_special_register(&b, SPECIAL_BLOCK_INDEX);
    if (plan->parallel_count > 1)
        first_rank = build_multiply_add(&b, first_rank, plan->parallel_count,
                                        get_special_register(&b, SPECIAL_THREAD_INDEX + 2));
    Block *header = block_new(p->arena, entry), *body = block_new(p->arena, entry), *exit = block_new(p->arena, entry);
    build_jump(&b, header);
    b.block = header;
    Node *rank = plan->iteration_count > 1 ? build_node(&b, OP_PHI, SCALAR_I32, NODES(first_rank, NULL)) : first_rank;
    Node *block_count = build_i32(&b, multiply_extents(plan->logical.grid));
    build_branch(&b, build_binary(&b, OP_LT, rank, block_count), body, exit);

    b.block = body;
    LogicalIndices indices = {0};
    set_logical_indices(&b, &indices, SPECIAL_BLOCK_INDEX, rank, plan->logical.grid);
    if (plan->parallel_count > 1) {
        indices.specials[SPECIAL_THREAD_INDEX + 2] = zero;
        indices.specials[SPECIAL_BLOCK_SIZE + 2] = build_i32(&b, 1);
    }
    for (int i = 0; i < old_block_count; i++) apply_logical_indices(&indices, old_blocks[i]);
    build_jump(&b, old_blocks[0]);

    b.block = latch;
    if (needs_barrier) build_intrinsic(&b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL);
    if (plan->iteration_count > 1) {
        int64_t step = (int64_t)plan->hardware.grid[0] * plan->parallel_count;
        rank->args[1] = build_multiply_add(&b, rank, 1, build_i32(&b, step));
    }
    build_jump(&b, plan->iteration_count > 1 ? header : exit);
    b.block = exit;
    set_hardware_geometry(p, plan->hardware,
                          arena_format(p->arena, "%lld blocks run on %u hardware blocks", (long long)block_count->bits,
                                       plan->hardware.grid[0]));
    return build_node(&b, OP_RETURN, SCALAR_VOID, 0, NULL);
}
