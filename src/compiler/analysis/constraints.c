#include "compiler/analysis/constraints.h"

#include "compiler/analysis/launch_relations.h"

#include <stdlib.h>

enum { MAX_PROOF_DEPTH = 5, MAX_PROOF_STEPS = 96, MAX_CONSTRAINTS_TRIED = 6 };
enum { MAX_GUARDED_DEPTH = 16, MAX_GUARDED_STEPS = 256 };

typedef struct Constraint {
    Polynomial *polynomial;
    struct Constraint *next;
} Constraint;

typedef struct Prover {
    Ranges *r;
    int remaining_steps;
    bool may_add_guards;
    LIST(Relation) guards; /* Those that the proof so far needs. */
} Prover;

typedef struct Elimination { /* Of one factor of one term of a goal. */
    Prover *prover;
    const Polynomial *goal;
    int depth;
    Node *atom;
    Monomial cofactor; /* The term divided by `atom`. */
} Elimination;

/* a * x + b * y + constant */
static Polynomial make_combination(const Ranges *r, int64_t a, Node *x, int64_t b, Node *y, Int128 constant) {
    Polynomial polynomial = {constant};
    add_scaled_node(r, &polynomial, make_constant_monomial(a), x);
    add_scaled_node(r, &polynomial, make_constant_monomial(b), y);
    return polynomial;
}

void assume_relation(Ranges *r, Node *larger, Node *smaller, int margin) {
    Polynomial polynomial = make_combination(r, 1, larger, -1, smaller, -margin);
    if (polynomial.overflowed) return;
    Polynomial *stored = arena_copy(r->p->arena, &polynomial, sizeof polynomial);
    for (int i = 0; i < polynomial.count; i++) {
        int slot = get_slot(r, polynomial.terms[i].factors[0]);
        save_slot(r, slot);
        r->constraints[slot] = arena_copy(r->p->arena, &(Constraint){stored, r->constraints[slot]}, sizeof(Constraint));
    }
}

/* ---- Eliminating an atom ---- */

static bool prove_goal(Prover *prover, const Polynomial *goal, int depth);

static bool needs_upper_bound(const Elimination *e) { return e->cofactor.coefficient < 0; }

static Polynomial remove_term(const Elimination *e) {
    Polynomial remainder = *e->goal;
    add_scaled_monomial(e->prover->r, &remainder, e->cofactor, (Monomial){-1, 1, {e->atom}});
    return remainder;
}

/* Cancels the term with a `constraint` that bounds `multiplier * atom` in the required direction. The constraint's
 * multiple is not negative, and `multiplier` is positive. */
static bool prove_by_cancelling(const Elimination *e, const Polynomial *constraint, Monomial multiplier) {
    Ranges *r = e->prover->r;
    Monomial scale = e->cofactor;
    scale.coefficient = -llabs(scale.coefficient);
    /* The goal is an integer, so it is enough that `multiplier * (goal + 1)` is positive. */
    Polynomial remainder = {-1};
    add_scaled_polynomial(r, &remainder, multiplier, e->goal);
    add_scaled_monomial(r, &remainder, multiplier, make_constant_monomial(1));
    add_scaled_polynomial(r, &remainder, scale, constraint);
    return prove_goal(e->prover, &remainder, e->depth - 1);
}

static bool prove_by_constraints(const Elimination *e) {
    const Constraint *constraint = e->prover->r->constraints[get_slot(e->prover->r, e->atom)];
    for (int tried = 0; constraint && tried < MAX_CONSTRAINTS_TRIED; constraint = constraint->next) {
        int64_t coefficient = get_linear_coefficient(constraint->polynomial, e->atom);
        if ((coefficient < 0) != needs_upper_bound(e)) continue;
        tried++;
        if (prove_by_cancelling(e, constraint->polynomial, make_constant_monomial(llabs(coefficient)))) return true;
    }
    return false;
}

/* Substitutes `bound + offset` for the atom. */
static bool prove_by_substitution(const Elimination *e, Node *bound, Int128 offset) {
    Polynomial remainder = remove_term(e);
    add_scaled_node(e->prover->r, &remainder, e->cofactor, bound);
    add_scaled_polynomial(e->prover->r, &remainder, e->cofactor, &(Polynomial){offset});
    return prove_goal(e->prover, &remainder, e->depth - 1);
}

static bool prove_for_both(const Elimination *e, Node *x, Node *y) {
    return prove_by_substitution(e, x, 0) && prove_by_substitution(e, y, 0);
}

