#include "compiler/frontend/values/convert.h"

#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/extended_integers.h"
#include "compiler/frontend/values/memory.h"
#include "compiler/frontend/values/rounded_floats.h"

Value unwrap_value(Builder *b, Value value) {
    const Type *type = value.type;
    if (type->kind == TYPE_OPTIONAL) {
        raise_if(b, build_unary(b, OP_NOT, value.components[0]), "TypeError",
                 arena_format(b->arena, "expected %s, got None",
                              type_is_number(type->element) ? type->element->name : "a value"),
                 0, NULL);
        return get_optional_payload(value);
    }
    if (type_is_rounded_float(type)) return get_member(value, 0);
    if (type->is_int_enum) return (Value){type->element, value.components};
    if (type->kind == TYPE_ARRAY && !type->ndim)
        return load_value(b, type->element, get_array_data(value), type->is_unaligned);
    if (type_is_large_integer(type)) return convert_value(b, value, type_float64);
    if (type_is_modular_integer(type)) reject_large_integer(b);
    return narrow_exact_integer(b, value, OVERFLOW_RAISES);
}

static Value convert_number(Builder *b, Value value, const Type *type) {
    if (type->kind != TYPE_COMPLEX) return value_from_node(b, build_convert(b, type->scalar_type, value.components[0]));
    ScalarType part_type = type->element->scalar_type;
    Node *imaginary = value.type->kind == TYPE_COMPLEX ? build_convert(b, part_type, value.components[1])
                                                       : build_constant(b, part_type, 0);
    return value_new(b, type, NODES(build_convert(b, part_type, value.components[0]), imaginary));
}

static bool is_chars(const Type *type) { return type->kind == TYPE_CHARS; }

/* Widening a string reads it, and that of a None has no address. */
static Value convert_payload(Builder *b, Value optional, const Type *type) {
    Value payload = get_optional_payload(optional);
    if (payload.type == type || !type_contains(type, is_chars)) return convert_value(b, payload, type);
    Value absent = make_zero(b, type);
    IfBlocks blocks = build_if(b, optional.components[0]);
    payload = convert_value(b, payload, type);
    build_end_if(b, &blocks);
    for (int i = 0; i < type->component_count; i++)
        if (type->component_types[i] == SCALAR_STATIC) absent.components[i] = payload.components[i];
    return merge_if_values(b, payload, absent);
}

static Value widen_chars(Builder *b, Value chars, const Type *type) {
    Value copy = value_new(b, type, NODES(build_local(b, type->size, type->alignment)));
    CALL(b, "$assign", copy, chars);
    return copy;
}

static Value convert_to_optional(Builder *b, Value value, const Type *type) {
    Value result = make_zero(b, type);
    if (value.type == type_none) return result;
    bool is_optional = value.type->kind == TYPE_OPTIONAL;
    Value element = is_optional ? convert_payload(b, value, type->element) : convert_value(b, value, type->element);
    result.components[0] = is_optional ? value.components[0] : build_bool(b, true);
    for (int i = 0; i < element.type->component_count; i++) result.components[i + 1] = element.components[i];
    return result;
}

static Value convert_members(Builder *b, Value value, const Type *type) {
    Value *members = NEW_ARRAY(b->arena, Value, type->member_count);
    for (int i = 0; i < type->member_count; i++)
        members[i] = convert_value(b, get_member(value, i), type->members[i].type);
    return make_aggregate(b, type, members);
}

static _Noreturn void throw_conversion_error(Builder *b, Value value, const Type *type) {
    if (type_is_large_integer(value.type) || type_is_modular_integer(value.type)) reject_large_integer(b);
    const char *hint = "";
    if (value.type->kind == TYPE_COMPLEX && type_is_real(type)) hint = "\nTake its .real, its .imag or its abs().";
    if (value.type->kind == TYPE_ARRAY && type_is_number(type)) hint = "\nIndex the array down to one element.";
    throw_type_error(b, "cannot convert %s to %s%s", describe_value(b, value), type->name, hint);
}

