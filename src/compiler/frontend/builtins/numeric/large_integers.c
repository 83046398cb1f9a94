/* Python integer constants beyond 64 bits.
 *
 * An operator on two Python integer constants is evaluated without wrapping. If the result needs more than 64 bits, it
 * is a large integer, which can be converted to a float or compared. Combined with a run-time integer by + - * << & | ^
 * it gives a modular integer, of which only the low 64 bits are known. That must be masked, cast or stored before any
 * other use, and is otherwise rejected. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/extended_integers.h"
#include "compiler/ir/interval.h"

#include <math.h>

static bool is_beyond_64_bits(const Type *type) { return type_is_large_integer(type) || type_is_modular_integer(type); }

static bool is_any_integer(const Type *type) {
    return type_is_integral(type) || type_is_exact_integer(type) || is_beyond_64_bits(type);
}

/* ---- Constant operands ---- */

/* Sets `out_value` if `value` is a Python integer constant of at most 126 bits. */
static bool get_python_integer(Value value, Int128 *out_value) {
    bool is_large = type_is_large_integer(value.type);
    if (value.is_strong || !(is_large || type_is_integral(value.type))) return false;
    for (int i = 0; i < value.type->component_count; i++)
        if (!node_is_constant(value.components[i])) return false;
    *out_value = get_integer_value(value.components[LOW_WORD]);
    if (is_large) *out_value += get_integer_value(value.components[HIGH_WORD]) * ((Int128)1 << 64);
    return !is_large || fabs(get_real_value(value.components[APPROXIMATION])) < 0x1p126;
}

/* `value` holds the low 128 bits of the result. */
static Value make_python_integer(Builder *b, Int128 value, double approximation) {
    bool is_exact = fabs(approximation) < 0x1p126;
    if (is_exact && interval_contains((Interval){INT64_MIN, UINT64_MAX}, value))
        return value_from_node(b, build_constant(b, value > INT64_MAX ? SCALAR_U64 : SCALAR_I64, (uint64_t)value));
    if (!isfinite(approximation)) return make_modular_integer(b, build_constant(b, SCALAR_U64, (uint64_t)value));
    return value_new(b, get_large_integer_type(b->arena),
                     NODES(build_constant(b, SCALAR_U64, (uint64_t)value), build_int(b, (int64_t)(value >> 64)),
                           build_real(b, SCALAR_F64, is_exact ? (double)value : approximation)));
}

static Value evaluate_power(Builder *b, Int128 base, Int128 exponent) {
    unsigned __int128 power = 1, square = (unsigned __int128)base;
    for (Int128 remaining = exponent; remaining; remaining >>= 1, square *= square)
        if (remaining & 1) power *= square;
    return make_python_integer(b, (Int128)power, pow((double)base, (double)exponent));
}

/* Returns NO_VALUE where Python would raise. */
static Value evaluate_constants(Builder *b, Op op, Int128 x, Int128 y) {
    enum { MAX_SHIFT = 2000 };
    bool is_shift = op == OP_SHL || op == OP_SHR;
    if ((is_shift && y < 0) || ((op == OP_FLOOR_DIV || op == OP_FLOOR_MOD) && !y)) return NO_VALUE;
    Int128 result;
    switch (op) {
    case OP_MUL: return make_python_integer(b, (Int128)((unsigned __int128)x * y), (double)x * (double)y);
    case OP_SHL:
        return make_python_integer(b, y < 128 ? (Int128)((unsigned __int128)x << y) : 0,
                                   ldexp((double)x, (int)int128_min(y, MAX_SHIFT)));
    case OP_ADD: result = x + y; break;
    case OP_SUB: result = x - y; break;
    case OP_FLOOR_DIV: result = int128_floor_div(x, y); break;
    case OP_FLOOR_MOD: result = x - y * int128_floor_div(x, y); break;
    case OP_AND: result = x & y; break;
    case OP_OR: result = x | y; break;
    case OP_XOR: result = x ^ y; break;
    default: result = x >> int128_min(y, 127);
    }
    return make_python_integer(b, result, (double)result);
}

/* ---- Run-time operands ---- */

static bool is_non_negative(Value value) {
    Int128 constant;
    return scalar_is_unsigned(value.type->scalar_type) || (get_python_integer(value, &constant) && constant >= 0);
}

/* The result is a Python integer in range(2**64). */
static Value apply_mask(Builder *b, Value value, Node *mask) {
    return CALL(b, "int", value_from_node(b, build_binary(b, OP_AND, get_low_word(b, value), mask)));
}

static Value apply_modular(Builder *b, Op op, Value x, Value y) {
    Int128 divisor;
    if (op == OP_FLOOR_MOD && get_python_integer(y, &divisor) &&
        interval_contains((Interval){1, (Int128)1 << 64}, divisor) && !(divisor & (divisor - 1)))
        return apply_mask(b, x, build_constant(b, SCALAR_U64, (uint64_t)(divisor - 1)));
    if (op == OP_FLOOR_DIV || op == OP_FLOOR_MOD || op == OP_SHR || (op == OP_SHL && is_beyond_64_bits(y.type)))
        reject_large_integer(b);
    Value mask = is_beyond_64_bits(x.type) ? y : x, masked = is_beyond_64_bits(x.type) ? x : y;
    if (op == OP_AND && !is_beyond_64_bits(mask.type) && is_non_negative(mask))
        return apply_mask(b, masked, get_low_word(b, mask));
    return make_modular_integer(b, build_binary(b, op, get_low_word(b, x), get_low_word(b, y)));
}

