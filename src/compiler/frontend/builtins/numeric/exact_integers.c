/* Exact integers: the results that Numba computes in 64 bits with a signedness that may misrepresent their value.
 *
 * They arise where an operator or a phi combines a uint64 with a signed integer, and from operators on narrower
 * unsigned integers. The bits are Numba's. Two flags say how to read them, so that the value is Python's while it lies
 * in [-2^63, 2^64), and NumPy's wrapped uint64 once it has overflowed. The flags are usually constants or dead code. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/extended_integers.h"
#include "compiler/ir/interval.h"

static Node *build_and(Builder *b, Node *x, Node *y) { return build_binary(b, OP_AND, x, y); }
static Node *build_or(Builder *b, Node *x, Node *y) { return build_binary(b, OP_OR, x, y); }
static Node *build_not(Builder *b, Node *x) { return build_unary(b, OP_NOT, x); }
static Node *convert_to_i64(Builder *b, Node *x) { return build_convert(b, SCALAR_I64, x); }
static Node *convert_to_u64(Builder *b, Node *x) { return build_convert(b, SCALAR_U64, x); }

static Node *is_negative(Builder *b, ExactInteger x) { return build_and(b, x.is_signed, has_top_bit(b, x.bits)); }

static Node *negate_if(Builder *b, Node *condition, Node *x) {
    return build_select(b, condition, build_unary(b, OP_NEG, x), x);
}

static Node *get_magnitude(Builder *b, ExactInteger x) {
    return negate_if(b, is_negative(b, x), convert_to_u64(b, x.bits));
}

/* ---- Arithmetic ---- */

/* The interval that the operations which produce `node` imply, without range analysis. */
static Interval estimate_interval(const Node *node, int depth) {
    if (node_is_constant(node)) return (Interval){get_integer_value(node), get_integer_value(node)};
    Interval limits = get_type_range(node->type), interval = limits;
    if (depth > 0 && node->op == OP_CONVERT && scalar_is_integral(node->args[0]->type))
        interval = estimate_interval(node->args[0], depth - 1);
    else if (depth > 0 && node->op >= OP_ADD && node->op <= OP_SHR && node->arg_count == 2)
        interval = interval_apply(node->op, node->type, estimate_interval(node->args[0], depth - 1),
                                  estimate_interval(node->args[1], depth - 1));
    return interval_is_subset(interval, limits) ? interval : limits;
}

/* Sets `out_interval` if `x` is known to fit an int64. */
static bool fits_int64(Builder *b, ExactInteger x, Interval *out_interval) {
    enum { MAX_DEPTH = 8 };
    *out_interval = estimate_interval(convert_to_i64(b, x.bits), MAX_DEPTH);
    return x.has_wrapped == build_bool(b, false) && (out_interval->low >= 0 || x.is_signed == build_bool(b, true));
}

/* `is_negative` and `overflows` describe the unbounded result, of which `bits` are the low 64. */
static ExactInteger make_result(Builder *b, Node *bits, Node *is_negative, Node *overflows) {
    Node *has_wrapped = build_or(b, overflows, build_and(b, is_negative, build_not(b, has_top_bit(b, bits))));
    return (ExactInteger){bits, build_and(b, is_negative, build_not(b, has_wrapped)), has_wrapped};
}

/* The high word of the unbounded sum is carry - x_negative - y_negative. A difference adds the complement of `y`. */
static ExactInteger build_exact_sum(Builder *b, Op op, ExactInteger x, ExactInteger y) {
    Node *bits = build_binary(b, op, x.bits, y.bits), *x_negative = is_negative(b, x), *y_negative = is_negative(b, y);
    Node *carry = op == OP_ADD ? build_binary(b, OP_LT, convert_to_u64(b, bits), convert_to_u64(b, x.bits))
                               : build_binary(b, OP_LE, convert_to_u64(b, y.bits), convert_to_u64(b, x.bits));
    if (op == OP_SUB) y_negative = build_not(b, y_negative);
    Node *both_negative = build_and(b, x_negative, y_negative), *either_negative = build_or(b, x_negative, y_negative);
    Node *overflows = build_select(b, carry, build_not(b, either_negative), both_negative);
    return make_result(b, bits, build_or(b, both_negative, build_and(b, either_negative, build_not(b, carry))),
                       build_or(b, overflows, build_or(b, x.has_wrapped, y.has_wrapped)));
}

