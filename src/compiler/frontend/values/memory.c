#include "compiler/frontend/values/memory.h"

#include "base/text.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

static bool is_held_by_address(const Type *type) { return type->kind == TYPE_RECORD || type->kind == TYPE_CHARS; }

static void require_storable(Builder *b, const Type *type) {
    if (!type->size && !is_held_by_address(type) && !type->shape)
        throw_unsupported(b, "%s cannot be kept in memory", type->name);
}

static Node *mark_if_unaligned(Node *access, ScalarType scalar_type, bool is_unaligned) {
    if (is_unaligned && get_scalar_size(scalar_type) > 1) access->flags |= NODE_UNALIGNED;
    return access;
}

/* A record in a packed record, or in an unaligned array, is itself packed. */
static const Type *get_packed_record_type(Builder *b, const Type *record, bool is_unaligned) {
    if (!is_unaligned || record->is_unaligned) return record;
    Type prototype = *record;
    prototype.is_unaligned = true;
    return type_intern(b->arena, &prototype);
}

static Value make_nested_array(Builder *b, const Type *field, Node *address, bool is_unaligned) {
    Node **shape = NEW_ARRAY(b->arena, Node *, field->ndim);
    for (int i = 0; i < field->ndim; i++) shape[i] = build_int(b, field->shape[i]);
    Type prototype = {.element = field->element, .is_unaligned = is_unaligned && field->element->alignment > 1};
    return array_new(b, get_view_type(b->arena, &prototype, field->ndim, 'C'), address, shape, NULL);
}

/* Loads or stores the components of a `type` that is held by value. */
static void transfer_components(Builder *b, const Type *type, Node *address, bool is_unaligned, Node **components,
                                bool is_store) {
    for (const TypeMember *member = type->members; member && member < type->members + type->member_count; member++)
        transfer_components(b, member->type, build_offset_by(b, address, member->offset), is_unaligned,
                            components + member->first_component, is_store);
    for (int i = 0; !type->member_count && i < type->component_count; i++) {
        ScalarType scalar_type = type->component_types[i];
        Node *component_address = build_offset_by(b, address, (size_t)i * (size_t)get_scalar_size(scalar_type));
        if (is_store)
            mark_if_unaligned(build_store(b, component_address, components[i]), scalar_type, is_unaligned);
        else
            components[i] = mark_if_unaligned(build_load(b, scalar_type, component_address), scalar_type, is_unaligned);
    }
}

Value load_value(Builder *b, const Type *type, Node *address, bool is_unaligned) {
    require_storable(b, type);
    if (type->kind == TYPE_ARRAY) return make_nested_array(b, type, address, is_unaligned);
    if (is_held_by_address(type))
        return value_new(b, get_packed_record_type(b, type, is_unaligned && type->alignment > 1), NODES(address));
    Value value = {type, NEW_ARRAY(b->arena, Node *, type->component_count), .is_strong = true};
    transfer_components(b, type, address, is_unaligned, value.components, false);
    return value;
}

/* Copies in the widest words that `alignment` and `size` allow. */
static void copy_bytes(Builder *b, Node *destination, Node *source, size_t size, size_t alignment) {
    enum { MAX_UNROLLED_WORDS = 16 };
    size_t word_size = alignment > 8 ? 8 : alignment;
    while (size % word_size) word_size /= 2;
    ScalarType scalar_type = get_integer_scalar((int)word_size, false);
    if (size / word_size <= MAX_UNROLLED_WORDS) {
        for (size_t offset = 0; offset < size; offset += word_size)
            build_store(b, build_offset_by(b, destination, offset),
                        build_load(b, scalar_type, build_offset_by(b, source, offset)));
        return;
    }
    Node *stride = build_int(b, (int64_t)word_size);
    LoopNest loops = build_loops(b, NODES(build_int(b, (int64_t)(size / word_size))));
    build_store(b, build_offset(b, destination, loops.indices[0], stride),
                build_load(b, scalar_type, build_offset(b, source, loops.indices[0], stride)));
    build_end_loops(b, &loops);
}

