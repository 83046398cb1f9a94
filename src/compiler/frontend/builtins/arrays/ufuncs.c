/* NumPy's ufuncs, and the operators of arrays and vectors. ufunc_loops.h describes the rows.
 *
 * An operation that creates an array has NumPy 2's types. One on scalars, or into an existing array, has Numba's. */
#include "compiler/frontend/builtins/arrays/assignment.h"
#include "compiler/frontend/builtins/arrays/ufunc_loops.h"
#include "compiler/frontend/builtins/table.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/extended_integers.h"
#include "compiler/frontend/values/fusion.h"
#include "compiler/frontend/values/tiles.h"

static PromotionRules get_output_rules(Builder *b) {
    return get_options(b)->numpy_promotion ? NUMPY_PROMOTION : NUMBA_PROMOTION;
}

static Value apply_into_output(Builder *b, const Builtin *ufunc, const ArrayExpression *const *operands, Value out) {
    if (out.type->kind == TYPE_TUPLE && out.type->member_count == 1) out = get_member(out, 0);
    const ArrayExpression *result =
        out.type->kind == TYPE_ARRAY ? make_ufunc_expression(b, ufunc, get_output_rules(b), operands) : NULL;
    if (!result) return NO_VALUE;
    require_writable(b, out);
    if (result->shape.ndim > out.type->ndim)
        throw_type_error(b, "%s cannot put %d dimensions into an output that has %d", ufunc->name, result->shape.ndim,
                         out.type->ndim);
    assign_expression(b, out, result);
    return out;
}

static Value apply_to_tiles(Builder *b, const Builtin *ufunc, const Value *args) {
    const Type *shape;
    const ArrayExpression **elements = get_tile_elements(b, count_ufunc_inputs(ufunc), args, &shape);
    const ArrayExpression *result = make_ufunc_expression(b, ufunc, NUMPY_PROMOTION, elements);
    return result ? map_tile_elements(b, shape, result) : NO_VALUE;
}

static Value lower_ufunc(Builder *b, const BuiltinCall *call) {
    int count = count_ufunc_inputs(call->builtin);
    bool has_output = call->count > count && is_given(call->args[count]);
    if (has_tile(count, call->args)) return has_output ? NO_VALUE : apply_to_tiles(b, call->builtin, call->args);
    const ArrayExpression *operands[2];
    operands[0] = get_expression(b, call->args[0]);
    operands[1] = count == 2 ? get_expression(b, call->args[1]) : operands[0];
    if (has_output) return apply_into_output(b, call->builtin, operands, call->args[count]);
    bool has_array = operands[0]->shape.ndim || operands[1]->shape.ndim;
    const ArrayExpression *result =
        make_ufunc_expression(b, call->builtin, has_array ? NUMPY_PROMOTION : NUMBA_PROMOTION, operands);
    if (result && has_array && result->element->kind == TYPE_TUPLE)
        throw_unsupported(b, "%s() has two results, and takes only scalars\nLoop over the elements.",
                          call->builtin->name);
    return result ? materialise_like(b, result, count, call->args) : NO_VALUE;
}

/* For this and the next function, `string_data` is the operator's ufunc. */
static Value lower_operator(Builder *b, const BuiltinCall *call) {
    bool has_array = has_axes(call->args[0].type) || has_axes(call->args[call->count - 1].type);
    if (!has_array && !has_tile(call->count, call->args)) return NO_VALUE;
    return lower_ufunc(b, &(BuiltinCall){builtin_find(call->builtin->string_data)->row, call->args, call->count});
}

/* A vector is immutable, so it is replaced by another of the same type. */
static Value lower_in_place(Builder *b, const BuiltinCall *call) {
    Value target = call->args[0], operand = call->args[1];
    bool is_vector = target.type->kind == TYPE_VECTOR;
    if (target.type->kind != TYPE_ARRAY && !is_vector) return NO_VALUE;
    const Builtin *ufunc = builtin_find(call->builtin->string_data)->row;
    const Type *element = target.type->element;
    if (operand.type->kind != TYPE_ARRAY) operand = unwrap_value(b, operand);
    /* An exact integer that is nominally signed can be added to a signed array. */
    if (get_nominal_type(call->args[1].type) == type_int64 && scalar_is_signed(element->scalar_type))
        operand = narrow_to_int64(b, operand, OVERFLOW_RAISES);
    const ArrayExpression *operands[] = {is_vector ? get_expression(b, target) : make_leaf_expression(b, target),
                                         get_expression(b, operand)};
    const Type *loop = choose_ufunc_loop(ufunc, is_vector ? NUMPY_PROMOTION : get_output_rules(b), operands);
    if (!loop) return NO_VALUE;
    if (type_is_number(loop) && loop->kind > element->kind &&
        !(type_is_integral(loop) && element->kind == TYPE_INTEGER))
        throw_type_error(b, "the result of %s is %s, which %s of %s cannot hold", ufunc->name, loop->name,
                         is_vector ? "a vector" : "an array", element->name);
    if (!is_vector) return apply_into_output(b, ufunc, operands, target);
    const ArrayExpression *result = make_ufunc_expression(b, ufunc, NUMPY_PROMOTION, operands);
    if (result->shape.ndim > 1) return NO_VALUE;
    check_broadcast_shape(b, result->shape, operands[0]->shape);
    return make_vector(b, convert_expression(b, result, element), target.type->member_count);
}