static Node *have_opposite_signs(Builder *b, ExactInteger x, ExactInteger y) {
    return build_binary(b, OP_XOR, is_negative(b, x), is_negative(b, y));
}

static ExactInteger build_exact_product(Builder *b, ExactInteger x, ExactInteger y) {
    Node *bits = build_binary(b, OP_MUL, x.bits, y.bits);
    Value high_word = CALL(b, "cuda.libdevice.umul64hi", value_from_node(b, get_magnitude(b, x)),
                           value_from_node(b, get_magnitude(b, y)));
    return make_result(b, bits, build_and(b, have_opposite_signs(b, x, y), build_convert(b, SCALAR_BOOL, bits)),
                       build_or(b, convert_to_bool(b, high_word), build_or(b, x.has_wrapped, y.has_wrapped)));
}

/* Divides the magnitudes, and then rounds toward negative infinity as Python does. */
static ExactInteger build_exact_division(Builder *b, Op op, ExactInteger x, ExactInteger y) {
    Node *dividend = get_magnitude(b, x), *divisor = get_magnitude(b, y),
         *has_opposite_signs = have_opposite_signs(b, x, y);
    Node *remainder = build_binary(b, OP_REM, dividend, divisor);
    Node *rounds_up = build_and(b, has_opposite_signs, build_convert(b, SCALAR_BOOL, remainder));
    Node *negates = op == OP_FLOOR_MOD ? is_negative(b, y) : has_opposite_signs;
    Node *magnitude =
        op == OP_FLOOR_MOD
            ? build_select(b, rounds_up, build_binary(b, OP_SUB, divisor, remainder), remainder)
            : build_binary(b, OP_ADD, build_binary(b, OP_DIV, dividend, divisor), convert_to_u64(b, rounds_up));
    return make_result(b, negate_if(b, negates, magnitude),
                       build_and(b, negates, build_convert(b, SCALAR_BOOL, magnitude)), build_bool(b, false));
}

/* A non-negative mask restores the exact value of an operand that has wrapped. */
static ExactInteger build_exact_bitwise(Builder *b, Op op, ExactInteger x, ExactInteger y) {
    Node *x_negative = is_negative(b, x), *y_negative = is_negative(b, y);
    Node *overflows = build_or(b, x.has_wrapped, y.has_wrapped);
    if (op == OP_AND)
        overflows = build_and(
            b, overflows, build_and(b, build_or(b, x.has_wrapped, x_negative), build_or(b, y.has_wrapped, y_negative)));
    return make_result(b, build_binary(b, op, x.bits, y.bits), build_binary(b, op, x_negative, y_negative), overflows);
}

static Node *shift_right(Builder *b, Node *bits, Node *is_signed, Node *count) {
    Node *arithmetic = convert_to_u64(b, build_binary(b, OP_SHR, convert_to_i64(b, bits), convert_to_i64(b, count)));
    return build_select(b, is_signed, arithmetic,
                        build_binary(b, OP_SHR, convert_to_u64(b, bits), convert_to_u64(b, count)));
}

static ExactInteger build_exact_shift(Builder *b, Op op, ExactInteger x, Node *count) {
    if (op == OP_SHR)
        return (ExactInteger){shift_right(b, x.bits, x.is_signed, count), x.is_signed, build_bool(b, false)};
    Node *bits = build_binary(b, OP_SHL, x.bits, count), *x_negative = is_negative(b, x);
    Node *loses_bits = build_binary(b, OP_NE, shift_right(b, bits, x_negative, count), convert_to_u64(b, x.bits));
    return make_result(b, bits, x_negative, build_or(b, loses_bits, x.has_wrapped));
}

