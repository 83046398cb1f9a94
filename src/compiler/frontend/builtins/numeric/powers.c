/* **, pow() and math.pow. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <math.h>

/* A constant exponent up to these limits is expanded into multiplications. The limit for an integer exponent is
 * Numba's. Those for a float exponent preserve the accuracy of pow. */
enum { MAX_INTEGER_EXPONENT = 16, MAX_FLOAT_EXPONENT = 4, MAX_HALF_INTEGER_EXPONENT = 3 };

static Value expand_power(Builder *b, Value x, uint64_t exponent) {
    Value result = NO_VALUE;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1) result = result.type ? CALL(b, "operator.mul", result, x) : x;
        if (exponent > 1) x = CALL(b, "operator.mul", x, x);
    }
    return result.type ? result : make_real(b, x.type, 1);
}

static bool get_constant_exponent(Builder *b, Value y, double *out_exponent) {
    if (!type_is_real(y.type) || !node_is_constant(y.components[0])) return false;
    Node *exponent_float64 = convert_to_scalar(b, y, type_float64);
    if (node_is_constant(exponent_float64)) *out_exponent = get_real_value(exponent_float64);
    return node_is_constant(exponent_float64);
}

static Node *is_odd(Builder *b, Node *n) {
    return build_convert(b, SCALAR_BOOL, build_binary(b, OP_AND, n, build_constant(b, n->type, 1)));
}

static void check_negative_power(Builder *b, Node *x, Node *y) {
    Node *is_zero = build_is_zero(b, x);
    check_divisor(b, build_binary(b, OP_AND, is_zero, build_is_negative(b, y)),
                  "0 cannot be raised to a negative power");
}

/* A negative exponent raises, as in NumPy, unless the base is 1 or -1, whose powers are all integers. */
static Value build_integer_power(Builder *b, Value base, Value exponent) {
    bool is_unsigned = scalar_is_unsigned(base.type->scalar_type) && scalar_is_unsigned(exponent.type->scalar_type);
    const Type *type = is_unsigned || base.type == type_uint64 ? type_uint64 : type_int64;
    Node *x = convert_to_scalar(b, base, type);
    Node *n = convert_to_scalar(b, exponent, exponent.type == type_uint64 ? type_uint64 : type_int64);
    check_negative_power(b, x, n);
    Node *is_fraction = build_binary(b, OP_NE, build_magnitude(b, x), build_constant(b, SCALAR_U64, 1));
    raise_if(b, build_binary(b, OP_AND, build_is_negative(b, n), is_fraction), "ValueError",
             "Integers to negative integer powers are not allowed: the exponent is {}. Convert the base to a float",
             NODES(n));
    Value power;
    if (node_is_constant(n) && (int64_t)n->bits >= 0)
        power = expand_power(b, value_from_node(b, x), n->bits);
    else if (x == build_constant(b, x->type, 2))
        power = value_from_node(b, build_binary(b, OP_SHL, build_constant(b, n->type, 1), n));
    else
        power = value_from_node(b, build_intrinsic(b, INTRINSIC_INTEGER_POWER, SCALAR_U64, NODES(x, n)));
    power = convert_value(b, power, type);
    return is_unsigned || type == type_int64 ? power
                                             : convert_value(b, power, get_exact_integer_type(b->arena, type_int64));
}

/* x ** 0.5. Unlike sqrt, it gives +0 for -0, and +infinity for -infinity. */
static Node *build_half_power(Builder *b, Node *x) {
    Node *root = CALL(b, "math.sqrt", value_from_node(b, x)).components[0];
    return build_unary(b, OP_ABS, build_select(b, build_is_infinite(b, x), x, root));
}

/* Returns NULL if `exponent` cannot be expanded into multiplications and a square root. */
static Node *build_constant_power(Builder *b, Value base, double exponent, int max_exponent) {
    Node *x = base.components[0];
    if (node_is_constant(x)) return build_real(b, x->type, pow(get_real_value(x), exponent));
    double magnitude = fabs(exponent);
    bool has_root = magnitude - trunc(magnitude) == 0.5;
    if (magnitude > (has_root ? MAX_HALF_INTEGER_EXPONENT : max_exponent) ||
        (magnitude != trunc(magnitude) && !has_root))
        return NULL;
    Node *product = expand_power(b, base, (uint64_t)magnitude).components[0];
    if (has_root)
        product = magnitude < 1 ? build_half_power(b, x)
                                : build_binary(b, OP_MUL, build_unary(b, OP_ABS, product), build_half_power(b, x));
    return exponent < 0 ? build_binary(b, OP_DIV, build_real(b, x->type, 1), product) : product;
}

