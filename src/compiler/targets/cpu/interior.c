#include "compiler/targets/cpu/interior.h"

#include "compiler/analysis/dependents.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/cpu/block_merging.h"
#include "compiler/targets/cpu/speculation.h"
#include "compiler/transforms/gvn.h"

enum { MAX_OFFSET = 1 << 20, MAX_THREAD_COUNT = 1 << 30, MAX_DEPTH = 4, NO_AXIS = -1 };

typedef enum BoundKind { BOUND_UNKNOWN, BOUND_LOW, BOUND_HIGH } BoundKind;

typedef struct InteriorAnalysis {
    PassContext *p;
    Function *function;
    bool *is_thread_dependent; /* By node id. */
    bool *is_extent;           /* By parameter index. */
} InteriorAnalysis;

/* ---- Matching. A wrong guess here costs only time. ---- */

static bool is_thread_dependent(const InteriorAnalysis *analysis, const Node *node) {
    if (node->op == OP_SPECIAL) return node->index < SPECIAL_BLOCK_SIZE || node->index >= SPECIAL_LANE;
    return node->block && analysis->is_thread_dependent[node->id];
}

/* The axis of the global index that `node` is, apart from an offset that all threads share. */
static int find_index_axis(const InteriorAnalysis *analysis, Node *node, int depth) {
    node = node_resolve(node);
    for (int axis = 0; axis < 3; axis++)
        if (is_global_index(analysis->p, node, axis)) return axis;
    if (!depth || !scalar_is_signed(node->type)) return NO_AXIS;
    if (node->op == OP_CONVERT) return find_index_axis(analysis, node->args[0], depth - 1);
    for (int i = 0; i < (node->op == OP_ADD ? 2 : node->op == OP_SUB); i++)
        if (!is_thread_dependent(analysis, node->args[!i])) return find_index_axis(analysis, node->args[i], depth - 1);
    return NO_AXIS;
}

static BoundKind classify_bound(const InteriorAnalysis *analysis, const Node *bound, int axis) {
    if (is_thread_dependent(analysis, bound)) return BOUND_UNKNOWN;
    if (node_is_constant(bound)) {
        const Assumptions *given = analysis->p->given;
        Int128 value = get_integer_value(bound), thread_count = MAX_OFFSET;
        if (given->sample_count) thread_count = (Int128)given->samples->grid[axis] * given->samples->block[axis];
        return value <= 1 || value * 8 <= thread_count ? BOUND_LOW
               : value * 2 >= thread_count             ? BOUND_HIGH
                                                       : BOUND_UNKNOWN;
    }
    while (bound->op == OP_CONVERT || bound->op == OP_ADD || bound->op == OP_SUB) bound = bound->args[0];
    return bound->op == OP_PARAMETER && analysis->is_extent[bound->id] ? BOUND_HIGH : BOUND_UNKNOWN;
}

/* ---- Rewriting ---- */

static void restart_if(Builder *b, Op op, Node *x, Node *y) {
    build_node(b, OP_CHECK, SCALAR_VOID, NODES(build_binary(b, op, x, y)))->site = &restart_site;
}

/* The value of `node` in the interior, or NULL. Its operand `index_position` is the index. */
static Node *build_interior_value(Builder *b, const Node *node, int index_position, BoundKind kind) {
    Node *index = node->args[index_position], *bound = node->args[!index_position];
    Node *smaller = kind == BOUND_LOW ? bound : index, *larger = kind == BOUND_LOW ? index : bound;
    switch (node->op) {
    case OP_EQ:
    case OP_NE: restart_if(b, OP_LE, larger, smaller); return build_bool(b, node->op == OP_NE);
    case OP_LT:
    case OP_LE: {
        bool result = node->args[0] == smaller;
        restart_if(b, (node->op == OP_LT) == result ? OP_LE : OP_LT, larger, smaller);
        return build_bool(b, result);
    }
    case OP_MIN:
    case OP_MAX:
        if ((node->op == OP_MAX) != (kind == BOUND_LOW)) return NULL;
        restart_if(b, OP_LT, larger, smaller);
        return index;
    default:
        if (index_position || kind == BOUND_LOW) return NULL;
        restart_if(b, OP_LT, index, build_constant(b, index->type, 0));
        if (node->op != OP_WRAP) restart_if(b, OP_LE, bound, index);
        return index;
    }
}

static bool replace_by_interior_value(const InteriorAnalysis *analysis, Node *node) {
    if (!is_comparison(node) && node->op != OP_MIN && node->op != OP_MAX && node->op != OP_FLOOR_MOD &&
        node->op != OP_REM && node->op != OP_WRAP)
        return false;
    for (int i = 0; i < 2; i++) node->args[i] = node_resolve(node->args[i]);
    for (int i = 0; i < 2 && scalar_is_signed(node->args[0]->type); i++) {
        int axis = find_index_axis(analysis, node->args[i], MAX_DEPTH);
        BoundKind kind = axis == NO_AXIS ? BOUND_UNKNOWN : classify_bound(analysis, node->args[!i], axis);
        Builder b = create_builder_before(analysis->p, analysis->function, node);
        Node *value = kind ? build_interior_value(&b, node, i, kind) : NULL;
        if (!value) continue;
        node_replace(node, value);
        return true;
    }
    return false;
}