static ExactInteger apply_operation(Builder *b, Op op, ExactInteger x, ExactInteger y) {
    Interval x_interval, y_interval;
    if (fits_int64(b, x, &x_interval) && fits_int64(b, y, &y_interval)) {
        Interval interval = interval_apply(op, SCALAR_I64, x_interval, y_interval);
        if (interval_fits(interval, SCALAR_I64)) {
            ScalarType scalar_type =
                x_interval.low >= 0 && y_interval.low >= 0 && interval.low >= 0 ? x.bits->type : SCALAR_I64;
            Node *bits =
                build_binary(b, op, build_convert(b, scalar_type, x.bits), build_convert(b, scalar_type, y.bits));
            return (ExactInteger){bits, build_bool(b, interval.low < 0), build_bool(b, false)};
        }
    }
    switch (op) {
    case OP_ADD:
    case OP_SUB: return build_exact_sum(b, op, x, y);
    case OP_MUL: return build_exact_product(b, x, y);
    case OP_FLOOR_DIV:
    case OP_FLOOR_MOD: return build_exact_division(b, op, x, y);
    case OP_SHL:
    case OP_SHR: return build_exact_shift(b, op, x, y.bits);
    default: return build_exact_bitwise(b, op, x, y);
    }
}

/* ---- Builtins ---- */

static bool is_any_integer(const Type *type) { return type_is_integral(type) || type_is_exact_integer(type); }
static bool is_nominally_unsigned(const Type *type) { return scalar_is_unsigned(get_nominal_type(type)->scalar_type); }
static bool is_narrow_unsigned(const Type *type) {
    return scalar_is_unsigned(type->scalar_type) && type != type_uint64;
}

/* A bool counts as signed. */
static bool needs_exact_integer(const Type *x, const Type *y) {
    if (!is_any_integer(x) || !is_any_integer(y)) return false;
    bool mixes_signs = (x == type_uint64 || y == type_uint64) && is_nominally_unsigned(x) != is_nominally_unsigned(y);
    return mixes_signs || type_is_exact_integer(x) || type_is_exact_integer(y);
}

/* As in `uint32_value * 0x9E3779B9`, whose int64 product would turn negative. */
static bool product_exceeds_int64(Value x, Value factor) {
    int64_t constant;
    return is_narrow_unsigned(x.type) && get_constant_integer(factor, &constant) &&
           constant * get_type_range(x.type->scalar_type).high > INT64_MAX;
}

/* The nominal type of `x op y` if the result is an exact integer; otherwise NULL. */
static const Type *choose_nominal_type(Op op, Value x, Value y) {
    if (!is_any_integer(x.type) || !is_any_integer(y.type)) return NULL;
    if (op == OP_SHL || op == OP_SHR) {
        if (!type_is_exact_integer(x.type) && !is_narrow_unsigned(x.type)) return NULL;
        return is_nominally_unsigned(x.type) ? type_uint64 : type_int64;
    }
    bool is_exact = needs_exact_integer(x.type, y.type) || (is_narrow_unsigned(x.type) && is_narrow_unsigned(y.type)) ||
                    (op == OP_MUL && (product_exceeds_int64(x, y) || product_exceeds_int64(y, x)));
    if (!is_exact) return NULL;
    return is_nominally_unsigned(x.type) && is_nominally_unsigned(y.type) ? type_uint64 : type_int64;
}

static Value lower_binary(Builder *b, const BuiltinCall *call) {
    Op op = (Op)call->builtin->int_data;
    const Type *nominal = choose_nominal_type(op, call->args[0], call->args[1]);
    if (!nominal) return NO_VALUE;
    ExactInteger x = unpack_exact_integer(b, call->args[0], nominal->scalar_type),
                 y = unpack_exact_integer(b, call->args[1], nominal->scalar_type);
    bool is_division = op == OP_FLOOR_DIV || op == OP_FLOOR_MOD;
    if (is_division) check_divisor(b, build_is_zero(b, y.bits), "division by zero");
    /* With a uint64 operand, unsigned arithmetic wraps, as in NumPy. */
    bool has_uint64 = call->args[0].type == type_uint64 || call->args[1].type == type_uint64;
    if (nominal == type_uint64 && has_uint64 && op <= OP_MUL)
        return value_from_node(b, build_binary(b, op, x.bits, y.bits));
    return pack_exact_integer(b, nominal, apply_operation(b, op, x, y));
}

