/* The operators of 8- and 16-bit floats, cuda.fp16 and cuda.bf16. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"

/* ---- Operators that keep a narrow float's type. The others treat it like any other float. ---- */

/* The narrow float type of one of `values`, if all the others convert to it safely; otherwise NULL. */
static const Type *get_common_half(int count, const Value *values) {
    const Type *half = NULL;
    for (int i = 0; i < count; i++)
        if (type_is_narrow_float(values[i].type) && (!half || values[i].type->size > half->size)) half = values[i].type;
    for (int i = 0; half && i < count; i++)
        if (!type_is_real(values[i].type) || classify_conversion(values[i].type, half) > CONVERSION_SAFE) return NULL;
    return half;
}

static Value lower_binary(Builder *b, const BuiltinCall *call) {
    const Type *half = get_common_half(2, call->args);
    if (!half) return NO_VALUE;
    Node **x = convert_to_components(b, half, 2, call->args);
    if (call->builtin->int_data == OP_DIV) check_divisor(b, build_is_zero(b, x[1]), "division by zero");
    return value_from_node(b, build_binary(b, call->builtin->int_data, x[0], x[1]));
}

static Value lower_greater(Builder *b, const BuiltinCall *call) {
    if (get_common_half(2, call->args) != type_float16) return NO_VALUE;
    Node **x = convert_to_components(b, type_float16, 2, call->args);
    return value_from_node(
        b, build_intrinsic_with_template(b, INTRINSIC_LIBRARY_FUNCTION, call->builtin->string_data, SCALAR_BOOL, 2, x));
}

/* ---- Functions. `int_data` is the ScalarType of the half, ORed with one of these modifiers. ---- */

enum {
    SATURATE = 1 << SCALAR_TYPE_BITS, /* Clamps to [0, 1]. A NaN gives 0. */
    RECTIFY = 2 << SCALAR_TYPE_BITS,  /* A negative result gives 0. */
    INVERT = 3 << SCALAR_TYPE_BITS,   /* Negates a bool result. */
};

static Node *apply_modifier(Builder *b, Node *result, int modifier) {
    switch (modifier) {
    case SATURATE: return build_math(b, INTRINSIC_SATURATE, NODES(build_convert(b, SCALAR_F32, result)));
    case RECTIFY: return build_select(b, build_is_negative(b, result), build_constant(b, result->type, 0), result);
    case INVERT: return build_unary(b, OP_NOT, result);
    default: return result;
    }
}

/* Converts the arguments to the half type, and calls the builtin `string_data`. */
static Value lower_function(Builder *b, const BuiltinCall *call) {
    if (!all_types_match(type_is_real, call->count, call->args)) return NO_VALUE;
    const Type *half = get_scalar_value_type(call->builtin->int_data & SCALAR_TYPE_MASK);
    Value args[3];
    for (int i = 0; i < call->count; i++) args[i] = convert_value(b, call->args[i], half);
    Node *result = call_builtin(b, call->builtin->string_data, call->count, args).components[0];
    result = apply_modifier(b, result, call->builtin->int_data & ~SCALAR_TYPE_MASK);
    return value_from_node(b, scalar_is_float(result->type) ? build_convert(b, half->scalar_type, result) : result);
}

static Value lower_fma(Builder *b, const BuiltinCall *call) {
    const Type *half = call->args[0].type;
    return value_from_node(
        b, build_operation(b, OP_FMA, half->scalar_type, 3, convert_to_components(b, half, 3, call->args)));
}

/* Unlike !=, it is false for a NaN. */
static Value lower_ordered_not_equal(Builder *b, const BuiltinCall *call) {
    Node *x = call->args[0].components[0], *y = call->args[1].components[0];
    return value_from_node(b, build_binary(b, OP_OR, build_binary(b, OP_LT, x, y), build_binary(b, OP_LT, y, x)));
}

static Value lower_signed_isinf(Builder *b, const BuiltinCall *call) {
    Node *x = call->args[0].components[0], *is_infinite = build_convert(b, SCALAR_I32, build_is_infinite(b, x));
    return value_from_node(b,
                           build_select(b, build_is_negative(b, x), build_unary(b, OP_NEG, is_infinite), is_infinite));
}

