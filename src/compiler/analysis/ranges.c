/* The fixed-point iteration of range analysis.
 *
 * Each loop phi starts with the range of its initial value, and is widened to a few thresholds until a sweep changes
 * nothing. The intervals are then sound, and further sweeps narrow them. The last sweep also uses constraints. */
#include "compiler/analysis/ranges.h"

#include "compiler/analysis/constraints.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"

enum { SPECIAL_COUNT = SPECIAL_DYNAMIC_SHARED_SIZE + 1, MAX_WIDENING_SWEEPS = 24, MAX_CONDITION_DEPTH = 6 };

/* ---- Conditions ---- */

static void restrict_range(Ranges *r, Node *node, Interval bounds) {
    if (node_is_constant(node)) return;
    int slot = get_slot(r, node);
    Interval narrower = interval_intersect(r->current[slot], bounds);
    if (interval_is_empty(narrower) || interval_is_subset(r->current[slot], narrower)) return;
    save_slot(r, slot);
    r->current[slot] = narrower;
    if (node->op == OP_CONVERT && r->nodes[node->id].is_exact) restrict_range(r, node->args[0], narrower);
}

/* smaller + margin <= larger */
static void assume_order(Ranges *r, Node *smaller, Node *larger, int margin) {
    Interval x = get_current_range(r, smaller), y = get_current_range(r, larger);
    restrict_range(r, smaller, (Interval){x.low, y.high - margin});
    restrict_range(r, larger, (Interval){x.low + margin, y.high});
    if (r->is_proving) assume_relation(r, larger, smaller, margin);
}

static void assume_equality(Ranges *r, Node *a, Node *b, bool equal) {
    Interval x = get_current_range(r, a), y = get_current_range(r, b);
    if (equal || x.high <= y.low) assume_order(r, a, b, !equal);
    if (equal || y.high <= x.low) assume_order(r, b, a, !equal);
}

static bool is_condition_known(const Ranges *r, const Node *condition, bool value) {
    return !interval_contains(get_current_range(r, condition), !value);
}

static void assume_condition(Ranges *r, Node *condition, bool value, int depth) {
    restrict_range(r, condition, (Interval){value, value});
    Node **args = condition->args;
    if (depth == 0 || (is_comparison(condition) && !scalar_is_integral(args[0]->type))) return;
    switch (condition->op) {
    case OP_LT:
    case OP_LE: assume_order(r, args[!value], args[value], (condition->op == OP_LT) == value); break;
    case OP_EQ:
    case OP_NE: assume_equality(r, args[0], args[1], (condition->op == OP_EQ) == value); break;
    case OP_NOT: assume_condition(r, args[0], !value, depth - 1); break;
    case OP_AND:
    case OP_OR:
        for (int i = 0; i < 2; i++)
            if ((condition->op == OP_AND) == value || is_condition_known(r, args[!i], !value))
                assume_condition(r, args[i], value, depth - 1);
        break;
    case OP_SELECT:
        if (is_condition_known(r, args[0], true)) assume_condition(r, args[1], value, depth - 1);
        if (is_condition_known(r, args[0], false)) assume_condition(r, args[2], value, depth - 1);
        break;
    default: break;
    }
}

static void assume_edge(Ranges *r, const Block *from, const Block *to) {
    if (from->successors[1]) assume_condition(r, from->last->args[0], to == from->successors[0], MAX_CONDITION_DEPTH);
}

static void roll_back(Ranges *r, int undo_count) {
    while (r->undo_log.count > undo_count) {
        struct UndoEntry entry = r->undo_log.items[--r->undo_log.count];
        r->current[entry.slot] = entry.current;
        r->constraints[entry.slot] = entry.constraints;
    }
}

/* ---- The launch's geometry ---- */

static Interval get_geometry_range(const Ranges *r, int operand, Interval limits) {
    const Assumptions *assumptions = r->p->assumptions;
    if (!assumptions) return limits;
    if (has_own_geometry(r->p->specialisation)) {
        const LaunchGeometry *geometry = &r->p->specialisation->geometry;
        int axis = operand % 3;
        Int128 value = (Int128)geometry->block[axis] * (operand < OPERAND_THREAD_COUNT ? 1 : geometry->grid[axis]);
        return (Interval){value, value};
    }
    ValueAssumption assumption = assumptions->ranges[assumptions->component_count + operand];
    return interval_intersect(limits, (Interval){assumption.low, assumption.high});
}

