#include "compiler/frontend/lowering/objects.h"

#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/table.h"
#include "compiler/frontend/lowering/lowering.h"
#include "compiler/frontend/lowering/methods.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <string.h>

enum { MAX_EMBEDDED_DATA_SIZE = 4096, DATA_ALIGNMENT = 16 };

/* A builtin with no parameter list, such as cuda.laneid, is a variable, and is lowered where it is named. */
static Value lower_if_variable(Builder *b, Value value) {
    const ConstantInfo *info = get_constant_info(value);
    const BuiltinRows *rows = info && info->kind == CONSTANT_BUILTIN ? builtin_find(info->name) : NULL;
    return rows && !rows->row->parameters ? rows->row->lower(b, &(BuiltinCall){rows->row}) : value;
}

static Value make_builtin_value(Builder *b, const char *name) {
    return lower_if_variable(b, intern_static_value(b, (ConstantInfo){CONSTANT_BUILTIN, .name = name}));
}

/* ---- From a ConstantInfo to a value ---- */

static Value lower_constant_components(Builder *b, const ConstantInfo *info) {
    Value value = make_zero(b, info->type);
    for (int i = 0; i < value.type->component_count; i++)
        value.components[i] = build_constant(b, value.type->component_types[i], info->components[i]);
    value.is_strong = info->is_numpy_scalar;
    return value;
}

static Value lower_captured_data(Builder *b, const ConstantInfo *info) {
    Value value = lower_constant_components(b, info);
    if (info->kind == CONSTANT_HOST_DATA && info->size <= MAX_EMBEDDED_DATA_SIZE) {
        Data data = {.size = info->size, .alignment = DATA_ALIGNMENT, .bytes = info->bytes};
        value.components[0] =
            module_intern(b->module, OP_DATA, SCALAR_PTR, (uintptr_t)arena_copy(b->arena, &data, sizeof data));
        return value;
    }
    Program *program = get_program_lowering(b)->program;
    value.components[0] = module_intern(b->module, OP_CAPTURE, SCALAR_PTR, (uint64_t)program->captures.count);
    PUSH(b->arena, program->captures, ((Capture){info->object, info->type, info}));
    return value;
}

static Value lower_constant_items(Builder *b, const ConstantInfo *info) {
    Value *items = NEW_ARRAY(b->arena, Value, info->item_count);
    for (int i = 0; i < info->item_count; i++) items[i] = lower_object(b, info->items[i]);
    if (info->kind == CONSTANT_SLICE) return call_builtin(b, "slice", info->item_count, items);
    if (info->kind == CONSTANT_LIST) return CALL(b, "$list", make_tuple(b, info->item_count, items));
    return info->type ? make_instance(b, info->type, items) : make_tuple(b, info->item_count, items);
}

static Value lower_constant(Builder *b, const ConstantInfo *info) {
    switch (info->kind) {
    case CONSTANT_VALUE: return lower_constant_components(b, info);
    case CONSTANT_STRING:
        if (strlen(info->bytes) != info->size)
            throw_unsupported(b, "a string in a kernel cannot hold a zero character");
        return make_string(b, info->bytes);
    case CONSTANT_TUPLE:
    case CONSTANT_LIST:
    case CONSTANT_SLICE: return lower_constant_items(b, info);
    case CONSTANT_HOST_DATA:
    case CONSTANT_DEVICE_ARRAY: return lower_captured_data(b, info);
    default: return make_static_value(b, info);
    }
}

Value lower_object(Builder *b, Object *object) {
    if (!object) return NONE_VALUE;
    ProgramLowering *lowering = get_program_lowering(b);
    const Value *value = map_get(&lowering->object_values, &object, sizeof(Object *));
    if (!value) {
        Value lowered = lower_constant(b, lowering->resolver->describe_object(lowering->resolver, b->arena, object));
        map_put(b->arena, &lowering->object_values, &object, sizeof(Object *),
                value = arena_copy(b->arena, &lowered, sizeof lowered));
        const void *key[] = {value->type, value->components};
        if (value->type->kind == TYPE_DATACLASS)
            map_put(b->arena, &lowering->constant_instances, key, sizeof key, object);
    }
    return lower_if_variable(b, *value);
}

/* ---- Names ---- */

typedef Object *(*NameLookup)(ObjectResolver *resolver, Arena *arena, Object *owner, const char *name);

/* Caches the result, so that every attempt at lowering sees the same object. */
static Object *look_up_name(Builder *b, NameLookup lookup, Object *owner, const char *name) {
    ProgramLowering *lowering = get_program_lowering(b);
    const char *key =
        arena_format(b->arena, "%c%p %s", lookup == lowering->resolver->get_global ? 'g' : 'a', (void *)owner, name);
    Object *object = map_get(&lowering->name_lookups, key, strlen(key));
    if (!object && (object = lookup(lowering->resolver, b->arena, owner, name)))
        map_put(b->arena, &lowering->name_lookups, key, strlen(key), object);
    return object;
}

