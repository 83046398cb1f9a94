/* CUDA's vector types, such as cuda.float32x4. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

/* Accepts numbers and shorter vectors of the same element type. `int_data` packs that type and the length. */
static Value lower_construct(Builder *b, const BuiltinCall *call) {
    const Type *element = get_scalar_value_type(call->builtin->int_data & SCALAR_TYPE_MASK);
    int length = call->builtin->int_data >> SCALAR_TYPE_BITS, given_count = 0;
    for (int i = 0; i < call->count; i++) {
        const Type *type = get_nominal_type(call->args[i].type);
        if (!type_is_real(type) && !(type->kind == TYPE_VECTOR && type->element == element)) return NO_VALUE;
        given_count += type->component_count;
    }
    if (given_count != length)
        throw_type_error(b, "%s needs %d components, but was given %d", call->builtin->name, length, given_count);
    Node *components[4], **next = components;
    for (int i = 0; i < call->count; i++) {
        Value part = call->args[i].type->kind == TYPE_VECTOR ? call->args[i] : convert_value(b, call->args[i], element);
        for (int component = 0; component < part.type->component_count; component++)
            *next++ = part.components[component];
    }
    return value_new(b, get_vector_type(b->arena, element, length), length, components);
}

static Value lower_component(Builder *b, const BuiltinCall *call) {
    Value vector = call->args[0];
    int index = call->builtin->int_data;
    bool has_component = vector.type->kind == TYPE_VECTOR && index < vector.type->member_count;
    return has_component ? value_from_node(b, vector.components[index]) : NO_VALUE;
}

/* Indexes a vector, or gives its length, as for the tuple of its members. */
static Value lower_as_tuple(Builder *b, const BuiltinCall *call) {
    Value vector = call->args[0];
    if (vector.type->kind != TYPE_VECTOR) return NO_VALUE;
    Value members = make_tuple(b, vector.type->member_count, list_members(b, vector));
    return call->count == 1 ? CALL(b, call->builtin->name, members)
                            : CALL(b, call->builtin->name, members, call->args[1]);
}

/* clang-format off */
#define VECTOR(name, scalar_type, length, members) \
    {"cuda." name "x" #length, "*components", lower_construct, NULL, \
     SCALAR_##scalar_type | (length) << SCALAR_TYPE_BITS, \
     "Makes a vector of " name " from numbers and shorter vectors. Its members are " members "."}
#define VECTORS(name, scalar_type) \
    VECTOR(name, scalar_type, 1, "just x"), VECTOR(name, scalar_type, 2, "x and y"), \
    VECTOR(name, scalar_type, 3, "x, y and z"), VECTOR(name, scalar_type, 4, "x, y, z and w")
/* clang-format on */

const Builtin vector_type_builtins[] = {
    VECTORS("int8", I8),
    VECTORS("int16", I16),
    VECTORS("int32", I32),
    VECTORS("int64", I64),
    VECTORS("uint8", U8),
    VECTORS("uint16", U16),
    VECTORS("uint32", U32),
    VECTORS("uint64", U64),
    VECTORS("float32", F32),
    VECTORS("float64", F64),
    {"operator.getitem", "a, b", lower_as_tuple},
    {"len", "obj", lower_as_tuple},
    {".x", "self", lower_component, .int_data = 0},
    {".y", "self", lower_component, .int_data = 1},
    {".z", "self", lower_component, .int_data = 2},
    {".w", "self", lower_component, .int_data = 3},
    {0},
};