/* A monotonic loop phi is bounded on one side by its initial value. */
static bool prove_by_initial_value(const Elimination *e) {
    const Node *phi = e->atom;
    if (e->prover->r->phis[phi->id]->direction != (needs_upper_bound(e) ? -1 : 1)) return false;
    Node *initial_value = NULL;
    EACH (predecessor, phi->block->predecessors) {
        if (predecessor->id >= phi->block->id) continue;
        if (initial_value) return false;
        initial_value = phi->args[predecessor_index];
    }
    return prove_by_substitution(e, initial_value, 0);
}

/* For a quotient q that rounds down, and a positive divisor: divisor * q <= x < divisor * (q + 1). */
static bool prove_by_quotient(const Elimination *e, Monomial divisor) {
    Ranges *r = e->prover->r;
    int sign = needs_upper_bound(e) ? -1 : 1;
    Polynomial bound = make_combination(r, -sign, e->atom->args[0], 0, NULL, sign > 0 ? -1 : 0);
    add_scaled_monomial(r, &bound, divisor, (Monomial){sign, 1, {e->atom}});
    if (sign > 0) add_scaled_monomial(r, &bound, divisor, make_constant_monomial(1));
    return prove_by_cancelling(e, &bound, divisor);
}

/* Proves that `node` is positive. With guards, its interval need not say so. */
static bool prove_positive(const Elimination *e, Node *node) {
    if (!e->prover->may_add_guards) return get_current_range(e->prover->r, node).low > 0;
    Polynomial goal = make_combination(e->prover->r, 1, node, 0, NULL, -1);
    return prove_goal(e->prover, &goal, e->depth - 1);
}

static bool prove_by_division(const Elimination *e) {
    Ranges *r = e->prover->r;
    Node **args = e->atom->args;
    const Interval *operands = r->nodes[e->atom->id].operands;
    Polynomial divisor = make_combination(r, 1, args[1], 0, NULL, 0);
    if (!divisor.overflowed && !divisor.count && interval_contains((Interval){1, MAX_COEFFICIENT}, divisor.constant))
        return prove_by_quotient(e, make_constant_monomial((int64_t)divisor.constant));
    int guard_count = e->prover->guards.count;
    if (e->prover->may_add_guards && !divisor.overflowed && divisor.count == 1 && !divisor.constant &&
        prove_positive(e, args[1]) && prove_by_quotient(e, divisor.terms[0]))
        return true;
    e->prover->guards.count = guard_count;
    return needs_upper_bound(e) && operands[0].low >= 0 && operands[1].low >= 0 && prove_by_substitution(e, args[0], 0);
}

/* A thread's index is less than the block size, and a block's index is less than the grid size. */
static bool prove_by_special(const Elimination *e) {
    if (!needs_upper_bound(e) || e->atom->index >= SPECIAL_BLOCK_SIZE) return false;
    int size = e->atom->index + SPECIAL_BLOCK_SIZE - SPECIAL_THREAD_INDEX;
    Node *size_node = module_intern(e->prover->r->p->module, OP_SPECIAL, SCALAR_I32, size);
    return prove_by_substitution(e, size_node, -1);
}

static bool prove_by_product(const Elimination *e) {
    Polynomial remainder = remove_term(e);
    add_scaled_product(e->prover->r, &remainder, e->cofactor, e->atom->args[0], e->atom->args[1]);
    return prove_goal(e->prover, &remainder, e->depth - 1);
}

/* Uses the bounds that follow from the operation of the atom. */
static bool prove_by_definition(const Elimination *e) {
    Node *atom = e->atom, **args = atom->args;
    if (atom->op == OP_SPECIAL) return prove_by_special(e);
    const NodeRange *range = &e->prover->r->nodes[atom->id];
    if (!range->is_exact) return false;
    switch (atom->op) {
    case OP_PHI: return prove_by_initial_value(e);
    case OP_MIN:
    case OP_MAX:
        if ((atom->op == OP_MIN) != needs_upper_bound(e)) return prove_for_both(e, args[0], args[1]);
        return prove_by_substitution(e, args[0], 0) || prove_by_substitution(e, args[1], 0);
    case OP_AND:
        return needs_upper_bound(e) && ((range->operands[1].low >= 0 && prove_by_substitution(e, args[1], 0)) ||
                                        (range->operands[0].low >= 0 && prove_by_substitution(e, args[0], 0)));
    case OP_MUL: return e->prover->may_add_guards && prove_by_product(e);
    case OP_DIV: return range->operands[0].low >= 0 && prove_by_division(e);
    case OP_FLOOR_DIV: return prove_by_division(e);
    case OP_SHR:
        return node_is_constant(args[1]) && args[1]->bits < 8 * (uint64_t)get_scalar_size(atom->type) &&
               args[1]->bits < 31 && prove_by_quotient(e, make_constant_monomial((int64_t)1 << args[1]->bits));
    case OP_FLOOR_MOD:
        return prove_positive(e, args[1]) &&
               (needs_upper_bound(e) ? prove_by_substitution(e, args[1], -1)
                                     : e->prover->may_add_guards && prove_by_substitution(e, NULL, 0));
    default: return false;
    }
}

