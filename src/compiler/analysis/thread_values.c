#include "compiler/analysis/thread_values.h"

#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"

static Node *get_special_value(const ThreadValues *values, int special, unsigned thread) {
    Builder b = values->builder;
    if (special == SPECIAL_LANE) return build_constant(&b, SCALAR_I32, thread % LANE_COUNT);
    if (special / 3 * 3 == SPECIAL_BLOCK_SIZE) return build_constant(&b, SCALAR_I32, values->block_shape[special % 3]);
    if (special >= SPECIAL_BLOCK_INDEX) return NULL;
    for (int axis = 0; axis < special; axis++) thread /= values->block_shape[axis];
    return build_constant(&b, SCALAR_I32, thread % values->block_shape[special]);
}

Node *get_thread_value(const ThreadValues *values, Node *node, int thread) {
    if (node_is_constant(node)) return node;
    if (node->op == OP_SPECIAL) return get_special_value(values, node->index, (unsigned)thread);
    return node->block && values->values[node->id] ? values->values[node->id][thread] : NULL;
}

Node *get_common_value(const ThreadValues *values, Node *node, int first_thread, int count) {
    Node *common = NULL;
    for (int thread = first_thread; thread < first_thread + count && thread < values->thread_count; thread++) {
        Node *value = get_thread_value(values, node, thread);
        if (value && common && value != common) return NULL;
        if (value) common = value;
    }
    return common;
}

bool get_thread_offset(const ThreadValues *values, const Node *address, int thread, int64_t *out_offset) {
    uint64_t offset = 0;
    for (; address->op == OP_OFFSET; address = address->args[0]) {
        const Node *index = get_thread_value(values, address->args[1], thread),
                   *stride = get_thread_value(values, address->args[2], thread);
        if (!index || !stride) return false;
        offset += index->bits * stride->bits;
    }
    *out_offset = (int64_t)offset;
    return true;
}

bool passes_in_every_thread(const ThreadValues *values, const Node *check) {
    for (int thread = 0; thread < values->thread_count; thread++) {
        if (!may_thread_run(values, check->block, thread)) continue;
        const Node *value = get_thread_value(values, check->args[0], thread);
        if (!value || (check->op == OP_CHECK && value->bits)) return false;
        if (check->op == OP_CHECK) continue;
        const Node *extent = get_thread_value(values, check->args[1], thread);
        if (!extent || !interval_contains((Interval){0, get_integer_value(extent) - 1}, get_integer_value(value)))
            return false;
    }
    return true;
}

static Node *evaluate_in_thread(ThreadValues *values, const Node *node, int thread) {
    if (node->op == OP_BOUNDS) return get_thread_value(values, node->args[0], thread);
    Node *operands[3] = {NULL};
    for (int i = 0; i < node->arg_count; i++)
        if (!(operands[i] = get_thread_value(values, node->args[i], thread))) return NULL;
    return fold_operation(&values->builder, node->op, node->type, node->arg_count, operands);
}

static Node **evaluate_node(ThreadValues *values, const Node *node) {
    if (!scalar_is_integral(node->type)) return NULL;
    if (node->op == OP_BOUNDS ? !passes_in_every_thread(values, node) : !is_arithmetic(node)) return NULL;
    Node **results = NULL;
    for (int thread = 0; thread < values->thread_count; thread++) {
        if (!may_thread_run(values, node->block, thread)) continue;
        Node *value = evaluate_in_thread(values, node, thread);
        if (!value) return NULL;
        if (!results) results = NEW_ARRAY(values->builder.arena, Node *, values->thread_count);
        results[thread] = value;
    }
    return results;
}

static bool may_take_edge(const ThreadValues *values, const Block *from, const Block *to, int thread) {
    if (!may_thread_run(values, from, thread)) return false;
    const Node *condition = from->successors[1] ? get_thread_value(values, from->last->args[0], thread) : NULL;
    return !condition || from->successors[!condition->bits] == to;
}

static bool may_reach_block(const ThreadValues *values, const Block *block, int thread) {
    EACH (predecessor, block->predecessors) {
        if (block_dominates(block, predecessor)) continue;
        bool is_irreducible = predecessor->id > block->id;
        if (is_irreducible ? may_thread_run(values, block->immediate_dominator, thread)
                           : may_take_edge(values, predecessor, block, thread))
            return true;
    }
    return !block->id;
}

ThreadValues *analyse_thread_values(PassContext *p, Function *function, const unsigned block_shape[3]) {
    ThreadValues *values = NEW(p->arena, ThreadValues);
    *values = (ThreadValues){{p->arena, p->module, function},
                             {block_shape[0], block_shape[1], block_shape[2]},
                             (int)(block_shape[0] * block_shape[1] * block_shape[2]),
                             NEW_ARRAY(p->arena, ThreadSet, function->blocks.count),
                             NEW_ARRAY(p->arena, Node **, function->node_count)};
    EACH (block, function->blocks) {
        for (int thread = 0; thread < values->thread_count; thread++)
            values->active[block->id].warps[thread / LANE_COUNT] |= (uint32_t)may_reach_block(values, block, thread)
                                                                    << thread % LANE_COUNT;
        EACH_NODE (node, block) values->values[node->id] = evaluate_node(values, node);
    }
    return values;
}
