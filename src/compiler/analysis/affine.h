/* Each integer and address as a constant plus multiples of atoms, which are nodes that are not expanded further. Unlike
 * a Polynomial, a form has no depth limit, so two values that differ by a constant always have the same terms. */
#pragma once

#include "compiler/analysis/ranges.h"

enum { MAX_AFFINE_TERMS = 10 };

typedef struct AffineTerm {
    Node *atom;
    int64_t coefficient;
} AffineTerm;

typedef struct AffineForm { /* Exact, with no wrapping. An address counts bytes, and has one atom that is an address. */
    int64_t constant;
    int count;
    AffineTerm terms[MAX_AFFINE_TERMS]; /* Sorted by slot. */
} AffineForm;

typedef struct AffineAnalysis {
    const Ranges *ranges;
    const AffineForm **forms; /* By id. NULL for an atom. */
} AffineAnalysis;

AffineAnalysis analyse_affine_forms(const Ranges *r);
/* `node` must be older than the analysis. */
AffineForm get_affine_form(const AffineAnalysis *analysis, Node *node);
/* Adds `scale` times `form`. Returns false, and leaves `*sum` invalid, if the result exceeds a limit. */
bool add_affine_form(const AffineAnalysis *analysis, AffineForm *sum, int64_t scale, const AffineForm *form);
/* 0 if `atom` has no term. */
int64_t get_affine_coefficient(const AffineForm *form, const Node *atom);
bool have_same_terms(const AffineForm *a, const AffineForm *b);
/* The range of an integer term, from the range of its atom where that is defined. */
Interval get_term_range(const AffineAnalysis *analysis, AffineTerm term);
