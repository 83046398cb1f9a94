#include "compiler/transforms/autodiff/trip_counts.h"

#include "compiler/ir/interval.h"
#include "compiler/transforms/autodiff/control_flow.h"
#include "compiler/transforms/autodiff/integers.h"
#include "compiler/transforms/autodiff/primal_values.h"

enum { MAX_BOUND_DEPTH = 10 };

/* ---- Exit tests ---- */

typedef struct ExitTest { /* Each iteration continues only if a counter has not passed `limit`. */
    Node *counter, *limit;
    InductionVariable variable;
    bool is_descending, is_inclusive;
    bool tests_next_value; /* It compares `variable.next`, as at the end of a `while` loop. */
} ExitTest;

/* The phi of the header of `loop` that is `value`, or whose value in the next iteration is. */
static Node *find_header_phi(const Loop *loop, const Node *value) {
    for (Node *phi = loop->header->first; phi->op == OP_PHI; phi = phi->next)
        if (phi == value || phi->args[LATCH_INDEX] == value) return phi;
    return NULL;
}

/* The condition under which `block` stays in its loop, if every iteration tests it. */
static bool get_continuation_fact(const Differentiator *d, const Block *block, IntegerFact *out_fact) {
    const Loop *loop = d->loops[block->id];
    Node *condition = get_exit_condition(d->loops, block);
    return condition && block_dominates(block, loop->header->predecessors.items[LATCH_INDEX]) &&
           get_integer_fact(condition, loop_contains(d->loops, loop, block->successors[0]), out_fact) &&
           out_fact->op != OP_EQ;
}

static bool match_exit_test(const Differentiator *d, const Block *block, ExitTest *out_test) {
    IntegerFact fact;
    if (!get_continuation_fact(d, block, &fact) || fact.left->type != SCALAR_I64) return false;
    const Loop *loop = d->loops[block->id];
    ExitTest test = {.is_descending = !loop_contains(d->loops, loop, fact.left->block),
                     .is_inclusive = fact.op == OP_LE};
    Node *value = test.is_descending ? fact.right : fact.left;
    test.limit = test.is_descending ? fact.left : fact.right;
    test.counter = find_header_phi(loop, value);
    test.tests_next_value = test.counter != value;
    if (!test.counter || loop_contains(d->loops, loop, test.limit->block) ||
        !match_induction_variable(test.counter, &test.variable))
        return false;
    *out_test = test;
    Node *step = test.variable.step;
    return test.is_descending ? node_is_constant(step) && get_integer_value(step) < 0 : is_non_negative(NULL, step);
}

/* The number of times that `test` passes, for these values of its operands. */
static Node *build_pass_count(Builder *b, const ExitTest *test, Node *start, Node *step, Node *limit) {
    Node *zero = build_int(b, 0), *one = build_int(b, 1);
    if (test->tests_next_value) start = build_binary(b, OP_ADD, start, step);
    Node *low = test->is_descending ? limit : start, *high = test->is_descending ? start : limit;
    if (test->is_descending) step = build_binary(b, OP_SUB, zero, step);
    high = build_binary(b, OP_ADD, high, build_int(b, test->is_inclusive));
    Node *distance = build_binary(b, OP_SUB, build_binary(b, OP_MAX, high, low), low);
    if (step == one) return distance;
    Node *later_distance = build_binary(b, OP_MAX, build_binary(b, OP_SUB, distance, one), zero);
    return build_binary(b, OP_ADD, build_binary(b, OP_MIN, distance, one),
                        build_binary(b, OP_DIV, later_distance, step));
}

Node *recompute_last_iteration(ReverseSweep *sweep, const Block *exit) {
    ExitTest test;
    if (!match_exit_test(sweep->d, exit->predecessors.items[0], &test)) return NULL;
    if (!node_is_constant(test.variable.step) && !sweep->d->loops[exit->id]) return NULL;
    Node *start = get_primal(sweep, test.variable.start), *step = get_primal(sweep, test.variable.step);
    return build_pass_count(&sweep->b, &test, start, step, get_primal(sweep, test.limit));
}

/* ---- Bounds ---- */

typedef struct SymbolicRange { /* Each is an i64 of the launch's values, or NULL if there is no bound. */
    Node *low, *high;
} SymbolicRange;