/* ---- Conversions. `int_data` packs the source ScalarType, the target ScalarType and the RoundingMode. ---- */

typedef enum RoundingMode { ROUND_rn, ROUND_rz, ROUND_rd, ROUND_ru, BITCAST } RoundingMode;

/* Rounds to nearest, and then steps by one ulp if that was in the wrong direction for `rounding`. */
static Node *round_to_half(Builder *b, Node *x, ScalarType half, RoundingMode rounding) {
    Node *nearest = build_convert(b, half, x);
    if (rounding == ROUND_rn) return nearest;
    bool is_64_bit_integer = scalar_is_integer(x->type) && get_scalar_size(x->type) == 8;
    x = is_64_bit_integer ? build_intrinsic(b, INTRINSIC_ROUND_TO_ODD_F64, SCALAR_F64, NODES(x))
                          : build_convert(b, SCALAR_F64, x);
    Node *is_negative = build_is_negative(b, x), *exact_magnitude = build_unary(b, OP_ABS, x);
    Node *rounds_away_from_zero = rounding == ROUND_rz   ? build_bool(b, false)
                                  : rounding == ROUND_rd ? is_negative
                                                         : build_unary(b, OP_NOT, is_negative);
    Node *nearest_magnitude = build_unary(b, OP_ABS, build_convert(b, SCALAR_F64, nearest)),
         *bits = build_bitcast(b, SCALAR_U16, nearest);
    Node *larger = build_binary(
        b, OP_ADD, bits, build_convert(b, SCALAR_U16, build_binary(b, OP_LT, nearest_magnitude, exact_magnitude)));
    Node *smaller = build_binary(
        b, OP_SUB, bits, build_convert(b, SCALAR_U16, build_binary(b, OP_LT, exact_magnitude, nearest_magnitude)));
    return build_bitcast(b, half, build_select(b, rounds_away_from_zero, larger, smaller));
}

static Value lower_conversion(Builder *b, const BuiltinCall *call) {
    static const IntrinsicId rounding_intrinsics[] = {INTRINSIC_RINT, INTRINSIC_TRUNC, INTRINSIC_FLOOR, INTRINSIC_CEIL};
    if (!type_is_real(call->args[0].type)) return NO_VALUE;
    int int_data = call->builtin->int_data;
    ScalarType to = int_data >> SCALAR_TYPE_BITS & SCALAR_TYPE_MASK;
    RoundingMode rounding = int_data >> 2 * SCALAR_TYPE_BITS;
    Node *x = convert_to_scalar(b, call->args[0], get_scalar_value_type(int_data & SCALAR_TYPE_MASK));
    if (rounding == BITCAST) return value_from_node(b, build_bitcast(b, to, x));
    if (scalar_is_integer(to)) x = build_math(b, rounding_intrinsics[rounding], NODES(build_convert(b, SCALAR_F32, x)));
    return value_from_node(b, type_is_narrow_float(get_scalar_value_type(to)) ? round_to_half(b, x, to, rounding)
                                                                              : build_convert(b, to, x));
}

/* clang-format off */
#define FUNCTION(name, parameters, builtin, modifier, doc) \
    {"cuda.fp16." name, parameters, lower_function, builtin, SCALAR_F16 | (modifier), doc}, \
    {"cuda.bf16." name, parameters, lower_function, builtin, SCALAR_BF16 | (modifier), doc}
/* cuda.fp16 also has these under their names in CUDA C. */
#define INTRINSIC(name, parameters, builtin, modifier, doc) \
    FUNCTION(name, parameters, builtin, modifier, doc), \
    {"cuda.fp16.__" name, parameters, lower_function, builtin, SCALAR_F16 | (modifier), doc}
#define ARITHMETIC(name, builtin, symbol) \
    INTRINSIC(name, "a, b", builtin, 0, "a " symbol " b."), \
    INTRINSIC(name "_rn", "a, b", builtin, 0, "a " symbol " b, never fused with another operation."), \
    INTRINSIC(name "_sat", "a, b", builtin, SATURATE, "a " symbol " b, clamped to [0, 1].")