/* ---- Builtins ---- */

static Value lower_binary(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0], y = call->args[1];
    if (!all_types_match(is_any_integer, 2, call->args) || (x.type == type_bool && y.type == type_bool))
        return NO_VALUE;
    Op op = (Op)call->builtin->int_data;
    Int128 left, right;
    if (get_python_integer(x, &left) && get_python_integer(y, &right)) {
        Value result = evaluate_constants(b, op, left, right);
        if (result.type) return result;
    }
    return is_beyond_64_bits(x.type) || is_beyond_64_bits(y.type) ? apply_modular(b, op, x, y) : NO_VALUE;
}

static Value lower_power(Builder *b, const BuiltinCall *call) {
    Int128 base, exponent;
    if (get_python_integer(call->args[0], &base) && get_python_integer(call->args[1], &exponent))
        return exponent >= 0 ? evaluate_power(b, base, exponent) : NO_VALUE;
    bool is_large = is_beyond_64_bits(call->args[0].type) || is_beyond_64_bits(call->args[1].type);
    if (is_large && all_types_match(is_any_integer, 2, call->args)) reject_large_integer(b);
    return NO_VALUE;
}

static Value lower_unary(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    Int128 constant;
    bool is_constant = x.type != type_bool && get_python_integer(x, &constant);
    if (!is_constant && !is_beyond_64_bits(x.type)) return NO_VALUE;
    Op op = (Op)call->builtin->int_data;
    if (op == OP_ABS && !is_constant) reject_large_integer(b);
    if (op == OP_ADD || (op == OP_ABS && constant >= 0)) return x;
    return CALL(b, "operator.sub", value_from_node(b, build_int(b, op == OP_NOT ? -1 : 0)), x);
}

/* A large integer is outside the range of every 64-bit integer, so only its sign matters. */
static Value lower_compare(Builder *b, const BuiltinCall *call) {
    Value operands[] = {call->args[0], call->args[1]};
    bool is_large[] = {type_is_large_integer(operands[0].type), type_is_large_integer(operands[1].type)};
    if (!all_types_match(is_any_integer, 2, operands) || (!is_large[0] && !is_large[1])) return NO_VALUE;
    Int128 left, right;
    if (get_python_integer(operands[0], &left) && get_python_integer(operands[1], &right))
        return CALL(b, call->builtin->name, value_from_node(b, build_int(b, left > right)),
                    value_from_node(b, build_int(b, left < right)));
    if (is_beyond_64_bits(operands[0].type) && is_beyond_64_bits(operands[1].type)) reject_large_integer(b);
    for (int i = 0; i < 2; i++)
        operands[i] = is_large[i] ? convert_value(b, operands[i], type_float64) : make_zero(b, type_float64);
    return call_builtin(b, call->builtin->name, 2, operands);
}

/* These would otherwise convert a large integer to a float, and return that in place of an integer. */
static Value reject_if_integers(Builder *b, const BuiltinCall *call) {
    bool is_large = false;
    for (int i = 0; i < call->count; i++) is_large |= is_beyond_64_bits(call->args[i].type);
    if (is_large && all_types_match(is_any_integer, call->count, call->args)) reject_large_integer(b);
    return NO_VALUE;
}

static Value lower_int(Builder *b, const BuiltinCall *call) {
    (void)b;
    Int128 constant;
    Value x = call->args[0];
    return is_beyond_64_bits(x.type) || (x.type == type_uint64 && get_python_integer(x, &constant)) ? x : NO_VALUE;
}

const Builtin large_integer_builtins[] = {
    {"operator.add", "a, b", lower_binary, NULL, OP_ADD},
    {"operator.sub", "a, b", lower_binary, NULL, OP_SUB},
    {"operator.mul", "a, b", lower_binary, NULL, OP_MUL},
    {"operator.floordiv", "a, b", lower_binary, NULL, OP_FLOOR_DIV},
    {"operator.mod", "a, b", lower_binary, NULL, OP_FLOOR_MOD},
    {"operator.and_", "a, b", lower_binary, NULL, OP_AND},
    {"operator.or_", "a, b", lower_binary, NULL, OP_OR},
    {"operator.xor", "a, b", lower_binary, NULL, OP_XOR},
    {"operator.lshift", "a, b", lower_binary, NULL, OP_SHL},
    {"operator.rshift", "a, b", lower_binary, NULL, OP_SHR},
    {"operator.pow", "a, b", lower_power},
    {"pow", "base, exp", lower_power},
    {"operator.pos", "a", lower_unary, NULL, OP_ADD},
    {"operator.neg", "a", lower_unary, NULL, OP_NEG},
    {"operator.invert", "a", lower_unary, NULL, OP_NOT},
    {"abs", "x", lower_unary, NULL, OP_ABS},
    {"operator.eq", "a, b", lower_compare},
    {"operator.ne", "a, b", lower_compare},
    {"operator.lt", "a, b", lower_compare},
    {"operator.le", "a, b", lower_compare},
    {"operator.gt", "a, b", lower_compare},
    {"operator.ge", "a, b", lower_compare},
    {"min", "*values", reject_if_integers},
    {"max", "*values", reject_if_integers},
    {"divmod", "a, b", reject_if_integers},
    {"round", "*arguments", reject_if_integers},
    {"int", "x", lower_int},
    {0},
};