static Value make_unassigned(Builder *b, const Type *type, const char *variable_name) {
    Value value = make_zero(b, type);
    for (int i = 0; i < type->component_count; i++) {
        if (type->component_types[i] == SCALAR_STATIC) continue;
        value.components[i] = build_node(b, OP_UNASSIGNED, type->component_types[i], 0, NULL);
        value.components[i]->text = variable_name;
    }
    return value;
}

static Value convert_by_kind(Builder *b, Value value, const Type *type) {
    const Type *from = value.type;
    if (from == type_undefined) return make_unassigned(b, type, value.variable_name);
    if (type_is_number(from) && type_is_number(type)) return convert_number(b, value, type);
    if (type->kind == TYPE_OPTIONAL) return convert_to_optional(b, value, type);
    bool is_wrapper = from->kind == TYPE_OPTIONAL || from->kind == TYPE_ENUM || from->kind == TYPE_ARRAY;
    if (type_is_rounded_float(from) || (type_is_rounded_float(type) && !is_wrapper))
        return convert_rounded_float(b, value, type);
    if (type_is_large_integer(from) || type_is_modular_integer(from) || (type_is_modular_integer(type) && !is_wrapper))
        return convert_large_integer(b, value, type);
    if (type_is_exact_integer(from) || (type_is_exact_integer(type) && !is_wrapper))
        return convert_exact_integer(b, value, type);
    if (from->kind == TYPE_POINTER && type->kind == TYPE_INTEGER)
        return convert_value(b, value_from_node(b, build_bitcast(b, SCALAR_U64, value.components[0])), type);
    if (from->kind == TYPE_INTEGER && type->kind == TYPE_POINTER)
        return value_new(b, type,
                         NODES(build_bitcast(b, SCALAR_PTR, build_convert(b, SCALAR_U64, value.components[0]))));
    if (from->kind != type->kind) return convert_value(b, unwrap_value(b, value), type);
    switch (type->kind) {
    case TYPE_DATETIME:
    case TYPE_TIMEDELTA: return call_builtin(b, "$convert", VALUES(value, make_type_value(b, type)));
    case TYPE_CHARS: return widen_chars(b, value, type);
    case TYPE_TUPLE:
    case TYPE_DATACLASS:
    case TYPE_STRUCT: return convert_members(b, value, type);
    default: return (Value){type, value.components}; /* Only the type of an array, record or pointer changes. */
    }
}

Value convert_value(Builder *b, Value value, const Type *type) {
    if (value.type == type) return value;
    if (classify_conversion(value.type, type) == CONVERSION_NONE) throw_conversion_error(b, value, type);
    Value result = convert_by_kind(b, value, type);
    result.is_strong = value.is_strong;
    return result;
}

/* A constant that fits with the other signedness keeps its bits, because kernels commonly store -1 as an unsigned
 * sentinel, and 0xFFFFFFFF as a signed mask. */
Value convert_for_store(Builder *b, Value value, const Type *type) {
    int64_t constant;
    if (type->kind == TYPE_INTEGER && type->size < 8 && !value.is_strong && get_constant_integer(value, &constant)) {
        int64_t limit = (int64_t)1 << 8 * type->size;
        raise_if(
            b, build_bool(b, constant >= limit || constant < -limit / 2), "OverflowError",
            arena_format(b->arena, "Python integer %s out of bounds for %s", constant < 0 ? "{}" : "{u}", type->name),
            NODES(convert_to_scalar(b, value, type_int64)));
    }
    return convert_value(b, value, type);
}

Node *convert_to_scalar(Builder *b, Value value, const Type *type) {
    return convert_value(b, value, type).components[0];
}

Node *convert_to_bool(Builder *b, Value value) {
    return value.type == type_bool ? value.components[0]
                                   : convert_to_scalar(b, call_builtin(b, "bool", 1, &value), type_bool);
}
