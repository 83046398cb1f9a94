#include "compiler/analysis/affine.h"

#include <string.h>

/* So that no sum or product of two values overflows an Int128, and no negation an int64_t. */
static bool is_within_limit(Int128 value) { return value >= -((Int128)1 << 60) && value <= (Int128)1 << 60; }

AffineForm get_affine_form(const AffineAnalysis *analysis, Node *node) {
    if (node_is_constant(node) && scalar_is_integer(node->type) && is_within_limit(get_integer_value(node)))
        return (AffineForm){(int64_t)get_integer_value(node)};
    if (node->block && analysis->forms[node->id]) return *analysis->forms[node->id];
    return (AffineForm){0, 1, {{node, 1}}};
}

static bool add_term(const AffineAnalysis *analysis, AffineForm *sum, Node *atom, Int128 coefficient) {
    AffineTerm *term = sum->terms, *end = sum->terms + sum->count;
    int slot = get_slot(analysis->ranges, atom);
    while (term < end && term->atom != atom && get_slot(analysis->ranges, term->atom) <= slot) term++;
    if (term == end || term->atom != atom) {
        if (sum->count == MAX_AFFINE_TERMS) return false;
        memmove(term + 1, term, (size_t)(end - term) * sizeof *term);
        *term = (AffineTerm){atom};
        sum->count++;
    }
    coefficient += term->coefficient;
    term->coefficient = (int64_t)coefficient;
    if (!coefficient) memmove(term, term + 1, (size_t)(sum->terms + --sum->count - term) * sizeof *term);
    return is_within_limit(coefficient);
}

bool add_affine_form(const AffineAnalysis *analysis, AffineForm *sum, int64_t scale, const AffineForm *form) {
    for (const AffineTerm *term = form->terms; term < form->terms + form->count; term++)
        if (!add_term(analysis, sum, term->atom, (Int128)scale * term->coefficient)) return false;
    Int128 constant = sum->constant + (Int128)scale * form->constant;
    sum->constant = (int64_t)constant;
    return is_within_limit(constant);
}

static bool add_node(const AffineAnalysis *analysis, AffineForm *sum, int64_t scale, Node *node) {
    AffineForm form = get_affine_form(analysis, node);
    return add_affine_form(analysis, sum, scale, &form);
}

static bool add_product(const AffineAnalysis *analysis, AffineForm *sum, Node *x, Node *y) {
    AffineForm left = get_affine_form(analysis, x), right = get_affine_form(analysis, y);
    if (!right.count) return add_affine_form(analysis, sum, right.constant, &left);
    return !left.count && add_affine_form(analysis, sum, left.constant, &right);
}

static bool expand_node(const AffineAnalysis *analysis, const Node *node, AffineForm *sum) {
    Node **args = node->args;
    if (node->op == OP_OFFSET)
        return add_node(analysis, sum, 1, args[0]) && add_product(analysis, sum, args[1], args[2]);
    bool is_exact =
        analysis->ranges->nodes[node->id].is_exact ||
        (node->op >= OP_ADD && node->op <= OP_MUL && scalar_is_signed(node->type) && node->flags & NODE_WELL_DEFINED);
    if (!scalar_is_integer(node->type) || !is_exact) return false;
    switch (node->op) {
    case OP_CONVERT: return scalar_is_integer(args[0]->type) && add_node(analysis, sum, 1, args[0]);
    case OP_NEG: return add_node(analysis, sum, -1, args[0]);
    case OP_MUL: return add_product(analysis, sum, args[0], args[1]);
    case OP_SHL:
        return node_is_constant(args[1]) && args[1]->bits < 31 &&
               add_node(analysis, sum, INT64_C(1) << args[1]->bits, args[0]);
    case OP_ADD:
    case OP_STEP:
    case OP_SUB:
        return add_node(analysis, sum, 1, args[0]) && add_node(analysis, sum, node->op == OP_SUB ? -1 : 1, args[1]);
    default: return false;
    }
}

AffineAnalysis analyse_affine_forms(const Ranges *r) {
    AffineAnalysis analysis = {r, NEW_ARRAY(r->p->arena, const AffineForm *, r->function->node_count)};
    EACH (block, r->function->blocks)
        EACH_NODE (node, block) {
            AffineForm form = {0};
            if (expand_node(&analysis, node, &form))
                analysis.forms[node->id] = arena_copy(r->p->arena, &form, sizeof form);
        }
    return analysis;
}

int64_t get_affine_coefficient(const AffineForm *form, const Node *atom) {
    for (const AffineTerm *term = form->terms; term < form->terms + form->count; term++)
        if (term->atom == atom) return term->coefficient;
    return 0;
}

bool have_same_terms(const AffineForm *a, const AffineForm *b) {
    return a->count == b->count && !memcmp(a->terms, b->terms, (size_t)a->count * sizeof *a->terms);
}

Interval get_term_range(const AffineAnalysis *analysis, AffineTerm term) {
    Interval range = get_current_range(analysis->ranges, term.atom);
    Int128 low = range.low * term.coefficient, high = range.high * term.coefficient;
    return (Interval){int128_min(low, high), int128_max(low, high)};
}
