/* cuda.libdevice: NVIDIA's math library, under its own names and with its fixed types.
 *
 * The `string_data` of a row is its C template, for both targets. As in Numba, an unsigned integer is passed and
 * returned as the signed integer with the same bits. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/convert.h"

#include <string.h>

/* `int_data` packs the ScalarTypes of two results, and then those of the parameters. */
enum { MAX_RESULTS = 2, MAX_PARAMETERS = 3 };

static ScalarType get_signature_type(const BuiltinCall *call, int index) {
    return call->builtin->int_data >> SCALAR_TYPE_BITS * index & SCALAR_TYPE_MASK;
}

/* A function has the derivatives of the intrinsic with its name, where a final `f` stands for float32. */
static const char *find_derivatives(const Builtin *row, ScalarType result_type) {
    const char *name = strrchr(row->name, '.') + 1;
    size_t length = strlen(name) - (result_type == SCALAR_F32);
    if (length == strlen("rsqrt") && !strncmp(name, "rsqrt", length)) return "-0.5 * r * r * r";
    const Intrinsic *intrinsic = find_intrinsic(name, length);
    return intrinsic ? intrinsic->derivatives : NULL;
}

static Value lower_function(Builder *b, const BuiltinCall *call) {
    for (int i = 0; i < call->count; i++)
        if (!type_is_real(get_nominal_type(call->args[i].type))) return NO_VALUE;
    Node *operands[MAX_PARAMETERS];
    for (int i = 0; i < call->count; i++)
        operands[i] =
            convert_to_scalar(b, call->args[i], get_scalar_value_type(get_signature_type(call, MAX_RESULTS + i)));
    const char *c_template = call->builtin->string_data;
    ScalarType scalar_types[] = {get_signature_type(call, 0), get_signature_type(call, 1)};
    if (!scalar_types[1]) {
        c_template = arena_format(b->arena, "($R)%s", c_template);
        Node *result = build_intrinsic_with_template(b, INTRINSIC_LIBRARY_FUNCTION, c_template, scalar_types[0],
                                                     call->count, operands);
        Intrinsic *intrinsic = arena_copy(b->arena, result->intrinsic, sizeof *intrinsic);
        intrinsic->derivatives = find_derivatives(call->builtin, scalar_types[0]);
        result->intrinsic = intrinsic;
        return value_from_node(b, result);
    }
    Node **results = build_results(
        b, build_intrinsic_with_template(b, INTRINSIC_LIBRARY_FUNCTION, c_template, SCALAR_VOID, call->count, operands),
        2, scalar_types);
    return make_tuple(b, VALUES(value_from_node(b, results[0]), value_from_node(b, results[1])));
}

