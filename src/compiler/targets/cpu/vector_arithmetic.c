#include "compiler/targets/cpu/vector_arithmetic.h"

#include "compiler/targets/cpu/private_sums.h"
#include "compiler/targets/cpu/scalarise.h"
#include "compiler/targets/cpu/vector_builder.h"
#include "compiler/targets/cpu/vector_values.h"

#include <math.h>

static Node *build_unsigned_less(Vectoriser *v, Node *x, int64_t limit) {
    x = build_unsigned_vector(v, x);
    return build_vector_compare(v, OP_LT, x, build_constant_splat(v, x->type, limit));
}

/* No processor has a vector division of integers, but those of 31 bits divide exactly as doubles. */
static Node *vectorise_division(Vectoriser *v, const Node *node, Node *x, Node *y) {
    bool is_quotient = node->op == OP_DIV || node->op == OP_FLOOR_DIV;
    const Node *divisor = node->args[1];
    if (node_is_constant(divisor) && (int64_t)divisor->bits > 0 && (node->op == OP_DIV || node->op == OP_REM))
        return build_vector_operation(v,
                                      is_quotient ? "(kl_vector_$R)((kl_typed_vector_$R)$0 / $1)"
                                                  : "(kl_vector_$R)((kl_typed_vector_$R)$0 % $1)",
                                      node->type, NODES(x, (Node *)divisor));
    if (get_scalar_size(node->type) < 4) return scalarise_node(v, node);
    Node *y_minus_one = build_vector_binary(v, "$0 - $1", y, build_constant_splat(v, y->type, 1));
    Node *are_small = build_binary(&v->b, OP_AND, build_unsigned_less(v, x, INT32_MAX),
                                   build_unsigned_less(v, y_minus_one, INT32_MAX));
    Node *quotient =
        build_vector_convert(v, node->type,
                             build_vector_binary(v, "kl_vector_divide($0, $1)", build_vector_convert(v, SCALAR_I32, x),
                                                 build_vector_convert(v, SCALAR_I32, y)));
    IfBlocks if_blocks = build_if(&v->b, build_all_active(v, are_small));
    add_vector_cost(v, v->lane_count);
    return finish_with_scalar_fallback(
        v, &if_blocks,
        is_quotient ? quotient : build_vector_binary(v, "$0 - $1", x, build_vector_binary(v, "$0 * $1", quotient, y)),
        node);
}

static Node *vectorise_shift(Vectoriser *v, const Node *node, Node *x, Node *count) {
    const char *c_template =
        node->op == OP_SHL ? "$0 << $1" : "(kl_vector_$R)((kl_typed_vector_$R)$0 >> (kl_typed_vector_$R)$1)";
    int width = 8 * get_scalar_size(node->type);
    if (node->flags & NODE_WELL_DEFINED) return build_vector_binary(v, c_template, x, count);
    Node *fits = build_unsigned_less(v, count, width);
    Node *shifted = build_vector_binary(
        v, c_template, x, build_vector_select(v, fits, count, build_constant_splat(v, count->type, width - 1)));
    if (node->op == OP_SHR && scalar_is_signed(node->type)) return shifted;
    return build_vector_select(v, fits, shifted, build_constant_splat(v, node->type, 0));
}

static Node *vectorise_step(Vectoriser *v, const Node *node, Node *x, Node *increment) {
    Node *sum = build_vector_binary(v, "$0 + $1", x, increment);
    Node *does_not_overflow =
        build_binary(&v->b, OP_XOR, build_vector_compare(v, OP_LT, sum, x),
                     build_vector_compare(v, OP_LE, build_constant_splat(v, x->type, 0), increment));
    IfBlocks if_blocks = build_if(&v->b, build_all_active(v, does_not_overflow));
    return finish_with_scalar_fallback(v, &if_blocks, sum, node);
}

static Node *build_vector_abs(Vectoriser *v, Node *x) {
    if (!scalar_is_float(x->type))
        return scalar_is_signed(x->type) ? build_vector_binary(v, "kl_vector_max_$R($*)", x,
                                                               build_vector_operation(v, "-$0", x->type, NODES(x)))
                                         : x;
    Node *bits = build_unsigned_vector(v, x);
    return build_vector_bitcast(
        v, x->type,
        build_vector_binary(v, "$0 & $1", bits,
                            build_constant_splat(v, bits->type, x->type == SCALAR_F32 ? INT32_MAX : INT64_MAX)));
}

