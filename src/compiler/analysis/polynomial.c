#include "compiler/analysis/polynomial.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_EXPANSION_DEPTH = 6 };
/* Its product with a coefficient, and the sum of a few such products, fit in an Int128. */
#define MAX_MAGNITUDE ((Int128)1 << 90)

Monomial remove_factor(Monomial monomial, int index) {
    for (monomial.degree--; index < monomial.degree; index++) monomial.factors[index] = monomial.factors[index + 1];
    monomial.factors[monomial.degree] = NULL;
    return monomial;
}

int64_t get_linear_coefficient(const Polynomial *polynomial, const Node *atom) {
    for (const Monomial *term = polynomial->terms; term < polynomial->terms + polynomial->count; term++)
        if (term->degree == 1 && term->factors[0] == atom) return term->coefficient;
    return 0;
}

/* ---- Sums and products ---- */

static void add_term(Polynomial *sum, Monomial term) {
    int index = 0;
    while (index < sum->count && memcmp(sum->terms[index].factors, term.factors, sizeof term.factors) != 0) index++;
    if (index < sum->count) term.coefficient += sum->terms[index].coefficient;
    if (index == MAX_POLYNOMIAL_TERMS || llabs(term.coefficient) > MAX_COEFFICIENT) {
        sum->overflowed = true;
    } else if (term.coefficient) {
        sum->terms[index] = term;
        sum->count += index == sum->count;
    } else if (index < sum->count) {
        sum->terms[index] = sum->terms[--sum->count];
    }
}

static void add_scaled_constant(Polynomial *sum, Monomial scale, Int128 constant) {
    if (!scale.degree) {
        sum->constant += scale.coefficient * constant;
        sum->overflowed |= !interval_contains((Interval){-MAX_MAGNITUDE, MAX_MAGNITUDE}, sum->constant);
    } else if (interval_contains((Interval){-MAX_COEFFICIENT, MAX_COEFFICIENT}, constant)) {
        scale.coefficient *= (int64_t)constant;
        add_term(sum, scale);
    } else {
        sum->overflowed = true;
    }
    if (sum->overflowed) sum->constant = 0;
}

/* Returns false, and leaves `x` invalid, if the product exceeds a limit. */
static bool multiply_monomials(const Ranges *r, Monomial *x, Monomial y) {
    x->coefficient *= y.coefficient;
    if (x->degree + y.degree > MAX_DEGREE || llabs(x->coefficient) > MAX_COEFFICIENT) return false;
    for (int i = 0; i < y.degree; i++) {
        int index = x->degree++;
        for (; index && get_slot(r, x->factors[index - 1]) > get_slot(r, y.factors[i]); index--)
            x->factors[index] = x->factors[index - 1];
        x->factors[index] = y.factors[i];
    }
    return true;
}

void add_scaled_monomial(const Ranges *r, Polynomial *sum, Monomial scale, Monomial monomial) {
    if (multiply_monomials(r, &scale, monomial))
        add_scaled_constant(sum, scale, 1);
    else
        sum->overflowed = true;
}

void add_scaled_polynomial(const Ranges *r, Polynomial *sum, Monomial scale, const Polynomial *polynomial) {
    sum->overflowed |= polynomial->overflowed;
    add_scaled_constant(sum, scale, polynomial->constant);
    for (int i = 0; i < polynomial->count; i++) add_scaled_monomial(r, sum, scale, polynomial->terms[i]);
}

static void add_polynomial_product(const Ranges *r, Polynomial *sum, Monomial scale, const Polynomial *x,
                                   const Polynomial *y) {
    Polynomial scaled = {.overflowed = y->overflowed};
    add_scaled_polynomial(r, &scaled, scale, x);
    for (int i = 0; i < y->count; i++) add_scaled_polynomial(r, sum, y->terms[i], &scaled);
    if (interval_contains((Interval){-MAX_COEFFICIENT, MAX_COEFFICIENT}, y->constant))
        add_scaled_polynomial(r, sum, make_constant_monomial((int64_t)y->constant), &scaled);
    else
        sum->overflowed = true;
}

/* ---- Expanding nodes ---- */

static bool is_coefficient(const Node *node) {
    return node_is_constant(node) &&
           interval_contains((Interval){-MAX_COEFFICIENT, MAX_COEFFICIENT}, get_integer_value(node));
}