static void init_special_ranges(Ranges *r) {
    Interval *special = r->current + r->function->node_count;
    for (int axis = 0; axis < 3; axis++) {
        Interval block = get_geometry_range(r, OPERAND_BLOCK_SIZE + axis, (Interval){1, axis == 2 ? 64 : 1024});
        Interval threads = get_geometry_range(r, OPERAND_THREAD_COUNT + axis, (Interval){1, INT64_MAX});
        Int128 blocks = int128_min(axis == 0 ? INT32_MAX : UINT16_MAX, threads.high / block.low);
        special[SPECIAL_BLOCK_SIZE + axis] = block;
        special[SPECIAL_THREAD_INDEX + axis] = (Interval){0, block.high - 1};
        special[SPECIAL_GRID_SIZE + axis] = (Interval){1, blocks};
        special[SPECIAL_BLOCK_INDEX + axis] = (Interval){0, blocks - 1};
    }
    special[SPECIAL_LANE] = (Interval){0, 31};
    special[SPECIAL_DYNAMIC_SHARED_SIZE] = (Interval){0, 1 << 24};
}

/* The special register whose value `node` has, or -1. */
static int get_special_index(const Ranges *r, const Node *node) {
    while (node->op == OP_CONVERT && r->nodes[node->id].is_exact) node = node->args[0];
    return node->op == OP_SPECIAL ? node->index : -1;
}

/* The axis on which `node` multiplies the block size by a special register of `family`, or -1. */
static int find_scaled_axis(const Ranges *r, const Node *node, SpecialRegister family) {
    for (int i = 0; node->op == OP_MUL && i < 2; i++) {
        int axis = get_special_index(r, node->args[i]) - SPECIAL_BLOCK_SIZE;
        if (axis >= 0 && axis < 3 && get_special_index(r, node->args[!i]) == (int)family + axis) return axis;
    }
    return -1;
}

/* cuda.grid() and cuda.gridsize(), and the equivalent expressions, are bounded by the thread count, which is tighter
 * than the product of the bounds of their factors. */
static Interval bound_by_thread_count(const Ranges *r, const Node *node, Interval value) {
    int axis = find_scaled_axis(r, node, SPECIAL_GRID_SIZE), margin = axis < 0;
    if (axis < 0) axis = find_scaled_axis(r, node, SPECIAL_BLOCK_INDEX);
    for (int i = 0; axis < 0 && node->op == OP_ADD && i < 2; i++) {
        axis = find_scaled_axis(r, node->args[i], SPECIAL_BLOCK_INDEX);
        if (axis < 0) continue;
        if (!r->nodes[node->args[i]->id].is_exact ||
            get_special_index(r, node->args[!i]) != SPECIAL_THREAD_INDEX + axis)
            axis = -1;
    }
    if (axis < 0) return value;
    Int128 threads = get_geometry_range(r, OPERAND_THREAD_COUNT + axis, (Interval){1, INT64_MAX}).high;
    return (Interval){value.low, int128_max(value.low, int128_min(value.high, threads - margin))};
}

/* ---- Nodes ---- */

static Interval get_range_if(Ranges *r, Node *node, Node *condition, bool value) {
    if (is_condition_known(r, condition, !value)) return EMPTY_INTERVAL;
    int undo_count = r->undo_log.count;
    assume_condition(r, condition, value, MAX_CONDITION_DEPTH);
    Interval range = get_current_range(r, node);
    roll_back(r, undo_count);
    return range;
}

static Interval get_phi_range(const Ranges *r, const Node *phi) {
    const PhiRange *phi_range = r->phis[phi->id];
    Interval value = interval_union(phi_range->entry_range, phi_range->assumed_range);
    if (!phi_range->is_bounded) return value;
    Interval reach = interval_apply(OP_ADD, phi->type, phi_range->entry_range, phi_range->drift);
    return interval_fits(reach, phi->type) ? interval_intersect(value, reach) : value;
}

