#include "compiler/transforms/autodiff/adjoints.h"

#include "compiler/transforms/autodiff/activity.h"
#include "compiler/transforms/autodiff/formulas.h"
#include "compiler/transforms/autodiff/primal_values.h"
#include "compiler/transforms/autodiff/shuffles.h"
#include "compiler/transforms/autodiff/variables.h"

#include <math.h>

/* ---- Accumulation ---- */

/* -0 is the identity of addition, so C compilers remove a sum with it. */
static Node *build_zero_adjoint(Builder *b, const Node *node) {
    return build_real(b, get_adjoint_type(node->type), -0.0);
}

void create_adjoint_variables(Differentiator *d) {
    EACH (block, d->function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                Node *operand = node->args[i];
                if (!is_active(d, operand) || (operand->block == block && node->op != OP_PHI)) continue;
                ValueInfo *info = get_value_info(d, operand);
                if (!info->adjoint_variable)
                    info->adjoint_variable = create_variable(d->arena, build_zero_adjoint(&d->setup, operand));
            }
}

/* NULL if it is known to be 0. */
static Node *get_adjoint(ReverseSweep *sweep, Node *node) {
    const ValueInfo *info = get_value_info(sweep->d, node);
    return info->adjoint || !info->adjoint_variable ? info->adjoint : read_variable(&sweep->b, info->adjoint_variable);
}

static void set_adjoint(ReverseSweep *sweep, Node *node, Node *adjoint) {
    ValueInfo *info = get_value_info(sweep->d, node);
    if (!info->adjoint) PUSH(sweep->d->arena, sweep->cached_adjoints, node);
    info->adjoint = adjoint;
}

Node *take_adjoint(ReverseSweep *sweep, Node *node) {
    Node *adjoint = get_adjoint(sweep, node), *zero = build_zero_adjoint(&sweep->b, node);
    set_adjoint(sweep, node, zero);
    return adjoint ? adjoint : zero;
}

void add_adjoint(ReverseSweep *sweep, Node *node, Node *term) {
    if (!is_active(sweep->d, node)) return;
    Node *sum = get_adjoint(sweep, node);
    term = build_convert(&sweep->b, get_adjoint_type(node->type), term);
    set_adjoint(sweep, node, sum ? build_binary(&sweep->b, OP_ADD, sum, term) : term);
}

void flush_adjoints(ReverseSweep *sweep) {
    EACH (node, sweep->cached_adjoints) {
        ValueInfo *info = get_value_info(sweep->d, node);
        if (info->adjoint_variable) write_variable(&sweep->b, info->adjoint_variable, info->adjoint);
        info->adjoint = NULL;
    }
    sweep->cached_adjoints.count = 0;
}

/* A factor whose product with `adjoint` is that of `value`, or 0 if `adjoint` is 0. */
static Node *mask_by_adjoint(Builder *b, Node *adjoint, Node *value) {
    if (node_is_constant(value) && isfinite(get_real_value(value))) return value;
    Node *zero = build_real(b, adjoint->type, 0);
    return build_select(b, build_binary(b, OP_EQ, adjoint, zero), zero, value);
}

static void add_product(ReverseSweep *sweep, Node *node, Node *adjoint, Node *partial) {
    Builder *b = &sweep->b;
    partial = mask_by_adjoint(b, adjoint, partial);
    Node *sum = get_adjoint(sweep, node);
    if (sum && sum->type == adjoint->type)
        set_adjoint(sweep, node, build_operation(b, OP_FMA, sum->type, NODES(adjoint, partial, sum)));
    else
        add_adjoint(sweep, node, build_binary(b, OP_MUL, adjoint, partial));
}

/* ---- Derivatives ---- */

/* A float of 8 or 16 bits is widened. */
static Node *get_real_primal(ReverseSweep *sweep, Node *node) {
    Node *primal = get_primal(sweep, node);
    return scalar_is_narrow_float(node->type) ? build_convert(&sweep->b, SCALAR_F32, primal) : primal;
}

typedef struct DifferentiatedCall {
    ReverseSweep *sweep;
    Node *node;
} DifferentiatedCall;

