#include "compiler/frontend/values/extended_integers.h"

#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/ir/interval.h"

/* ---- Exact integers ---- */

ExactInteger unpack_exact_integer(Builder *b, Value value, ScalarType scalar_type) {
    Node *component = value.components[0], *bits = build_convert(b, scalar_type, component);
    if (type_is_exact_integer(value.type)) return (ExactInteger){bits, value.components[1], value.components[2]};
    bool is_signed =
        scalar_is_signed(component->type) && !(node_is_constant(component) && get_integer_value(component) >= 0);
    return (ExactInteger){bits, build_bool(b, is_signed), build_bool(b, false)};
}

Value pack_exact_integer(Builder *b, const Type *nominal, ExactInteger x) {
    return value_new(b, get_exact_integer_type(b->arena, nominal),
                     NODES(build_convert(b, nominal->scalar_type, x.bits), x.is_signed, x.has_wrapped));
}

Node *has_top_bit(Builder *b, Node *bits) {
    return build_binary(b, OP_LT, build_convert(b, SCALAR_I64, bits), build_int(b, 0));
}

const Type *choose_machine_type(Value value) {
    Node *is_signed = value.components[1];
    return !node_is_constant(is_signed) ? get_nominal_type(value.type) : is_signed->bits ? type_int64 : type_uint64;
}

static Value narrow_to_type(Builder *b, Value value, const Type *type, OverflowMode mode) {
    ExactInteger x = unpack_exact_integer(b, value, type->scalar_type);
    Node *changes_signedness = type == type_int64 ? build_unary(b, OP_NOT, x.is_signed) : x.is_signed;
    Node *overflows = build_binary(b, OP_AND, changes_signedness, has_top_bit(b, x.bits));
    if (mode == OVERFLOW_SATURATES)
        x.bits = build_select(b, overflows, build_int(b, INT64_MAX), x.bits);
    else
        raise_if(b, overflows, "OverflowError",
                 type == type_int64 ? "{u} does not fit in int64" : "{} does not fit in uint64", NODES(x.bits));
    Value result = value_from_node(b, x.bits);
    result.is_strong = value.is_strong;
    return result;
}

Value narrow_to_int64(Builder *b, Value value, OverflowMode mode) {
    return value.type == type_uint64 || type_is_exact_integer(value.type) ? narrow_to_type(b, value, type_int64, mode)
                                                                          : value;
}

Value narrow_exact_integer(Builder *b, Value value, OverflowMode mode) {
    if (!type_is_exact_integer(value.type)) return value;
    if (node_is_constant(value.components[1])) return convert_value(b, value, choose_machine_type(value));
    return narrow_to_type(b, value, mode == OVERFLOW_SATURATES ? type_int64 : get_nominal_type(value.type), mode);
}

Value convert_exact_integer(Builder *b, Value value, const Type *type) {
    if (type_is_exact_integer(type)) {
        const Type *nominal = get_nominal_type(type);
        return pack_exact_integer(b, nominal, unpack_exact_integer(b, value, nominal->scalar_type));
    }
    Node *bits = value.components[0];
    if (type->kind != TYPE_FLOAT && type->kind != TYPE_COMPLEX) return convert_value(b, value_from_node(b, bits), type);
    Value if_signed = convert_value(b, value_from_node(b, build_convert(b, SCALAR_I64, bits)), type);
    return value_select(b, value.components[1], if_signed,
                        convert_value(b, value_from_node(b, build_convert(b, SCALAR_U64, bits)), type));
}

/* ---- Large and modular integers ---- */

Node *get_low_word(Builder *b, Value value) { return build_convert(b, SCALAR_U64, value.components[LOW_WORD]); }

Value make_modular_integer(Builder *b, Node *low_word) {
    return value_new(b, get_modular_integer_type(b->arena), 1, &low_word);
}

Value convert_large_integer(Builder *b, Value value, const Type *type) {
    if (type_is_modular_integer(type)) return make_modular_integer(b, get_low_word(b, value));
    return convert_value(
        b, value_from_node(b, value.components[type_is_large_integer(value.type) ? APPROXIMATION : LOW_WORD]), type);
}

void reject_large_integer(Builder *b) {
    throw_type_error(b, "this operation needs an integer of at most 64 bits, and an operand is larger\nMask it with "
                        "& 0xFFFFFFFFFFFFFFFF, or write its constants as floats.");
}
