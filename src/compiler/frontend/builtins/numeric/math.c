/* The math module, and round(). Where Python raises a domain or range error, the result is a NaN or an infinity. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <math.h>

enum {
    PRESERVES_HALF = 1,    /* The result for a 16-bit float has that type. Otherwise it is a float32. */
    IS_ABSOLUTE_VALUE = 2, /* It is OP_ABS, and not an intrinsic. */
};

/* Under fastmath, float32 uses the GPU's approximate instruction. */
static IntrinsicId get_fast_intrinsic(IntrinsicId id) {
#define FAST(name) \
    { INTRINSIC_##name, INTRINSIC_FAST_##name }
    static const IntrinsicId pairs[][2] = {FAST(SIN), FAST(COS),  FAST(TAN),   FAST(EXP),
                                           FAST(LOG), FAST(LOG2), FAST(LOG10), FAST(TANH)};
    for (int i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][0] == id) return pairs[i][1];
    return id;
}

/* Folds the functions that every libm rounds correctly, so that a constant shape may use them. */
static Node *fold_exact(Builder *b, IntrinsicId id, Node *x) {
    static const struct {
        IntrinsicId id;
        double (*function)(double);
    } exact[] = {{INTRINSIC_FLOOR, floor},
                 {INTRINSIC_CEIL, ceil},
                 {INTRINSIC_TRUNC, trunc},
                 {INTRINSIC_RINT, rint},
                 {INTRINSIC_SQRT, sqrt}};
    if (!node_is_constant(x)) return NULL;
    double value = get_real_value(x);
    int exponent;
    if (id == INTRINSIC_LOG2 && frexp(value, &exponent) == 0.5) return build_real(b, x->type, exponent - 1);
    for (int i = 0; i < COUNT_OF(exact); i++)
        if (exact[i].id == id) return build_real(b, x->type, exact[i].function(value));
    return NULL;
}

static Node *build_unary_function(Builder *b, IntrinsicId id, Node *x) {
    Node *folded = fold_exact(b, id, x);
    if (folded) return folded;
    return build_math(b, get_options(b)->fastmath && x->type == SCALAR_F32 ? get_fast_intrinsic(id) : id, NODES(x));
}

static Value lower_unary(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    const Type *type = get_common_float(1, &x);
    if (!type) return NO_VALUE;
    Node *operand = convert_to_scalar(b, x, type);
    Value result = value_from_node(b, call->builtin->int_data & IS_ABSOLUTE_VALUE
                                          ? build_unary(b, OP_ABS, operand)
                                          : build_unary_function(b, call->builtin->intrinsic, operand));
    return call->builtin->int_data & PRESERVES_HALF && type_is_narrow_float(x.type) ? convert_value(b, result, x.type)
                                                                                    : result;
}

/* floor, ceil and trunc. An integer is not converted to float64, which may not hold it. */
static Value lower_round_to_integer(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    return get_nominal_type(x.type)->kind == TYPE_INTEGER ? CALL(b, "int", x) : lower_unary(b, call);
}

static Value lower_function(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_float(call->count, call->args);
    if (!type) return NO_VALUE;
    Node **operands = convert_to_components(b, type, call->count, call->args);
    return value_from_node(b, build_math(b, call->builtin->intrinsic, call->count, operands));
}

static Value lower_log(Builder *b, const BuiltinCall *call) {
    if (!call->args[1].type) return lower_unary(b, call);
    const Type *type = get_common_float(2, call->args);
    if (!type) return NO_VALUE;
    Node **x = convert_to_components(b, type, 2, call->args);
    return value_from_node(b, build_binary(b, OP_DIV, build_unary_function(b, INTRINSIC_LOG, x[0]),
                                           build_unary_function(b, INTRINSIC_LOG, x[1])));
}

static Value lower_fma(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_float(3, call->args);
    return type ? value_from_node(b, build_operation(b, OP_FMA, type->scalar_type, 3,
                                                     convert_to_components(b, type, 3, call->args)))
                : NO_VALUE;
}

static Value lower_hypot(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_float(call->count, call->args);
    if (!type) return NO_VALUE;
    Node **sides = convert_to_components(b, type, call->count, call->args), *length = build_unary(b, OP_ABS, sides[0]);
    for (int i = 1; i < call->count; i++) length = build_math(b, INTRINSIC_HYPOT, NODES(length, sides[i]));
    return value_from_node(b, length);
}