static bool find_exit_test(const Differentiator *d, const Loop *loop, ExitTest *out_test) {
    for (const Block *block = loop->header->predecessors.items[LATCH_INDEX];; block = block->immediate_dominator) {
        if (d->loops[block->id] == loop && match_exit_test(d, block, out_test)) return true;
        if (block == loop->header) return false;
    }
}

static Node *combine_bounds(Builder *b, Op op, Node *x, Node *y) { return x && y ? build_binary(b, op, x, y) : NULL; }

/* For an operation whose result is bounded if either operand is. */
static Node *combine_either_bound(Builder *b, Op op, Node *x, Node *y) {
    return x && y ? build_binary(b, op, x, y) : x ? x : y;
}

static SymbolicRange join_ranges(Builder *b, SymbolicRange x, SymbolicRange y) {
    return (SymbolicRange){combine_bounds(b, OP_MIN, x.low, y.low), combine_bounds(b, OP_MAX, x.high, y.high)};
}

/* For an operation that is monotonic in each operand. */
static SymbolicRange apply_to_corners(Builder *b, Op op, SymbolicRange x, SymbolicRange y) {
    SymbolicRange range = {0};
    for (int corner = 0; corner < 4; corner++) {
        if ((corner & 1 && x.low == x.high) || (corner & 2 && y.low == y.high)) continue;
        Node *value = combine_bounds(b, op, corner & 1 ? x.high : x.low, corner & 2 ? y.high : y.low);
        range = corner ? join_ranges(b, range, (SymbolicRange){value, value}) : (SymbolicRange){value, value};
    }
    return range;
}

static SymbolicRange bound_operation(Builder *b, const Node *node, SymbolicRange x, SymbolicRange y) {
    switch (node->op) {
    case OP_ADD:
    case OP_STEP:
        return (SymbolicRange){combine_bounds(b, OP_ADD, x.low, y.low), combine_bounds(b, OP_ADD, x.high, y.high)};
    case OP_SUB:
        return (SymbolicRange){combine_bounds(b, OP_SUB, x.low, y.high), combine_bounds(b, OP_SUB, x.high, y.low)};
    case OP_MIN:
        return (SymbolicRange){combine_bounds(b, OP_MIN, x.low, y.low),
                               combine_either_bound(b, OP_MIN, x.high, y.high)};
    case OP_MAX:
        return (SymbolicRange){combine_either_bound(b, OP_MAX, x.low, y.low),
                               combine_bounds(b, OP_MAX, x.high, y.high)};
    case OP_MUL: return apply_to_corners(b, OP_MUL, x, y);
    case OP_SHR:
        if (!node_is_constant(node->args[1]) || node->args[1]->bits > 62) return (SymbolicRange){0};
        y.low = y.high = build_int(b, INT64_C(1) << node->args[1]->bits);
        __attribute__((fallthrough));
    case OP_DIV:
    case OP_FLOOR_DIV: {
        if (y.low != y.high) return (SymbolicRange){0};
        SymbolicRange range = apply_to_corners(b, OP_DIV, x, y);
        bool is_truncated = node->op == OP_DIV || is_non_negative(NULL, (Node *)node);
        return (SymbolicRange){combine_bounds(b, OP_SUB, range.low, build_int(b, !is_truncated)), range.high};
    }
    case OP_FLOOR_MOD: return join_ranges(b, y, (SymbolicRange){build_int(b, 0), build_int(b, 0)});
    default: return (SymbolicRange){0};
    }
}

static SymbolicRange bound_special_register(Builder *b, Node *special) {
    if (special->index == SPECIAL_LANE) return (SymbolicRange){build_int(b, 0), build_int(b, 31)};
    if (special->index >= SPECIAL_BLOCK_SIZE) {
        Node *value = build_convert(b, SCALAR_I64, special);
        return (SymbolicRange){value, value};
    }
    Node *size = build_convert(b, SCALAR_I64, get_special_register(b, special->index + SPECIAL_BLOCK_SIZE));
    return (SymbolicRange){build_int(b, 0), build_binary(b, OP_SUB, size, build_int(b, 1))};
}

static SymbolicRange bound_value(Differentiator *d, Node *node, int depth);

