#include "compiler/targets/gpu/warp_interleaving.h"

#include "compiler/analysis/divergence.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/thread_indices.h"
#include "compiler/targets/gpu/warp_layout.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/interleave.h"

#include <string.h>

enum { MIN_BLOCK_COUNT = 1024, MAX_INTERLEAVED_NODES = 8000 };

/* The kernel as a function of threadIdx. A logical warp is a box of threads, and the block is a grid of those. */
typedef struct WarpSource {
    Function *function;
    Node *thread_indices[3]; /* Its last parameters. */
    unsigned warp_shape[3];
    CopyValues copies;
} WarpSource;

static bool divide_block_into_warps(WarpSource *source, const unsigned block_shape[3]) {
    unsigned lane_count = LANE_COUNT;
    source->copies = (CopyValues){source->thread_indices, 3};
    for (int axis = 0; axis < 3; axis++) {
        unsigned extent = source->warp_shape[axis] = block_shape[axis] < lane_count ? block_shape[axis] : lane_count;
        if (!extent || block_shape[axis] % extent || lane_count % extent) return false;
        source->copies.counts[axis] = (int)(block_shape[axis] / extent);
        lane_count /= extent;
    }
    return lane_count == 1;
}

static void create_source_function(PassContext *p, WarpSource *source) {
    const Function *entry = get_entry_function(p->module);
    Function *function = source->function = clone_function_header(p->arena, entry);
    clone_blocks(p->arena, function, entry->blocks.items, entry->blocks.count,
                 NEW_ARRAY(p->arena, Block *, entry->blocks.count), NEW_ARRAY(p->arena, Node *, entry->node_count));
    memset(&function->parameters, 0, sizeof function->parameters);
    EACH (parameter, entry->parameters) PUSH(p->arena, function->parameters, parameter);
    LogicalIndices indices = {0};
    for (int axis = 0; axis < 3; axis++) {
        Node *parameter = node_new(p->arena, OP_PARAMETER, SCALAR_I32, 0, NULL);
        parameter->index = function->parameters.count;
        PUSH(p->arena, function->parameters, parameter);
        indices.specials[SPECIAL_THREAD_INDEX + axis] = source->thread_indices[axis] = parameter;
    }
    attach_thread_indices(p, function);
    EACH (block, function->blocks) apply_logical_indices(&indices, block);
    unify_exits(p->arena, function);
    clean_up_function(p, function);
}

static const char *find_source_obstacle(PassContext *p, const WarpSource *source) {
    unsigned varying_mask = 0;
    for (int axis = 0; axis < 3; axis++) varying_mask |= (unsigned)(source->copies.counts[axis] > 1) << axis;
    DivergentRegions regions =
        find_divergent_regions(p->arena, source->function, source->thread_indices, 3, varying_mask);
    int node_count = 0;
    EACH (block, source->function->blocks)
        EACH_NODE (node, block) {
            if (is_intrinsic(node, INTRINSIC_BARRIER) && regions.by_member[block->id])
                return "has a barrier that its warps may reach by different paths";
            int copy_count = 1;
            for (int axis = 0; axis < 3; axis++)
                if (get_dependence_mask(&regions, node) >> axis & 1) copy_count *= source->copies.counts[axis];
            node_count += copy_count;
        }
    return node_count > MAX_INTERLEAVED_NODES ? "is too large" : NULL;
}

static void build_thread_indices(Builder *b, WarpSource *source) {
    LogicalIndices lane = {0};
    set_logical_indices(b, &lane, SPECIAL_THREAD_INDEX, get_special_register(b, SPECIAL_THREAD_INDEX),
                        source->warp_shape);
    for (int axis = 0; axis < 3; axis++) {
        source->copies.values[axis] = NEW_ARRAY(b->arena, Node *, source->copies.counts[axis]);
        for (int i = 0; i < source->copies.counts[axis]; i++)
            source->copies.values[axis][i] = build_multiply_add(b, build_i32(b, i), source->warp_shape[axis],
                                                                lane.specials[SPECIAL_THREAD_INDEX + axis]);
    }
}

/* The copies of a barrier are adjacent, and one warp barrier serves them all. */
static void replace_barrier(PassContext *p, Node *barrier) {
    Builder b = create_builder_before(p, get_entry_function(p->module), barrier);
    if (!is_intrinsic(barrier->next, INTRINSIC_BARRIER)) build_warp_barrier(&b);
    node_remove(barrier);
}

const char *interleave_warps(PassContext *p, const LaunchGeometry *geometry, const ThreadValues *values) {
    Function *entry = get_entry_function(p->module);
    WarpSource source;
    if (!divide_block_into_warps(&source, geometry->block)) return "has warps that are not boxes of its block";
    if (!can_always_exit(p->arena, entry) || find_divergent_synchronisation(p, values, SYNC_BLOCK))
        return "has a barrier that only some threads may reach";
    create_source_function(p, &source);
    WarpLayout layout;
    const char *obstacle = find_source_obstacle(p, &source);
    if (!obstacle) obstacle = plan_warp_layout(p, geometry, values, NULL, MIN_BLOCK_COUNT, &layout);
    if (obstacle) return obstacle;

    Builder b = begin_warp_kernel(p, &layout);
    build_thread_indices(&b, &source);
    Block *body = block_new(p->arena, entry);
    int first_id = body->id;
    build_jump(&b, body);
    b.block = body;
    build_interleaved_copies(&b, source.function, &source.copies);
    for (int id = first_id; id < entry->blocks.count; id++) {
        apply_logical_indices(&layout.indices, entry->blocks.items[id]);
        EACH_NODE (node, entry->blocks.items[id]) {
            relocate_shared_operands(&layout, node);
            if (is_intrinsic(node, INTRINSIC_BARRIER)) replace_barrier(p, node);
        }
    }
    return NULL;
}