#define COMPARISON(name, builtin, symbol, opposite) \
    INTRINSIC(name, "a, b", builtin, 0, "a " symbol " b; false for a NaN."), \
    INTRINSIC(name "u", "a, b", opposite, INVERT, "a " symbol " b; true for a NaN.")

#define CONVERSION(name, from, to, rounding, doc) \
    {"cuda." name, "x", lower_conversion, NULL, \
     SCALAR_##from | SCALAR_##to << SCALAR_TYPE_BITS | (rounding) << 2 * SCALAR_TYPE_BITS, doc}
#define NEAREST(name, from, to) CONVERSION(name, from, to, ROUND_rn, "Converts x to the nearest value.")
#define TRUNCATED(name, from, to) CONVERSION(name "_rz", from, to, ROUND_rz, "Converts x, rounding toward zero.")
#define ROUNDINGS(name, from, to) \
    NEAREST(name "_rn", from, to), \
    TRUNCATED(name, from, to), \
    CONVERSION(name "_rd", from, to, ROUND_rd, "Converts x, rounding down."), \
    CONVERSION(name "_ru", from, to, ROUND_ru, "Converts x, rounding up.")
#define INTEGER(scalar_type, c_name, name) \
    ROUNDINGS("fp16.__" c_name "2half", scalar_type, F16), \
    ROUNDINGS("fp16.__half2" c_name, F16, scalar_type), \
    ROUNDINGS("bf16." name "_to_bfloat16", scalar_type, BF16), \
    ROUNDINGS("bf16.bfloat16_to_" name, BF16, scalar_type)
#define BITS(name, from, to) CONVERSION(name, from, to, BITCAST, "The bits of x, as the other type.")
#define SAME_SIZE(scalar_type, c_name, name) \
    BITS("fp16.__" c_name "_as_half", scalar_type, F16), \
    BITS("fp16.__half_as_" c_name, F16, scalar_type), \
    BITS("bf16." name "_as_bfloat16", scalar_type, BF16), \
    BITS("bf16.bfloat16_as_" name, BF16, scalar_type)
/* clang-format on */

const Builtin half_builtins[] = {
    {"operator.add", "a, b", lower_binary, .int_data = OP_ADD},
    {"operator.sub", "a, b", lower_binary, .int_data = OP_SUB},
    {"operator.mul", "a, b", lower_binary, .int_data = OP_MUL},
    {"operator.truediv", "a, b", lower_binary, .int_data = OP_DIV},
    {"operator.gt", "a, b", lower_greater, "kl_gt_f16($0, $1)"},
    {"operator.ge", "a, b", lower_greater, "kl_ge_f16($0, $1)"},
    {"$half_fma", "a, b, c", lower_fma},
    {"$less_or_greater", "a, b", lower_ordered_not_equal},
    {"$signed_infinity", "a", lower_signed_isinf},

    ARITHMETIC("hadd", "operator.add", "+"),
    ARITHMETIC("hsub", "operator.sub", "-"),
    ARITHMETIC("hmul", "operator.mul", "*"),
    INTRINSIC("hdiv", "a, b", "numpy.divide", 0, "a / b."),
    INTRINSIC("hneg", "a", "operator.neg", 0, "-a."),
    INTRINSIC("habs", "a", "abs", 0, "The absolute value of a."),
    INTRINSIC("hfma", "a, b, c", "$half_fma", 0, "a * b + c, rounded once."),
    INTRINSIC("hfma_sat", "a, b, c", "$half_fma", SATURATE, "a * b + c, clamped to [0, 1]."),
    INTRINSIC("hfma_relu", "a, b, c", "$half_fma", RECTIFY, "a * b + c, or 0 if that is negative."),
    COMPARISON("heq", "operator.eq", "==", "$less_or_greater"),
    COMPARISON("hne", "$less_or_greater", "!=", "operator.eq"),
    COMPARISON("hlt", "operator.lt", "<", "operator.ge"),
    COMPARISON("hle", "operator.le", "<=", "operator.gt"),
    COMPARISON("hgt", "operator.gt", ">", "operator.le"),
    COMPARISON("hge", "operator.ge", ">=", "operator.lt"),
    INTRINSIC("hmax", "a, b", "numpy.fmax", 0, "The greater of a and b, ignoring a NaN."),
    INTRINSIC("hmin", "a, b", "numpy.fmin", 0, "The lesser of a and b, ignoring a NaN."),
    INTRINSIC("hmax_nan", "a, b", "numpy.maximum", 0, "The greater of a and b, or NaN if either is."),
    INTRINSIC("hmin_nan", "a, b", "numpy.minimum", 0, "The lesser of a and b, or NaN if either is."),
    INTRINSIC("hisnan", "a", "math.isnan", 0, "Whether a is a NaN."),
    INTRINSIC("hisinf", "a", "$signed_infinity", 0, "1 for infinity, -1 for its negative, and otherwise 0."),
    FUNCTION("hceil", "a", "math.ceil", 0, "a, rounded up to an integer."),
    FUNCTION("hfloor", "a", "math.floor", 0, "a, rounded down to an integer."),
    FUNCTION("htrunc", "a", "math.trunc", 0, "a, rounded toward zero to an integer."),
    FUNCTION("hrint", "a", "$rint", 0, "a, rounded to the nearest integer, with ties to even."),
    FUNCTION("hsqrt", "a", "math.sqrt", 0, "The square root of a."),
    FUNCTION("hrsqrt", "a", "cuda.libdevice.rsqrtf", 0, "1 / sqrt(a)."),
    FUNCTION("hrcp", "a", "numpy.reciprocal", 0, "1 / a."),
    FUNCTION("hexp", "a", "math.exp", 0, "e ** a."),
    FUNCTION("hexp2", "a", "math.exp2", 0, "2 ** a."),
    FUNCTION("hexp10", "a", "cuda.libdevice.exp10f", 0, "10 ** a."),
    FUNCTION("hlog", "a", "math.log", 0, "The natural logarithm of a."),
    FUNCTION("hlog2", "a", "math.log2", 0, "The logarithm of a to base 2."),
    FUNCTION("hlog10", "a", "math.log10", 0, "The logarithm of a to base 10."),
    FUNCTION("hsin", "a", "math.sin", 0, "The sine of a."),
    FUNCTION("hcos", "a", "math.cos", 0, "The cosine of a."),
    FUNCTION("htanh", "a", "math.tanh", 0, "The hyperbolic tangent of a."),
    FUNCTION("htanh_approx", "a", "$libdevice.fast_tanhf", 0, "The hyperbolic tangent of a, faster and less exact."),

    INTEGER(I16, "short", "int16"),
    INTEGER(U16, "ushort", "uint16"),
    INTEGER(I32, "int", "int32"),
    INTEGER(U32, "uint", "uint32"),
    INTEGER(I64, "ll", "int64"),
    INTEGER(U64, "ull", "uint64"),
    SAME_SIZE(I16, "short", "int16"),
    SAME_SIZE(U16, "ushort", "uint16"),
    TRUNCATED("fp16.__half2char", F16, I8),
    TRUNCATED("fp16.__half2uchar", F16, U8),
    TRUNCATED("bf16.bfloat16_to_int8", BF16, I8),
    TRUNCATED("bf16.bfloat16_to_uint8", BF16, U8),
    ROUNDINGS("fp16.__float2half", F32, F16),
    ROUNDINGS("bf16.float32_to_bfloat16", F32, BF16),
    NEAREST("fp16.__float2half", F32, F16),
    NEAREST("fp16.__double2half", F64, F16),
    NEAREST("fp16.__half", F64, F16),
    NEAREST("fp16.__half2float", F16, F32),
    NEAREST("bf16.float32_to_bfloat16", F32, BF16),
    NEAREST("bf16.float64_to_bfloat16", F64, BF16),
    NEAREST("bf16.bfloat16_to_float32", BF16, F32),
    {0},
};