static Value lower_divmod(Builder *b, const BuiltinCall *call) {
    if (!choose_nominal_type(OP_FLOOR_DIV, call->args[0], call->args[1])) return NO_VALUE;
    Value quotient = call_builtin(b, "operator.floordiv", 2, call->args);
    return make_tuple(b, VALUES(quotient, call_builtin(b, "operator.mod", 2, call->args)));
}

static Node *build_exact_comparison(Builder *b, Op op, Value left, Value right) {
    ExactInteger x = unpack_exact_integer(b, left, SCALAR_U64), y = unpack_exact_integer(b, right, SCALAR_U64);
    Interval interval;
    if (fits_int64(b, x, &interval) && fits_int64(b, y, &interval))
        return build_binary(b, op, convert_to_i64(b, x.bits), convert_to_i64(b, y.bits));
    Node *if_opposite = op == OP_EQ || op == OP_NE ? build_bool(b, op == OP_NE) : is_negative(b, x);
    return build_select(b, have_opposite_signs(b, x, y), if_opposite, build_binary(b, op, x.bits, y.bits));
}

static Value lower_compare(Builder *b, const BuiltinCall *call) {
    if (!needs_exact_integer(call->args[0].type, call->args[1].type)) return NO_VALUE;
    bool is_swapped = call->builtin->int_data & SWAPS_OPERANDS;
    return value_from_node(b, build_exact_comparison(b, (Op)(call->builtin->int_data & ~SWAPS_OPERANDS),
                                                     call->args[is_swapped], call->args[!is_swapped]));
}

static Value lower_min_max(Builder *b, const BuiltinCall *call) {
    if (call->count < 2 || !all_types_match(is_any_integer, call->count, call->args)) return NO_VALUE;
    const Type *type = type_undefined;
    for (int i = 0; i < call->count; i++) type = type_unify(b->arena, type, call->args[i].type);
    if (!type_is_exact_integer(type)) return NO_VALUE;
    Value best = convert_value(b, call->args[0], type);
    for (int i = 1; i < call->count; i++) {
        Value next = convert_value(b, call->args[i], type);
        Node *is_better = call->builtin->int_data == OP_MIN ? build_exact_comparison(b, OP_LT, next, best)
                                                            : build_exact_comparison(b, OP_LT, best, next);
        best = value_select(b, is_better, next, best);
    }
    return best;
}

/* With a float operand, or in a true division, an exact integer becomes a float64, as its nominal type would. */
static Value lower_as_float(Builder *b, const BuiltinCall *call) {
    bool has_exact_integer = false, is_float_operation = call->builtin->int_data;
    Value *args = arena_copy(b->arena, call->args, (size_t)call->count * sizeof *args);
    for (int i = 0; i < call->count; i++) {
        has_exact_integer |= type_is_exact_integer(args[i].type);
        is_float_operation |= args[i].type->kind == TYPE_FLOAT || args[i].type->kind == TYPE_COMPLEX;
    }
    if (!has_exact_integer || !is_float_operation) return NO_VALUE;
    for (int i = 0; i < call->count; i++)
        if (type_is_exact_integer(args[i].type)) args[i] = convert_value(b, args[i], type_float64);
    return try_builtin(b, call->builtin->name, call->count, args);
}

static Value lower_unary(Builder *b, const BuiltinCall *call) {
    Value value = call->args[0];
    if (!type_is_exact_integer(value.type)) return NO_VALUE;
    const Type *nominal = get_nominal_type(value.type);
    ExactInteger x = unpack_exact_integer(b, value, nominal->scalar_type);
    Op op = (Op)call->builtin->int_data;
    if (op == OP_ABS) {
        Node *bits = x.is_signed == build_bool(b, true) ? build_unary(b, OP_ABS, convert_to_i64(b, x.bits))
                                                        : get_magnitude(b, x);
        x = (ExactInteger){bits, build_bool(b, false), x.has_wrapped};
    } else if (op == OP_NEG || op == OP_NOT) {
        x = apply_operation(
            b, OP_SUB,
            unpack_exact_integer(b, value_from_node(b, build_int(b, op == OP_NOT ? -1 : 0)), nominal->scalar_type), x);
    }
    return pack_exact_integer(b, nominal, x);
}

