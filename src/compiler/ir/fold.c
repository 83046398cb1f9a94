/* Peephole simplification of one operation.
 *
 * Integer operations have a canonical form: a constant is the right operand, subtracting a constant becomes adding
 * its negation, and consecutive additions or multiplications of constants are combined. Float arithmetic is
 * unchanged. */
#include "compiler/ir/evaluate.h"
#include "compiler/ir/interval.h"

/* The operands of `node` may have been replaced since it was built. */
static Node *get_operand(const Node *node, int index) { return node_resolve(node->args[index]); }

static bool is_constant_equal(const Node *node, Int128 value) {
    return node_is_constant(node) && get_integer_value(node) == value;
}

static bool is_all_ones(const Node *node) {
    return is_constant_equal(node, scalar_is_signed(node->type) ? -1 : get_type_range(node->type).high);
}

static bool has_constant_operand(const Node *node, Op op) {
    return node->op == op && node_is_constant(get_operand(node, 1));
}

static bool is_commutative(Op op) {
    return op == OP_ADD || op == OP_MUL || op == OP_MIN || op == OP_MAX || op == OP_AND || op == OP_OR ||
           op == OP_XOR || op == OP_EQ || op == OP_NE;
}

/* The range of `node` that follows from its type, or from the type that it was extended from. */
static Interval get_evident_range(const Node *node) {
    if (node_is_constant(node)) return (Interval){get_integer_value(node), get_integer_value(node)};
    Interval limits = get_type_range(node->type);
    if (node->op != OP_CONVERT || !scalar_is_integral(node->args[0]->type)) return limits;
    Interval source = get_type_range(node->args[0]->type);
    return interval_is_subset(source, limits) ? source : limits;
}

static Node *fold_convert(Builder *b, ScalarType type, Node *x) {
    if (x->type == type) return x;
    if (x->op != OP_CONVERT) return NULL;
    Node *source = get_operand(x, 0);
    if (scalar_is_integral(source->type) && scalar_is_integer(x->type)) {
        bool preserves_value = interval_fits(get_type_range(source->type), x->type);
        bool preserves_low_bits = scalar_is_integer(type) && get_scalar_size(type) <= get_scalar_size(x->type);
        if ((preserves_value && type != SCALAR_PTR) || preserves_low_bits) return build_convert(b, type, source);
    }
    bool was_widened = scalar_is_float(source->type) && scalar_is_float(x->type) &&
                       get_scalar_size(x->type) > get_scalar_size(source->type);
    return was_widened && type == source->type ? source : NULL;
}

static Node *fold_bitcast(Builder *b, ScalarType type, Node *x) {
    if (x->type == type) return x;
    if (scalar_is_integer(type) && scalar_is_integer(x->type)) return build_convert(b, type, x);
    return x->op == OP_BITCAST && x->args[0]->type == type ? get_operand(x, 0) : NULL;
}

static Node *fold_not(Builder *b, Node *x) {
    if (x->op == OP_NOT) return get_operand(x, 0);
    if (x->op == OP_EQ || x->op == OP_NE)
        return build_operation(b, x->op == OP_EQ ? OP_NE : OP_EQ, SCALAR_BOOL,
                               NODES(get_operand(x, 0), get_operand(x, 1)));
    if ((x->op == OP_LT || x->op == OP_LE) && !scalar_is_float(x->args[0]->type))
        return build_operation(b, x->op == OP_LT ? OP_LE : OP_LT, SCALAR_BOOL,
                               NODES(get_operand(x, 1), get_operand(x, 0)));
    return NULL;
}

static Node *fold_select(Builder *b, Node *condition, Node *x, Node *y) {
    if (node_is_constant(condition)) return condition->bits ? x : y;
    if (x == y) return x;
    if (condition->op == OP_NOT) return build_select(b, get_operand(condition, 0), y, x);
    if (x->type != SCALAR_BOOL) return NULL;
    if (is_constant_equal(y, 0)) return build_binary(b, OP_AND, condition, x);
    return is_constant_equal(x, 1) ? build_binary(b, OP_OR, condition, y) : NULL;
}

static Node *fold_offset(Builder *b, Node *address, Node *index, Node *stride) {
    if (is_constant_equal(index, 0) || is_constant_equal(stride, 0)) return address;
    if (!node_is_constant(index) || !node_is_constant(stride) || !has_constant_operand(address, OP_OFFSET)) return NULL;
    Node *inner_stride = get_operand(address, 2);
    if (!node_is_constant(inner_stride)) return NULL;
    uint64_t bytes = get_operand(address, 1)->bits * inner_stride->bits + index->bits * stride->bits;
    return build_offset(b, get_operand(address, 0), build_int(b, (int64_t)bytes), build_int(b, 1));
}