static SymbolicRange bound_merge(Differentiator *d, Node *node, int depth) {
    Builder *b = &d->setup;
    ExitTest test;
    if (node->op == OP_PHI && is_header_block(d, node->block)) {
        if (!find_exit_test(d, d->loops[node->block->id], &test) || test.counter != node) return (SymbolicRange){0};
        return join_ranges(b, bound_value(d, test.variable.start, depth), bound_value(d, test.limit, depth));
    }
    SymbolicRange range = bound_value(d, node->args[node->arg_count - 1], depth);
    for (int i = node->op == OP_SELECT; i < node->arg_count - 1 && (range.low || range.high); i++)
        range = join_ranges(b, range, bound_value(d, node->args[i], depth / 2));
    return range;
}

static SymbolicRange bound_value(Differentiator *d, Node *node, int depth) {
    Builder *b = &d->setup;
    if (!scalar_is_integer(node->type) || !depth--) return (SymbolicRange){0};
    if (node->op == OP_SPECIAL) return bound_special_register(b, node);
    if (!node->block) {
        Node *value = build_convert(b, SCALAR_I64, node);
        return (SymbolicRange){value, value};
    }
    if (node->op == OP_CONVERT) return bound_value(d, node->args[0], depth);
    if (node->op == OP_PHI || node->op == OP_SELECT) return bound_merge(d, node, depth);
    if (!is_arithmetic(node) || node->arg_count != 2) return (SymbolicRange){0};
    SymbolicRange x = bound_value(d, node->args[0], depth);
    return bound_operation(b, node, x, bound_value(d, node->args[1], depth));
}

/* Whether `value` is a counter that each iteration halves or doubles at least, as in a tree reduction. */
static bool is_geometric_counter(const Loop *loop, const Node *value) {
    const Node *phi = find_header_phi(loop, value), *next = phi ? phi->args[LATCH_INDEX] : NULL;
    if (!next || !is_arithmetic(next) || next->arg_count != 2 || next->args[0] != phi ||
        !node_is_constant(next->args[1]))
        return false;
    Int128 operand = get_integer_value(next->args[1]);
    return next->op == OP_SHL || next->op == OP_SHR
               ? operand >= 1
               : (next->op == OP_MUL || next->op == OP_DIV || next->op == OP_FLOOR_DIV) && operand >= 2;
}

IterationBound bound_iterations(Differentiator *d, const Loop *loop) {
    enum { MAX_GEOMETRIC_ITERATIONS = 64 };
    Builder *b = &d->setup;
    int exit_count = 0;
    for (int i = loop->header->id; i < d->block_count; i++) {
        const Block *block = d->function->blocks.items[i];
        IntegerFact fact;
        if (d->loops[i] == loop && get_continuation_fact(d, block, &fact) &&
            (is_geometric_counter(loop, fact.left) || is_geometric_counter(loop, fact.right)))
            return (IterationBound){build_int(b, MAX_GEOMETRIC_ITERATIONS)};
        for (int k = 0; block->successors[1] && k < 2 && loop_contains(d->loops, loop, block); k++)
            exit_count += !loop_contains(d->loops, loop, block->successors[k]) &&
                          get_block_info(block->successors[k])->reaches_return;
    }
    IterationBound unknown = {build_int(b, MAX_ITERATION_BOUND), true};
    ExitTest test;
    if (!find_exit_test(d, loop, &test)) return unknown;
    SymbolicRange start = bound_value(d, test.variable.start, MAX_BOUND_DEPTH),
                  limit = bound_value(d, test.limit, MAX_BOUND_DEPTH);
    Node *first = test.is_descending ? start.high : start.low, *last = test.is_descending ? limit.low : limit.high;
    if (!first || !last) return unknown;
    Node *step = bound_value(d, test.variable.step, MAX_BOUND_DEPTH).low;
    if (!test.is_descending) step = combine_either_bound(b, OP_MAX, step, build_int(b, 1));
    Node *count = build_binary(b, OP_MAX, build_pass_count(b, &test, first, step, last), build_int(b, 0));
    count = build_binary(b, OP_MIN, count, build_int(b, MAX_ITERATION_BOUND - 1));
    return (IterationBound){build_binary(b, OP_ADD, count, build_int(b, 1)), exit_count > 1};
}
