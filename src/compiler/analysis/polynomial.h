/* Polynomials with integer coefficients. Their variables are atoms: integer nodes that are not expanded further. */
#pragma once

#include "compiler/analysis/ranges.h"

enum { MAX_POLYNOMIAL_TERMS = 12, MAX_DEGREE = 3 };
#define MAX_COEFFICIENT ((int64_t)INT32_MAX)

typedef struct Monomial {
    int64_t coefficient;
    int degree;
    Node *factors[MAX_DEGREE]; /* Sorted by slot. */
} Monomial;

typedef struct Polynomial {
    Int128 constant;
    int count;
    bool overflowed; /* It exceeded a limit, and is invalid. */
    Monomial terms[MAX_POLYNOMIAL_TERMS];
} Polynomial;

static inline Monomial make_constant_monomial(int64_t coefficient) { return (Monomial){coefficient}; }
/* `monomial` divided by its factor at `index`. */
Monomial remove_factor(Monomial monomial, int index);
/* The coefficient of the term that is `atom` alone, or 0. */
int64_t get_linear_coefficient(const Polynomial *polynomial, const Node *atom);

/* Each of these adds `scale` times its operand to `sum`. */
void add_scaled_monomial(const Ranges *r, Polynomial *sum, Monomial scale, Monomial monomial);
void add_scaled_polynomial(const Ranges *r, Polynomial *sum, Monomial scale, const Polynomial *polynomial);
/* Expands `node` through exact sums, conversions and products with a constant. A NULL `node` is zero. */
void add_scaled_node(const Ranges *r, Polynomial *sum, Monomial scale, Node *node);
/* Expands the product of `x` and `y`. */
void add_scaled_product(const Ranges *r, Polynomial *sum, Monomial scale, Node *x, Node *y);

/* A polynomial that equals the 64-bit `node` modulo 2^64. It also expands the operations that may wrap. */
Polynomial expand_modulo_64_bits(const Ranges *r, Node *node);

/* At the node that range analysis is visiting. */
Interval get_monomial_range(const Ranges *r, Monomial monomial);
Int128 get_polynomial_minimum(const Ranges *r, const Polynomial *polynomial);