/* ---- Merging checks ---- */

typedef struct ShiftedIndex { /* A global index plus a constant, which cannot overflow. */
    Node *index;              /* NULL if the node does not have that form. */
    int64_t offset;
} ShiftedIndex;

static int64_t get_max_thread_count(const PassContext *p, int axis) {
    const LaunchGeometry *geometry = &p->specialisation->geometry;
    if (has_own_geometry(p->specialisation)) return (int64_t)geometry->grid[axis] * geometry->block[axis];
    return p->assumptions->ranges[p->assumptions->component_count + OPERAND_THREAD_COUNT + axis].high;
}

static ShiftedIndex match_shifted_index(const PassContext *p, Node *node) {
    bool has_offset = node->op == OP_ADD && node_is_constant(node->args[1]);
    ShiftedIndex result = {has_offset ? node->args[0] : node, has_offset ? (int64_t)node->args[1]->bits : 0};
    for (int axis = 0; axis < 3; axis++)
        if (is_global_index(p, result.index, axis) && get_max_thread_count(p, axis) <= MAX_THREAD_COUNT &&
            scalar_is_signed(node->type) && result.offset >= -MAX_OFFSET && result.offset <= MAX_OFFSET)
            return result;
    return (ShiftedIndex){0};
}

/* Folding loses the flag when it combines two offsets. The vectoriser needs it to know that the lanes do not wrap. */
static void mark_exact_offsets(const PassContext *p, const Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (node->op == OP_ADD && match_shifted_index(p, node).index) node->flags |= NODE_WELL_DEFINED;
}

/* If an earlier check has the same index and bound, it takes the stricter offset, and `check` is removed. */
static void merge_check(PassContext *p, Function *function, Map *earlier_checks, Node *check) {
    const Node *test = check->args[0];
    if (test->op != OP_LT && test->op != OP_LE) return;
    int position = !match_shifted_index(p, test->args[0]).index;
    ShiftedIndex current = match_shifted_index(p, test->args[position]);
    Node *bound = test->args[!position];
    if (!current.index || match_shifted_index(p, bound).index) return;
    uintptr_t key[] = {(uintptr_t)current.index, (uintptr_t)bound, test->op, (uintptr_t)position};
    Node *earlier = map_get(earlier_checks, key, sizeof key);
    if (!earlier || !block_dominates(earlier->block, check->block)) {
        map_put(p->arena, earlier_checks, key, sizeof key, check);
        return;
    }
    int64_t earlier_offset = match_shifted_index(p, earlier->args[0]->args[position]).offset;
    if (position ? current.offset > earlier_offset : current.offset < earlier_offset) {
        Builder b = create_builder_before(p, function, earlier);
        Node *index =
            build_binary(&b, OP_ADD, current.index, build_constant(&b, bound->type, (uint64_t)current.offset));
        earlier->args[0] =
            build_node(&b, test->op, SCALAR_BOOL, NODES(position ? bound : index, position ? index : bound));
    }
    node_remove(check);
}

static void merge_checks(PassContext *p, Function *function) {
    Map earlier_checks = {0};
    Block **order = list_dominator_preorder(p->arena, function);
    for (int i = 0; i < function->blocks.count; i++)
        EACH_NODE (node, order[i])
            if (node->op == OP_CHECK && node->site == &restart_site) merge_check(p, function, &earlier_checks, node);
}

/* ---- Whole functions ---- */

static InteriorAnalysis analyse_interior(PassContext *p, Function *function) {
    InteriorAnalysis analysis = {p, function, NEW_ARRAY(p->arena, bool, function->node_count),
                                 NEW_ARRAY(p->arena, bool, function->parameters.count)};
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++)
                analysis.is_thread_dependent[node->id] |=
                    !node->args[i]->block && is_thread_dependent(&analysis, node->args[i]);
    mark_dependents(function->blocks.items, function->blocks.count, analysis.is_thread_dependent);
    GuardOperands operands = list_guard_operands(p->arena, p->program);
    EACH (operand, operands)
        for (int axis = 0; operand.type->kind == TYPE_ARRAY && !operand.layout && axis < operand.type->ndim; axis++)
            analysis.is_extent[operand.component + 1 + axis] = true;
    return analysis;
}

bool assume_interior(PassContext *p, Function *function) {
    InteriorAnalysis analysis = analyse_interior(p, function);
    SpeculationInfo speculation = analyse_speculation(p, function);
    bool *is_assumption = NEW_ARRAY(p->arena, bool, function->node_count), changed = false;
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (node->op == OP_CHECK && node->site == &restart_site && node->args[0]->block)
                is_assumption[node->args[0]->id] = true;
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (speculation.is_restartable[node->id] && !speculation.is_sweeping[node->id] && !is_assumption[node->id])
                changed |= replace_by_interior_value(&analysis, node);
    simplify_function(p, function);
    merge_checks(p, function);
    simplify_function(p, function);
    mark_exact_offsets(p, function);
    return changed;
}