static Node *vectorise_conversion(Vectoriser *v, const Node *node, Node *x) {
    Builder *b = &v->b;
    ScalarType from = node->args[0]->type, type = node->type;
    if (from == SCALAR_BOOL)
        return build_vector_select(v, x, build_splat(b, build_convert(b, type, build_bool(b, true))),
                                   build_constant_splat(v, type, 0));
    if (type == SCALAR_BOOL) return build_vector_compare(v, OP_NE, x, build_constant_splat(v, from, 0));
    if (!scalar_is_float(from) || scalar_is_float(type)) return build_vector_convert(v, type, x);
    int bits = get_scalar_size(type) >= 4 ? 31 : 8 * get_scalar_size(type) - scalar_is_signed(type);
    Node *limit = build_splat(b, build_real(b, from, (double)(1U << bits)));
    Node *fits = build_vector_compare(v, OP_LT, build_vector_abs(v, x), limit);
    if (!scalar_is_signed(type))
        fits = build_binary(b, OP_AND, fits, build_vector_compare(v, OP_LE, build_constant_splat(v, from, 0), x));
    IfBlocks if_blocks = build_if(b, build_all_active(v, fits));
    return finish_with_scalar_fallback(v, &if_blocks,
                                       build_vector_convert(v, type, build_vector_convert(v, SCALAR_I32, x)), node);
}

static Node *vectorise_boolean(Vectoriser *v, const Node *node, Node *const *x) {
    Builder *b = &v->b;
    switch (node->op) {
    case OP_AND:
    case OP_OR:
    case OP_XOR: return build_binary(b, node->op, x[0], x[1]);
    case OP_NOT: return build_binary(b, OP_XOR, x[0], build_full_mask(v));
    case OP_NE: return build_binary(b, OP_XOR, x[0], x[1]);
    default: return scalarise_node(v, node);
    }
}

static Node *convert_half_vector(Vectoriser *v, ScalarType type, Node *x) {
    return x->type == type ? x : build_vector_operation(v, "kl_vector_$R_from_$T($0)", type, NODES(x));
}

/* Computes in float32, wherever that gives the same bits. */
static Node *vectorise_half_arithmetic(Vectoriser *v, const Node *node, Node **x) {
    static const char *const c_templates[OP_COUNT] = {
        [OP_ADD] = "$0 + $1", [OP_SUB] = "$0 - $1", [OP_MUL] = "$0 * $1", [OP_DIV] = "$0 / $1", [OP_NEG] = "-$0"};
    ScalarType type = node->type;
    bool widens = node->op == OP_CONVERT && (type == SCALAR_F32 || type == SCALAR_F64);
    bool narrows = node->op == OP_CONVERT && node->args[0]->type == SCALAR_F32;
    if (!widens && !narrows && !c_templates[node->op] && !is_comparison(node)) return scalarise_node(v, node);
    for (int i = 0; i < node->arg_count; i++) x[i] = convert_half_vector(v, SCALAR_F32, x[i]);
    if (is_comparison(node)) return build_vector_compare(v, node->op, x[0], x[1]);
    if (widens) return build_vector_convert(v, type, x[0]);
    return convert_half_vector(
        v, type, narrows ? x[0] : build_vector_operation(v, c_templates[node->op], SCALAR_F32, node->arg_count, x));
}

/* Compares in float32 where Numba's typing has widened one to compare it with a constant, as in `x > 0`. The constant
 * is rounded in the direction that preserves the result. NULL if `node` is not such a comparison. */
static Node *compare_in_float32(Vectoriser *v, const Node *node) {
    int operand_index = node_is_constant(node->args[0]);
    const Node *wide = node->args[operand_index], *constant = node->args[!operand_index];
    if (wide->op != OP_CONVERT || wide->type != SCALAR_F64 || wide->args[0]->type != SCALAR_F32) return NULL;
    if (!node_is_constant(constant) || is_temporally_divergent(v->uniformity_info, wide, v->source_block)) return NULL;
    double exact = get_real_value(constant);
    float rounded = (float)exact;
    bool rounds_up = (node->op == OP_LT) != operand_index;
    if (rounded != exact && (node->op == OP_EQ || node->op == OP_NE)) return NULL;
    if (rounds_up ? rounded < exact : rounded > exact) rounded = nextafterf(rounded, rounds_up ? INFINITY : -INFINITY);
    Node *x = get_vector_value(v, wide->args[0]), *limit = build_splat(&v->b, build_real(&v->b, SCALAR_F32, rounded));
    return build_vector_compare(v, node->op, operand_index ? limit : x, operand_index ? x : limit);
}