static Value lower_dist(Builder *b, const BuiltinCall *call) {
    Value p = call->args[0], q = call->args[1];
    int count = p.type->member_count;
    if (p.type->kind != TYPE_TUPLE || q.type->kind != TYPE_TUPLE || !count || count != q.type->member_count)
        return NO_VALUE;
    Value *sides = NEW_ARRAY(b->arena, Value, count);
    for (int i = 0; i < count; i++) {
        Value coordinates[] = {get_member(p, i), get_member(q, i)};
        const Type *type = get_common_float(2, coordinates);
        if (!type) throw_type_error(b, "math.dist needs two tuples of real numbers");
        sides[i] =
            CALL(b, "operator.sub", convert_value(b, coordinates[0], type), convert_value(b, coordinates[1], type));
    }
    return call_builtin(b, "math.hypot", count, sides);
}

enum { TO_RADIANS, TO_DEGREES };

static Value lower_angle_conversion(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_float(1, call->args);
    if (!type) return NO_VALUE;
    Node *factor = build_real(b, type->scalar_type, call->builtin->int_data == TO_DEGREES ? 180 / M_PI : M_PI / 180);
    return value_from_node(b, build_binary(b, OP_MUL, convert_to_scalar(b, call->args[0], type), factor));
}

enum { IS_NAN, IS_INFINITE, IS_FINITE };

static Value lower_classify(Builder *b, const BuiltinCall *call) {
    static Node *(*const tests[])(Builder *, Node *) = {build_is_nan, build_is_infinite, build_is_finite};
    Value x = call->args[0];
    if (type_is_integral(x.type)) return value_from_node(b, build_bool(b, call->builtin->int_data == IS_FINITE));
    return x.type->kind == TYPE_FLOAT ? value_from_node(b, tests[call->builtin->int_data](b, x.components[0]))
                                      : NO_VALUE;
}

/* frexp and modf. `int_data` is the ScalarType of the second result, or 0 for that of the first. */
static Value lower_decompose(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_float(1, call->args);
    if (!type) return NO_VALUE;
    ScalarType scalar_types[] = {type->scalar_type,
                                 call->builtin->int_data ? (ScalarType)call->builtin->int_data : type->scalar_type};
    Node *x = convert_to_scalar(b, call->args[0], type);
    Node **parts =
        build_results(b, build_intrinsic(b, call->builtin->intrinsic, SCALAR_VOID, NODES(x)), 2, scalar_types);
    return make_tuple(b, VALUES(value_from_node(b, parts[0]), value_from_node(b, parts[1])));
}

/* Converts `exponent` to an i32, clamped to a range that is wide enough for any exponent or digit count. */
static Node *clamp_exponent(Builder *b, Value exponent) {
    enum { LIMIT = 1 << 20 };
    Node *clamped = convert_to_scalar(b, exponent, exponent.type == type_uint64 ? type_uint64 : type_int64);
    clamped = build_convert(b, SCALAR_I64, build_binary(b, OP_MIN, clamped, build_constant(b, clamped->type, LIMIT)));
    return build_convert(b, SCALAR_I32, build_binary(b, OP_MAX, clamped, build_int(b, -LIMIT)));
}

static Value lower_ldexp(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_float(1, call->args);
    if (!type || !type_is_integral(call->args[1].type)) return NO_VALUE;
    Node *x = convert_to_scalar(b, call->args[0], type);
    return value_from_node(b, build_math(b, INTRINSIC_LDEXP, NODES(x, clamp_exponent(b, call->args[1]))));
}

static Value lower_isclose(Builder *b, const BuiltinCall *call) {
    Value args[] = {call->args[0], call->args[1], call->args[2].type ? call->args[2] : make_real(b, type_float64, 1e-9),
                    call->args[3].type ? call->args[3] : make_zero(b, type_float64)};
    if (!get_common_float(4, args)) return NO_VALUE;
    Node **x = convert_to_components(b, type_float64, 4, args);
    Node *magnitude = build_math(b, INTRINSIC_FMAX, NODES(build_unary(b, OP_ABS, x[0]), build_unary(b, OP_ABS, x[1])));
    Node *tolerance = build_math(b, INTRINSIC_FMAX, NODES(build_binary(b, OP_MUL, x[2], magnitude), x[3]));
    Node *is_close = build_binary(b, OP_LE, build_unary(b, OP_ABS, build_binary(b, OP_SUB, x[0], x[1])), tolerance);
    is_close = build_binary(b, OP_AND, is_close, build_is_finite(b, magnitude));
    return value_from_node(b, build_binary(b, OP_OR, is_close, build_binary(b, OP_EQ, x[0], x[1])));
}

/* ---- Integer functions ---- */

