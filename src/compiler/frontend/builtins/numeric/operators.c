/* Python's operators on bools, integers and floats, typed as Numba types them. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <stdlib.h>

static bool has_integral_operands(const BuiltinCall *call) {
    return type_is_integral(call->args[0].type) && type_is_integral(call->args[1].type);
}

/* Integers are computed in 64 bits, signed unless both are unsigned. With a float operand, the type is the narrowest
 * float that holds both. */
static const Type *get_arithmetic_type(const BuiltinCall *call) {
    const Type *x = call->args[0].type, *y = call->args[1].type;
    if (has_integral_operands(call))
        return scalar_is_unsigned(x->scalar_type) && scalar_is_unsigned(y->scalar_type) ? type_uint64 : type_int64;
    return get_common_float(2, call->args);
}

static Value apply_binary(Builder *b, const BuiltinCall *call, Op op, const Type *type) {
    Node *x = convert_to_scalar(b, call->args[0], type), *y = convert_to_scalar(b, call->args[1], type);
    return value_from_node(b, build_binary(b, op, x, y));
}

static Value lower_arithmetic(Builder *b, const BuiltinCall *call) {
    return all_types_match(type_is_real, 2, call->args)
               ? apply_binary(b, call, (Op)call->builtin->int_data, get_arithmetic_type(call))
               : NO_VALUE;
}

/* ---- Division ---- */

static void check_not_zero(Builder *b, Node *divisor) {
    check_divisor(b, build_is_zero(b, divisor), "division by zero");
}

static Value lower_true_divide(Builder *b, const BuiltinCall *call) {
    if (!all_types_match(type_is_real, 2, call->args)) return NO_VALUE;
    const Type *type = has_integral_operands(call) ? type_float64 : get_arithmetic_type(call);
    /* As in Numba, fastmath's approximate division is never checked. */
    if (!get_options(b)->fastmath || type != type_float32) check_not_zero(b, call->args[1].components[0]);
    return apply_binary(b, call, OP_DIV, type);
}

static Value apply_floor_division(Builder *b, const BuiltinCall *call, Op op) {
    const Type *type = get_arithmetic_type(call);
    check_not_zero(b, call->args[1].components[0]);
    if (type->kind == TYPE_INTEGER) return apply_binary(b, call, op, type);
    Node *x = convert_to_scalar(b, call->args[0], type), *y = convert_to_scalar(b, call->args[1], type);
    IntrinsicId id = op == OP_FLOOR_DIV ? INTRINSIC_FLOOR_DIV : INTRINSIC_FLOOR_MOD;
    return value_from_node(b, build_intrinsic(b, id, type->scalar_type, NODES(x, y)));
}

static Value lower_divide(Builder *b, const BuiltinCall *call) {
    return all_types_match(type_is_real, 2, call->args) ? apply_floor_division(b, call, (Op)call->builtin->int_data)
                                                        : NO_VALUE;
}

static Value lower_divmod(Builder *b, const BuiltinCall *call) {
    if (!all_types_match(type_is_real, 2, call->args)) return NO_VALUE;
    Value quotient = apply_floor_division(b, call, OP_FLOOR_DIV);
    return make_tuple(b, VALUES(quotient, apply_floor_division(b, call, OP_FLOOR_MOD)));
}

/* ---- Bits ---- */

static const Type *get_64_bit_type(const Type *type) {
    return scalar_is_unsigned(type->scalar_type) ? type_uint64 : type_int64;
}

static Value lower_bitwise(Builder *b, const BuiltinCall *call) {
    if (!has_integral_operands(call)) return NO_VALUE;
    bool has_bool_operands = call->args[0].type == type_bool && call->args[1].type == type_bool;
    return apply_binary(b, call, (Op)call->builtin->int_data,
                        has_bool_operands ? type_bool : get_arithmetic_type(call));
}

static Value lower_shift(Builder *b, const BuiltinCall *call) {
    if (!type_is_integral(call->args[0].type) || !type_is_integral(get_nominal_type(call->args[1].type)))
        return NO_VALUE;
    return apply_binary(b, call, (Op)call->builtin->int_data, get_64_bit_type(call->args[0].type));
}