/* `condition` as a vector of 0 and ~0, or NULL unless it combines comparisons of varying values that have the size of
 * `type`. */
static Node *build_lane_conditions(Vectoriser *v, const Node *condition, ScalarType type, int depth) {
    static const char *const c_templates[] = {"KL_COMPARE_LANES_$T($0, ==, $1)", "KL_COMPARE_LANES_$T($0, !=, $1)",
                                              "KL_COMPARE_LANES_$T($0, <, $1)", "KL_COMPARE_LANES_$T($0, <=, $1)"};
    if (!depth || condition->block != v->source_block || is_uniform(get_current_uniformity(v, condition))) return NULL;
    Node *operands[2] = {0};
    if (is_comparison(condition)) {
        ScalarType operand_type = condition->args[0]->type;
        if (operand_type == SCALAR_BOOL || scalar_is_narrow_float(operand_type) ||
            get_scalar_size(operand_type) != get_scalar_size(type))
            return NULL;
        for (int i = 0; i < 2; i++) operands[i] = get_vector_value(v, condition->args[i]);
        return build_vector_operation(v, c_templates[condition->op - OP_EQ], type, 2, operands);
    }
    const char *c_template = condition->op == OP_AND   ? "$0 & $1"
                             : condition->op == OP_OR  ? "$0 | $1"
                             : condition->op == OP_NOT ? "~$0"
                                                       : NULL;
    for (int i = 0; c_template && i < condition->arg_count; i++)
        if (!(operands[i] = build_lane_conditions(v, condition->args[i], type, depth - 1))) return NULL;
    return c_template ? build_vector_operation(v, c_template, type, condition->arg_count, operands) : NULL;
}

/* Without AVX-512, a comparison gives a vector, and converting that to a mask and back takes longer than the select. */
static Node *vectorise_select(Vectoriser *v, const Node *node, Node *const *x) {
    enum { MAX_DEPTH = 3 };
    bool may_blend = v->p->target->vector_size < 64 && node->type != SCALAR_BOOL;
    Node *conditions =
        may_blend
            ? build_lane_conditions(v, node->args[0], get_integer_scalar(get_scalar_size(node->type), false), MAX_DEPTH)
            : NULL;
    if (!conditions) return build_vector_select(v, x[0], x[1], x[2]);
    return build_vector_operation(v, "kl_vector_blend_$R($*)", node->type, NODES(conditions, x[1], x[2]));
}

Node *vectorise_arithmetic(Vectoriser *v, const Node *node) {
    static const char *const c_templates[OP_COUNT] = {
        [OP_ADD] = "$0 + $1",
        [OP_SUB] = "$0 - $1",
        [OP_MUL] = "$0 * $1",
        [OP_FMA] = "kl_vector_fma_$R($*)",
        [OP_NEG] = "-$0",
        [OP_DIV] = "$0 / $1",
        [OP_AND] = "$0 & $1",
        [OP_OR] = "$0 | $1",
        [OP_XOR] = "$0 ^ $1",
        [OP_NOT] = "~$0",
        [OP_BITCAST] = "(kl_vector_$R)$0",
    };
    Node *x[3] = {0}, *comparison = is_comparison(node) ? compare_in_float32(v, node) : NULL;
    if (comparison) return comparison;
    for (int i = 0; i < node->arg_count; i++) x[i] = get_vector_value(v, node->args[i]);
    ScalarType type = node->type, from = node->args[0]->type;
    if (node->op == OP_SELECT) return vectorise_select(v, node, x);
    if (node->op != OP_BITCAST && (scalar_is_narrow_float(type) || scalar_is_narrow_float(from)))
        return vectorise_half_arithmetic(v, node, x);
    if (node->op == OP_CONVERT) return vectorise_conversion(v, node, x[0]);
    if (from == SCALAR_BOOL || (node->op == OP_BITCAST && type == SCALAR_BOOL)) return vectorise_boolean(v, node, x);
    if (is_comparison(node)) return build_vector_compare(v, node->op, x[0], x[1]);
    if (is_division(node) && scalar_is_integer(type)) return vectorise_division(v, node, x[0], x[1]);
    switch (node->op) {
    case OP_ABS: return build_vector_abs(v, x[0]);
    case OP_STEP: return vectorise_step(v, node, x[0], x[1]);
    case OP_MIN: return build_vector_binary(v, "kl_vector_min_$R($*)", x[0], x[1]);
    case OP_MAX: return build_vector_binary(v, "kl_vector_max_$R($*)", x[0], x[1]);
    case OP_SHL:
    case OP_SHR: return vectorise_shift(v, node, x[0], x[1]);
    case OP_WRAP:
        return build_vector_select(v, build_vector_compare(v, OP_LT, x[0], build_constant_splat(v, type, 0)),
                                   build_vector_binary(v, "$0 + $1", x[0], x[1]), x[0]);
    case OP_OFFSET: return build_vector_binary(v, "$0 + $1", x[0], build_vector_binary(v, "$0 * $1", x[1], x[2]));
    default: return build_vector_operation(v, c_templates[node->op], type, node->arg_count, x);
    }
}

