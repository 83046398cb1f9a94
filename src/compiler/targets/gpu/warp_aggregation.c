#include "compiler/targets/gpu/warp_aggregation.h"

#include "compiler/analysis/thread_values.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/accumulators.h"
#include "compiler/targets/gpu/logical_blocks.h"

/* ---- Estimating addresses ---- */

/* A plausible value of each node in one thread of the middle block, in the first iteration of each loop. */
typedef struct ThreadSample {
    Builder b;
    LogicalIndices indices;
    int lane;
    Node **values;              /* By node id. An address is an i64. */
    struct ThreadSample *first; /* That of lane 0, or NULL in that lane. */
} ThreadSample;

static Node *get_sample(ThreadSample *sample, Node *node) {
    if (node->block) return sample->values[node->id];
    if (node_is_constant(node) && node->type != SCALAR_PTR) return node;
    if (node->op == OP_SPECIAL && node->index < SPECIAL_LANE) return sample->indices.specials[node->index];
    uint64_t value = is_special(node, SPECIAL_LANE) ? (uint64_t)sample->lane : 1;
    return build_constant(&sample->b, node->type == SCALAR_PTR ? SCALAR_I64 : node->type, value);
}

/* NULL if the node probably differs between lanes. */
static Node *estimate_value(ThreadSample *sample, const Node *node) {
    if (node->op == OP_PHI) {
        EACH (predecessor, node->block->predecessors)
            if (predecessor->id < node->block->id) return get_sample(sample, node->args[predecessor_index]);
    }
    if (node->op == OP_BOUNDS) return get_sample(sample, node->args[0]);
    if (!is_arithmetic(node) && node->op != OP_LOAD) return NULL;
    Node *operands[3] = {NULL};
    for (int i = 0; i < node->arg_count; i++)
        if (!(operands[i] = get_sample(sample, node->args[i]))) return NULL;
    if (node->op == OP_OFFSET) {
        uint64_t bytes = operands[1]->bits * operands[2]->bits;
        return build_int(&sample->b, (int64_t)(operands[0]->bits + bytes));
    }
    if (!scalar_is_integral(node->type)) return NULL;
    if (node->op == OP_LOAD) {
        bool is_shared_by_lanes = !sample->first || get_sample(sample->first, node->args[0]) == operands[0];
        return is_shared_by_lanes ? build_constant(&sample->b, node->type, 1) : NULL;
    }
    return fold_operation(&sample->b, node->op, node->type, node->arg_count, operands);
}

static ThreadSample sample_thread(PassContext *p, const LaunchGeometry *geometry, int lane, ThreadSample *first) {
    Function *entry = get_entry_function(p->module);
    ThreadSample sample = {
        {p->arena, p->module, entry}, .lane = lane, NEW_ARRAY(p->arena, Node *, entry->node_count), first};
    Builder *b = &sample.b;
    set_logical_indices(b, &sample.indices, SPECIAL_THREAD_INDEX, build_i32(b, lane), geometry->block);
    set_logical_indices(b, &sample.indices, SPECIAL_BLOCK_INDEX, build_i32(b, multiply_extents(geometry->grid) / 2),
                        geometry->grid);
    EACH (block, entry->blocks)
        EACH_NODE (node, block) sample.values[node->id] = estimate_value(&sample, node);
    return sample;
}

/* A GPU already adds a constant to shared memory once for all the lanes that have the same address. */
static bool is_candidate(const bool *is_used, const Node *node) {
    if (!is_unused_update(is_used, node)) return false;
    const Node *base = get_base_address(node->args[0]);
    bool is_counter =
        scalar_is_integer(node->type) && get_scalar_size(node->type) == 4 && node_is_constant(node->args[1]);
    return !base->block && !(is_shared_base(base) && is_counter);
}

static Node *build_byte_offset(Builder *b, const Node *address) {
    Node *offset = build_int(b, 0);
    for (; address->op == OP_OFFSET; address = address->args[0])
        offset = build_binary(b, OP_ADD, offset, build_binary(b, OP_MUL, address->args[1], address->args[2]));
    return offset;
}

AggregatedAtomics find_warp_uniform_atomics(PassContext *p, const LaunchGeometry *geometry) {
    enum { MAX_ATOMICS = 32 };
    Function *entry = get_entry_function(p->module);
    AggregatedAtomics sites = {0};
    if (multiply_extents(geometry->block) < LANE_COUNT) return sites;
    ThreadSample first = sample_thread(p, geometry, 0, NULL), second = sample_thread(p, geometry, 1, &first),
                 last = sample_thread(p, geometry, LANE_COUNT - 1, &first);
    const bool *is_used = find_used_nodes(p->arena, entry);
    EACH (block, entry->blocks)
        EACH_NODE (node, block) {
            if (sites.count == MAX_ATOMICS || !is_candidate(is_used, node)) continue;
            const Node *address = get_sample(&first, node->args[0]);
            if (!address || address != get_sample(&second, node->args[0]) ||
                address != get_sample(&last, node->args[0]))
                continue;
            Builder b = create_builder_before(p, entry, node);
            PUSH(p->arena, sites, ((AggregatedAtomic){node, build_byte_offset(&b, node->args[0])}));
        }
    function_number(entry);
    return sites;
}

/* ---- Rewriting ---- */

void aggregate_in_warp(PassContext *p, AggregatedAtomic site) {
    Function *entry = get_entry_function(p->module);
    Node *atomic = site.atomic;
    Builder b = create_builder_before(p, entry, atomic);
    Block *tail = split_block_after(p->arena, entry, atomic);
    node_remove(atomic);
    b.before = NULL;
    b.flags = 0;
    Node *all_lanes = build_constant(&b, SCALAR_U32, UINT32_MAX), *zero = build_i32(&b, 0);
    Node *active_lanes = build_intrinsic(&b, INTRINSIC_ACTIVE_MASK, SCALAR_U32, 0, NULL);
    IfBlocks blocks = build_if(&b, build_binary(&b, OP_EQ, active_lanes, all_lanes));
    Node *is_same = build_binary(&b, OP_EQ, site.offset, build_warp_shuffle(&b, INTRINSIC_SHUFFLE, site.offset, zero));
    Node *vote =
        build_intrinsic(&b, INTRINSIC_VOTE_ALL, SCALAR_U32, NODES(all_lanes, build_convert(&b, SCALAR_U32, is_same)));
    Node *are_all_same = build_convert(&b, SCALAR_BOOL, vote);
    build_end_if(&b, &blocks);

    blocks = build_if(&b, build_if_result(&b, are_all_same, build_bool(&b, false)));
    build_warp_barrier(&b);
    Node *copy = node_copy(p->arena, atomic);
    copy->args[1] = build_warp_reduction(&b, get_update(atomic), atomic->args[1]);
    IfBlocks first_lane = build_if(&b, build_binary(&b, OP_EQ, get_special_register(&b, SPECIAL_LANE), zero));
    node_insert(b.block, NULL, copy);
    build_end_if(&b, &first_lane);
    build_warp_barrier(&b);
    build_else(&b, &blocks);
    node_insert(b.block, NULL, atomic);
    build_end_if(&b, &blocks);
    build_jump(&b, tail);
}
