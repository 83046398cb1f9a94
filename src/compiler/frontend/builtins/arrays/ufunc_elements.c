/* The scalar operations of the ufuncs that no operator or math function implements. Unless the ufunc has
 * KEEPS_INPUT_TYPES, the inputs have one type here, which is not a 16-bit float. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"

static Node *get_operand(const BuiltinCall *call, int index) { return call->args[index].components[0]; }

static Value lower_operation(Builder *b, const BuiltinCall *call) {
    return value_from_node(b, build_binary(b, call->builtin->int_data, get_operand(call, 0), get_operand(call, 1)));
}

/* Unlike the operators, NumPy's divisions never raise. Integers use the Op `int_data`, and floats use `intrinsic`. */
static Value lower_division(Builder *b, const BuiltinCall *call) {
    const Type *type = call->args[0].type;
    if (!all_types_match(type_is_real, 2, call->args)) return NO_VALUE;
    if (type->kind == TYPE_INTEGER || call->builtin->int_data == OP_DIV) return lower_operation(b, call);
    return value_from_node(b,
                           build_math(b, call->builtin->intrinsic, NODES(get_operand(call, 0), get_operand(call, 1))));
}

static Value lower_as_operator(Builder *b, const BuiltinCall *call) {
    return call_builtin(b, call->builtin->string_data, call->count, call->args);
}

static Value lower_divmod(Builder *b, const BuiltinCall *call) {
    Value quotient = call_builtin(b, "$floor_divide", 2, call->args);
    return make_tuple(b, VALUES(quotient, call_builtin(b, "$remainder", 2, call->args)));
}

static Value lower_square(Builder *b, const BuiltinCall *call) {
    return CALL(b, "operator.mul", call->args[0], call->args[0]);
}

static Value lower_reciprocal(Builder *b, const BuiltinCall *call) {
    return CALL(b, "$divide", make_real(b, call->args[0].type, 1), call->args[0]);
}

static Value lower_float_power(Builder *b, const BuiltinCall *call) {
    const Type *type = all_types_match(type_is_real, 2, call->args) ? type_float64 : type_complex128;
    return CALL(b, "operator.pow", convert_value(b, call->args[0], type), convert_value(b, call->args[1], type));
}

static Value lower_absolute(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0], magnitude = CALL(b, "abs", x);
    return type_is_integral(x.type) ? convert_value(b, magnitude, x.type) : magnitude;
}

/* One part of z / abs(z). As in NumPy, one infinite part gives the direction of its axis, and two give NaN. */
static Node *build_direction_part(Builder *b, Node *part, Node *other_part, Node *magnitude) {
    Node *zero = build_real(b, part->type, 0), *quotient = build_binary(b, OP_DIV, part, magnitude);
    Node *unit = build_math(b, INTRINSIC_COPYSIGN, NODES(build_real(b, part->type, 1), part));
    Node *is_infinite = build_is_infinite(b, part), *is_other_infinite = build_is_infinite(b, other_part);
    return build_select(b, build_binary(b, OP_EQ, is_infinite, is_other_infinite), quotient,
                        build_select(b, is_infinite, unit, zero));
}

static Value lower_sign(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (!type_is_number(x.type)) return NO_VALUE;
    if (x.type->kind == TYPE_COMPLEX) {
        Node *magnitude = build_math(b, INTRINSIC_HYPOT, 2, x.components);
        Value unit = value_new(b, x.type,
                               NODES(build_direction_part(b, x.components[0], x.components[1], magnitude),
                                     build_direction_part(b, x.components[1], x.components[0], magnitude)));
        return value_select(b, build_is_zero(b, magnitude), make_zero(b, x.type), unit);
    }
    ScalarType scalar_type = x.type->scalar_type;
    Node *positive =
        build_convert(b, scalar_type, build_binary(b, OP_LT, build_constant(b, scalar_type, 0), x.components[0]));
    Node *result =
        build_binary(b, OP_SUB, positive, build_convert(b, scalar_type, build_is_negative(b, x.components[0])));
    return value_from_node(b, build_select(b, build_is_nan(b, x.components[0]), x.components[0], result));
}

static Value lower_heaviside(Builder *b, const BuiltinCall *call) {
    Node *x = get_operand(call, 0), *step = build_convert(b, x->type, build_unary(b, OP_NOT, build_is_negative(b, x)));
    return value_from_node(
        b, build_select(b, build_is_zero(b, x), get_operand(call, 1), build_select(b, build_is_nan(b, x), x, step)));
}

static Value lower_signbit(Builder *b, const BuiltinCall *call) {
    return value_from_node(
        b, build_is_negative(
               b, build_bitcast(b, get_integer_scalar((int)call->args[0].type->size, true), get_operand(call, 0))));
}