static Value lower_gcd_or_lcm(Builder *b, const BuiltinCall *call) {
    if (!all_types_match(type_is_integral, call->count, call->args)) return NO_VALUE;
    const Type *type = call->args[0].type;
    for (int i = 1; i < call->count; i++) type = type_unify(b->arena, type, call->args[i].type);
    if (type == type_bool) type = type_int64;
    ScalarType scalar_type = get_integer_scalar((int)get_nominal_type(type)->size, false);
    Node *result = build_convert(b, scalar_type, build_magnitude(b, call->args[0].components[0]));
    for (int i = 1; i < call->count; i++) {
        Node *next = build_convert(b, scalar_type, build_magnitude(b, call->args[i].components[0]));
        result = build_math(b, call->builtin->intrinsic, NODES(result, next));
    }
    return convert_value(b, value_from_node(b, result), type);
}

static Value lower_integer_function(Builder *b, const BuiltinCall *call) {
    int given_count = call->count - !is_given(call->args[call->count - 1]);
    if (!given_count || !all_types_match(type_is_integral, given_count, call->args)) return NO_VALUE;
    const char *text = arena_format(b->arena, "%s() is not defined for negative values", call->builtin->name);
    for (int i = 0; i < given_count; i++)
        if (scalar_is_signed(call->args[i].type->scalar_type))
            raise_if(b, build_is_negative(b, call->args[i].components[0]), "ValueError", text, 0, NULL);
    Node **x = convert_to_components(b, type_uint64, given_count, call->args);
    Node *result = build_intrinsic(b, call->builtin->intrinsic, SCALAR_U64, NODES(x[0], x[given_count - 1]));
    raise_if(b, build_binary(b, OP_LT, build_constant(b, SCALAR_U64, INT64_MAX), result), "OverflowError",
             arena_format(b->arena, "the result of %s() does not fit in int64", call->builtin->name), 0, NULL);
    return value_from_node(b, build_convert(b, SCALAR_I64, result));
}

/* ---- round() ---- */

static Value round_integer(Builder *b, Node *x, Node *digit_count) {
    Node *magnitude = build_convert(b, SCALAR_U64, build_magnitude(b, x));
    Node *rounded = build_intrinsic(b, INTRINSIC_ROUND_INTEGER, SCALAR_U64, NODES(magnitude, digit_count));
    rounded = build_convert(b, x->type == SCALAR_U64 ? SCALAR_U64 : SCALAR_I64, rounded);
    return value_from_node(b, build_select(b, build_is_negative(b, x), build_unary(b, OP_NEG, rounded), rounded));
}

static Value lower_round(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0], digits = call->args[1];
    if (!type_is_real(x.type) || (is_given(digits) && !type_is_integral(digits.type))) return NO_VALUE;
    if (x.type == type_bool) x = convert_value(b, x, type_int64);
    const Type *type = get_common_float(1, &x);
    if (!is_given(digits)) {
        if (x.type->kind == TYPE_INTEGER) return x.type == type_uint64 ? x : convert_value(b, x, type_int64);
        return value_from_node(
            b, build_convert(b, SCALAR_I64, build_unary_function(b, INTRINSIC_RINT, convert_to_scalar(b, x, type))));
    }
    Node *digit_count = clamp_exponent(b, digits);
    if (x.type->kind == TYPE_INTEGER) return round_integer(b, x.components[0], digit_count);
    Node *x_float64 = convert_to_scalar(b, x, type_float64);
    return convert_value(
        b, value_from_node(b, build_intrinsic(b, INTRINSIC_ROUND_FLOAT, SCALAR_F64, NODES(x_float64, digit_count))),
        type);
}