/* NULL if the intrinsic has no vector version for the node's type. */
static const char *get_vector_template(const Node *node) {
    bool has_template =
        node->type == SCALAR_F32 || (node->type == SCALAR_F64 && !node->intrinsic->has_only_float32_vector);
    return has_template ? node->intrinsic->vector_template : NULL;
}

/* For a uniform address, sums the active lanes first, and then adds once. */
static void vectorise_private_addition(Vectoriser *v, const Node *node) {
    Builder *b = &v->b;
    const Node *address = node->args[1], *condition = node->args[PRIVATE_ADDITION_CONDITION];
    Node *terms = get_vector_value(v, node->args[0]), *work = node->args[2], *index = node->args[3];
    bool is_unconditional = node_is_constant(condition) && condition->bits;
    Node *mask = is_unconditional ? v->mask : build_binary(b, OP_AND, v->mask, get_vector_value(v, condition));
    if (!is_uniform(get_current_uniformity(v, address))) {
        build_intrinsic_with_template(b, INTRINSIC_ADD_PRIVATE, "kl_vector_add_private_$T($*)", SCALAR_VOID,
                                      NODES(terms, get_vector_value(v, address), work, index, mask));
        add_vector_cost(v, v->lane_count * (2.0 + estimate_scalar_cost(node)));
        return;
    }
    ScalarType type = node->args[0]->type;
    Node *identity = scalar_is_float(type) ? build_real(b, type, -0.0) : build_constant(b, type, 0);
    if (!v->is_convergent || !is_unconditional) terms = build_vector_select(v, mask, terms, build_splat(b, identity));
    Node *sum =
        build_intrinsic_with_template(b, INTRINSIC_VECTOR_OPERATION, "kl_vector_sum_$T($0)", type, NODES(terms));
    Node *has_terms = is_unconditional ? build_bool(b, true) : build_unary(b, OP_NOT, build_is_mask_empty(v, mask));
    copy_with_operands(v, node, (Node *[]){sum, get_scalar_value(v, address), work, index, has_terms});
    add_vector_cost(v, estimate_scalar_cost(node));
}

Node *vectorise_intrinsic(Vectoriser *v, const Node *node) {
    if (is_intrinsic(node, INTRINSIC_ADD_PRIVATE)) {
        vectorise_private_addition(v, node);
        return NULL;
    }
    if (is_intrinsic(node, INTRINSIC_EQUALS_FIRST_LANE)) {
        Node *x = get_vector_value(v, node->args[0]);
        return build_vector_compare(v, OP_EQ, x,
                                    build_splat(&v->b, build_extract_lane(v, x, build_first_lane_index(v, v->mask))));
    }
    const char *c_template = get_vector_template(node);
    if (!c_template) return scalarise_node(v, node);
    Node **args = NEW_ARRAY(v->b.arena, Node *, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) args[i] = get_vector_value(v, node->args[i]);
    add_vector_cost(v, estimate_scalar_cost(node));
    return build_vector_operation(v, c_template, node->type, node->arg_count, args);
}