/* An integer is negated or inverted in its own width, and only then widened: ~uint8(1) is 254. */
static Value lower_unary(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    Op op = (Op)call->builtin->int_data;
    if (!(op == OP_NOT ? type_is_integral(x.type) : type_is_real(x.type))) return NO_VALUE;
    if (x.type == type_bool && op != OP_NOT) x = convert_value(b, x, type_int64);
    if (op != OP_ADD) x = value_from_node(b, build_unary(b, op, x.components[0]));
    return x.type->kind == TYPE_INTEGER ? convert_value(b, x, get_64_bit_type(x.type)) : x;
}

static Value lower_abs(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (!type_is_real(x.type)) return NO_VALUE;
    if (x.type == type_bool) return convert_value(b, x, type_int8);
    return scalar_is_unsigned(x.type->scalar_type) ? x : value_from_node(b, build_unary(b, OP_ABS, x.components[0]));
}

/* ---- Comparisons ---- */

static Value lower_compare(Builder *b, const BuiltinCall *call) {
    if (!all_types_match(type_is_real, 2, call->args)) return NO_VALUE;
    bool is_swapped = call->builtin->int_data & SWAPS_OPERANDS;
    Op op = (Op)(call->builtin->int_data & ~SWAPS_OPERANDS);
    Value x = call->args[is_swapped], y = call->args[!is_swapped];
    const Type *type = type_promote(x.type, y.type);
    if (type == type_bool) type = type_uint8;
    return apply_binary(b, &(BuiltinCall){.args = (Value[]){x, y}}, op, type);
}

/* As in Python, the result is `x` unless `y` is strictly better, so it is a NaN only if `x` is. */
static Node *build_min_max(Builder *b, Op op, Node *x, Node *y) {
    if (x->type == SCALAR_BOOL) return build_binary(b, op == OP_MIN ? OP_AND : OP_OR, x, y);
    if (scalar_is_integer(x->type)) return build_binary(b, op, x, y);
    if (scalar_is_narrow_float(x->type) || (node_is_constant(x) && node_is_constant(y)))
        return build_select(b, op == OP_MIN ? build_binary(b, OP_LT, y, x) : build_binary(b, OP_LT, x, y), y, x);
    Node *best = build_intrinsic(b, op == OP_MIN ? INTRINSIC_FMIN : INTRINSIC_FMAX, x->type, NODES(x, y));
    return b->flags & NODE_FAST ? best : build_select(b, build_binary(b, OP_NE, x, x), x, best);
}

static Value lower_min_max(Builder *b, const BuiltinCall *call) {
    if (call->count < 2 || !all_types_match(type_is_real, call->count, call->args)) return NO_VALUE;
    const Type *type = type_undefined;
    for (int i = 0; i < call->count; i++) type = type_unify(b->arena, type, call->args[i].type);
    Node *best = convert_to_scalar(b, call->args[0], type);
    for (int i = 1; i < call->count; i++)
        best = build_min_max(b, (Op)call->builtin->int_data, best, convert_to_scalar(b, call->args[i], type));
    return value_from_node(b, best);
}

/* ---- Conversions ---- */

static Value lower_bool(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (!x.type || x.type == type_none) return value_from_node(b, build_bool(b, false));
    if (x.type->kind == TYPE_OPTIONAL)
        return value_from_node(b, build_binary(b, OP_AND, x.components[0],
                                               convert_to_bool(b, (Value){x.type->element, x.components + 1})));
    if (x.type->kind == TYPE_ARRAY && x.type->ndim)
        throw_type_error(
            b, "the truth of a whole array is ambiguous\nTest one element, its .size, or whether it `is None`.");
    if (!type_is_number(x.type)) return NO_VALUE;
    Node *is_nonzero = build_convert(b, SCALAR_BOOL, x.components[0]);
    if (x.type->kind == TYPE_COMPLEX)
        is_nonzero = build_binary(b, OP_OR, is_nonzero, build_convert(b, SCALAR_BOOL, x.components[1]));
    return value_from_node(b, is_nonzero);
}

static Value lower_truth(Builder *b, const BuiltinCall *call) {
    Node *is_true = convert_to_bool(b, call->args[0]);
    return value_from_node(b, call->builtin->int_data == OP_NOT ? build_unary(b, OP_NOT, is_true) : is_true);
}