static Node *fold_comparison(Builder *b, Op op, Node *x, Node *y) {
    if (x == y) return build_bool(b, op == OP_EQ || op == OP_LE);
    Interval result = interval_apply(op, x->type, get_evident_range(x), get_evident_range(y));
    if (interval_is_single(result)) return build_bool(b, result.low);
    if ((op != OP_EQ && op != OP_NE) || !node_is_constant(y)) return NULL;
    Node *flag = x->op == OP_CONVERT ? get_operand(x, 0) : x;
    if (flag->type != SCALAR_BOOL) return NULL;
    return (op == OP_EQ) == is_constant_equal(y, 1) ? flag : build_unary(b, OP_NOT, flag);
}

static Node *fold_same_operands(Builder *b, Op op, Node *x) {
    if (op == OP_SUB || op == OP_XOR || op == OP_REM || op == OP_FLOOR_MOD) return build_constant(b, x->type, 0);
    return op == OP_AND || op == OP_OR || op == OP_MIN || op == OP_MAX ? x : NULL;
}

static Node *fold_constant_operand(Builder *b, Op op, Node *x, Node *constant) {
    bool zero = is_constant_equal(constant, 0), one = is_constant_equal(constant, 1);
    if ((op == OP_ADD || op == OP_MUL) && has_constant_operand(x, op))
        return build_binary(b, op, get_operand(x, 0), build_binary(b, op, get_operand(x, 1), constant));
    switch (op) {
    case OP_SUB: return build_binary(b, OP_ADD, x, build_unary(b, OP_NEG, constant));
    case OP_ADD:
    case OP_STEP:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR: return zero ? x : NULL;
    case OP_MUL:
    case OP_DIV:
    case OP_FLOOR_DIV: return zero ? constant : one ? x : NULL;
    case OP_REM:
    case OP_FLOOR_MOD: return zero || one ? build_constant(b, x->type, 0) : NULL;
    case OP_AND: return zero ? constant : is_all_ones(constant) ? x : NULL;
    case OP_OR: return zero ? x : is_all_ones(constant) ? constant : NULL;
    default: return NULL;
    }
}

static Node *fold_difference(Node *x, Node *y) {
    if (x->op != OP_ADD) return NULL;
    return get_operand(x, 0) == y ? get_operand(x, 1) : get_operand(x, 1) == y ? get_operand(x, 0) : NULL;
}

static Node *fold_integers(Builder *b, Op op, ScalarType type, Node *x, Node *y) {
    if (is_commutative(op) && node_is_constant(x)) return build_operation(b, op, type, NODES(y, x));
    if (op >= OP_EQ && op <= OP_LE) return fold_comparison(b, op, x, y);
    if (op == OP_WRAP) {
        if (node_is_constant(x)) return get_integer_value(x) < 0 ? build_binary(b, OP_ADD, y, x) : x;
        return get_evident_range(x).low >= 0 ? x : NULL;
    }
    if (x == y) return fold_same_operands(b, op, x);
    if (node_is_constant(y)) return fold_constant_operand(b, op, x, y);
    return op == OP_SUB ? fold_difference(x, y) : NULL;
}

static Node *fold_by_op(Builder *b, Op op, ScalarType type, int count, Node *const *args) {
    if (op == OP_SELECT) return fold_select(b, args[0], args[1], args[2]);
    if (op == OP_OFFSET) return fold_offset(b, args[0], args[1], args[2]);
    bool are_all_constant = true;
    for (int i = 0; i < count; i++) are_all_constant &= node_is_constant(args[i]);
    if (are_all_constant) return evaluate_constant(b, op, type, args);
    if (op == OP_CONVERT) return fold_convert(b, type, args[0]);
    if (op == OP_BITCAST) return fold_bitcast(b, type, args[0]);
    if (op == OP_NOT) return fold_not(b, args[0]);
    if (op == OP_NE && args[0]->type == SCALAR_PTR && args[0] == args[1]) return build_bool(b, false);
    if (!scalar_is_integral(args[0]->type)) return NULL;
    if (op == OP_NEG) return args[0]->op == OP_NEG ? get_operand(args[0], 0) : NULL;
    if (op == OP_ABS) return get_evident_range(args[0]).low >= 0 ? args[0] : NULL;
    return count == 2 ? fold_integers(b, op, type, args[0], args[1]) : NULL;
}

Node *fold_operation(Builder *b, Op op, ScalarType type, int count, Node *const *args) {
    if (op < OP_ADD || op > OP_OFFSET) return NULL;
    NodeFlags flags = b->flags;
    b->flags &= ~NODE_WELL_DEFINED; /* The flag applies to the original operation, not to its replacements. */
    Node *result = fold_by_op(b, op, type, count, args);
    b->flags = flags;
    return result;
}