static void expand_node(const Ranges *r, Polynomial *sum, Monomial scale, Node *node, int depth) {
    sum->overflowed |= llabs(scale.coefficient) > MAX_COEFFICIENT;
    if (!node || sum->overflowed) return;
    if (node_is_constant(node)) {
        add_scaled_constant(sum, scale, get_integer_value(node));
        return;
    }
    const NodeRange *range = node->block ? &r->nodes[node->id] : NULL;
    Op op = range && range->is_exact && depth > 0 ? node->op : OP_PARAMETER;
    if (op == OP_CONVERT || (op == OP_WRAP && range->is_proved)) {
        expand_node(r, sum, scale, node->args[0], depth);
    } else if (op == OP_ADD || op == OP_STEP || op == OP_SUB) {
        expand_node(r, sum, scale, node->args[0], depth - 1);
        scale.coefficient *= op == OP_SUB ? -1 : 1;
        expand_node(r, sum, scale, node->args[1], depth - 1);
    } else if (op == OP_NEG || (op == OP_MUL && is_coefficient(node->args[1]))) {
        scale.coefficient *= op == OP_NEG ? -1 : (int64_t)get_integer_value(node->args[1]);
        expand_node(r, sum, scale, node->args[0], depth - 1);
    } else if (op == OP_SHL && node_is_constant(node->args[1]) && node->args[1]->bits < 8) {
        scale.coefficient *= 1 << node->args[1]->bits;
        expand_node(r, sum, scale, node->args[0], depth - 1);
    } else {
        add_scaled_monomial(r, sum, scale, (Monomial){1, 1, {node}});
    }
}

void add_scaled_node(const Ranges *r, Polynomial *sum, Monomial scale, Node *node) {
    expand_node(r, sum, scale, node, MAX_EXPANSION_DEPTH);
}

void add_scaled_product(const Ranges *r, Polynomial *sum, Monomial scale, Node *x, Node *y) {
    Polynomial left = {0}, right = {0};
    add_scaled_node(r, &left, make_constant_monomial(1), x);
    add_scaled_node(r, &right, make_constant_monomial(1), y);
    add_polynomial_product(r, sum, scale, &left, &right);
}

static Polynomial expand_wrapping(const Ranges *r, Node *node, int depth) {
    Polynomial sum = {0};
    Op op = node->block && !r->nodes[node->id].is_exact && depth > 0 ? node->op : OP_PARAMETER;
    if (op == OP_CONVERT && scalar_is_integer(node->args[0]->type) && get_scalar_size(node->args[0]->type) == 8)
        return expand_wrapping(r, node->args[0], depth - 1);
    if (op != OP_ADD && op != OP_SUB && op != OP_MUL) {
        add_scaled_node(r, &sum, make_constant_monomial(1), node);
        return sum;
    }
    Polynomial x = expand_wrapping(r, node->args[0], depth - 1), y = expand_wrapping(r, node->args[1], depth - 1);
    if (op == OP_MUL)
        add_polynomial_product(r, &sum, make_constant_monomial(1), &x, &y);
    else
        add_scaled_polynomial(r, &x, make_constant_monomial(op == OP_SUB ? -1 : 1), &y);
    return op == OP_MUL ? sum : x;
}

Polynomial expand_modulo_64_bits(const Ranges *r, Node *node) { return expand_wrapping(r, node, MAX_EXPANSION_DEPTH); }

/* ---- Ranges ---- */

Interval get_monomial_range(const Ranges *r, Monomial monomial) {
    Interval range = {monomial.coefficient, monomial.coefficient};
    for (int i = 0; i < monomial.degree; i++)
        range = interval_apply(OP_MUL, SCALAR_I64, range, get_current_range(r, monomial.factors[i]));
    return range;
}

Int128 get_polynomial_minimum(const Ranges *r, const Polynomial *polynomial) {
    Int128 minimum = polynomial->constant;
    for (int i = 0; i < polynomial->count; i++) {
        Int128 low = get_monomial_range(r, polynomial->terms[i]).low;
        if (low < -MAX_MAGNITUDE) return -MAX_MAGNITUDE;
        minimum += int128_min(low, MAX_MAGNITUDE);
    }
    return minimum;
}