Value load_subobject(Builder *b, const Type *owner, const Type *type, Node *address) {
    Value subobject = load_value(b, type, address, owner->is_unaligned);
    if (type->kind == TYPE_CHARS) {
        Node *copy = build_local(b, type->size, type->alignment);
        copy_bytes(b, copy, address, type->size, subobject.type->is_unaligned ? 1 : type->alignment);
        return value_new(b, type, NODES(copy));
    }
    if (!owner->is_readonly || !(type->kind == TYPE_RECORD || type->kind == TYPE_ARRAY)) return subobject;
    Type prototype = *subobject.type;
    prototype.is_readonly = true;
    subobject.type = type_intern(b->arena, &prototype);
    return subobject;
}

Node *intern_constant_data(Builder *b, const void *bytes, size_t size) {
    enum { DATA_ALIGNMENT = 16 };
    Map *statics = get_lowering_context(b)->statics;
    Text key = {b->arena};
    text_format(&key, "constant data of %zu bytes: ", size);
    if (size) text_add_bytes(&key, bytes, size);
    Node *address = map_get(statics, key.bytes, key.length);
    if (address) return address;
    Data data = {.size = size, .alignment = DATA_ALIGNMENT, .bytes = key.bytes + key.length - size};
    address = module_intern(b->module, OP_DATA, SCALAR_PTR, (uintptr_t)arena_copy(b->arena, &data, sizeof data));
    map_put(b->arena, statics, key.bytes, key.length, address);
    return address;
}

bool has_padding(const Type *type) {
    if (type->kind != TYPE_RECORD) return type->kind == TYPE_ARRAY && has_padding(type->element);
    size_t end = 0;
    for (const TypeMember *field = type->members; field < type->members + type->member_count; field++) {
        if (field->offset != end || has_padding(field->type)) return true;
        end += field->type->size;
    }
    return end != type->size;
}

static bool have_same_fields(const Type *a, const Type *b) {
    bool is_same = a->kind == TYPE_RECORD && a->size == b->size && a->member_count == b->member_count;
    for (int i = 0; is_same && i < a->member_count; i++)
        is_same = a->members[i].type == b->members[i].type && a->members[i].offset == b->members[i].offset;
    return is_same;
}

/* As in NumPy, fields are matched by position. */
static void store_record(Builder *b, const Type *type, Node *address, bool is_unaligned, Value value) {
    const Type *from = value.type;
    if (have_same_fields(from, type) && !has_padding(type)) {
        size_t alignment = from->alignment < type->alignment ? from->alignment : type->alignment;
        copy_bytes(b, address, value.components[0], type->size, is_unaligned ? 1 : alignment);
        return;
    }
    if ((from->kind != TYPE_RECORD && from->kind != TYPE_TUPLE) || from->member_count != type->member_count)
        throw_type_error(b, "cannot assign %s to %s", describe_value(b, value), type->name);
    /* All fields are loaded first, because `value` may be a view of the same bytes with its fields in another order. */
    Value *fields = NEW_ARRAY(b->arena, Value, type->member_count);
    for (int i = 0; i < type->member_count; i++) {
        const TypeMember *source = &from->members[i];
        fields[i] = from->kind == TYPE_TUPLE ? get_member(value, i)
                                             : load_subobject(b, from, source->type,
                                                              build_offset_by(b, value.components[0], source->offset));
    }
    for (int i = 0; i < type->member_count; i++) {
        const TypeMember *target = &type->members[i];
        store_value(b, target->type, build_offset_by(b, address, target->offset), is_unaligned || type->is_unaligned,
                    fields[i]);
    }
}

void store_value(Builder *b, const Type *type, Node *address, bool is_unaligned, Value value) {
    require_storable(b, type);
    if (type->kind == TYPE_ARRAY) {
        call_builtin(b, "$assign", VALUES(make_nested_array(b, type, address, is_unaligned), value));
    } else if (type->kind == TYPE_CHARS) {
        call_builtin(b, "$assign", VALUES(load_value(b, type, address, is_unaligned), value));
    } else if (type->kind == TYPE_RECORD) {
        store_record(b, type, address, is_unaligned, unwrap_value(b, value));
    } else {
        transfer_components(b, type, address, is_unaligned, convert_for_store(b, value, type).components, true);
    }
}
