#include "compiler/transforms/specialise.h"

#include "compiler/analysis/loops.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"
#include "compiler/transforms/gvn.h"

#include <string.h>

typedef enum Demand {
    DEMAND_NOTHING,
    DEMAND_RANGE,
    DEMAND_SMALL_VALUE, /* It bounds a loop, which a small constant lets the C compiler unroll. */
    DEMAND_VALUE,       /* It divides, or scales an index in a loop. */
} Demand;

enum { SMALL_VALUE = 1024 };

typedef struct DemandAnalysis {
    PassContext *p;
    uint8_t *of_node; /* By id. */
    Demand of_block_size[3];
    LIST(Node *) worklist;
} DemandAnalysis;

/* As in cuda.grid() and cuda.gridsize(), where a constant block size gains nothing. */
static bool scales_by_grid(const Node *node) {
    for (int i = 0; node->op == OP_MUL && i < 2; i++) {
        const Node *factor = strip_conversions(node->args[i]);
        int family = factor->op == OP_SPECIAL ? factor->index / 3 * 3 : -1;
        if (family == SPECIAL_BLOCK_INDEX || family == SPECIAL_GRID_SIZE) return true;
    }
    return false;
}

static void add_demand(DemandAnalysis *demands, Node *node, Demand level) {
    if (!scalar_is_integer(node->type)) return;
    for (int axis = 0; axis < 3; axis++)
        if (is_special(node, SPECIAL_BLOCK_SIZE + axis) && demands->of_block_size[axis] < level)
            demands->of_block_size[axis] = level;
    if (scales_by_grid(node)) level = DEMAND_RANGE;
    if (node_is_interned(node) || demands->of_node[node->id] >= level) return;
    demands->of_node[node->id] = level;
    PUSH(demands->p->arena, demands->worklist, node);
}

static void add_operand_demands(DemandAnalysis *demands, const Node *node, Demand level) {
    for (int i = 0; i < node->arg_count; i++) add_demand(demands, node->args[i], level);
}

/* The factors in an index such as `row * width + column`. */
static void add_factor_demands(DemandAnalysis *demands, Node *index, int depth) {
    index = strip_conversions(index->op == OP_BOUNDS ? index->args[0] : index);
    if (index->op == OP_MUL) {
        for (int i = 0; i < 2; i++)
            if (strip_conversions(index->args[i])->op == OP_PARAMETER)
                add_demand(demands, index->args[i], DEMAND_VALUE);
    } else if (index->op != OP_WRAP && index->op != OP_ADD && index->op != OP_SUB) {
        return;
    }
    for (int i = 0; depth > 0 && i < 2; i++) add_factor_demands(demands, index->args[i], depth - 1);
}

static void add_root_demands(DemandAnalysis *demands, Node *node, bool in_loop) {
    for (int i = 0; node->op == OP_BOUNDS && i < FIRST_BOUNDS_VALUE; i++)
        add_demand(demands, node->args[i], DEMAND_RANGE);
    if (is_comparison(node) || is_division(node) || node->op == OP_OFFSET || node->op == OP_CALL ||
        has_trait(node, TRAIT_TILE))
        add_operand_demands(demands, node, DEMAND_RANGE);
    if (is_division(node)) add_demand(demands, node->args[1], DEMAND_VALUE);
    if (node->op == OP_OFFSET && in_loop) {
        add_demand(demands, node->args[2], DEMAND_VALUE);
        add_factor_demands(demands, node->args[1], 4);
    }
}

static DemandAnalysis compute_demands(PassContext *p, Function *entry) {
    DemandAnalysis demands = {p, NEW_ARRAY(p->arena, uint8_t, entry->node_count)};
    Loop **loops = find_loops(p->arena, entry);
    EACH (block, entry->blocks) {
        EACH_NODE (node, block) add_root_demands(&demands, node, loops[block->id]);
        Node *condition = get_exit_condition(loops, block);
        if (condition && condition->op == OP_SELECT) condition = condition->args[1];
        if (condition && is_comparison(condition)) add_operand_demands(&demands, condition, DEMAND_SMALL_VALUE);
    }
    while (demands.worklist.count) {
        Node *node = demands.worklist.items[--demands.worklist.count];
        add_operand_demands(&demands, node, demands.of_node[node->id]);
    }
    return demands;
}

static void use_assumption(Assumptions *assumptions, const Assumptions *given, int operand, Demand level) {
    assumptions->ranges[operand] = given->ranges[operand];
    if (level > DEMAND_RANGE && !given->is_variant && !assumption_is_constant(given->ranges[operand]))
        assumptions->profile_limits[operand] = level == DEMAND_VALUE ? INT64_MAX : SMALL_VALUE;
}

/* Replaces the uses of `parameter` by a constant, or narrows it to 32 bits. It keeps its index. */
static void specialise_parameter(Builder *b, Node **parameter, ValueAssumption assumption, bool may_narrow) {
    Node *old = *parameter;
    bool can_narrow = may_narrow && get_scalar_size(old->type) == 8 &&
                      interval_fits((Interval){assumption.low, assumption.high}, SCALAR_I32);
    if (!assumption_is_constant(assumption) && !can_narrow) return;
    *parameter = node_copy(b->arena, old);
    if (assumption_is_constant(assumption)) {
        node_replace(old, build_constant(b, old->type, (uint64_t)assumption.low));
    } else {
        (*parameter)->type = SCALAR_I32;
        node_replace(old, build_convert(b, old->type, *parameter));
    }
}

static void specialise_block_size(Builder *b, const ValueAssumption *sizes) {
    EACH (block, b->function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++)
                for (int axis = 0; axis < 3 && node->args[i]->op == OP_SPECIAL; axis++)
                    if (node->args[i]->index == SPECIAL_BLOCK_SIZE + axis && assumption_is_constant(sizes[axis]))
                        node->args[i] = build_constant(b, SCALAR_I32, (uint64_t)sizes[axis].low);
}

void apply_assumptions(PassContext *p) {
    const Assumptions *given = p->given;
    Function *entry = get_entry_function(p->module);
    DemandAnalysis demands = compute_demands(p, entry);
    Assumptions *assumptions = p->assumptions = create_assumptions(p->arena, given->component_count);
    assumptions->is_variant = given->is_variant;
    memcpy(assumptions->may_alias, given->may_alias, (size_t)given->component_count * sizeof(bool));
    Builder b = create_builder_before(p, entry, entry->blocks.items[0]->first);
    for (int component = 0; component < entry->parameters.count; component++) {
        if (!demands.of_node[component]) continue;
        use_assumption(assumptions, given, component, demands.of_node[component]);
        specialise_parameter(&b, &entry->parameters.items[component], assumptions->ranges[component],
                             p->program->convention == CONVENTION_KERNEL);
    }
    for (int axis = 0; axis < 3; axis++) {
        use_assumption(assumptions, given, given->component_count + OPERAND_BLOCK_SIZE + axis,
                       demands.of_block_size[axis]);
        use_assumption(assumptions, given, given->component_count + OPERAND_THREAD_COUNT + axis, DEMAND_RANGE);
        if (p->target->vector_size && given->has_few_threads)
            assumptions->ranges[given->component_count + OPERAND_THREAD_COUNT + axis].high = FEW_THREADS;
    }
    specialise_block_size(&b, assumptions->ranges + assumptions->component_count + OPERAND_BLOCK_SIZE);
    simplify_function(p, entry);
}
