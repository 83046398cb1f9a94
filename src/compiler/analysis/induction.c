/* Bounds how far a loop changes the integers that it carries.
 *
 * Intervals cannot bound a counter that no condition tests, such as `found += 1`. But another induction variable
 * usually bounds the trip count, and then this one drifts by at most that many steps. */
#include "compiler/analysis/ranges.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"

typedef struct PhiOffset { /* A node's value minus that of a loop phi. */
    Interval distance;
    bool is_known;
    bool is_exact; /* If false, `distance` holds only modulo the size of the type. */
} PhiOffset;

enum { MAX_VISITED_NODES = 48 };

static PhiOffset join_offsets(PhiOffset a, PhiOffset b) {
    return (PhiOffset){interval_union(a.distance, b.distance), a.is_known && b.is_known, a.is_exact && b.is_exact};
}

static PhiOffset get_offset(const Ranges *r, const Node *phi, const Node *node, int *budget);

static PhiOffset get_sum_offset(const Ranges *r, const Node *phi, const Node *node, int *budget) {
    const NodeRange *range = &r->nodes[node->id];
    for (int side = 0; side < (node->op == OP_SUB ? 1 : 2); side++) {
        PhiOffset offset = get_offset(r, phi, node->args[side], budget);
        if (!offset.is_known) continue;
        offset.distance = interval_apply(node->op, node->type, offset.distance, range->operands[!side]);
        offset.is_exact &= range->is_exact;
        offset.is_known = range->is_exact || node->op != OP_STEP;
        return offset;
    }
    return (PhiOffset){0};
}

/* `node` merges branches, or heads an inner loop that has been analysed already. */
static PhiOffset get_phi_offset(const Ranges *r, const Node *phi, const Node *node, int *budget) {
    PhiOffset offset = {{1, 0}, true, true};
    EACH (predecessor, node->block->predecessors)
        if (offset.is_known && predecessor->id < node->block->id && r->is_reachable[predecessor->id])
            offset = join_offsets(offset, get_offset(r, phi, node->args[predecessor_index], budget));
    if (!is_loop_header(node->block)) return offset;
    const PhiRange *inner = r->phis[node->id];
    return (PhiOffset){interval_apply(OP_ADD, node->type, offset.distance, inner->drift),
                       offset.is_known && inner->is_bounded, false};
}

static PhiOffset get_offset(const Ranges *r, const Node *phi, const Node *node, int *budget) {
    if (node == phi) return (PhiOffset){{0, 0}, true, true};
    if (!node->block || node->block->id < phi->block->id || --*budget < 0) return (PhiOffset){0};
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_STEP: return get_sum_offset(r, phi, node, budget);
    case OP_SELECT:
        return join_offsets(get_offset(r, phi, node->args[1], budget), get_offset(r, phi, node->args[2], budget));
    case OP_PHI: return node->block == phi->block ? (PhiOffset){0} : get_phi_offset(r, phi, node, budget);
    default: return (PhiOffset){0};
    }
}

static PhiOffset get_step(const Ranges *r, const Node *phi) {
    PhiOffset offset = {{1, 0}, true, true};
    int budget = MAX_VISITED_NODES;
    EACH (predecessor, phi->block->predecessors)
        if (predecessor->id >= phi->block->id && r->is_reachable[predecessor->id])
            offset = join_offsets(offset, get_offset(r, phi, phi->args[predecessor_index], &budget));
    offset.is_known &= !interval_is_empty(offset.distance) && interval_fits(offset.distance, SCALAR_I64);
    return offset;
}

typedef struct PhiScaling {
    int direction; /* 1 for `phi *= factor` and -1 for `phi //= factor`. Otherwise 0. */
    Interval factor;
    bool is_positive; /* It is positive whenever it is scaled, and that is exact. */
    bool is_monotonic;
} PhiScaling;