static Value lower_logical(Builder *b, const BuiltinCall *call) {
    Node *first = convert_to_bool(b, call->args[0]);
    return value_from_node(b, build_binary(b, call->builtin->int_data, first, convert_to_bool(b, call->args[1])));
}

static Node *is_nan_or_nat(Builder *b, Value x) { return CALL(b, "numpy.isnan", x).components[0]; }

/* NumPy orders complex numbers by their real parts, and then by their imaginary ones. */
static Value lower_ordering(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_complex(2, call->args);
    if (!type || all_types_match(type_is_real, 2, call->args)) return lower_as_operator(b, call);
    Node **x = convert_to_components(b, type, 2, call->args), *has_equal_reals = build_binary(b, OP_EQ, x[0], x[2]);
    Value left = value_from_node(b, build_select(b, has_equal_reals, x[1], x[0])),
          right = value_from_node(b, build_select(b, has_equal_reals, x[3], x[2]));
    Node *is_unordered = build_binary(b, OP_OR, build_is_nan(b, x[1]), build_is_nan(b, x[3]));
    Node *result = CALL(b, call->builtin->string_data, left, right).components[0];
    return value_from_node(b, build_binary(b, OP_AND, result, build_unary(b, OP_NOT, is_unordered)));
}

enum { PROPAGATES_NAN, SKIPS_NAN };

/* Selects the first input if the comparison `string_data` of the first with the second is true. */
static Value lower_min_max(Builder *b, const BuiltinCall *call) {
    const Type *type = type_unify(b->arena, call->args[0].type, call->args[1].type);
    if (!type) return NO_VALUE;
    Value x = convert_value(b, call->args[0], type), y = convert_value(b, call->args[1], type);
    Node *selects_first = CALL(b, call->builtin->string_data, x, y).components[0];
    selects_first =
        build_binary(b, OP_OR, selects_first, is_nan_or_nat(b, call->builtin->int_data == SKIPS_NAN ? y : x));
    return value_select(b, selects_first, x, y);
}

static Value lower_float_min_max(Builder *b, const BuiltinCall *call) {
    if (call->args[0].type->kind != TYPE_FLOAT) return NO_VALUE;
    return value_from_node(b,
                           build_math(b, call->builtin->intrinsic, NODES(get_operand(call, 0), get_operand(call, 1))));
}

const Builtin ufunc_element_builtins[] = {
    {"$divide", "x, y", lower_division, NULL, OP_DIV},
    {"$divide", "x, y", lower_as_operator, "operator.truediv"},
    {"$floor_divide", "x, y", lower_division, .int_data = OP_FLOOR_DIV, .intrinsic = INTRINSIC_FLOOR_DIV},
    {"$floor_divide", "x, y", lower_as_operator, "operator.floordiv"},
    {"$remainder", "x, y", lower_division, .int_data = OP_FLOOR_MOD, .intrinsic = INTRINSIC_FLOOR_MOD},
    {"$remainder", "x, y", lower_as_operator, "operator.mod"},
    {"$fmod", "x, y", lower_division, .int_data = OP_REM, .intrinsic = INTRINSIC_FMOD},
    {"$divmod", "x, y", lower_divmod},
    {"$left_shift", "x, y", lower_operation, .int_data = OP_SHL},
    {"$right_shift", "x, y", lower_operation, .int_data = OP_SHR},
    {"$square", "x", lower_square},
    {"$reciprocal", "x", lower_reciprocal},
    {"$float_power", "x, y", lower_float_power},
    {"$absolute", "x", lower_absolute},
    {"$sign", "x", lower_sign},
    {"$heaviside", "x, y", lower_heaviside},
    {"$signbit", "x", lower_signbit},
    {"$logical_and", "x, y", lower_logical, .int_data = OP_AND},
    {"$logical_or", "x, y", lower_logical, .int_data = OP_OR},
    {"$logical_xor", "x, y", lower_logical, .int_data = OP_XOR},
    {"$less", "x, y", lower_ordering, "operator.lt"},
    {"$less_equal", "x, y", lower_ordering, "operator.le"},
    {"$greater", "x, y", lower_ordering, "operator.gt"},
    {"$greater_equal", "x, y", lower_ordering, "operator.ge"},
    {"$maximum", "x, y", lower_min_max, "$greater_equal", PROPAGATES_NAN},
    {"$minimum", "x, y", lower_min_max, "$less_equal", PROPAGATES_NAN},
    {"$fmax", "x, y", lower_float_min_max, .intrinsic = INTRINSIC_FMAX},
    {"$fmax", "x, y", lower_min_max, "$greater_equal", SKIPS_NAN},
    {"$fmin", "x, y", lower_float_min_max, .intrinsic = INTRINSIC_FMIN},
    {"$fmin", "x, y", lower_min_max, "$less_equal", SKIPS_NAN},
    {0},
};