/* Empty if the operation is not analysed. */
static Interval get_unwrapped_range(Ranges *r, Node *node, const Interval *operands) {
    Node **args = node->args;
    if (node->op == OP_PHI) return get_phi_range(r, node);
    if (node->flags & NODE_INT30_RANGE) return INT30_RANGE;
    if (node->op == OP_BOUNDS) return (Interval){0, int128_max(operands[1].high - 1, 0)};
    if (node->op == OP_SELECT)
        return interval_union(get_range_if(r, args[1], args[0], true), get_range_if(r, args[2], args[0], false));
    if (node->op < OP_ADD || node->op > OP_WRAP || !scalar_is_integral(args[0]->type)) return EMPTY_INTERVAL;
    if (node->op == OP_CONVERT) return operands[0];
    Interval value = interval_apply(node->op, args[0]->type, operands[0], operands[1]);
    if (node->op == OP_MUL && args[0] == args[1]) value.low = int128_max(value.low, 0);
    return bound_by_thread_count(r, node, value);
}

static void try_proving_non_negative(Ranges *r, Node *node) {
    Interval range = get_current_range(r, node);
    if (range.low < 0 && range.high >= 0 && prove_relation(r, 1, node, NULL, 0))
        restrict_range(r, node, (Interval){0, range.high});
}

/* If the polynomial is in bounds then it has not wrapped, and so it equals the index. */
static bool prove_bounds_with_guards(Ranges *r, const Node *check) {
    Node *extent = check->args[1];
    Polynomial index = expand_modulo_64_bits(r, get_unwrapped_index(check)), goals[2] = {{-1}, index};
    add_scaled_node(r, &goals[0], make_constant_monomial(1), extent);
    add_scaled_polynomial(r, &goals[0], make_constant_monomial(-1), &index);
    if (prove_with_guards(r, goals, 2)) return true;
    if (get_unwrapped_index(check) != check->args[0]) {
        add_scaled_node(r, &goals[1], make_constant_monomial(1), extent);
        if (prove_with_guards(r, goals, 2)) return true;
    }
    goals[0] = (Polynomial){-1};
    add_scaled_node(r, &goals[0], make_constant_monomial(1), extent);
    r->nodes[check->id].has_positive_extent = is_deferrable_check(check) && prove_with_guards(r, goals, 1);
    return false;
}

/* Constraint proofs are slow, so they are tried only for nodes whose code they can change. See `is_proved`. */
static bool prove_node_property(Ranges *r, Node *node) {
    Node **args = node->args;
    bool signs_matter = node->op == OP_WRAP || node->op == OP_BOUNDS || is_division(node) ||
                        (node->op == OP_MUL && !node_is_constant(args[1]));
    if (!signs_matter || !scalar_is_integer(args[0]->type)) return false;
    try_proving_non_negative(r, args[0]);
    try_proving_non_negative(r, args[1]);
    bool is_non_negative = get_current_range(r, args[0]).low >= 0;
    switch (node->op) {
    case OP_WRAP: return is_non_negative;
    case OP_BOUNDS:
        return (is_non_negative && prove_relation(r, 1, args[1], args[0], 1)) ||
               (r->may_add_guards && prove_bounds_with_guards(r, node));
    case OP_FLOOR_MOD:
        return !node_is_constant(args[1]) && prove_relation(r, 2, args[1], args[0], 1) &&
               (is_non_negative || get_current_range(r, args[0]).low + get_current_range(r, args[1]).low >= 0);
    default: return false;
    }
}

static void visit_check(Ranges *r, Node *node) {
    if (node->op == OP_CHECK) {
        assume_condition(r, node->args[0], false, MAX_CONDITION_DEPTH);
    } else {
        restrict_range(r, node->args[0], (Interval){0, UINT64_MAX});
        assume_order(r, node->args[0], node->args[1], 1);
    }
}