/* int() gives a Python integer, which does not wrap when a larger one is subtracted from it. */
static Value lower_int(Builder *b, const BuiltinCall *call) {
    Value value = call->args[0];
    if (value.type != type_uint64 && !type_is_exact_integer(value.type)) return NO_VALUE;
    ExactInteger x = unpack_exact_integer(b, value, SCALAR_I64);
    x.has_wrapped = build_bool(b, false);
    return pack_exact_integer(b, type_int64, x);
}

/* For the builtins that depend only on the bits of their arguments. */
static Value lower_as_bits(Builder *b, const BuiltinCall *call) {
    bool has_exact_integer = false;
    Value *args = arena_copy(b->arena, call->args, (size_t)call->count * sizeof *args);
    for (int i = 0; i < call->count; i++) {
        has_exact_integer |= type_is_exact_integer(args[i].type);
        args[i] = convert_value(b, args[i], get_nominal_type(args[i].type));
    }
    return has_exact_integer ? try_builtin(b, call->builtin->name, call->count, args) : NO_VALUE;
}

static Value lower_astype(Builder *b, const BuiltinCall *call) {
    if (!type_is_exact_integer(call->args[0].type)) return NO_VALUE;
    return convert_value(b, call->args[0], require_type(b, call->args[1], "the dtype"));
}

/* clang-format off */
#define BITWISE(name, op) {"operator." name, "a, b", lower_binary, NULL, op}
#define ARITHMETIC(name, op) BITWISE(name, op), {"operator." name, "a, b", lower_as_float}
#define COMPARISON(name, op) \
    {"operator." name, "a, b", lower_compare, NULL, op}, {"operator." name, "a, b", lower_as_float}
/* clang-format on */

const Builtin exact_integer_builtins[] = {
    ARITHMETIC("add", OP_ADD),
    ARITHMETIC("sub", OP_SUB),
    ARITHMETIC("mul", OP_MUL),
    ARITHMETIC("floordiv", OP_FLOOR_DIV),
    ARITHMETIC("mod", OP_FLOOR_MOD),
    BITWISE("and_", OP_AND),
    BITWISE("or_", OP_OR),
    BITWISE("xor", OP_XOR),
    BITWISE("lshift", OP_SHL),
    BITWISE("rshift", OP_SHR),
    COMPARISON("eq", OP_EQ),
    COMPARISON("ne", OP_NE),
    COMPARISON("lt", OP_LT),
    COMPARISON("le", OP_LE),
    COMPARISON("gt", OP_LT | SWAPS_OPERANDS),
    COMPARISON("ge", OP_LE | SWAPS_OPERANDS),
    {"divmod", "a, b", lower_divmod},
    {"min", "*values", lower_min_max, NULL, OP_MIN},
    {"min", "*values", lower_as_float},
    {"max", "*values", lower_min_max, NULL, OP_MAX},
    {"max", "*values", lower_as_float},
    {"operator.truediv", "a, b", lower_as_float, NULL, true},
    {"float", "x", lower_as_float, NULL, true},
    {"operator.pos", "a", lower_unary, NULL, OP_ADD},
    {"operator.neg", "a", lower_unary, NULL, OP_NEG},
    {"operator.invert", "a", lower_unary, NULL, OP_NOT},
    {"abs", "x", lower_unary, NULL, OP_ABS},
    {"int", "x", lower_int},
    {"operator.index", "a", lower_int},
    {"bool", "x", lower_as_bits},
    {".view()", "self, dtype", lower_as_bits},
    {".astype()", "self, dtype", lower_astype},
    {"cuda.popc", "x", lower_as_bits},
    {"cuda.clz", "x", lower_as_bits},
    {"cuda.ffs", "x", lower_as_bits},
    {"cuda.brev", "x", lower_as_bits},
    {"cuda.match_any_sync", "mask, value", lower_as_bits},
    {"cuda.match_all_sync", "mask, value", lower_as_bits},
    {0},
};
