#include "python/kernel/lookups.h"

#include "base/text.h"

typedef enum LookupKind {
    LOOKUP_GLOBAL,
    LOOKUP_CELL,
    LOOKUP_DEFAULT,
    LOOKUP_ATTRIBUTE,
    LOOKUP_ITEM,
    LOOKUP_OVERLOAD,
    LOOKUP_HOST_DATA,
} LookupKind;

/* ---- Keys ---- */

static void add_word(Text *key, uintptr_t word) { text_add_bytes(key, &word, sizeof word); }

static void add_name(Text *key, const char *name) { text_add_bytes(key, name, strlen(name) + 1); }

/* An object is identified by its address, which is not reused while the parent keeps the object alive. */
static Text create_key(Arena *arena, LookupKind kind, const Object *owner) {
    Text key = {arena};
    add_word(&key, kind);
    add_word(&key, (uintptr_t)owner);
    return key;
}

static void add_constant_info(Text *key, const ConstantInfo *info) {
    add_word(key, info ? info->kind + 1 : 0);
    if (!info) return;
    add_word(key, (uintptr_t)info->type);
    if (info->kind == CONSTANT_VALUE) {
        for (int i = 0; i < info->type->component_count; i++) add_word(key, info->components[i]);
    } else if (info->kind == CONSTANT_STRING) {
        add_word(key, info->size);
        text_add_bytes(key, info->bytes, info->size);
    } else {
        add_word(key, (uintptr_t)info->object);
        add_name(key, info->name);
    }
}

/* ---- The record ---- */

static void *find_in_parent(const RecordingResolver *self, const Text *key) {
    return self->parent ? map_get(self->parent, key->bytes, key->length) : NULL;
}

static void *record_result(RecordingResolver *self, const Text *key, void *result) {
    if (result) map_put(key->arena, self->record, key->bytes, key->length, result);
    return result;
}

/* Evaluates to the parent's result for `key`, or else to that of the inner resolver's `callback`. */
#define LOOK_UP(resolver, key, callback, ...) \
    record_result((RecordingResolver *)(resolver), key, \
                  find_in_parent((RecordingResolver *)(resolver), key) \
                      ?: ((RecordingResolver *)(resolver))->inner.callback(resolver, (key)->arena, __VA_ARGS__))

static Object *look_up_global(ObjectResolver *resolver, Arena *arena, Object *function, const char *name) {
    Text key = create_key(arena, LOOKUP_GLOBAL, function);
    add_name(&key, name);
    return LOOK_UP(resolver, &key, get_global, function, name);
}

static Object *look_up_cell(ObjectResolver *resolver, Arena *arena, Object *function, int index) {
    Text key = create_key(arena, LOOKUP_CELL, function);
    add_word(&key, (uintptr_t)index);
    return LOOK_UP(resolver, &key, get_cell, function, index);
}

static Object *look_up_default(ObjectResolver *resolver, Arena *arena, Object *function, const char *parameter) {
    Text key = create_key(arena, LOOKUP_DEFAULT, function);
    add_name(&key, parameter);
    return LOOK_UP(resolver, &key, get_default_value, function, parameter);
}

static Object *look_up_attribute(ObjectResolver *resolver, Arena *arena, Object *object, const char *name) {
    Text key = create_key(arena, LOOKUP_ATTRIBUTE, object);
    add_name(&key, name);
    return LOOK_UP(resolver, &key, get_attribute, object, name);
}

static Object *look_up_item(ObjectResolver *resolver, Arena *arena, Object *object, const ConstantInfo *index) {
    Text key = create_key(arena, LOOKUP_ITEM, object);
    add_constant_info(&key, index);
    return LOOK_UP(resolver, &key, get_item, object, index);
}

static Object *look_up_overload(ObjectResolver *resolver, Arena *arena, const ConstantInfo *callee, int count,
                                const OverloadArgument *arguments) {
    Text key = create_key(arena, LOOKUP_OVERLOAD, NULL);
    add_constant_info(&key, callee);
    add_word(&key, (uintptr_t)count);
    for (int i = 0; i < count; i++) {
        add_word(&key, (uintptr_t)arguments[i].type);
        add_name(&key, arguments[i].keyword ? arguments[i].keyword : "");
        add_constant_info(&key, arguments[i].constant_info);
    }
    return LOOK_UP(resolver, &key, resolve_overload, callee, count, arguments);
}

static ConstantInfo *copy_host_data(Arena *arena, const ConstantInfo *info) {
    ConstantInfo *copy = arena_copy(arena, info, sizeof *info);
    copy->name = arena_strdup(arena, info->name);
    if (info->kind == CONSTANT_LIST) return copy; /* Its `items` are in a tuple that the parent keeps alive. */
    copy->components =
        arena_copy(arena, info->components, (size_t)info->type->component_count * sizeof *info->components);
    copy->bytes = arena_copy(arena, info->bytes, info->size);
    return copy;
}

/* Host arrays and lists are the only mutable objects whose contents a ConstantInfo holds, so only their descriptions
 * are recorded. */
static ConstantInfo *describe_and_record(ObjectResolver *resolver, Arena *arena, Object *object) {
    RecordingResolver *self = (RecordingResolver *)resolver;
    Text key = create_key(arena, LOOKUP_HOST_DATA, object);
    const ConstantInfo *inherited = find_in_parent(self, &key);
    ConstantInfo *info =
        inherited ? copy_host_data(arena, inherited) : self->inner.describe_object(resolver, arena, object);
    return info->kind == CONSTANT_HOST_DATA || info->kind == CONSTANT_LIST ? record_result(self, &key, info) : info;
}

void start_recording_lookups(RecordingResolver *self, Map *record, const Map *parent) {
    ObjectResolver *resolver = &self->python.base;
    self->inner = *resolver;
    self->record = record;
    self->parent = parent;
    resolver->describe_object = describe_and_record;
    resolver->get_global = look_up_global;
    resolver->get_cell = look_up_cell;
    resolver->get_default_value = look_up_default;
    resolver->get_attribute = look_up_attribute;
    resolver->get_item = look_up_item;
    resolver->resolve_overload = look_up_overload;
}