/* clang-format off */
#define UNARY(name, builtin, flags) {"numpy." name, "x, out=", lower_ufunc, builtin, flags}
#define BINARY(name, builtin, flags) {"numpy." name, "x1, x2, out=", lower_ufunc, builtin, (flags) | TWO_INPUTS}
#define OPERATOR(name, parameters, ufunc_name) {name, parameters, lower_operator, "numpy." ufunc_name}
#define IN_PLACE_OPERATOR(name, plain_name, ufunc_name) \
    {"operator.i" name, "a, b", lower_in_place, "numpy." ufunc_name}, \
    OPERATOR("operator." plain_name, "a, b", ufunc_name)
/* clang-format on */

const Builtin ufunc_builtins[] = {
    BINARY("add", "operator.add", ALL),
    BINARY("subtract", "operator.sub", NUMBERS | TIMES),
    BINARY("multiply", "operator.mul", ALL),
    BINARY("divide", "$divide", INEXACT | TIMES | WIDE_INTEGERS),
    BINARY("floor_divide", "$floor_divide", REALS | TIMES),
    BINARY("remainder", "$remainder", REALS | TIMES),
    BINARY("fmod", "$fmod", REALS),
    BINARY("power", "$power", NUMBERS),
    BINARY("float_power", "$float_power", BOOLS | NUMBERS | KEEPS_INPUT_TYPES),
    BINARY("gcd", "math.gcd", INTEGERS),
    BINARY("lcm", "math.lcm", INTEGERS),
    BINARY("logaddexp", "$logaddexp", FLOATS),
    BINARY("logaddexp2", "$logaddexp2", FLOATS),
    BINARY("heaviside", "$heaviside", FLOATS),
    UNARY("negative", "operator.neg", NUMBERS | TIMES),
    UNARY("positive", "operator.pos", NUMBERS | TIMES),
    UNARY("absolute", "$absolute", ALL | KEEPS_RESULT_TYPE),
    UNARY("fabs", "math.fabs", FLOATS),
    UNARY("sign", "$sign", NUMBERS | TIMES),
    UNARY("conjugate", ".conjugate()", NUMBERS),
    UNARY("square", "$square", NUMBERS),
    UNARY("reciprocal", "$reciprocal", NUMBERS),
    UNARY("sqrt", "math.sqrt", INEXACT),
    UNARY("cbrt", "math.cbrt", FLOATS),
    UNARY("exp", "math.exp", INEXACT),
    UNARY("exp2", "math.exp2", INEXACT),
    UNARY("expm1", "math.expm1", INEXACT),
    UNARY("log", "math.log", INEXACT),
    UNARY("log2", "math.log2", INEXACT),
    UNARY("log10", "math.log10", INEXACT),
    UNARY("log1p", "math.log1p", INEXACT),

    UNARY("sin", "math.sin", INEXACT),
    UNARY("cos", "math.cos", INEXACT),
    UNARY("tan", "math.tan", INEXACT),
    UNARY("arcsin", "math.asin", INEXACT),
    UNARY("arccos", "math.acos", INEXACT),
    UNARY("arctan", "math.atan", INEXACT),
    UNARY("sinh", "math.sinh", INEXACT),
    UNARY("cosh", "math.cosh", INEXACT),
    UNARY("tanh", "math.tanh", INEXACT),
    UNARY("arcsinh", "math.asinh", INEXACT),
    UNARY("arccosh", "math.acosh", INEXACT),
    UNARY("arctanh", "math.atanh", INEXACT),
    BINARY("arctan2", "math.atan2", FLOATS),
    BINARY("hypot", "math.hypot", FLOATS),
    UNARY("degrees", "math.degrees", FLOATS),
    UNARY("rad2deg", "math.degrees", FLOATS),
    UNARY("radians", "math.radians", FLOATS),
    UNARY("deg2rad", "math.radians", FLOATS),

    BINARY("bitwise_and", "operator.and_", BOOLS | INTEGERS),
    BINARY("bitwise_or", "operator.or_", BOOLS | INTEGERS),
    BINARY("bitwise_xor", "operator.xor", BOOLS | INTEGERS),
    UNARY("invert", "operator.invert", BOOLS | INTEGERS),
    BINARY("left_shift", "$left_shift", INTEGERS),
    BINARY("right_shift", "$right_shift", INTEGERS),
    UNARY("bitwise_count", "$bitwise_count", INTEGERS | KEEPS_RESULT_TYPE),

    BINARY("equal", "operator.eq", ALL | KEEPS_INPUT_TYPES),
    BINARY("not_equal", "operator.ne", ALL | KEEPS_INPUT_TYPES),
    BINARY("less", "$less", ALL | KEEPS_INPUT_TYPES),
    BINARY("less_equal", "$less_equal", ALL | KEEPS_INPUT_TYPES),
    BINARY("greater", "$greater", ALL | KEEPS_INPUT_TYPES),
    BINARY("greater_equal", "$greater_equal", ALL | KEEPS_INPUT_TYPES),
    BINARY("logical_and", "$logical_and", BOOLS | NUMBERS | KEEPS_INPUT_TYPES),
    BINARY("logical_or", "$logical_or", BOOLS | NUMBERS | KEEPS_INPUT_TYPES),
    BINARY("logical_xor", "$logical_xor", BOOLS | NUMBERS | KEEPS_INPUT_TYPES),
    UNARY("logical_not", "operator.not_", BOOLS | NUMBERS | KEEPS_INPUT_TYPES),
    BINARY("maximum", "$maximum", ALL),
    BINARY("minimum", "$minimum", ALL),
    BINARY("fmax", "$fmax", ALL),
    BINARY("fmin", "$fmin", ALL),

    UNARY("isnan", "math.isnan", BOOLS | NUMBERS | KEEPS_RESULT_TYPE),
    UNARY("isinf", "math.isinf", BOOLS | NUMBERS | KEEPS_RESULT_TYPE),
    UNARY("isfinite", "math.isfinite", BOOLS | NUMBERS | KEEPS_RESULT_TYPE),
    UNARY("isnan", "$isnat", TIMES),
    UNARY("isnat", "$isnat", TIMES),
    UNARY("isinf", "$time_is_infinite", TIMES),
    UNARY("isfinite", "$time_is_finite", TIMES),
    UNARY("signbit", "$signbit", FLOATS | KEEPS_RESULT_TYPE),
    BINARY("copysign", "math.copysign", FLOATS),
    BINARY("nextafter", "math.nextafter", SINGLES_AND_DOUBLES),
    UNARY("spacing", "$spacing", SINGLES_AND_DOUBLES),
    BINARY("ldexp", "math.ldexp", FLOATS | KEEPS_INPUT_TYPES),
    UNARY("floor", "math.floor", BOOLS | REALS | KEEPS_INTEGERS),
    UNARY("ceil", "math.ceil", BOOLS | REALS | KEEPS_INTEGERS),
    UNARY("trunc", "math.trunc", BOOLS | REALS | KEEPS_INTEGERS),
    UNARY("rint", "$rint", INEXACT),
    /* These have two results, and take only scalars. */
    {"numpy.divmod", "x1, x2", lower_ufunc, "$divmod", REALS | TWO_INPUTS | KEEPS_RESULT_TYPE},
    {"numpy.frexp", "x", lower_ufunc, "math.frexp", FLOATS | KEEPS_RESULT_TYPE},
    {"numpy.modf", "x", lower_ufunc, "math.modf", FLOATS | KEEPS_RESULT_TYPE},

    IN_PLACE_OPERATOR("add", "add", "add"),
    IN_PLACE_OPERATOR("sub", "sub", "subtract"),
    IN_PLACE_OPERATOR("mul", "mul", "multiply"),
    IN_PLACE_OPERATOR("truediv", "truediv", "divide"),
    IN_PLACE_OPERATOR("floordiv", "floordiv", "floor_divide"),
    IN_PLACE_OPERATOR("mod", "mod", "remainder"),
    IN_PLACE_OPERATOR("pow", "pow", "power"),
    IN_PLACE_OPERATOR("lshift", "lshift", "left_shift"),
    IN_PLACE_OPERATOR("rshift", "rshift", "right_shift"),
    IN_PLACE_OPERATOR("xor", "xor", "bitwise_xor"),
    IN_PLACE_OPERATOR("and", "and_", "bitwise_and"),
    IN_PLACE_OPERATOR("or", "or_", "bitwise_or"),
    OPERATOR("operator.eq", "a, b", "equal"),
    OPERATOR("operator.ne", "a, b", "not_equal"),
    OPERATOR("operator.lt", "a, b", "less"),
    OPERATOR("operator.le", "a, b", "less_equal"),
    OPERATOR("operator.gt", "a, b", "greater"),
    OPERATOR("operator.ge", "a, b", "greater_equal"),
    OPERATOR("operator.neg", "a", "negative"),
    OPERATOR("operator.pos", "a", "positive"),
    OPERATOR("operator.invert", "a", "invert"),
    OPERATOR("abs", "x", "absolute"),
    OPERATOR("pow", "base, exp", "power"),
    OPERATOR(".conjugate()", "self", "conjugate"),
    OPERATOR(".conj()", "self", "conjugate"),
    {0},
};