static Value build_real_power(Builder *b, Value base, Value exponent, const Type *type) {
    base = convert_value(b, base, type);
    Node *x = base.components[0], *y = convert_to_scalar(b, exponent, type);
    bool is_integer_exponent = exponent.type->kind == TYPE_INTEGER;
    if (is_integer_exponent) check_negative_power(b, x, y);
    double constant;
    if (get_constant_exponent(b, exponent, &constant) && fabs(constant) < 1 << 24) {
        Node *power =
            build_constant_power(b, base, constant, is_integer_exponent ? MAX_INTEGER_EXPONENT : MAX_FLOAT_EXPONENT);
        if (power) return value_from_node(b, power);
    }
    if (x == build_real(b, type->scalar_type, 2)) return CALL(b, "math.exp2", value_from_node(b, y));
    if (is_integer_exponent) {
        /* A large exponent loses its parity when converted to a float, so compute the sign separately. */
        Node *magnitude = build_math(b, INTRINSIC_POW, NODES(build_unary(b, OP_ABS, x), y));
        return value_from_node(b, build_select(b, is_odd(b, exponent.components[0]),
                                               build_math(b, INTRINSIC_COPYSIGN, NODES(magnitude, x)), magnitude));
    }
    if (get_options(b)->fastmath && type == type_float32)
        return value_from_node(b, build_intrinsic(b, INTRINSIC_FAST_POW, SCALAR_F32, NODES(x, y)));
    return value_from_node(b, build_math(b, INTRINSIC_POW, NODES(x, y)));
}

static Value build_complex_power(Builder *b, const Value *args) {
    const Type *type = get_common_complex(2, args);
    double exponent;
    if (get_constant_exponent(b, args[1], &exponent) && exponent == trunc(exponent) && exponent >= 0 &&
        exponent <= MAX_INTEGER_EXPONENT)
        return expand_power(b, convert_value(b, args[0], type), (uint64_t)exponent);
    Node **operands = convert_to_components(b, type, 2, args);
    return value_new(b, type, 2,
                     build_results(b,
                                   build_intrinsic_with_template(b, INTRINSIC_LIBRARY_FUNCTION,
                                                                 "kl_cpow_$T($*, &$a, &$b)", SCALAR_VOID, 4, operands),
                                   2, type->component_types));
}

static Value lower_power(Builder *b, const BuiltinCall *call) {
    const Value *args = call->args;
    int64_t exponent;
    bool is_constant = get_constant_integer(args[1], &exponent);
    if (type_is_exact_integer(args[0].type) && is_constant && exponent > 0) return expand_power(b, args[0], exponent);
    if (!all_types_match(type_is_number, 2, args)) return NO_VALUE;
    /* As in Python, a negative power is a float. The result type is static, so this needs a constant exponent. */
    if (type_is_integral(args[0].type) && is_constant && exponent < 0 && !call->builtin->int_data)
        return build_real_power(b, args[0], args[1], type_float64);
    if (!all_types_match(type_is_real, 2, args)) return build_complex_power(b, args);
    if (all_types_match(type_is_integral, 2, args)) return build_integer_power(b, args[0], args[1]);
    /* An integer exponent does not widen its base. */
    return build_real_power(b, args[0], args[1], get_common_float(type_is_integral(args[1].type) ? 1 : 2, args));
}

static Value lower_math_pow(Builder *b, const BuiltinCall *call) {
    if (!all_types_match(type_is_real, 2, call->args)) return NO_VALUE;
    const Type *exponent = call->args[1].type;
    bool fits_int32 = type_is_integral(exponent) && classify_conversion(exponent, type_int32) <= CONVERSION_SAFE;
    return build_real_power(b, call->args[0], call->args[1], get_common_float(fits_int32 ? 1 : 2, call->args));
}

const Builtin power_builtins[] = {
    {"operator.pow", "a, b", lower_power},
    {"pow", "base, exp", lower_power},
    {"$power", "x, y", lower_power, .int_data = true}, /* The ufunc, whose result has the type of its operands. */
    {"math.pow", "x, y", lower_math_pow},
    {0},
};