static void visit_node(Ranges *r, Node *node) {
    NodeRange *range = &r->nodes[node->id];
    range->is_proved = r->is_proving && prove_node_property(r, node);
    for (int i = 0, found = 0; node->op != OP_PHI && i < node->arg_count && found < 2; i++)
        if (scalar_is_integral(node->args[i]->type)) range->operands[found++] = get_current_range(r, node->args[i]);
    if (is_check(node) && !is_deferrable_check(node)) visit_check(r, node);
    if (!scalar_is_integral(node->type)) return;

    Interval value = get_unwrapped_range(r, node, range->operands), limits = get_type_range(node->type);
    range->is_exact = !interval_is_empty(value) && interval_is_subset(value, limits);
    if (!range->is_exact) {
        bool saturates = !interval_is_empty(value) &&
                         (node->op == OP_STEP || (node->flags & NODE_WELL_DEFINED && node->op == OP_ADD));
        value = saturates && !interval_is_empty(interval_intersect(value, limits)) ? interval_intersect(value, limits)
                                                                                   : limits;
        range->is_exact = saturates && node->op == OP_ADD;
    }
    r->current[node->id] = range->value = value;
}

/* ---- Edges ---- */

static Int128 get_next_threshold(Int128 value) {
    static const Int128 thresholds[] = {-1, 0, 1, (1 << 30) - 1, INT32_MAX, UINT32_MAX, (Int128)1 << 61};
    for (int i = 0; i < COUNT_OF(thresholds); i++)
        if (value <= thresholds[i]) return thresholds[i];
    return UINT64_MAX;
}

/* Returns whether the phi's interval was too narrow. */
static bool widen_phi(Ranges *r, const Node *phi, Interval back_edge_range) {
    Interval header_range = r->nodes[phi->id].value, limits = get_type_range(phi->type);
    if (interval_is_empty(back_edge_range) || interval_is_subset(back_edge_range, header_range)) return false;
    if (back_edge_range.high > header_range.high) back_edge_range.high = get_next_threshold(back_edge_range.high);
    if (back_edge_range.low < header_range.low) back_edge_range.low = -get_next_threshold(-back_edge_range.low);
    PhiRange *phi_range = r->phis[phi->id];
    phi_range->assumed_range = interval_intersect(interval_union(phi_range->assumed_range, back_edge_range), limits);
    return true;
}

static void propagate_along_edge(Ranges *r, const Block *from, const Block *to) {
    if (from->successors[1] && is_condition_known(r, from->last->args[0], to != from->successors[0])) return;
    r->is_reachable[to->id] = true;
    if (to->first->op != OP_PHI) return;
    int undo_count = r->undo_log.count, predecessor_index = get_predecessor_index(to, from);
    assume_edge(r, from, to);
    for (Node *phi = to->first; phi->op == OP_PHI; phi = phi->next) {
        PhiRange *phi_range = r->phis[phi->id];
        if (!phi_range) continue;
        Interval *destination = to->id > from->id ? &phi_range->entry_range : &phi_range->back_edge_range;
        *destination = interval_union(*destination, get_current_range(r, phi->args[predecessor_index]));
    }
    roll_back(r, undo_count);
}

/* The only predecessor of `block` that is not on a back edge, or NULL. */
static const Block *find_entry_predecessor(const Block *block) {
    const Block *entry_predecessor = NULL;
    EACH (predecessor, block->predecessors) {
        if (block_dominates(block, predecessor)) continue;
        if (entry_predecessor) return NULL;
        entry_predecessor = predecessor;
    }
    return entry_predecessor;
}

/* ---- Sweeps ---- */

static void sweep_function(Ranges *r, Block *const *order, int *undo_counts) {
    EACH (block, r->function->blocks) r->is_reachable[block->id] = block->id == 0;
    EACH (phi, r->all_phis) r->phis[phi->id]->entry_range = r->phis[phi->id]->back_edge_range = EMPTY_INTERVAL;
    for (int i = 0; i < r->function->blocks.count; i++) {
        Block *block = order[i];
        if (!r->is_reachable[block->id]) continue;
        roll_back(r, block->immediate_dominator ? undo_counts[block->immediate_dominator->id] : 0);
        const Block *entry_predecessor = find_entry_predecessor(block);
        if (entry_predecessor) assume_edge(r, entry_predecessor, block);
        EACH_NODE (node, block) visit_node(r, node);
        undo_counts[block->id] = r->undo_log.count;
        for (int k = 0; k < 2 && block->successors[k]; k++) propagate_along_edge(r, block, block->successors[k]);
    }
    roll_back(r, 0);
}

