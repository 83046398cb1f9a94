/* Bit counts, bit reversal and bit casts; and selection between two numbers. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

static Node *convert_to_unsigned(Builder *b, Value x) {
    return build_convert(b, get_integer_scalar((int)x.type->size, false), x.components[0]);
}

/* `int_data` is the ScalarType of the result, or 0 for that of the argument. */
static Value lower_bit_count(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (!type_is_integral(x.type)) return NO_VALUE;
    if (x.type == type_bool) x = convert_value(b, x, type_int8);
    Node *count = build_intrinsic(b, call->builtin->intrinsic, SCALAR_I32, NODES(convert_to_unsigned(b, x)));
    return value_from_node(
        b,
        build_convert(b, call->builtin->int_data ? (ScalarType)call->builtin->int_data : x.type->scalar_type, count));
}

/* Python and NumPy count the bits of the absolute value. */
static Value lower_magnitude_bit_count(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (x.type->kind != TYPE_INTEGER) return NO_VALUE;
    Node *count = build_intrinsic(b, call->builtin->intrinsic, SCALAR_I32, NODES(build_magnitude(b, x.components[0])));
    return value_from_node(
        b,
        build_convert(b, call->builtin->int_data ? (ScalarType)call->builtin->int_data : x.type->scalar_type, count));
}

static Value lower_bit_reverse(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (!type_is_integral(x.type)) return NO_VALUE;
    return value_from_node(
        b,
        build_math(b, INTRINSIC_BREV, NODES(convert_to_scalar(b, x, x.type->size == 8 ? type_uint64 : type_uint32))));
}

static bool can_bitcast(const Type *type) {
    return type->kind == TYPE_INTEGER || type->kind == TYPE_FLOAT || type_is_time(type);
}

static Value lower_view(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (!can_bitcast(x.type)) return NO_VALUE;
    const Type *type = require_type(b, call->args[1], "the type of a view");
    if (!can_bitcast(type) || type->size != x.type->size)
        throw_type_error(b, "%s cannot be viewed as %s: the view must be an integer or float of the same size",
                         x.type->name, type->name);
    return value_new(b, type, NODES(build_bitcast(b, type->scalar_type, x.components[0])));
}

/* `int_data` is true for cuda.selp, which forces that instruction where the C compiler might otherwise branch. */
static Value lower_select(Builder *b, const BuiltinCall *call) {
    for (int i = 0; i < 3; i++)
        if (!type_is_number(get_nominal_type(call->args[i].type))) return NO_VALUE;
    const Type *type = type_unify(b->arena, call->args[1].type, call->args[2].type);
    Value if_true = convert_value(b, call->args[1], type), if_false = convert_value(b, call->args[2], type);
    Node *predicate = convert_to_bool(b, call->args[0]);
    if (!call->builtin->int_data || node_is_constant(predicate) || !type_is_real(type) || type->size < 4)
        return value_select(b, predicate, if_true, if_false);
    ScalarType bits_type = get_integer_scalar((int)type->size, false);
    Node *operands[] = {build_bitcast(b, bits_type, if_true.components[0]),
                        build_bitcast(b, bits_type, if_false.components[0]), predicate};
    return value_from_node(
        b, build_bitcast(b, type->scalar_type, build_intrinsic(b, INTRINSIC_SELP, bits_type, 3, operands)));
}

const Builtin bit_builtins[] = {
    {"cuda.popc", "x", lower_bit_count, .intrinsic = INTRINSIC_POPC, .doc = "The number of bits that are set in x."},
    {"cuda.clz", "x", lower_bit_count, .intrinsic = INTRINSIC_CLZ,
     .doc = "The number of zero bits above the highest set bit of x."},
    {"cuda.ffs", "x", lower_bit_count, .int_data = SCALAR_U32, .intrinsic = INTRINSIC_FFS,
     .doc = "The position of the lowest set bit of x, from 1; 0 if none is."},
    {"cuda.brev", "x", lower_bit_reverse, .doc = "The 32 or 64 bits of x in reverse order."},
    {"numpy.where", "condition, x, y", lower_select},
    {"cuda.selp", "predicate, a, b", lower_select, .int_data = true,
     .doc = "a if the predicate is true, and otherwise b, with no branch."},
    {".bit_count()", "self", lower_magnitude_bit_count, .intrinsic = INTRINSIC_POPC},
    {".bit_length()", "self", lower_magnitude_bit_count, .int_data = SCALAR_I64, .intrinsic = INTRINSIC_BIT_LENGTH},
    {"$bitwise_count", "x", lower_magnitude_bit_count, .int_data = SCALAR_U8, .intrinsic = INTRINSIC_POPC},
    {".view()", "self, dtype", lower_view},
    {0},
};
