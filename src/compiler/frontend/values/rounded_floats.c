#include "compiler/frontend/values/rounded_floats.h"

#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/ir/bits.h"

#include <math.h>

static Node *build_flags(Builder *b, int flags) { return build_constant(b, SCALAR_U8, (uint64_t)flags); }

static Node *widen_half(Builder *b, Node *real) {
    return real->type == SCALAR_F64 ? real : build_convert(b, SCALAR_F32, real);
}

/* False for a NaN. */
static Node *is_magnitude_below(Builder *b, Node *real, double limit) {
    real = widen_half(b, real);
    return build_binary(b, OP_LT, build_unary(b, OP_ABS, real), build_real(b, real->type, limit));
}

Value make_rounded_float(Builder *b, Value real, Node *flags) {
    Value rounded = value_new(b, get_rounded_float_type(b->arena, real.type), NODES(real.components[0], flags));
    rounded.is_strong = real.is_strong;
    return rounded;
}

Node *build_non_finite_flags(Builder *b, Node *real) {
    real = widen_half(b, real);
    Node *if_non_finite = build_select(b, build_binary(b, OP_NE, real, real), build_flags(b, ROUNDED_FROM_NAN),
                                       build_flags(b, ROUNDED_OVERFLOW));
    return build_select(b, is_magnitude_below(b, real, INFINITY), build_flags(b, 0), if_non_finite);
}

Node *build_magnitude_flags(Builder *b, Node *real) {
    return build_select(b, is_magnitude_below(b, real, ldexp(2, get_fraction_bits(real->type))), build_flags(b, 0),
                        build_flags(b, ROUNDED_OVERFLOW));
}

Value convert_rounded_float(Builder *b, Value value, const Type *type) {
    bool is_rounded = type_is_rounded_float(value.type);
    Value source = is_rounded ? get_member(value, 0) : value;
    if (!type_is_rounded_float(type)) return convert_value(b, source, type);
    const Type *from = get_nominal_type(source.type), *to = get_nominal_type(type);
    Value real = convert_value(b, source, to);
    Node *flags = is_rounded ? get_rounded_flags(value) : build_flags(b, 0);
    int source_bits = is_rounded ? get_fraction_bits(from->scalar_type) + 1 : 8 * (int)from->size;
    if (source_bits > get_fraction_bits(to->scalar_type) + 1)
        flags = build_binary(b, OP_OR, flags, build_magnitude_flags(b, real.components[0]));
    return make_rounded_float(b, real, flags);
}

Value demote_to_floats(Builder *b, Value value) {
    if (!type_contains(value.type, type_is_rounded_float)) return value;
    return convert_value(b, value, replace_rounded_floats(b->arena, value.type));
}

static Value promote_to_integer(Builder *b, Value rounded, OverflowMode mode) {
    Node *real = widen_half(b, rounded.components[0]), *flags = get_rounded_flags(rounded);
    Node *is_nan = build_convert(b, SCALAR_BOOL, build_binary(b, OP_AND, flags, build_flags(b, ROUNDED_FROM_NAN)));
    raise_if(b, is_nan, "ValueError", "cannot convert float NaN to integer", 0, NULL);
    Node *overflows = build_convert(b, SCALAR_BOOL, flags);
    if (mode == OVERFLOW_RAISES)
        overflows = build_binary(b, OP_OR, overflows, build_unary(b, OP_NOT, is_magnitude_below(b, real, 0x1p63)));
    raise_if(b, overflows, "OverflowError",
             "cannot convert the result of math.floor, ceil or trunc to an integer: it is infinite, or too large to be "
             "exact. If it is finite, apply int() before any arithmetic",
             0, NULL);
    return value_from_node(b, build_convert(b, SCALAR_I64, real));
}

Value promote_to_integers(Builder *b, Value value, OverflowMode mode) {
    if (!type_contains(value.type, type_is_rounded_float)) return value;
    if (type_is_rounded_float(value.type)) return promote_to_integer(b, value, mode);
    if (value.type->kind == TYPE_OPTIONAL) return promote_to_integers(b, unwrap_value(b, value), mode);
    Value *members = list_members(b, value);
    for (int i = 0; i < value.type->member_count; i++) members[i] = promote_to_integers(b, members[i], mode);
    return make_instance(b, value.type, members);
}
