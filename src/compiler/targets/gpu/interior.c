#include "compiler/targets/gpu/interior.h"

#include "compiler/ir/patterns.h"

#include <stdlib.h>

/* A test may hide in the operand of another, as in `min(max(i, 0), n)`. */
enum { MAX_ROUNDS = 4 };
/* A test may cut this fraction from an axis, and more only if the threads that it excludes do nothing. */
enum { MAX_CUT_DIVISOR = 8 };

typedef enum Outcome { OUTCOME_FALSE, OUTCOME_TRUE, OUTCOME_EITHER } Outcome;

typedef struct InteriorSearch {
    ThreadSpace *space;
    AffineAnalysis analysis;
    bool keeps_busy_threads;
    bool changed;
} InteriorSearch;

static int find_axis(const ThreadSpace *space, const Node *node) {
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        if (space->axes[axis] == node) return axis;
    return -1;
}

static Interval get_range_in_box(const InteriorSearch *s, AffineTerm term) {
    int axis = find_axis(s->space, term.atom);
    if (axis < 0) return get_term_range(&s->analysis, term);
    Int128 low = s->space->box[axis].low * term.coefficient, high = s->space->box[axis].high * term.coefficient;
    return (Interval){int128_min(low, high), int128_max(low, high)};
}

static Int128 get_length(Interval interval) { return int128_max(interval.high - interval.low + 1, 0); }

/* The term of the axis that changes `form` most, or NULL. */
static const AffineTerm *find_dominant_term(const InteriorSearch *s, const AffineForm *form) {
    const AffineTerm *dominant = NULL;
    for (const AffineTerm *term = form->terms; term < form->terms + form->count; term++)
        if (find_axis(s->space, term->atom) >= 0 &&
            (!dominant || get_length(get_range_in_box(s, *term)) > get_length(get_range_in_box(s, *dominant))))
            dominant = term;
    return dominant;
}

/* The part of `box` where `coefficient * coordinate <= limit`. */
static Interval solve_inequality(Interval box, int64_t coefficient, Int128 limit) {
    Int128 bound = int128_floor_div(limit, llabs(coefficient));
    return interval_intersect(box, coefficient > 0 ? (Interval){box.low, bound} : (Interval){-bound, box.high});
}

/* Tries to shrink the box so that `x - y < margin` has one outcome. A NULL `y` is 0. */
static void decide_comparison(InteriorSearch *s, Node *x, Node *y, int margin, Outcome busy_outcome) {
    AffineForm difference = get_affine_form(&s->analysis, x),
               right = y ? get_affine_form(&s->analysis, y) : (AffineForm){0};
    const AffineTerm *dominant =
        add_affine_form(&s->analysis, &difference, -1, &right) ? find_dominant_term(s, &difference) : NULL;
    if (!dominant) return;
    Interval rest = {difference.constant - margin, difference.constant - margin};
    for (const AffineTerm *term = difference.terms; term < difference.terms + difference.count; term++) {
        Interval range = term == dominant ? (Interval){0, 0} : get_range_in_box(s, *term);
        rest = (Interval){rest.low + range.low, rest.high + range.high};
    }
    Interval *box = &s->space->box[find_axis(s->space, dominant->atom)];
    Interval parts[] = {[OUTCOME_FALSE] = solve_inequality(*box, -dominant->coefficient, rest.low),
                        [OUTCOME_TRUE] = solve_inequality(*box, dominant->coefficient, -1 - rest.high)};
    Int128 lengths[] = {get_length(parts[0]), get_length(parts[1])};
    Outcome outcome = busy_outcome == OUTCOME_EITHER ? lengths[OUTCOME_TRUE] > lengths[OUTCOME_FALSE] : busy_outcome;
    Int128 cut = get_length(*box) - lengths[outcome];
    Int128 busy_cut = busy_outcome == OUTCOME_EITHER ? cut : cut - lengths[!outcome];
    if (!cut || !lengths[outcome] || busy_cut * MAX_CUT_DIVISOR > lengths[outcome] + busy_cut) return;
    if (busy_cut && s->keeps_busy_threads) return;
    *box = parts[outcome];
    s->changed = true;
}

static bool only_returns(const Block *block) {
    if (block->first->op == OP_JUMP) block = block->successors[0];
    return block->first->op == OP_RETURN;
}

/* If `comparison` ends its block, and one outcome only returns, gives the other. */
static Outcome get_busy_outcome(const Node *comparison) {
    const Block *block = comparison->block;
    if (!block->successors[1] || block->last->args[0] != comparison) return OUTCOME_EITHER;
    return only_returns(block->successors[1])   ? OUTCOME_TRUE
           : only_returns(block->successors[0]) ? OUTCOME_FALSE
                                                : OUTCOME_EITHER;
}

static void decide_node(InteriorSearch *s, const Node *node) {
    if (node->arg_count < 2 || !scalar_is_integer(node->args[0]->type)) return;
    Node *x = node->args[0], *y = node->args[1];
    switch (node->op) {
    case OP_LT:
    case OP_LE: decide_comparison(s, x, y, node->op == OP_LE, get_busy_outcome(node)); break;
    case OP_EQ:
    case OP_NE:
        decide_comparison(s, x, y, 1, OUTCOME_EITHER);
        /* fall through */
    case OP_MIN:
    case OP_MAX: decide_comparison(s, x, y, 0, OUTCOME_EITHER); break;
    case OP_BOUNDS:
    case OP_REM:
    case OP_FLOOR_MOD:
        decide_comparison(s, x, y, 0, OUTCOME_EITHER);
        /* fall through */
    case OP_WRAP: decide_comparison(s, x, NULL, 0, OUTCOME_EITHER); break;
    default: break;
    }
}

/* Follows the tests that a thread passes before it has any effect. */
static void decide_leading_guards(InteriorSearch *s) {
    for (const Block *block = s->space->function->blocks.items[0]; block->predecessors.count <= 1;) {
        for (const Node *node = block->first; node != block->last; node = node->next)
            if (get_node_effects(node) != PURE) return;
        if (!block->successors[1]) return;
        const Node *test = block->last->args[0];
        bool returns_if_true = only_returns(block->successors[0]);
        if (!returns_if_true && !only_returns(block->successors[1])) return;
        if ((test->op == OP_LT || test->op == OP_LE) && scalar_is_integer(test->args[0]->type))
            decide_comparison(s, test->args[0], test->args[1], test->op == OP_LE,
                              returns_if_true ? OUTCOME_FALSE : OUTCOME_TRUE);
        block = block->successors[returns_if_true];
    }
}

void trim_idle_threads(PassContext *p, ThreadSpace *space) {
    InteriorSearch s = {space, analyse_thread_space(p, space), .keeps_busy_threads = true};
    decide_leading_guards(&s);
    if (s.changed) simplify_thread_space(p, space);
}

void shrink_to_interior(PassContext *p, ThreadSpace *space) {
    for (int round = 0; round < MAX_ROUNDS; round++) {
        InteriorSearch s = {space, analyse_thread_space(p, space)};
        EACH (block, space->function->blocks)
            EACH_NODE (node, block)
                if (s.analysis.ranges->is_reachable[block->id]) decide_node(&s, node);
        if (!s.changed) return;
        simplify_thread_space(p, space);
    }
}