static void iterate_to_fixed_point(Ranges *r, Block *const *order, int *undo_counts) {
    for (int sweep_count = 1;; sweep_count++) {
        sweep_function(r, order, undo_counts);
        bool widened = false;
        EACH (phi, r->all_phis) widened |= widen_phi(r, phi, r->phis[phi->id]->back_edge_range);
        if (!widened) return;
        if (sweep_count < MAX_WIDENING_SWEEPS) continue;
        EACH (phi, r->all_phis)
            if (is_loop_header(phi->block)) r->phis[phi->id]->assumed_range = get_type_range(phi->type);
    }
}

static Ranges *run_analysis(PassContext *p, Function *function, const Interval *parameters, bool may_add_guards) {
    int slot_count = function->node_count + SPECIAL_COUNT;
    Ranges *r = NEW(p->arena, Ranges);
    *r = (Ranges){p,
                  function,
                  .nodes = NEW_ARRAY(p->arena, NodeRange, function->node_count),
                  .is_reachable = NEW_ARRAY(p->arena, bool, function->blocks.count),
                  .max_trip_counts = NEW_ARRAY(p->arena, Int128, function->blocks.count),
                  .phis = NEW_ARRAY(p->arena, PhiRange *, function->node_count),
                  .current = NEW_ARRAY(p->arena, Interval, slot_count),
                  .constraints = NEW_ARRAY(p->arena, struct Constraint *, slot_count)};
    r->may_add_guards = may_add_guards;
    EACH (parameter, function->parameters) r->current[parameter->id] = parameters[parameter->id];
    init_special_ranges(r);
    bool has_loop = false;
    EACH (block, function->blocks) r->max_trip_counts[block->id] = -1;
    EACH (block, function->blocks)
        for (Node *phi = block->first; phi->op == OP_PHI; phi = phi->next) {
            if (!scalar_is_integral(phi->type)) continue;
            r->phis[phi->id] = arena_copy(p->arena, &(PhiRange){.assumed_range = EMPTY_INTERVAL}, sizeof(PhiRange));
            PUSH(p->arena, r->all_phis, phi);
            has_loop |= is_loop_header(block);
        }

    Block **order = list_dominator_preorder(p->arena, function);
    int *undo_counts = NEW_ARRAY(p->arena, int, function->blocks.count);
    if (has_loop) iterate_to_fixed_point(r, order, undo_counts);
    for (int remaining = has_loop ? 2 : 1; remaining > 0; remaining--) {
        if (has_loop) analyse_inductions(r);
        r->is_proving = remaining == 1;
        sweep_function(r, order, undo_counts);
    }
    return r;
}

Ranges *analyse_ranges(PassContext *p, Function *function, const Interval *parameters) {
    return run_analysis(p, function, parameters, false);
}

Ranges *analyse_ranges_with_guards(PassContext *p) {
    return run_analysis(p, get_entry_function(p->module), get_argument_ranges(p), true);
}

/* ---- Parameters ---- */

Interval *get_parameter_type_ranges(Arena *arena, const Function *function) {
    Interval *ranges = NEW_ARRAY(arena, Interval, function->parameters.count);
    EACH (parameter, function->parameters) ranges[parameter_index] = get_type_range(parameter->type);
    return ranges;
}

Interval *get_argument_ranges(const PassContext *p) {
    const Function *entry = get_entry_function(p->module);
    Interval *ranges = get_parameter_type_ranges(p->arena, entry);
    for (int component = 0; p->assumptions && component < entry->parameters.count; component++) {
        ValueAssumption assumption = p->assumptions->ranges[component];
        /* A u64 that reads as a negative i64 is a large one. */
        if (assumption.low >= 0 || scalar_is_signed(entry->parameters.items[component]->type))
            ranges[component] = interval_intersect(ranges[component], (Interval){assumption.low, assumption.high});
    }
    return ranges;
}