static Node *get_formula_variable(void *context, char name) {
    const DifferentiatedCall *call = context;
    return get_real_primal(call->sweep, name == 'r' ? call->node : call->node->args[name - 'x']);
}

/* The partial derivative of `node` by its operand `index`. */
static Node *build_partial(ReverseSweep *sweep, Node *node, int index) {
    Builder *b = &sweep->b;
    ScalarType type = get_adjoint_type(node->type);
    FormulaScope scope = {b, type, get_formula_variable, &(DifferentiatedCall){sweep, node}};
    if (node->op == OP_ABS) return build_formula(&scope, "x == 0 ? 0 : copysign(1, x)", 0);
    if (node->op != OP_INTRINSIC) return get_real_primal(sweep, node->args[!index]);
    if (node->intrinsic->derivatives) return build_formula(&scope, node->intrinsic->derivatives, index);
    return build_convert(b, type, get_primal(sweep, node->args[index + 1]));
}

static void propagate_to_operand(ReverseSweep *sweep, Node *node, int index, Node *adjoint) {
    Builder *b = &sweep->b;
    Node *operand = node->args[index];
    if (node->op == OP_NEG || (node->op == OP_SUB && index)) {
        add_adjoint(sweep, operand, build_unary(b, OP_NEG, adjoint));
    } else if (node->op == OP_SELECT) {
        Node *condition = get_primal(sweep, node->args[0]), *zero = build_zero_adjoint(b, node);
        add_adjoint(sweep, operand,
                    build_select(b, condition, index == 1 ? adjoint : zero, index == 1 ? zero : adjoint));
    } else if (is_shuffle(node)) {
        add_adjoint(sweep, operand, build_shuffle_adjoint(sweep, node, adjoint));
    } else if (node->op == OP_MUL || (node->op == OP_FMA && index < 2) || node->op == OP_ABS ||
               node->op == OP_INTRINSIC) {
        add_product(sweep, operand, adjoint, build_partial(sweep, node, index));
    } else {
        add_adjoint(sweep, operand, adjoint);
    }
}

/* One reciprocal serves both operands, and often the derivative of the divisor too. */
static void propagate_quotient(ReverseSweep *sweep, const Node *node, Node *adjoint) {
    Builder *b = &sweep->b;
    Node *reciprocal = build_binary(b, OP_DIV, build_real(b, adjoint->type, 1), get_real_primal(sweep, node->args[1]));
    Node *scaled = build_binary(b, OP_MUL, adjoint, mask_by_adjoint(b, adjoint, reciprocal));
    add_adjoint(sweep, node->args[0], scaled);
    if (!is_active(sweep->d, node->args[1])) return;
    Node *quotient = build_binary(b, OP_MUL, get_real_primal(sweep, node->args[0]), reciprocal);
    add_product(sweep, node->args[1], scaled, build_unary(b, OP_NEG, quotient));
}

/* The first result of frexp or modf. The second one follows it, and is piecewise constant. */
static void propagate_fraction(ReverseSweep *sweep, Node *fraction, Node *adjoint) {
    Node *call = fraction->args[0];
    if (is_intrinsic(call, INTRINSIC_FREXP)) {
        Node *exponent = build_unary(&sweep->b, OP_NEG, get_primal(sweep, fraction->next));
        adjoint = build_intrinsic(&sweep->b, INTRINSIC_LDEXP, adjoint->type, NODES(adjoint, exponent));
    }
    add_adjoint(sweep, call->args[0], adjoint);
}

void propagate_adjoint(ReverseSweep *sweep, Node *node) {
    if (node->type == SCALAR_VOID) return;
    Node *adjoint = take_adjoint(sweep, node);
    if (node->op == OP_DIV) {
        propagate_quotient(sweep, node, adjoint);
    } else if (node->op == OP_RESULT) {
        propagate_fraction(sweep, node, adjoint);
    } else {
        for (int i = 0; i < node->arg_count; i++)
            if (is_active(sweep->d, node->args[i]) && carries_derivative(node, i))
                propagate_to_operand(sweep, node, i, adjoint);
    }
}
