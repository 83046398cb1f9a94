/* NumPy's functions that give a scalar and are neither ufuncs nor reductions. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <math.h>
#include <string.h>

static Value lower_alias(Builder *b, const BuiltinCall *call) {
    return try_builtin(b, call->builtin->string_data, 1, call->args);
}

static Value get_argument_or_default(Builder *b, Value value, double default_value) {
    return is_given(value) ? value : make_real(b, type_float64, default_value);
}

static Value lower_clip(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0], low = call->args[1], high = call->args[2], out = call->args[3];
    if (!type_is_real(get_element_type(x.type)) && x.type->kind != TYPE_TILE) return NO_VALUE;
    int count = is_given(out) ? 3 : 2;
    x = call_builtin(b, "numpy.maximum", count, (Value[]){x, is_given(low) ? low : x, out});
    return is_given(high) ? call_builtin(b, "numpy.minimum", count, (Value[]){x, high, out}) : x;
}

/* Unlike Python's round, NumPy's scales by a rounded power of ten, and keeps the type. */
static Value lower_round(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0], decimals = call->args[1];
    if (!type_is_real(x.type) || (is_given(decimals) && !type_is_integral(decimals.type))) return NO_VALUE;
    if (type_is_integral(x.type))
        return is_given(decimals) ? convert_value(b, CALL(b, "round", x, decimals), x.type) : x;
    if (!is_given(decimals)) return CALL(b, "$rint", x);
    Value ten = make_real(b, type_float64, 10);
    Value scale = convert_value(b, CALL(b, "operator.pow", ten, CALL(b, "abs", decimals)), get_common_float(1, &x));
    Value if_positive = CALL(b, "numpy.divide", CALL(b, "$rint", CALL(b, "operator.mul", x, scale)), scale);
    Value if_negative = CALL(b, "operator.mul", CALL(b, "$rint", CALL(b, "numpy.divide", x, scale)), scale);
    return convert_value(
        b, value_select(b, build_is_negative(b, convert_to_scalar(b, decimals, type_int64)), if_negative, if_positive),
        x.type);
}

static Value lower_nan_to_num(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (x.type->kind != TYPE_FLOAT) return type_is_integral(x.type) ? x : NO_VALUE;
    Value limits = CALL(b, "numpy.finfo", x), max_value = get_member(limits, type_find_member(limits.type, "max"));
    Value clamped = CALL(b, "numpy.clip", x, CALL(b, "operator.neg", max_value), max_value);
    return value_select(b, build_is_nan(b, x.components[0]), make_zero(b, x.type), clamped);
}

static Value lower_astype(Builder *b, const BuiltinCall *call) {
    if (!type_is_number(call->args[0].type) && !type_is_time(call->args[0].type)) return NO_VALUE;
    return try_builtin(b, "$construct",
                       VALUES(make_type_value(b, require_type(b, call->args[1], "the dtype")), call->args[0]));
}

static Value lower_angle(Builder *b, const BuiltinCall *call) {
    Value radians = try_builtin(b, "cmath.phase", 1, call->args);
    if (!radians.type || !is_given(call->args[1])) return radians;
    return value_select(b, convert_to_bool(b, call->args[1]), CALL(b, "math.degrees", radians), radians);
}

static Value lower_isclose(Builder *b, const BuiltinCall *call) {
    if (!all_types_match(type_is_number, 2, call->args)) return NO_VALUE;
    Value x = call->args[0], y = call->args[1];
    if (type_is_integral(y.type)) y = convert_value(b, y, type_float64);
    Value relative = CALL(b, "operator.mul", get_argument_or_default(b, call->args[2], 1e-5), CALL(b, "abs", y));
    Value tolerance = CALL(b, "operator.add", get_argument_or_default(b, call->args[3], 1e-8), relative);
    Value is_close = CALL(b, "operator.le", CALL(b, "abs", CALL(b, "operator.sub", x, y)), tolerance);
    is_close = CALL(b, "operator.and_", is_close, CALL(b, "numpy.isfinite", y));
    is_close = CALL(b, "operator.or_", is_close, CALL(b, "operator.eq", x, y));
    if (!is_given(call->args[4])) return is_close;
    Value both_nan = CALL(b, "operator.and_", CALL(b, "numpy.isnan", x), CALL(b, "numpy.isnan", y));
    return CALL(b, "operator.or_", is_close, CALL(b, "numpy.logical_and", call->args[4], both_nan));
}

/* `int_data` is the sign: 1 or -1. */
static Value lower_is_signed_infinity(Builder *b, const BuiltinCall *call) {
    if (!type_is_real(call->args[0].type)) return NO_VALUE;
    return CALL(b, "operator.eq", call->args[0], make_real(b, type_float32, call->builtin->int_data * HUGE_VAL));
}

