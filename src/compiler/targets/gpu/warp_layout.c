#include "compiler/targets/gpu/warp_layout.h"

#include "compiler/analysis/divergence.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/shared_arrays.h"

enum {
    MAX_SHARED_SIZE_PER_WARP = 8448, /* Fits a padded tile of 32 by 33 float64 elements. */
    MAX_PROMOTED_WORDS = 64,         /* For each lane. */
    MAX_WARPS_PER_BLOCK = 8,
    MIN_BLOCK_COUNT_FOR_MAX_WARPS = 16384, /* With fewer, smaller hardware blocks balance the load better. */
};

static const char *find_obstacle(PassContext *p, const ThreadValues *values) {
    if (values->thread_count % LANE_COUNT) return "has a block size that is not a multiple of 32";
    EACH (block, get_entry_function(p->module)->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_LOCAL) return "has a local array";
            if (get_node_effects(node) & SYNC_BLOCK && node->type != SCALAR_VOID) return "has a barrier with a result";
        }
    return find_divergent_synchronisation(p, values, SYNC_WARP) ? "has a warp operation that only some lanes may reach"
                                                                : NULL;
}

/* Returns false if the warps' shared memory would be too large. */
static bool plan_shared_arrays(PassContext *p, const ThreadValues *values, const BarrierPhases *phases,
                               WarpLayout *layout) {
    SharedBases bases = list_shared_bases(p);
    int word_count = 0;
    int64_t total_size = 0, dynamic_size = bases.count ? assume_dynamic_shared_limit(p, MAX_SHARED_SIZE_PER_WARP) : 0;
    if (dynamic_size < 0) return false;
    EACH (base, bases) {
        SharedArray array = {base, phases ? plan_promotion(p, phases, values, base) : NULL};
        if (array.promoted) word_count += array.promoted->variable_count * get_scalar_size(array.promoted->type) / 4;
        if (word_count > MAX_PROMOTED_WORDS) array.promoted = NULL;
        if (base->op == OP_SHARED && base->data->alignment > MAX_ACCESS_SIZE) return false;
        if (!array.promoted)
            array.size = align_up(base->op == OP_SHARED ? base->data->size : (size_t)dynamic_size, MAX_ACCESS_SIZE);
        total_size += (int64_t)array.size;
        PUSH(p->arena, layout->arrays, array);
    }
    bool has_max_warps = total_size * MAX_WARPS_PER_BLOCK + dynamic_size <= KL_MAX_STATIC_SHARED_SIZE &&
                         multiply_extents(layout->logical.grid) >= MIN_BLOCK_COUNT_FOR_MAX_WARPS;
    layout->warps_per_block = has_max_warps ? MAX_WARPS_PER_BLOCK : MAX_WARPS_PER_BLOCK / 2;
    return total_size <= MAX_SHARED_SIZE_PER_WARP;
}

const char *plan_warp_layout(PassContext *p, const LaunchGeometry *geometry, const ThreadValues *values,
                             const BarrierPhases *phases, int min_block_count, WarpLayout *out_layout) {
    int64_t block_count = multiply_extents(geometry->grid);
    if (block_count < min_block_count && !p->given->is_forced) return "has too few blocks";
    if (block_count > INT32_MAX / 2) return "has too many blocks";
    const char *obstacle = find_obstacle(p, values);
    if (obstacle) return obstacle;
    *out_layout = (WarpLayout){*geometry};
    return plan_shared_arrays(p, values, phases, out_layout) ? NULL : "has too much shared memory";
}

Builder begin_warp_kernel(PassContext *p, WarpLayout *layout) {
    Builder b = prepend_entry_block(p);
    int warp_count = layout->warps_per_block, promoted_count = 0;
    Node *warp = get_special_register(&b, SPECIAL_THREAD_INDEX + 1);
    Node *rank = build_multiply_add(&b, get_special_register(&b, SPECIAL_BLOCK_INDEX), warp_count, warp);
    int64_t block_count = multiply_extents(layout->logical.grid);
    if (block_count % warp_count) {
        IfBlocks blocks = build_if(&b, build_binary(&b, OP_LE, build_i32(&b, block_count), rank));
        build_node(&b, OP_RETURN, SCALAR_VOID, 0, NULL);
        b.block = blocks.otherwise;
    }
    set_logical_indices(&b, &layout->indices, SPECIAL_BLOCK_INDEX, rank, layout->logical.grid);
    for (SharedArray *array = layout->arrays.items; array < layout->arrays.items + layout->arrays.count; array++) {
        if (array->promoted) {
            declare_promoted_array(&b, array->promoted);
            promoted_count++;
            continue;
        }
        const char *name = array->base->op == OP_SHARED ? array->base->data->name : NULL;
        array->warp_base = build_offset(&b, create_shared_array(p, name, array->size * (size_t)warp_count),
                                        build_convert(&b, SCALAR_I64, warp), build_int(&b, (int64_t)array->size));
    }
    unsigned grid_size = (unsigned)((block_count + warp_count - 1) / warp_count);
    set_hardware_geometry(p, (LaunchGeometry){{grid_size, 1, 1}, {LANE_COUNT, (unsigned)warp_count, 1}},
                          arena_format(p->arena,
                                       "each block runs on one warp, with %d of %d shared arrays in registers",
                                       promoted_count, layout->arrays.count));
    return b;
}

const SharedArray *find_shared_array(const WarpLayout *layout, const Node *base) {
    EACH (array, layout->arrays)
        if (array.base == base) return &layout->arrays.items[array_index];
    return NULL;
}

void relocate_shared_operands(const WarpLayout *layout, Node *node) {
    for (int i = 0; i < node->arg_count; i++) {
        const SharedArray *array = find_shared_array(layout, node->args[i]);
        if (array && !array->promoted) node->args[i] = array->warp_base;
    }
}
