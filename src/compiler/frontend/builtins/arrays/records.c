/* The fields of records, and of arrays of records. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/memory.h"

static const Type *get_record_type(Value owner) {
    const Type *type = owner.type->kind == TYPE_ARRAY ? owner.type->element : owner.type;
    return type->kind == TYPE_RECORD ? type : NULL;
}

/* Returns NULL if there is no such field, because an attribute need not be one. An index that names no field throws. */
static const TypeMember *find_field(Builder *b, const BuiltinCall *call) {
    const Type *record = get_record_type(call->args[0]);
    Value key = call->args[1];
    if (!record) return NULL;
    if (key.type == type_string) {
        const char *name = require_string(b, key, "a field's name");
        int index = type_find_member(record, name);
        if (index < 0 && call->builtin->name[0] != '$')
            throw_type_error(b, "Field '%s' was not found in record %s", name, record->name);
        return index < 0 ? NULL : &record->members[index];
    }
    if (call->args[0].type != record || !type_is_integral(key.type)) return NULL;
    int64_t index = require_integer(b, key, "a field's position"), count = record->member_count;
    if (index < -count || index >= count)
        throw_type_error(b, "Requested index %lld is out of range for %s", (long long)index, record->name);
    return &record->members[index < 0 ? index + count : index];
}

/* A view of `field` in every record of `array`. A field that is a nested array appends its axes. */
static Value make_field_view(Builder *b, Value array, const TypeMember *field) {
    const Type *record = array.type->element;
    Node *data = build_offset_by(b, get_array_data(array), field->offset);
    Value inner = field->type->shape ? load_value(b, field->type, data, false) : NO_VALUE;
    int outer_ndim = array.type->ndim, ndim = outer_ndim + field->type->ndim;
    Type prototype = {.element = inner.type ? inner.type->element : field->type,
                      .is_readonly = array.type->is_readonly};
    size_t alignment = prototype.element->alignment;
    prototype.is_unaligned = alignment > 1 && (array.type->is_unaligned || record->is_unaligned);
    Node **shape = NEW_ARRAY(b->arena, Node *, ndim), **strides = NEW_ARRAY(b->arena, Node *, ndim);
    for (int axis = 0; axis < ndim; axis++) {
        Value owner = axis < outer_ndim ? array : inner;
        shape[axis] = get_array_shape(owner)[axis < outer_ndim ? axis : axis - outer_ndim];
        strides[axis] = get_array_stride(b, owner, axis < outer_ndim ? axis : axis - outer_ndim);
    }
    return array_new(b, get_view_type(b->arena, &prototype, ndim, 'A'), data, shape, strides);
}

static Value lower_load(Builder *b, const BuiltinCall *call) {
    Value owner = call->args[0];
    const TypeMember *field = find_field(b, call);
    if (!field) return NO_VALUE;
    if (owner.type->kind == TYPE_ARRAY) return make_field_view(b, owner, field);
    return load_subobject(b, owner.type, field->type, build_offset_by(b, owner.components[0], field->offset));
}

static Value lower_store(Builder *b, const BuiltinCall *call) {
    Value owner = call->args[0];
    const TypeMember *field = find_field(b, call);
    if (!field) return NO_VALUE;
    require_writable(b, owner);
    if (owner.type->kind == TYPE_ARRAY)
        return call_builtin(b, "$assign", VALUES(make_field_view(b, owner, field), call->args[2]));
    store_value(b, field->type, build_offset_by(b, owner.components[0], field->offset), owner.type->is_unaligned,
                call->args[2]);
    return NONE_VALUE;
}

static Value lower_len(Builder *b, const BuiltinCall *call) {
    const Type *type = call->args[0].type;
    return type->kind == TYPE_RECORD ? value_from_node(b, build_int(b, type->member_count)) : NO_VALUE;
}

static Value lower_copy(Builder *b, const BuiltinCall *call) {
    enum { COPY_ALIGNMENT = 8 }; /* That of the most strictly aligned field. */
    if (call->args[0].type->kind != TYPE_RECORD) return NO_VALUE;
    Type prototype = *call->args[0].type;
    prototype.is_readonly = false;
    const Type *type = type_intern(b->arena, &prototype);
    Node *address = build_local(b, type->size ? type->size : 1, COPY_ALIGNMENT);
    store_value(b, type, address, false, call->args[0]);
    return value_new(b, type, 1, &address);
}

const Builtin record_builtins[] = {
    {".copy()", "self", lower_copy},
    {"$field", "owner, name", lower_load},
    {"$field=", "owner, name, value", lower_store},
    {"operator.getitem", "a, b", lower_load},
    {"operator.setitem", "a, b, c", lower_store},
    {"len", "obj", lower_len},
    {0},
};