/* `string_data` is the operator that compares the imaginary part with zero. */
static Value lower_imaginary_test(Builder *b, const BuiltinCall *call) {
    if (!type_is_number(call->args[0].type)) return NO_VALUE;
    Value imaginary = CALL(b, ".imag", call->args[0]);
    return CALL(b, call->builtin->string_data, imaginary, make_zero(b, imaginary.type));
}

static Value lower_complex_type_test(Builder *b, const BuiltinCall *call) {
    return value_from_node(
        b, build_bool(b, (get_element_type(call->args[0].type)->kind == TYPE_COMPLEX) == call->builtin->int_data));
}

static Value lower_isscalar(Builder *b, const BuiltinCall *call) {
    const Type *type = call->args[0].type;
    return value_from_node(b, build_bool(b, type_is_number(type) || type_is_time(type) || type == type_string));
}

/* A binary search, with a step for each bit of the length. NaNs sort last. */
static Value lower_searchsorted(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0], key = call->args[1];
    if (array.type->kind != TYPE_ARRAY || array.type->ndim != 1 || key.type->kind == TYPE_ARRAY ||
        key.type->kind == TYPE_TILE)
        return NO_VALUE;
    const char *side = is_given(call->args[2]) ? require_string(b, call->args[2], "the side") : "left";
    bool is_left = !strcmp(side, "left");
    if (!is_left && strcmp(side, "right") != 0)
        throw_value_error(b, "the side must be 'left' or 'right', not '%s'", side);
    Node *length = get_array_shape(array)[0], *one = build_int(b, 1),
         *slot = build_local(b, sizeof(int64_t), sizeof(int64_t));
    Node *step_count = CALL(b, ".bit_length()", value_from_node(b, length)).components[0];
    build_store(b, slot, build_int(b, 0));
    LoopNest loops = build_loops(b, 1, &step_count);
    Node *stride = build_binary(b, OP_SHL, one,
                                build_binary(b, OP_SUB, build_binary(b, OP_SUB, step_count, one), loops.indices[0]));
    Node *lower_bound = build_load(b, SCALAR_I64, slot),
         *candidate = build_binary(b, OP_MIN, build_binary(b, OP_ADD, lower_bound, stride), length);
    Node *probe_index = build_binary(b, OP_SUB, candidate, one);
    Value item = load_element(b, array, &probe_index), x = is_left ? item : key, y = is_left ? key : item;
    Value precedes_nan = CALL(b, "operator.gt", CALL(b, "numpy.isnan", y), CALL(b, "numpy.isnan", x));
    Node *is_less = CALL(b, "operator.or_", CALL(b, "numpy.less", x, y), precedes_nan).components[0];
    build_store(b, slot,
                build_select(b, is_less, is_left ? candidate : lower_bound, is_left ? lower_bound : candidate));
    build_end_loops(b, &loops);
    return value_from_node(b, build_load(b, SCALAR_I64, slot));
}

const Builtin numpy_builtins[] = {
    {"operator.abs", "a", lower_alias, "abs"},
    {".astype()", "self, dtype", lower_astype},
    {"numpy.nan_to_num", "x", lower_nan_to_num},
    {"numpy.fix", "x", lower_alias, "numpy.trunc"},
    {"numpy.real", "val", lower_alias, ".real"},
    {"numpy.imag", "val", lower_alias, ".imag"},
    {"numpy.sinc", "x", lower_alias, "$sinc"},
    {"numpy.clip", "a, a_min=, a_max=, out=", lower_clip},
    {".clip()", "self, min=, max=, out=", lower_clip},
    {"numpy.round", "a, decimals=", lower_round},
    {"numpy.around", "a, decimals=", lower_round},
    {"numpy.angle", "z, deg=", lower_angle},
    {"numpy.isclose", "a, b, rtol=, atol=, equal_nan=", lower_isclose},
    {"numpy.isposinf", "x", lower_is_signed_infinity, .int_data = 1},
    {"numpy.isneginf", "x", lower_is_signed_infinity, .int_data = -1},
    {"numpy.isreal", "x", lower_imaginary_test, "operator.eq"},
    {"numpy.iscomplex", "x", lower_imaginary_test, "operator.ne"},
    {"numpy.isrealobj", "x", lower_complex_type_test, .int_data = false},
    {"numpy.iscomplexobj", "x", lower_complex_type_test, .int_data = true},
    {"numpy.isscalar", "element", lower_isscalar},
    {"numpy.searchsorted", "a, v, side=", lower_searchsorted},
    {".searchsorted()", "self, v, side=", lower_searchsorted},
    {0},
};
