#include "compiler/analysis/extent_ranges.h"

#include "compiler/analysis/ranges.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"

static Interval broadcast_intervals(Interval x, Interval y) {
    Interval result = interval_intersect(x, y);
    if (interval_contains(x, 1)) result = interval_union(result, y);
    return interval_contains(y, 1) ? interval_union(result, x) : result;
}

static Interval evaluate_node(const Interval *ranges, const Node *node) {
    Interval limits = get_type_range(node->type), operands[3] = {EMPTY_INTERVAL, EMPTY_INTERVAL, EMPTY_INTERVAL};
    if (node->op == OP_PHI) {
        for (int i = 0; i < node->arg_count; i++)
            operands[0] = interval_union(operands[0], get_extent_range(ranges, node->args[i]));
        return operands[0];
    }
    bool is_broadcast = is_intrinsic(node, INTRINSIC_BROADCAST_EXTENT);
    if (!is_broadcast && !is_arithmetic(node)) return limits;
    for (int i = 0; i < node->arg_count; i++) {
        if (!scalar_is_integral(node->args[i]->type)) return limits;
        operands[i] = get_extent_range(ranges, node->args[i]);
        if (interval_is_empty(operands[i])) return EMPTY_INTERVAL;
    }
    if (is_broadcast) return broadcast_intervals(operands[0], operands[1]);
    if (node->op == OP_SELECT)
        return interval_is_single(operands[0]) ? operands[operands[0].low ? 1 : 2]
                                               : interval_union(operands[1], operands[2]);
    Interval result =
        node->op == OP_CONVERT ? operands[0] : interval_apply(node->op, node->args[0]->type, operands[0], operands[1]);
    return interval_is_subset(result, limits) ? result : limits;
}

Interval *compute_extent_ranges(Arena *arena, const Function *function, const Interval *parameters) {
    enum { MAX_CHANGE_COUNT = 3 }; /* After that many changes, a loop's phi gets the range of its type. */
    Interval *ranges = NEW_ARRAY(arena, Interval, function->node_count);
    int *change_counts = NEW_ARRAY(arena, int, function->node_count);
    for (int id = 0; id < function->node_count; id++)
        ranges[id] = id < function->parameters.count ? parameters[id] : EMPTY_INTERVAL;
    for (bool changed = true; changed;) {
        changed = false;
        EACH (block, function->blocks)
            EACH_NODE (node, block) {
                Interval range = scalar_is_integral(node->type) ? evaluate_node(ranges, node) : EMPTY_INTERVAL;
                if (interval_is_empty(range) || interval_is_subset(range, ranges[node->id])) continue;
                bool is_diverging =
                    node->op == OP_PHI && is_loop_header(block) && ++change_counts[node->id] >= MAX_CHANGE_COUNT;
                ranges[node->id] = is_diverging ? get_type_range(node->type) : interval_union(ranges[node->id], range);
                changed = true;
            }
    }
    return ranges;
}
