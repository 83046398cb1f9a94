#include "compiler/targets/gpu/coalesce.h"

#include "compiler/analysis/lockstep.h"
#include "compiler/analysis/loops.h"
#include "compiler/analysis/polling.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/thread_indices.h"
#include "compiler/transforms/gvn.h"

#include <stdlib.h>

enum { LARGE_STRIDE = 1 << 16, BANK_WIDTH = 4 };

typedef struct ThreadStrides { /* For each axis, the change in a value when the thread index increases by 1. */
    int along[3];
} ThreadStrides;

typedef struct CoalescingAnalysis {
    ThreadStrides *strides; /* By id. */
    bool is_axis_used[3];
    int64_t costs[3]; /* The cost of the memory accesses, if warps were filled along each axis. */
} CoalescingAnalysis;

static int get_stride(const CoalescingAnalysis *s, const Node *node, int axis) {
    return node_is_interned(node) ? is_special(node, SPECIAL_THREAD_INDEX + axis) : s->strides[node->id].along[axis];
}

static int64_t get_product_stride(const CoalescingAnalysis *s, const Node *x, const Node *y, int axis) {
    int stride = get_stride(s, x, axis);
    if (!stride && !get_stride(s, y, axis)) return 0;
    bool has_small_factor =
        node_is_constant(y) && get_integer_value(y) > -LARGE_STRIDE && get_integer_value(y) < LARGE_STRIDE;
    return has_small_factor ? stride * llabs((int64_t)y->bits) : LARGE_STRIDE;
}

/* Other operations are assumed to have the largest stride of their operands. */
static int estimate_stride(const CoalescingAnalysis *s, const Node *node, int axis) {
    int64_t stride = 0;
    for (int i = 0; i < node->arg_count; i++) stride = int128_max(stride, get_stride(s, node->args[i], axis));
    if (node->op == OP_OFFSET)
        stride = get_stride(s, node->args[0], axis) + get_product_stride(s, node->args[1], node->args[2], axis);
    else if (node->op == OP_MUL && scalar_is_integer(node->type))
        stride = get_product_stride(s, node->args[0], node->args[1], axis);
    else if (get_node_effects(node) & READS && stride)
        stride = LARGE_STRIDE;
    return (int)int128_min(stride, LARGE_STRIDE);
}

/* The number of cache lines that a warp touches, or of lanes that share a bank. */
static int get_access_cost(const Node *base, int stride) {
    int words = stride / BANK_WIDTH;
    if (words == 0) return 1;
    return (int)int128_min(is_shared_base(base) ? words & -words : words, WARP_SIZE);
}

static void add_costs(CoalescingAnalysis *s, const Node *access, int loop_depth) {
    const Node *base = get_base_address(access->args[0]);
    if (base->op == OP_LOCAL) return;
    for (int axis = 0; axis < 3; axis++)
        s->costs[axis] += (int64_t)get_access_cost(base, get_stride(s, access->args[0], axis))
                          << 3 * int128_min(loop_depth, 8);
}

/* A kernel can observe lanes through a warp operation, and the order of threads through a print. */
static bool may_observe_lane(const Node *node) {
    for (int i = 0; i < node->arg_count; i++)
        if (is_special(node->args[i], SPECIAL_LANE)) return true;
    Effects effects = get_node_effects(node);
    return node->op == OP_CALL ||
           (node->op == OP_INTRINSIC && effects & (OBSERVABLE | SYNC_WARP) && !(effects & (SYNC_BLOCK | SYNC_GRID)));
}

/* Returns false if threads must not be remapped. */
static bool analyse_node(CoalescingAnalysis *s, const Node *node, int loop_depth) {
    if (may_observe_lane(node)) return false;
    if (is_access(node)) add_costs(s, node, loop_depth);
    for (int i = 0; i < node->arg_count; i++) {
        const Node *arg = node->args[i];
        if (arg->op == OP_SPECIAL && arg->index < SPECIAL_BLOCK_INDEX) s->is_axis_used[arg->index] = true;
    }
    for (int axis = 0; axis < 3; axis++) s->strides[node->id].along[axis] = estimate_stride(s, node, axis);
    return true;
}

/* The value of `geometry_operand` if it is assumed constant. Otherwise requests a variant, and returns 0. */
static uint64_t get_constant_size(PassContext *p, int geometry_operand) {
    int operand = p->assumptions->component_count + geometry_operand;
    if (assumption_is_constant(p->assumptions->ranges[operand])) return (uint64_t)p->assumptions->ranges[operand].low;
    if (!p->assumptions->is_variant) p->assumptions->profile_limits[operand] = INT64_MAX;
    return 0;
}

static Node *build_unsigned_special(Builder *b, int special) {
    return build_convert(b, SCALAR_U32, get_special_register(b, special));
}