static Value lower_int(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (!x.type) return make_zero(b, type_int64);
    if (!(call->builtin->int_data ? type_is_integral(x.type) : type_is_real(x.type))) return NO_VALUE;
    return convert_value(b, x, type_int64);
}

static Value parse_float(Builder *b, const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end) throw_value_error(b, "could not convert string to float: '%s'", text);
    return value_from_node(b, build_real(b, SCALAR_F64, value));
}

static Value lower_float(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (!x.type) return make_zero(b, type_float64);
    if (x.type == type_string) return parse_float(b, require_string(b, x, "the argument of float()"));
    if (!type_is_real(x.type)) return NO_VALUE;
    return x.type->kind == TYPE_FLOAT ? x : convert_value(b, x, type_float64);
}

static Value lower_construct(Builder *b, const BuiltinCall *call) {
    const Type *type = get_constant_info(call->args[0])->type;
    Value x = call->args[1];
    if (!type_is_number(type) && type->kind != TYPE_POINTER) return NO_VALUE;
    if (!x.type) return make_zero(b, type);
    if (x.type == type_string && type->kind == TYPE_FLOAT) x = parse_float(b, require_string(b, x, "the argument"));
    if (type_is_large_integer(x.type)) return convert_value(b, x, type); /* Rejects an integer type, with the reason. */
    return classify_conversion(x.type, type) == CONVERSION_NONE ? NO_VALUE : convert_value(b, x, type);
}

/* Numbers are immutable, so `x += y` is `x + y`. */
static Value lower_in_place(Builder *b, const BuiltinCall *call) {
    return try_builtin(b, call->builtin->string_data, 2, call->args);
}

#define BINARY(name, plain, lower, op) \
    {"operator." plain, "a, b", lower, NULL, op}, { "operator.i" name, "a, b", lower_in_place, "operator." plain }

const Builtin operator_builtins[] = {
    BINARY("add", "add", lower_arithmetic, OP_ADD),
    BINARY("sub", "sub", lower_arithmetic, OP_SUB),
    BINARY("mul", "mul", lower_arithmetic, OP_MUL),
    BINARY("truediv", "truediv", lower_true_divide, 0),
    BINARY("floordiv", "floordiv", lower_divide, OP_FLOOR_DIV),
    BINARY("mod", "mod", lower_divide, OP_FLOOR_MOD),
    BINARY("and", "and_", lower_bitwise, OP_AND),
    BINARY("or", "or_", lower_bitwise, OP_OR),
    BINARY("xor", "xor", lower_bitwise, OP_XOR),
    BINARY("lshift", "lshift", lower_shift, OP_SHL),
    BINARY("rshift", "rshift", lower_shift, OP_SHR),
    {"operator.ipow", "a, b", lower_in_place, "operator.pow"},
    {"operator.imatmul", "a, b", lower_in_place, "operator.matmul"},
    {"divmod", "a, b", lower_divmod},
    {"operator.pos", "a", lower_unary, NULL, OP_ADD},
    {"operator.neg", "a", lower_unary, NULL, OP_NEG},
    {"operator.invert", "a", lower_unary, NULL, OP_NOT},
    {"abs", "x", lower_abs},
    {"operator.eq", "a, b", lower_compare, NULL, OP_EQ},
    {"operator.ne", "a, b", lower_compare, NULL, OP_NE},
    {"operator.lt", "a, b", lower_compare, NULL, OP_LT},
    {"operator.le", "a, b", lower_compare, NULL, OP_LE},
    {"operator.gt", "a, b", lower_compare, NULL, OP_LT | SWAPS_OPERANDS},
    {"operator.ge", "a, b", lower_compare, NULL, OP_LE | SWAPS_OPERANDS},
    {"min", "*values", lower_min_max, NULL, OP_MIN},
    {"max", "*values", lower_min_max, NULL, OP_MAX},
    {"bool", "x=", lower_bool},
    {"operator.truth", "a", lower_truth},
    {"operator.not_", "a", lower_truth, NULL, OP_NOT},
    {"int", "x=", lower_int},
    {"operator.index", "a", lower_int, NULL, true},
    {"float", "x=", lower_float},
    {"$construct", "type, x=", lower_construct},
    {0},
};