const Builtin math_builtins[] = {
    {"math.acos", "x", lower_unary, .intrinsic = INTRINSIC_ACOS},
    {"math.acosh", "x", lower_unary, .intrinsic = INTRINSIC_ACOSH},
    {"math.asin", "x", lower_unary, .intrinsic = INTRINSIC_ASIN},
    {"math.asinh", "x", lower_unary, .intrinsic = INTRINSIC_ASINH},
    {"math.atan", "x", lower_unary, .intrinsic = INTRINSIC_ATAN},
    {"math.atanh", "x", lower_unary, .intrinsic = INTRINSIC_ATANH},
    {"math.cbrt", "x", lower_unary, .intrinsic = INTRINSIC_CBRT},
    {"math.ceil", "x", lower_round_to_integer, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_CEIL},
    {"math.cos", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_COS},
    {"math.cosh", "x", lower_unary, .intrinsic = INTRINSIC_COSH},
    {"math.erf", "x", lower_unary, .intrinsic = INTRINSIC_ERF},
    {"math.erfc", "x", lower_unary, .intrinsic = INTRINSIC_ERFC},
    {"math.exp", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_EXP},
    {"math.exp2", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_EXP2},
    {"math.expm1", "x", lower_unary, .intrinsic = INTRINSIC_EXPM1},
    {"math.fabs", "x", lower_unary, .int_data = PRESERVES_HALF | IS_ABSOLUTE_VALUE},
    {"math.floor", "x", lower_round_to_integer, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_FLOOR},
    {"math.gamma", "x", lower_unary, .intrinsic = INTRINSIC_TGAMMA},
    {"math.lgamma", "x", lower_unary, .intrinsic = INTRINSIC_LGAMMA},
    {"math.log", "x, base=", lower_log, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_LOG},
    {"math.log10", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_LOG10},
    {"math.log1p", "x", lower_unary, .intrinsic = INTRINSIC_LOG1P},
    {"math.log2", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_LOG2},
    {"math.sin", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_SIN},
    {"math.sinh", "x", lower_unary, .intrinsic = INTRINSIC_SINH},
    {"math.sqrt", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_SQRT},
    {"math.tan", "x", lower_unary, .intrinsic = INTRINSIC_TAN},
    {"math.tanh", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_TANH},
    {"math.trunc", "x", lower_round_to_integer, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_TRUNC},
    {"math.ulp", "x", lower_unary, .intrinsic = INTRINSIC_ULP},
    {"math.atan2", "y, x", lower_function, .intrinsic = INTRINSIC_ATAN2},
    {"math.copysign", "x, y", lower_function, .intrinsic = INTRINSIC_COPYSIGN},
    {"math.fmod", "x, y", lower_function, .intrinsic = INTRINSIC_FMOD},
    {"math.nextafter", "x, y", lower_function, .intrinsic = INTRINSIC_NEXTAFTER},
    {"math.remainder", "x, y", lower_function, .intrinsic = INTRINSIC_REMAINDER},
    {"math.fma", "x, y, z", lower_fma},
    {"math.hypot", "x, *others", lower_hypot},
    {"math.dist", "p, q", lower_dist},
    {"math.degrees", "x", lower_angle_conversion, .int_data = TO_DEGREES},
    {"math.radians", "x", lower_angle_conversion, .int_data = TO_RADIANS},
    {"math.isnan", "x", lower_classify, .int_data = IS_NAN},
    {"math.isinf", "x", lower_classify, .int_data = IS_INFINITE},
    {"math.isfinite", "x", lower_classify, .int_data = IS_FINITE},
    {"math.isclose", "a, b, rel_tol=, abs_tol=", lower_isclose},
    {"math.frexp", "x", lower_decompose, .int_data = SCALAR_I32, .intrinsic = INTRINSIC_FREXP},
    {"math.modf", "x", lower_decompose, .intrinsic = INTRINSIC_MODF},
    {"math.ldexp", "x, i", lower_ldexp},
    {"math.gcd", "x, *others", lower_gcd_or_lcm, .intrinsic = INTRINSIC_GCD},
    {"math.lcm", "x, *others", lower_gcd_or_lcm, .intrinsic = INTRINSIC_LCM},
    {"math.isqrt", "n", lower_integer_function, .intrinsic = INTRINSIC_ISQRT},
    {"math.factorial", "n", lower_integer_function, .intrinsic = INTRINSIC_PERM},
    {"math.perm", "n, k=", lower_integer_function, .intrinsic = INTRINSIC_PERM},
    {"math.comb", "n, k", lower_integer_function, .intrinsic = INTRINSIC_COMB},
    {"round", "number, ndigits=", lower_round},
    {"cuda.cbrt", "x", lower_unary, .intrinsic = INTRINSIC_CBRT, .doc = "The cube root of x."},
    {"cuda.fma", "a, b, c", lower_fma, .doc = "a * b + c, rounded once."},
    /* For NumPy's functions. */
    {"$rint", "x", lower_unary, .int_data = PRESERVES_HALF, .intrinsic = INTRINSIC_RINT},
    {"$sinc", "x", lower_unary, .intrinsic = INTRINSIC_SINC},
    {"$spacing", "x", lower_unary, .intrinsic = INTRINSIC_SPACING},
    {"$logaddexp", "x, y", lower_function, .intrinsic = INTRINSIC_LOGADDEXP},
    {"$logaddexp2", "x, y", lower_function, .intrinsic = INTRINSIC_LOGADDEXP2},
    {0},
};