static PhiScaling get_scaling(const Ranges *r, const Node *phi) {
    const Node *next = NULL;
    EACH (predecessor, phi->block->predecessors) {
        if (predecessor->id < phi->block->id) continue;
        if (!r->is_reachable[predecessor->id] || (next && next != phi->args[predecessor_index])) return (PhiScaling){0};
        next = phi->args[predecessor_index];
    }
    if (!next || next->arg_count != 2 || next->args[0] != phi || !is_arithmetic(next)) return (PhiScaling){0};
    const Interval *operands = r->nodes[next->id].operands;
    Interval factor = operands[1];
    bool is_shift = next->op == OP_SHL || next->op == OP_SHR;
    if (factor.low < 1 || factor.high > (is_shift ? 7 : INT32_MAX)) return (PhiScaling){0};
    if (is_shift) factor = (Interval){1 << factor.low, 1 << factor.high};
    int direction = next->op == OP_MUL || next->op == OP_SHL         ? 1
                    : next->op == OP_FLOOR_DIV || next->op == OP_SHR ? -1
                                                                     : 0;
    bool is_exact = r->nodes[next->id].is_exact && operands[0].low >= 0;
    return (PhiScaling){direction, factor, is_exact && operands[0].low >= 1, is_exact};
}

/* A positive value can be halved or doubled only so often within its range. -1 if that gives no bound. */
static Int128 bound_trip_count_by_scaling(PhiScaling scaling, Interval values) {
    if (!scaling.direction || !scaling.is_positive || scaling.factor.low < 2) return -1;
    Int128 count = 0;
    for (Int128 value = values.high; value > 0; value /= scaling.factor.low) count++;
    return count;
}

/* A phi that is multiplied in each iteration grows by at most the power of its factor. */
static void bound_by_scaling(PhiRange *phi_range, PhiScaling scaling, Int128 max_trip_count) {
    if (scaling.direction != 1 || max_trip_count < 0 || max_trip_count > 64 || phi_range->entry_range.low < 0) return;
    Int128 value = phi_range->entry_range.high;
    for (int i = 0; i < max_trip_count && value <= INT64_MAX; i++) value *= scaling.factor.high;
    phi_range->drift = (Interval){0, value - phi_range->entry_range.high};
    phi_range->is_bounded = value <= INT64_MAX;
}

static void analyse_induction(Ranges *r, const Block *header) {
    Int128 max_trip_count = -1; /* Unknown. */
    for (Node *phi = header->first; phi->op == OP_PHI; phi = phi->next) {
        PhiRange *phi_range = r->phis[phi->id];
        if (!phi_range) continue;
        PhiOffset offset = get_step(r, phi);
        Interval all = interval_union(phi_range->entry_range, phi_range->back_edge_range);
        bool is_exact =
            offset.is_known &&
            (offset.is_exact || interval_fits(interval_apply(OP_ADD, phi->type, all, offset.distance), phi->type));
        PhiScaling scaling = get_scaling(r, phi);
        phi_range->direction = !is_exact                   ? scaling.direction * scaling.is_monotonic
                               : offset.distance.low >= 0  ? 1
                               : offset.distance.high <= 0 ? -1
                                                           : 0;
        phi_range->is_bounded = offset.is_known;
        phi_range->drift = offset.distance;
        Int128 min_step = int128_max(offset.distance.low, -offset.distance.high);
        Int128 trip_count =
            is_exact && min_step > 0 ? (all.high - all.low) / min_step : bound_trip_count_by_scaling(scaling, all);
        if (trip_count < 0) continue;
        max_trip_count = max_trip_count < 0 ? trip_count : int128_min(max_trip_count, trip_count);
    }
    r->max_trip_counts[header->id] = max_trip_count;
    for (Node *phi = header->first; phi->op == OP_PHI; phi = phi->next) {
        PhiRange *phi_range = r->phis[phi->id];
        if (!phi_range) continue;
        if (phi_range->is_bounded)
            phi_range->drift = interval_apply(OP_MUL, phi->type, phi_range->drift, (Interval){0, max_trip_count});
        phi_range->is_bounded &= max_trip_count >= 0 && interval_fits(phi_range->drift, SCALAR_I64);
        if (!phi_range->is_bounded) bound_by_scaling(phi_range, get_scaling(r, phi), max_trip_count);
        phi_range->assumed_range = phi_range->back_edge_range;
    }
}

void analyse_inductions(Ranges *r) {
    for (int i = r->function->blocks.count - 1; i > 0; i--)
        if (r->is_reachable[i] && is_loop_header(r->function->blocks.items[i]))
            analyse_induction(r, r->function->blocks.items[i]);
}
