#include "compiler/frontend/values/constants.h"

#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/extended_integers.h"

#include <string.h>

Value make_static_value(Builder *b, const ConstantInfo *info) {
    return value_new(b, type_static, NODES(module_intern(b->module, OP_STATIC, SCALAR_STATIC, (uintptr_t)info)));
}

Value intern_static_value(Builder *b, ConstantInfo prototype) {
    Map *statics = get_lowering_context(b)->statics;
    const char *key = arena_format(b->arena, "%d %p %s", prototype.kind, (const void *)prototype.type, prototype.name);
    const ConstantInfo *info = map_get(statics, key, strlen(key));
    if (!info) map_put(b->arena, statics, key, strlen(key), info = arena_copy(b->arena, &prototype, sizeof prototype));
    return make_static_value(b, info);
}

Value make_type_value(Builder *b, const Type *type) {
    return intern_static_value(b, (ConstantInfo){CONSTANT_TYPE, .name = type->name, .type = type});
}

Value get_class_value(Builder *b, const Type *type) {
    ObjectResolver *resolver = get_resolver(b);
    Object *class = resolver->get_class(resolver, b->arena, type);
    if (!class) throw_type_error(b, "the class of %s cannot be used in a kernel", type->name);
    return value_from_object(b, class);
}

const ConstantInfo *get_constant_info(Value value) {
    return value.type == type_static && value.components[0]->op == OP_STATIC ? value.components[0]->constant_info
                                                                             : NULL;
}

const char *get_constant_string(Value value) {
    return value.type == type_string && value.components[0]->op == OP_DATA ? value.components[0]->data->bytes : NULL;
}

bool get_constant_integer(Value value, int64_t *out_integer) {
    const Type *type = value.type->is_int_enum ? value.type->element : value.type;
    if (type_is_exact_integer(type) && node_is_constant(value.components[1])) type = choose_machine_type(value);
    if (!type_is_integral(type) || !node_is_constant(value.components[0])) return false;
    uint64_t bits = value.components[0]->bits;
    *out_integer = type == type_uint64 && bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
    return true;
}

const ConstantInfo *describe_constant(Builder *b, Value value) {
    if (get_constant_info(value)) return get_constant_info(value);
    ConstantInfo info = {CONSTANT_VALUE, .name = value.type->name, .type = value.type};
    if (get_constant_string(value)) {
        info.kind = CONSTANT_STRING;
        info.bytes = get_constant_string(value);
        info.size = strlen(info.bytes);
    } else if ((type_is_real(value.type) || value.type->kind == TYPE_ENUM) && node_is_constant(value.components[0])) {
        info.components = &value.components[0]->bits;
    } else {
        return NULL;
    }
    return arena_copy(b->arena, &info, sizeof info);
}

static _Noreturn void throw_not_constant(Builder *b, Value value, const char *description, const char *expected,
                                         bool has_expected_type) {
    if (!has_expected_type)
        throw_type_error(b, "%s must be a constant %s, not %s", description, expected, describe_value(b, value));
    throw_type_error(b,
                     "%s must be a constant %s, but is known only at run time\n"
                     "Use a literal, a global, a parameter that is annotated cuda.Constant, or an expression of them.",
                     description, expected);
}

int64_t require_integer(Builder *b, Value value, const char *description) {
    int64_t integer;
    if (!get_constant_integer(value, &integer))
        throw_not_constant(b, value, description, "integer", type_is_integral(get_nominal_type(value.type)));
    return integer;
}

const char *require_string(Builder *b, Value value, const char *description) {
    const char *text = get_constant_string(value);
    if (!text) throw_not_constant(b, value, description, "string", value.type == type_string);
    return text;
}

const Type *require_type(Builder *b, Value value, const char *description) {
    if (value.type == type_string) {
        ObjectResolver *resolver = get_resolver(b);
        const char *name = require_string(b, value, description);
        const Type *type = resolver->parse_dtype(resolver, b->arena, name);
        if (!type) throw_type_error(b, "Invalid NumPy dtype specified: '%s'", name);
        return type;
    }
    const ConstantInfo *info = get_constant_info(value);
    if (info && info->type && (info->kind == CONSTANT_TYPE || info->kind == CONSTANT_BUILTIN)) return info->type;
    /* As in numpy.dtype, any object but an array may stand for its attribute `dtype`. */
    Value dtype = info || type_is_class_instance(value.type) ? try_attribute(b, value, "dtype") : NO_VALUE;
    info = dtype.type ? get_constant_info(dtype) : NULL;
    if (info && info->kind == CONSTANT_TYPE) return info->type;
    throw_type_error(b, "%s must be a type such as float32, not %s", description, describe_value(b, value));
}