static Node *build_block_size(PassContext *p, Builder *b, int axis) {
    uint64_t size = get_constant_size(p, OPERAND_BLOCK_SIZE + axis);
    return size ? build_constant(b, SCALAR_U32, size) : build_unsigned_special(b, SPECIAL_BLOCK_SIZE + axis);
}

static uint64_t get_constant_grid_size(PassContext *p, int axis) {
    uint64_t block = get_constant_size(p, OPERAND_BLOCK_SIZE + axis),
             threads = get_constant_size(p, OPERAND_THREAD_COUNT + axis);
    return block ? threads / block : 0;
}

/* `order` lists the first `count` axes, from the fastest to the slowest. */
static void remap_thread_indices(PassContext *p, Builder *b, const int *order, int count, Node **indices) {
    Node *linear_index = build_constant(b, SCALAR_U32, 0);
    for (int axis = count - 1; axis >= 0; axis--)
        linear_index = build_binary(b, OP_ADD, build_binary(b, OP_MUL, linear_index, build_block_size(p, b, axis)),
                                    build_unsigned_special(b, SPECIAL_THREAD_INDEX + axis));
    for (int i = 0; i < count; i++) {
        Node *size = build_block_size(p, b, order[i]);
        indices[order[i]] = i + 1 < count ? build_binary(b, OP_REM, linear_index, size) : linear_index;
        linear_index = build_binary(b, OP_DIV, linear_index, size);
    }
}

/* Blocks are also scheduled along x, and concurrent ones should access adjacent memory. The gain is less than the
 * cost of a run-time division, so only a variant, which knows the grid size, does this. */
static void remap_block_indices(PassContext *p, Builder *b, int fastest, Node **indices) {
    uint64_t width = get_constant_grid_size(p, 0), height = get_constant_grid_size(p, fastest);
    if (!width || !height || width * height > UINT32_MAX) return;
    Node *row = build_binary(b, OP_MUL, build_unsigned_special(b, SPECIAL_BLOCK_INDEX + fastest),
                             build_constant(b, SCALAR_U32, width));
    Node *linear_index = build_binary(b, OP_ADD, row, build_unsigned_special(b, SPECIAL_BLOCK_INDEX));
    indices[0] = build_binary(b, OP_DIV, linear_index, build_constant(b, SCALAR_U32, height));
    indices[fastest] = build_binary(b, OP_REM, linear_index, build_constant(b, SCALAR_U32, height));
}

static void remap_indices(PassContext *p, Function *entry, const int *order, int count) {
    Builder b = create_builder_before(p, entry, entry->blocks.items[0]->first);
    Node *first_original = b.before, *indices[SPECIAL_BLOCK_SIZE] = {0};
    b.flags = NODE_WELL_DEFINED;
    remap_thread_indices(p, &b, order, count, indices + SPECIAL_THREAD_INDEX);
    /* A block that spins on an earlier block relies on the original order. */
    if (!may_poll_memory(p)) remap_block_indices(p, &b, order[0], indices + SPECIAL_BLOCK_INDEX);
    for (int i = 0; i < COUNT_OF(indices); i++)
        if (indices[i]) indices[i] = build_convert(&b, SCALAR_I32, indices[i]);
    attach_thread_indices(p, entry);
    EACH (block, entry->blocks)
        for (Node *node = block_index ? block->first : first_original; node; node = node->next)
            for (Node **arg = node->args; arg < node->args + node->arg_count; arg++)
                if ((*arg)->op == OP_SPECIAL && (*arg)->index < COUNT_OF(indices) && indices[(*arg)->index])
                    *arg = indices[(*arg)->index];
    simplify_function(p, entry);
}

void remap_threads(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    if (has_own_geometry(p->specialisation)) return;
    CoalescingAnalysis s = {NEW_ARRAY(p->arena, ThreadStrides, entry->node_count)};
    Loop **loops = find_loops(p->arena, entry);
    EACH (block, entry->blocks)
        EACH_NODE (node, block)
            if (!analyse_node(&s, node, loops[block->id] ? loops[block->id]->depth : 0)) return;

    int count = s.is_axis_used[2] ? 3 : 2, order[3] = {0, 1, 2};
    for (int axis = 0; axis < 3; axis++)
        if (!s.is_axis_used[axis]) s.costs[axis] = INT64_MAX / 4;
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && s.costs[order[j]] < s.costs[order[j - 1]]; j--) {
            int swapped = order[j];
            order[j] = order[j - 1];
            order[j - 1] = swapped;
        }
    if (s.is_axis_used[0] && 3 * s.costs[order[0]] < 2 * s.costs[0] && !may_rely_on_lockstep(p->arena, entry))
        remap_indices(p, entry, order, count);
}