static bool prove_by_elimination(Prover *prover, const Polynomial *goal, int depth, int term_index, int factor_index) {
    Monomial term = goal->terms[term_index];
    Elimination e = {prover, goal, depth, term.factors[factor_index], remove_factor(term, factor_index)};
    Interval cofactor = get_monomial_range(prover->r, e.cofactor);
    if (needs_upper_bound(&e) ? cofactor.high > 0 : cofactor.low < 0) return false;
    int guard_count = prover->guards.count;
    if (prove_by_constraints(&e) || prove_by_definition(&e)) return true;
    prover->guards.count = guard_count;
    if (!prover->may_add_guards || is_launch_value(e.atom)) return false;
    Interval range = get_current_range(prover->r, e.atom);
    return prove_by_substitution(&e, NULL, needs_upper_bound(&e) ? range.high : range.low);
}

/* ---- The search ---- */

/* Atoms are eliminated from the last defined to the first, which ends with the launch's values. */
static int get_elimination_priority(const Node *atom) {
    if (is_launch_value(atom)) return -1;
    return atom->op == OP_SPECIAL ? 0 : 1 + atom->id;
}

static bool find_next_atom(const Polynomial *goal, int *out_term_index, int *out_factor_index) {
    int highest = -1;
    for (int i = 0; i < goal->count; i++)
        for (int k = 0; k < goal->terms[i].degree; k++) {
            if (get_elimination_priority(goal->terms[i].factors[k]) <= highest) continue;
            highest = get_elimination_priority(goal->terms[i].factors[k]);
            *out_term_index = i;
            *out_factor_index = k;
        }
    return highest >= 0;
}

static bool prove_goal(Prover *prover, const Polynomial *goal, int depth) {
    if (goal->overflowed || --prover->remaining_steps < 0) return false;
    if (get_polynomial_minimum(prover->r, goal) >= 0) return true;
    if (depth <= 0) return false;
    if (prover->may_add_guards) {
        int term_index, factor_index;
        if (find_next_atom(goal, &term_index, &factor_index))
            return prove_by_elimination(prover, goal, depth, term_index, factor_index);
        Relation guard;
        if (make_launch_relation(prover->r, goal, &guard)) {
            PUSH(prover->r->p->arena, prover->guards, guard);
            return true;
        }
        depth = depth < 2 ? depth : 2; /* A condition on the launch's values, such as `n > 5`, may still help. */
    }
    for (int i = 0; i < goal->count; i++)
        if (prove_by_elimination(prover, goal, depth, i, 0)) return true;
    return false;
}

/* Iterative deepening, since most proofs are short. */
static bool prove_without_guards(Ranges *r, const Polynomial *goal) {
    Prover prover = {r, MAX_PROOF_STEPS};
    for (int depth = 1; depth <= MAX_PROOF_DEPTH && prover.remaining_steps > 0; depth++)
        if (prove_goal(&prover, goal, depth)) return true;
    return false;
}

bool prove_relation(Ranges *r, int scale, Node *larger, Node *smaller, int margin) {
    Polynomial goal = make_combination(r, scale, larger, -1, smaller, -margin);
    return prove_without_guards(r, &goal);
}

bool prove_with_guards(Ranges *r, const Polynomial *goals, int goal_count) {
    Prover prover = {r, .may_add_guards = true};
    for (int i = 0; i < goal_count; i++) {
        prover.remaining_steps = MAX_GUARDED_STEPS;
        if (!prove_without_guards(r, &goals[i]) && !prove_goal(&prover, &goals[i], MAX_GUARDED_DEPTH)) return false;
    }
    return assume_relations(r->p->arena, r->p->assumptions, prover.guards.items, prover.guards.count);
}