Value load_global(Builder *b, const char *name) {
    FunctionLowering *f = get_function_lowering(b);
    Object *object = look_up_name(b, f->parent->resolver->get_global, f->instance->callee.function, name);
    if (!object) throw_type_error(b, "NameError: name '%s' is not defined", name);
    return lower_object(b, object);
}

static Value try_static_attribute(Builder *b, const ConstantInfo *info, const char *name) {
    if (info->kind == CONSTANT_BUILTIN) {
        const char *path = arena_format(b->arena, "%s.%s", info->name, name);
        if (builtin_exists(path)) return make_builtin_value(b, path);
    }
    Object *object = info->object ? look_up_name(b, get_resolver(b)->get_attribute, info->object, name) : NULL;
    return object ? lower_object(b, object) : NO_VALUE;
}

/* Python evaluates the properties of a global dataclass, as it does those of any other global. So they are constants,
 * and are not limited to the kernel language. */
static Value try_constant_instance_attribute(Builder *b, Value owner, const char *name) {
    const void *key[] = {owner.type, owner.components};
    Object *object = map_get(&get_program_lowering(b)->constant_instances, key, sizeof key);
    if (!object || has_method(b, owner.type, name)) return NO_VALUE;
    return try_static_attribute(b, &(ConstantInfo){CONSTANT_OTHER, object}, name);
}

static Value try_bind_method(Builder *b, Value owner, const char *name) {
    ObjectResolver *resolver = get_resolver(b);
    ConstantInfo method = {CONSTANT_BUILTIN, .name = arena_format(b->arena, ".%s()", name)};
    if (!builtin_find(method.name) && !resolver->resolve_overload(resolver, b->arena, &method, -1, NULL))
        return NO_VALUE;
    return make_struct(b, "$method", VALUES(intern_static_value(b, method), owner));
}

Value try_resolve_attribute(Builder *b, Value owner, const char *name) {
    const ConstantInfo *info = get_constant_info(owner);
    Value value = try_method_of_class(b, owner, name);
    if (!value.type && info && info->kind != CONSTANT_TYPE) value = try_static_attribute(b, info, name);
    if (!value.type && owner.type->kind == TYPE_DATACLASS) value = try_constant_instance_attribute(b, owner, name);
    if (value.type) return value;
    if (owner.type->kind == TYPE_OPTIONAL) owner = unwrap_value(b, owner);
    value = try_class_attribute(b, owner, name);
    if (value.type) return value;
    int member_index = owner.type->kind == TYPE_RECORD ? -1 : type_find_member(owner.type, name);
    if (member_index >= 0) return get_member(owner, member_index);
    if (owner.type->kind != TYPE_RECORD) value = try_builtin(b, arena_format(b->arena, ".%s", name), 1, &owner);
    if (!value.type) value = try_builtin(b, "$field", VALUES(owner, make_string(b, name)));
    if (!value.type && owner.type->kind == TYPE_RECORD)
        value = try_builtin(b, arena_format(b->arena, ".%s", name), 1, &owner);
    if (value.type) return value;
    require_no_special_method(b, owner.type, "__getattr__");
    if (type_is_named_tuple(owner.type) && !strcmp(name, "_replace"))
        return make_struct(b, "$method", VALUES(make_builtin_value(b, name), owner));
    return info ? try_static_attribute(b, info, name) : try_bind_method(b, owner, name);
}

static _Noreturn void throw_attribute_error(Builder *b, Value owner, const char *name) {
    if (owner.type->kind == TYPE_RECORD)
        throw_type_error(b, "Field '%s' was not found in record %s", name, owner.type->name);
    if (owner.type->kind == TYPE_DATACLASS)
        throw_type_error(b, "%s has no field '%s'\nAn instance in a kernel holds only its declared fields.",
                         owner.type->tag, name);
    throw_type_error(b, "Unknown attribute '%s' of %s", name, describe_value(b, owner));
}

Value resolve_attribute(Builder *b, Value owner, const char *name) {
    Value value = try_resolve_attribute(b, owner, name);
    if (!value.type) throw_attribute_error(b, owner, name);
    return value;
}

void store_attribute(Builder *b, Value owner, const char *name, Value value) {
    if (try_builtin(b, "$field=", VALUES(owner, make_string(b, name), value)).type) return;
    if (try_builtin(b, arena_format(b->arena, ".%s=", name), VALUES(owner, value)).type) return;
    if (owner.type->kind == TYPE_RECORD) throw_attribute_error(b, owner, name);
    const char *hint = "";
    if (type_is_class_instance(owner.type))
        hint = arena_format(b->arena, "\nIt is immutable. Make a changed copy: %s%s=...).",
                            owner.type->kind == TYPE_DATACLASS ? "dataclasses.replace(x, " : "x._replace(", name);
    throw_type_error(b, "cannot assign to attribute '%s' of %s%s", name, describe_value(b, owner), hint);
}