/* clang-format off */
#define PACK_SIGNATURE(first, second, x, y, z, ...) \
    (SCALAR_##first | SCALAR_##second << SCALAR_TYPE_BITS | SCALAR_##x << 2 * SCALAR_TYPE_BITS | \
     SCALAR_##y << 3 * SCALAR_TYPE_BITS | SCALAR_##z << 4 * SCALAR_TYPE_BITS)
#define TWO_RESULTS(name, parameters, c_template, ...) \
    {"cuda.libdevice." name, parameters, lower_function, c_template, PACK_SIGNATURE(__VA_ARGS__, VOID, VOID, VOID), \
     "__nv_" name " of NVIDIA's libdevice."}
#define ROW(name, parameters, c_template, result, ...) \
    TWO_RESULTS(name, parameters, c_template, result, VOID, __VA_ARGS__)
#define BY_TARGET(gpu, cpu) "KL_GPU_OR_CPU(" gpu ", " cpu ")"

/* Each defines a float64 function, and a float32 one with the suffix f. */
#define UNARY(name) \
    ROW(name, "x", "kl_" name "_f64($0)", F64, F64), ROW(name "f", "x", "kl_" name "_f32($0)", F32, F32)
#define BINARY(name) \
    ROW(name, "x, y", "kl_" name "_f64($0, $1)", F64, F64, F64), \
    ROW(name "f", "x, y", "kl_" name "_f32($0, $1)", F32, F32, F32)
#define EMULATED(name, cpu) \
    ROW(name, "x", BY_TARGET(name "($0)", cpu), F64, F64), ROW(name "f", "x", BY_TARGET(name "f($0)", cpu), F32, F32)
#define SPECIAL(name) EMULATED(name, "kl_" name "($0)")
#define BESSEL(kind) \
    EMULATED(kind "0", "kl_" kind "n(0, $0)"), EMULATED(kind "1", "kl_" kind "n(1, $0)"), \
    ROW(kind "n", "n, x", BY_TARGET(kind "n($0, $1)", "kl_" kind "n($0, $1)"), F64, I32, F64), \
    ROW(kind "nf", "n, x", BY_TARGET(kind "nf($0, $1)", "kl_" kind "n($0, $1)"), F32, I32, F32)
#define SCALED(name, c_template) \
    ROW(name, "x, y", c_template, F64, F64, I32), ROW(name "f", "x, y", c_template, F32, F32, I32)
#define INTEGRAL(name, c_template, result) \
    ROW(name, "x", c_template, result, F64), ROW(name "f", "x", c_template, result, F32)
#define FAST(name, cpu) ROW("fast_" name "f", "x", BY_TARGET("__" name "f($0)", cpu), F32, F32)

/* A row for each of the four rounding modes. In `expression`, which the CPU evaluates, the operands are a, b and c. */
#define ROUNDED(mode, name, c_name, parameters, expression, operands, ...) \
    ROW(name "_" mode, parameters, \
        BY_TARGET(c_name "_" mode "($*)", "KL_ROUNDED(KL_ROUND_" mode ", $R, " expression ", " operands ")"), \
        __VA_ARGS__)
#define MODES(name, ...) \
    ROUNDED("rn", name, "__" name, __VA_ARGS__), ROUNDED("rz", name, "__" name, __VA_ARGS__), \
    ROUNDED("rd", name, "__" name, __VA_ARGS__), ROUNDED("ru", name, "__" name, __VA_ARGS__)
#define MODES_1(name, expression, result, from) MODES(name, "x", expression, "$0, 0, 0", result, from)
#define MODES_2(name, expression, scalar_type) \
    MODES(name, "x, y", expression, "$0, $1, 0", scalar_type, scalar_type, scalar_type)

#define ROUND_TO_INTEGER(name, rounding, type, result, from) \
    ROW(name, "x", BY_TARGET("__" name "($0)", "kl_" type "_from_$T(kl_" rounding "_$T($0))"), result, from)
#define TO_INTEGER(name, ...) \
    ROUND_TO_INTEGER(name "_rn", "rint", __VA_ARGS__), ROUND_TO_INTEGER(name "_rz", "trunc", __VA_ARGS__), \
    ROUND_TO_INTEGER(name "_rd", "floor", __VA_ARGS__), ROUND_TO_INTEGER(name "_ru", "ceil", __VA_ARGS__)
#define INTEGERS(name, c_template, scalar_type) ROW(name, "x, y", c_template, scalar_type, scalar_type, scalar_type)
#define INTRINSIC(name, cpu, scalar_type) INTEGERS(name, BY_TARGET("__" name "($0, $1)", cpu), scalar_type)

const Builtin libdevice_builtins[] = {
    UNARY("acos"), UNARY("acosh"), UNARY("asin"), UNARY("asinh"), UNARY("atan"), UNARY("atanh"), UNARY("cbrt"),
    UNARY("ceil"), UNARY("cos"), UNARY("cosh"), UNARY("erf"), UNARY("erfc"), UNARY("exp"), UNARY("exp2"),
    UNARY("expm1"), UNARY("fabs"), UNARY("floor"), UNARY("lgamma"), UNARY("log"), UNARY("log10"), UNARY("log1p"),
    UNARY("log2"), UNARY("logb"), UNARY("rint"), UNARY("round"), UNARY("sin"), UNARY("sinh"), UNARY("sqrt"),
    UNARY("tan"), UNARY("tanh"), UNARY("tgamma"), UNARY("trunc"),
    BINARY("atan2"), BINARY("copysign"), BINARY("fdim"), BINARY("fmax"), BINARY("fmin"), BINARY("fmod"),
    BINARY("hypot"), BINARY("nextafter"), BINARY("pow"), BINARY("remainder"),
    SPECIAL("cospi"), SPECIAL("sinpi"), SPECIAL("erfcinv"), SPECIAL("erfcx"), SPECIAL("erfinv"), SPECIAL("exp10"),
    SPECIAL("normcdf"), SPECIAL("normcdfinv"), SPECIAL("rcbrt"), SPECIAL("rsqrt"),
    EMULATED("nearbyint", "kl_rint_$T($0)"),
    BESSEL("j"), BESSEL("y"),
    SCALED("ldexp", "kl_ldexp_$T($0, $1)"), SCALED("scalbn", "kl_ldexp_$T($0, $1)"),
    SCALED("powi", "kl_pow_f64($0, $1)"),
    ROW("fma", "x, y, z", "kl_fused_f64($*)", F64, F64, F64, F64),
    ROW("fmaf", "x, y, z", "kl_fused_f32($*)", F32, F32, F32, F32),
    ROW("saturatef", "x", BY_TARGET("__saturatef($0)", "kl_saturate_f32($0)"), F32, F32),
    ROW("frsqrt_rn", "x", BY_TARGET("__frsqrt_rn($0)", "kl_rsqrt($0)"), F32, F32),

    FAST("cos", "kl_cos_f32($0)"), FAST("sin", "kl_sin_f32($0)"), FAST("tan", "kl_tan_f32($0)"),
    FAST("exp", "kl_exp_f32($0)"), FAST("exp10", "kl_exp10($0)"),
    FAST("log", "kl_log_f32($0)"), FAST("log2", "kl_log2_f32($0)"), FAST("log10", "kl_log10_f32($0)"),
    ROW("fast_powf", "x, y", BY_TARGET("__powf($0, $1)", "kl_pow_f32($0, $1)"), F32, F32, F32),
    ROW("fast_fdividef", "x, y", BY_TARGET("__fdividef($0, $1)", "$0 / $1"), F32, F32, F32),
    {"$libdevice.fast_tanhf", "x", lower_function, "kl_fast_tanh($0)", PACK_SIGNATURE(F32, VOID, F32, VOID, VOID, VOID)},

    TWO_RESULTS("frexp", "x", "$a = kl_frexp_f64($0, &$b)", F64, I32, F64),
    TWO_RESULTS("frexpf", "x", "$a = kl_frexp_f32($0, &$b)", F32, I32, F32),
    TWO_RESULTS("modf", "x", "$a = kl_modf_f64($0, &$b)", F64, F64, F64),
    TWO_RESULTS("modff", "x", "$a = kl_modf_f32($0, &$b)", F32, F32, F32),
    TWO_RESULTS("remquo", "x, y", "$a = kl_libm_f64(remquo)($0, $1, &$b)", F64, I32, F64, F64),
    TWO_RESULTS("remquof", "x, y", "$a = kl_libm_f32(remquo)($0, $1, &$b)", F32, I32, F32, F32),
    TWO_RESULTS("sincos", "x", "kl_sincos_f64($0, &$a, &$b)", F64, F64, F64),
    TWO_RESULTS("sincosf", "x", "kl_sincos_f32($0, &$a, &$b)", F32, F32, F32),
    TWO_RESULTS("sincospi", "x", "kl_sincospi_f64($0, &$a, &$b)", F64, F64, F64),
    TWO_RESULTS("sincospif", "x", "kl_sincospi_f32($0, &$a, &$b)", F32, F32, F32),
    TWO_RESULTS("fast_sincosf", "x", BY_TARGET("__sincosf($0, &$a, &$b)", "kl_sincos_f32($0, &$a, &$b)"),
                F32, F32, F32),

    ROW("isnand", "x", "($0 != $0)", I32, F64), ROW("isnanf", "x", "($0 != $0)", I32, F32),
    ROW("isinfd", "x", "kl_isinf_f64($0)", I32, F64), ROW("isinff", "x", "kl_isinf_f32($0)", I32, F32),
    ROW("isfinited", "x", "kl_isfinite_f64($0)", I32, F64), ROW("finitef", "x", "kl_isfinite_f32($0)", I32, F32),
    ROW("signbitd", "x", "(kl_bitcast(i64, f64, $0) < 0)", I32, F64),
    ROW("signbitf", "x", "(kl_bitcast(i32, f32, $0) < 0)", I32, F32),
    INTEGRAL("ilogb", "kl_libm_$T(ilogb)($0)", I32),
    INTEGRAL("llrint", BY_TARGET("kl_libm_$T(llrint)($0)", "kl_i64_from_$T(kl_rint_$T($0))"), I64),
    INTEGRAL("llround", BY_TARGET("kl_libm_$T(llround)($0)", "kl_i64_from_$T(kl_round_$T($0))"), I64),

    MODES_2("dadd", "a + b", F64), MODES_2("dmul", "a * b", F64), MODES_2("ddiv", "a / b", F64),
    MODES_2("fadd", "a + b", F32), MODES_2("fmul", "a * b", F32), MODES_2("fdiv", "a / b", F32),
    MODES_2("fsub", "a - b", F32),
    MODES_1("drcp", "1 / a", F64, F64), MODES_1("dsqrt", "kl_sqrt_f64(a)", F64, F64),
    MODES_1("frcp", "1 / a", F32, F32), MODES_1("fsqrt", "kl_sqrt_f32(a)", F32, F32),
    MODES("fma", "x, y, z", "kl_fused_f64(a, b, c)", "$*", F64, F64, F64, F64),
    MODES("fmaf", "x, y, z", "kl_fused_f32(a, b, c)", "$*", F32, F32, F32, F32),
    MODES_1("double2float", "a", F32, F64),
    MODES_1("int2float", "a", F32, I32), MODES_1("uint2float", "a", F32, U32),
    MODES_1("ll2float", "a", F32, I64), MODES_1("ull2float", "a", F32, U64),
    MODES_1("ll2double", "a", F64, I64), MODES_1("ull2double", "a", F64, U64),
    TO_INTEGER("double2int", "i32", I32, F64), TO_INTEGER("double2uint", "u32", I32, F64),
    TO_INTEGER("double2ll", "i64", I64, F64), TO_INTEGER("double2ull", "u64", I64, F64),
    TO_INTEGER("float2int", "i32", I32, F32), TO_INTEGER("float2uint", "u32", I32, F32),
    TO_INTEGER("float2ll", "i64", I64, F32), TO_INTEGER("float2ull", "u64", I64, F32),
    ROW("int2double_rn", "x", "$0", F64, I32), ROW("uint2double_rn", "x", "$0", F64, U32),
    ROW("float2half_rn", "x", "kl_f16_from_f32($0)", I16, F32), ROW("half2float", "x", "kl_f32_from_f16($0)", F32, U16),

    ROW("float_as_int", "x", "kl_bitcast(i32, f32, $0)", I32, F32),
    ROW("int_as_float", "x", "kl_bitcast(f32, i32, $0)", F32, I32),
    ROW("double_as_longlong", "x", "kl_bitcast(i64, f64, $0)", I64, F64),
    ROW("longlong_as_double", "x", "kl_bitcast(f64, i64, $0)", F64, I64),
    ROW("double2hiint", "x", "(kl_bitcast(u64, f64, $0) >> 32)", I32, F64),
    ROW("double2loint", "x", "kl_bitcast(u64, f64, $0)", I32, F64),
    ROW("hiloint2double", "x, y", "kl_bitcast(f64, u64, (u64)$0 << 32 | $1)", F64, U32, U32),

    ROW("abs", "x", "($0 < 0 ? -(u32)$0 : $0)", I32, I32), ROW("llabs", "x", "($0 < 0 ? -(u64)$0 : $0)", I64, I64),
    ROW("brev", "x", "kl_brev_u32($0)", I32, U32), ROW("brevll", "x", "kl_brev_u64($0)", I64, U64),
    ROW("clz", "x", "kl_clz_u32($0)", I32, U32), ROW("clzll", "x", "kl_clz_u64($0)", I32, U64),
    ROW("ffs", "x", "kl_ffs_u32($0)", I32, U32), ROW("ffsll", "x", "kl_ffs_u64($0)", I32, U64),
    ROW("popc", "x", "kl_popc_u32($0)", I32, U32), ROW("popcll", "x", "kl_popc_u64($0)", I32, U64),
    INTEGERS("max", "($0 > $1 ? $0 : $1)", I32), INTEGERS("umax", "((u32)$0 > (u32)$1 ? $0 : $1)", I32),
    INTEGERS("min", "($0 < $1 ? $0 : $1)", I32), INTEGERS("umin", "((u32)$0 < (u32)$1 ? $0 : $1)", I32),
    INTEGERS("llmax", "($0 > $1 ? $0 : $1)", I64), INTEGERS("ullmax", "((u64)$0 > (u64)$1 ? $0 : $1)", I64),
    INTEGERS("llmin", "($0 < $1 ? $0 : $1)", I64), INTEGERS("ullmin", "((u64)$0 < (u64)$1 ? $0 : $1)", I64),
    INTRINSIC("hadd", "((i64)$0 + $1) >> 1", I32), INTRINSIC("uhadd", "((u64)(u32)$0 + (u32)$1) >> 1", I32),
    INTRINSIC("rhadd", "((i64)$0 + $1 + 1) >> 1", I32), INTRINSIC("urhadd", "((u64)(u32)$0 + (u32)$1 + 1) >> 1", I32),
    INTRINSIC("mul24", "(i64)((i32)((u32)$0 << 8) >> 8) * ((i32)((u32)$1 << 8) >> 8)", I32),
    INTRINSIC("umul24", "($0 & 0xffffffu) * ($1 & 0xffffffu)", I32),
    INTRINSIC("mulhi", "(i64)$0 * $1 >> 32", I32), INTRINSIC("umulhi", "(u64)(u32)$0 * (u32)$1 >> 32", I32),
    INTRINSIC("mul64hi", "(__int128)$0 * $1 >> 64", I64),
    INTRINSIC("umul64hi", "(unsigned __int128)(u64)$0 * (u64)$1 >> 64", I64),
    ROW("sad", "x, y, z", BY_TARGET("__sad($*)", "($0 > $1 ? (u32)$0 - $1 : (u32)$1 - $0) + $2"), I32, I32, I32, U32),
    ROW("usad", "x, y, z", BY_TARGET("__usad($*)", "($0 > $1 ? $0 - $1 : $1 - $0) + $2"), I32, U32, U32, U32),
    ROW("byte_perm", "x, y, z", BY_TARGET("__byte_perm($*)", "kl_byte_perm($*)"), I32, U32, U32, U32),
    {0},
};
/* clang-format on */
