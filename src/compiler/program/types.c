#include "compiler/program/types.h"

#include "base/map.h"
#include "base/text.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>

#define SCALAR(id, text, type_kind, component_type, bytes) \
    static const Type id##_type = {.kind = (type_kind), \
                                   .name = (text), \
                                   .size = (bytes), \
                                   .alignment = (bytes), \
                                   .scalar_type = (component_type), \
                                   .component_count = (component_type) != SCALAR_VOID, \
                                   .component_types = (const ScalarType[]){component_type}}; \
    const Type *const type_##id = &id##_type
#define COMPLEX(id, part, part_type, bytes) \
    static const Type id##_type = {.kind = TYPE_COMPLEX, \
                                   .name = #id, \
                                   .element = &part##_type, \
                                   .size = (bytes), \
                                   .alignment = (bytes) / 2, \
                                   .component_count = 2, \
                                   .component_types = (const ScalarType[]){part_type, part_type}}; \
    const Type *const type_##id = &id##_type

SCALAR(undefined, "undefined", TYPE_UNDEFINED, SCALAR_VOID, 0);
SCALAR(none, "none", TYPE_NONE, SCALAR_VOID, 0);
SCALAR(bool, "bool", TYPE_BOOL, SCALAR_BOOL, 1);
SCALAR(int8, "int8", TYPE_INTEGER, SCALAR_I8, 1);
SCALAR(int16, "int16", TYPE_INTEGER, SCALAR_I16, 2);
SCALAR(int32, "int32", TYPE_INTEGER, SCALAR_I32, 4);
SCALAR(int64, "int64", TYPE_INTEGER, SCALAR_I64, 8);
SCALAR(uint8, "uint8", TYPE_INTEGER, SCALAR_U8, 1);
SCALAR(uint16, "uint16", TYPE_INTEGER, SCALAR_U16, 2);
SCALAR(uint32, "uint32", TYPE_INTEGER, SCALAR_U32, 4);
SCALAR(uint64, "uint64", TYPE_INTEGER, SCALAR_U64, 8);
SCALAR(fp8_e4m3, "fp8_e4m3", TYPE_FLOAT, SCALAR_E4M3, 1);
SCALAR(fp8_e5m2, "fp8_e5m2", TYPE_FLOAT, SCALAR_E5M2, 1);
SCALAR(float16, "float16", TYPE_FLOAT, SCALAR_F16, 2);
SCALAR(bfloat16, "bfloat16", TYPE_FLOAT, SCALAR_BF16, 2);
SCALAR(float32, "float32", TYPE_FLOAT, SCALAR_F32, 4);
SCALAR(float64, "float64", TYPE_FLOAT, SCALAR_F64, 8);
SCALAR(voidptr, "void*", TYPE_POINTER, SCALAR_PTR, 8);
SCALAR(string, "unicode_type", TYPE_STRING, SCALAR_PTR, 0);
SCALAR(static, "compile-time object", TYPE_STATIC, SCALAR_STATIC, 0);
COMPLEX(complex64, float32, SCALAR_F32, 8);
COMPLEX(complex128, float64, SCALAR_F64, 16);

const Type *get_scalar_value_type(ScalarType scalar_type) {
    static const Type *const types[] = {&none_type,     &bool_type,     &int8_type,    &int16_type,    &int32_type,
                                        &int64_type,    &uint8_type,    &uint16_type,  &uint32_type,   &uint64_type,
                                        &fp8_e4m3_type, &fp8_e5m2_type, &float16_type, &bfloat16_type, &float32_type,
                                        &float64_type,  &voidptr_type,  &static_type};
    return types[scalar_type];
}

/* ---- Computing the derived members of a type ---- */

static bool is_homogeneous(const Type *type) {
    for (int i = 1; i < type->member_count; i++)
        if (type->members[i].type != type->members[0].type) return false;
    return type->member_count > 0;
}

static void format_member_types(Text *name, const Type *type) {
    for (int i = 0; i < type->member_count; i++) text_format(name, "%s%s", i ? ", " : "", type->members[i].type->name);
}

static void format_array_name(Text *name, const Type *type) {
    if (!type->shape) {
        text_format(name, "%s%sarray(%s, %dd, %c)", type->is_unaligned ? "unaligned " : "",
                    type->is_readonly ? "readonly " : "", type->element->name, type->ndim, type->layout);
        return;
    }
    text_format(name, "%s(%s, (", type->kind == TYPE_TILE ? "tile" : "nestedarray", type->element->name);
    for (int i = 0; i < type->ndim; i++)
        text_format(name, type->shape[i] < 0 ? "%sthreads" : "%s%lld", i ? ", " : "", (long long)type->shape[i]);
    text_add(name, type->ndim == 1 ? ",))" : "))");
}

static void format_record_name(Text *name, const Type *type) {
    text_add(name, "Record(");
    for (int i = 0; i < type->member_count; i++) {
        const TypeMember *field = &type->members[i];
        text_format(name, "%s%s[type=%s;offset=%zu]", i ? "," : "", field->name, field->type->name, field->offset);
    }
    text_format(name, ";%zu;%s)", type->size, type->is_unaligned ? "False" : "True");
}

static const char *make_name(Arena *arena, const Type *type) {
    Text name = {arena};
    const char *element = type->element ? type->element->name : "";
    switch (type->kind) {
    case TYPE_DATETIME: return arena_format(arena, "datetime64[%s]", type->tag);
    case TYPE_TIMEDELTA: return arena_format(arena, "timedelta64[%s]", type->tag);
    case TYPE_ENUM: return arena_format(arena, "%sEnum<%s>(%s)", type->is_int_enum ? "Int" : "", element, type->tag);
    case TYPE_VECTOR: return arena_format(arena, "%sx%d", element, type->member_count);
    case TYPE_OPTIONAL: return arena_format(arena, "OptionalType(%s)", element);
    case TYPE_POINTER: return arena_format(arena, "%s*", element);
    case TYPE_CHARS:
        return arena_format(arena, "%s[%s x %zu]", type->tag ? type->tag : "",
                            type->element->size == 1 ? "char" : "unichr", type->size / type->element->size);
    case TYPE_TILE:
    case TYPE_ARRAY: format_array_name(&name, type); break;
    case TYPE_RECORD: format_record_name(&name, type); break;
    default:
        if (get_nominal_type(type) != type) return get_nominal_type(type)->name;
        const char *tag = type_is_list(type) ? "list" : type->tag;
        if (type->kind == TYPE_TUPLE && is_homogeneous(type))
            return arena_format(arena, "%s(%s x %d)", tag ? tag : "UniTuple", type->members[0].type->name,
                                type->member_count);
        text_format(&name, "%s(", tag ? tag : "Tuple");
        format_member_types(&name, type);
        text_add(&name, ")");
    }
    return text_get_string(&name);
}

static size_t round_up(size_t size, size_t alignment) { return (size + alignment - 1) / alignment * alignment; }

/* Lays out the members as in a C struct. `size` is 0 unless all of them are stored by value. */
static void compute_struct_layout(Type *type, TypeMember *members) {
    type->size = 0;
    for (int i = 0; i < type->member_count; i++) {
        const Type *member = members[i].type;
        if (!member->size || member->kind == TYPE_ARRAY || member->kind == TYPE_RECORD || member->kind == TYPE_CHARS) {
            type->size = 0;
            return;
        }
        members[i].offset = round_up(type->size, member->alignment);
        type->size = members[i].offset + member->size;
        if (member->alignment > type->alignment) type->alignment = member->alignment;
    }
    type->size = round_up(type->size, type->alignment);
}

static void compute_layout(Type *type, TypeMember *members) {
    type->alignment = 1;
    switch (type->kind) {
    case TYPE_DATETIME:
    case TYPE_TIMEDELTA:
    case TYPE_POINTER: type->size = type->alignment = 8; break;
    case TYPE_ENUM: type->size = type->element->size; /* fall through */
    case TYPE_CHARS: type->alignment = type->element->alignment; break;
    case TYPE_ARRAY:
        type->size = type->shape ? type->element->size : 0;
        for (int i = 0; type->shape && i < type->ndim; i++) type->size *= (size_t)type->shape[i];
        type->alignment = type->element->alignment;
        break;
    case TYPE_RECORD:
        for (int i = 0; !type->is_unaligned && i < type->member_count; i++)
            if (members[i].type->alignment > type->alignment) type->alignment = members[i].type->alignment;
        break;
    case TYPE_TILE:
    case TYPE_OPTIONAL: type->size = 0; break;
    default: compute_struct_layout(type, members);
    }
}

static void compute_components(Arena *arena, Type *type, TypeMember *members) {
    LIST(ScalarType) scalar_types = {0};
    switch (type->kind) {
    case TYPE_DATETIME:
    case TYPE_TIMEDELTA: PUSH(arena, scalar_types, SCALAR_I64); break;
    case TYPE_OPTIONAL: PUSH(arena, scalar_types, SCALAR_BOOL); /* fall through */
    case TYPE_TILE:
    case TYPE_ENUM:
        for (int i = 0; i < type->element->component_count; i++)
            PUSH(arena, scalar_types, type->element->component_types[i]);
        break;
    case TYPE_VECTOR:
    case TYPE_TUPLE:
    case TYPE_DATACLASS:
    case TYPE_STRUCT:
        for (int m = 0; m < type->member_count; m++) {
            members[m].first_component = scalar_types.count;
            for (int i = 0; i < members[m].type->component_count; i++)
                PUSH(arena, scalar_types, members[m].type->component_types[i]);
        }
        break;
    default:
        PUSH(arena, scalar_types, SCALAR_PTR);
        for (int i = 0; i < 2 * type->ndim; i++) PUSH(arena, scalar_types, SCALAR_I64);
    }
    type->component_types = scalar_types.items;
    type->component_count = scalar_types.count;
    type->scalar_type = scalar_types.count == 1 ? scalar_types.items[0] : SCALAR_VOID;
}

/* ---- Interning ---- */

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static Arena table_arena;
static Map table;

typedef struct TypeLookup {
    const Type *prototype, *result;
    Text key;
} TypeLookup;

static void append_key_name(Text *key, const char *name) {
    text_add_bytes(key, name ? name : "\1", name ? strlen(name) + 1 : 1);
}

static Text make_key(Arena *arena, const Type *type) {
    Text key = {arena};
    bool has_explicit_layout = type->kind == TYPE_RECORD || type->kind == TYPE_CHARS;
    uint64_t words[] = {type->kind | (uint64_t)type->ndim << 8 | (uint64_t)type->layout << 16 |
                            (uint64_t)type->is_readonly << 24 | (uint64_t)type->is_unaligned << 25 |
                            (uint64_t)type->is_int_enum << 26 | (uint64_t)type->member_count << 32,
                        (uintptr_t)type->element, type->identity, has_explicit_layout ? type->size : 0};
    text_add_bytes(&key, words, sizeof words);
    append_key_name(&key, type->tag);
    for (const TypeMember *member = type->members; member && member < type->members + type->member_count; member++) {
        uint64_t pair[] = {(uintptr_t)member->type, has_explicit_layout ? member->offset : 0};
        text_add_bytes(&key, pair, sizeof pair);
        append_key_name(&key, member->name);
    }
    if (type->shape) text_add_bytes(&key, type->shape, (size_t)type->ndim * sizeof *type->shape);
    return key;
}

static void add_type(void *context) {
    TypeLookup *lookup = context;
    Arena *arena = &table_arena;
    Type *type = arena_copy(arena, lookup->prototype, sizeof *type);
    TypeMember *members = arena_copy(arena, type->members, (size_t)type->member_count * sizeof *members);
    for (int i = 0; i < type->member_count; i++)
        if (members[i].name) members[i].name = arena_strdup(arena, members[i].name);
    type->members = members;
    if (type->tag) type->tag = arena_strdup(arena, type->tag);
    if (type->shape) type->shape = arena_copy(arena, type->shape, (size_t)type->ndim * sizeof *type->shape);
    type->name = make_name(arena, type);
    compute_layout(type, members);
    compute_components(arena, type, members);
    map_put(arena, &table, lookup->key.bytes, lookup->key.length, type);
    lookup->result = type;
}

static void check_limits(Arena *arena, const Type *prototype) {
    if (prototype->ndim > MAX_DIMENSIONS)
        arena_throw(arena, status_new(KL_UNSUPPORTED, "an array may have at most %d dimensions", MAX_DIMENSIONS));
    size_t component_count = 0, name_length = 0;
    for (int i = 0; i < prototype->member_count; i++) {
        component_count += (size_t)prototype->members[i].type->component_count + 1;
        name_length += strlen(prototype->members[i].type->name);
    }
    if (component_count > MAX_COMPONENTS || name_length > 64 * (size_t)MAX_COMPONENTS)
        arena_throw(arena,
                    status_new(KL_UNSUPPORTED, "a tuple may hold at most %d numbers in all", MAX_COMPONENTS / 2));
}

const Type *type_intern(Arena *arena, const Type *prototype) {
    assert(prototype->kind > TYPE_COMPLEX && prototype->kind != TYPE_STRING && prototype->kind != TYPE_STATIC);
    check_limits(arena, prototype);
    TypeLookup lookup = {prototype, .key = make_key(arena, prototype)};
    pthread_mutex_lock(&table_lock);
    lookup.result = map_get(&table, lookup.key.bytes, lookup.key.length);
    kl_status status = lookup.result ? NULL : arena_try(&table_arena, add_type, &lookup);
    pthread_mutex_unlock(&table_lock);
    arena_check(arena, status);
    return lookup.result;
}

/* ---- Constructors and queries ---- */

const Type *get_array_type(Arena *arena, const Type *element, int ndim, char layout) {
    return get_view_type(arena, &(Type){.element = element}, ndim, layout);
}

const Type *get_view_type(Arena *arena, const Type *array, int ndim, char layout) {
    return type_intern(arena, &(Type){TYPE_ARRAY, array->element, .ndim = ndim, .layout = layout,
                                      .is_readonly = array->is_readonly, .is_unaligned = array->is_unaligned});
}

static const Type *get_aggregate_type(Arena *arena, TypeKind kind, const char *tag, int count,
                                      const Type *const *items) {
    TypeMember *members = NEW_ARRAY(arena, TypeMember, count);
    for (int i = 0; i < count; i++) members[i].type = items[i];
    return type_intern(arena, &(Type){kind, .members = members, .member_count = count, .tag = tag});
}

const Type *get_tuple_type(Arena *arena, int count, const Type *const *items) {
    return get_aggregate_type(arena, TYPE_TUPLE, NULL, count, items);
}

const Type *get_struct_type(Arena *arena, const char *tag, int count, const Type *const *items) {
    return get_aggregate_type(arena, TYPE_STRUCT, tag, count, items);
}

const Type *get_homogeneous_tuple_type(Arena *arena, const Type *item, int count) {
    if (count > MAX_COMPONENTS) count = MAX_COMPONENTS + 1; /* check_limits then rejects it. */
    const Type **items = NEW_ARRAY(arena, const Type *, count);
    for (int i = 0; i < count; i++) items[i] = item;
    return get_tuple_type(arena, count, items);
}

const Type *replace_member_types(Arena *arena, const Type *aggregate, const Type *const *items) {
    Type prototype = *aggregate;
    TypeMember *members = NEW_ARRAY(arena, TypeMember, aggregate->member_count);
    for (int i = 0; i < aggregate->member_count; i++) members[i] = (TypeMember){aggregate->members[i].name, items[i]};
    prototype.members = members;
    return type_intern(arena, &prototype);
}

const Type *get_vector_type(Arena *arena, const Type *element, int count) {
    static const char *const names[] = {"x", "y", "z", "w"};
    assert(count >= 1);
    TypeMember *members = NEW_ARRAY(arena, TypeMember, count);
    for (int i = 0; i < count; i++) members[i] = (TypeMember){i < COUNT_OF(names) ? names[i] : NULL, element};
    return type_intern(arena, &(Type){TYPE_VECTOR, element, members, count});
}

const Type *get_unpadded_chars_type(Arena *arena, const Type *element, int length) {
    return type_intern(arena, &(Type){TYPE_CHARS, element, .tag = "unpadded ", .size = (size_t)length * element->size});
}

static const char LIST_TAG[] = "$list";

const Type *get_list_type(Arena *arena, const Type *tuple) {
    Type prototype = *tuple;
    prototype.tag = LIST_TAG;
    return type_intern(arena, &prototype);
}

bool type_is_list(const Type *type) { return type->kind == TYPE_TUPLE && type->tag && !strcmp(type->tag, LIST_TAG); }

bool type_contains(const Type *type, bool (*predicate)(const Type *type)) {
    if (type->kind == TYPE_OPTIONAL) return predicate(type) || type_contains(type->element, predicate);
    for (int i = 0; type_is_tuple_or_dataclass(type) && i < type->member_count; i++)
        if (type_contains(type->members[i].type, predicate)) return true;
    return predicate(type);
}

const Type *get_optional_type(Arena *arena, const Type *element) {
    if (element->kind == TYPE_OPTIONAL || element->kind == TYPE_NONE) return element;
    return type_intern(arena, &(Type){TYPE_OPTIONAL, element});
}

const Type *get_pointer_type(Arena *arena, const Type *element) {
    return element ? type_intern(arena, &(Type){TYPE_POINTER, element}) : type_voidptr;
}

const Type *get_time_type(Arena *arena, TypeKind kind, const char *unit) {
    return type_intern(arena, &(Type){kind, .tag = unit});
}

int count_runtime_components(const Type *type) {
    int count = 0;
    for (int i = 0; i < type->component_count; i++) count += type->component_types[i] != SCALAR_STATIC;
    return count;
}

bool type_is_struct(const Type *type, const char *tag) {
    return type->kind == TYPE_STRUCT && type->tag && !strcmp(type->tag, tag);
}

static const char EXACT_TAG[] = "$integer", LARGE_TAG[] = "$integer constant beyond 64 bits",
                  MODULAR_TAG[] = "$integer beyond 64 bits";

const Type *get_exact_integer_type(Arena *arena, const Type *nominal) {
    return get_struct_type(arena, EXACT_TAG, 3, (const Type *[]){nominal, type_bool, type_bool});
}

const Type *get_large_integer_type(Arena *arena) {
    return get_struct_type(arena, LARGE_TAG, 3, (const Type *[]){type_uint64, type_int64, type_float64});
}

const Type *get_modular_integer_type(Arena *arena) { return get_struct_type(arena, MODULAR_TAG, 1, &type_uint64); }

bool type_is_exact_integer(const Type *type) { return type_is_struct(type, EXACT_TAG); }

bool type_is_large_integer(const Type *type) { return type_is_struct(type, LARGE_TAG); }

bool type_is_modular_integer(const Type *type) { return type_is_struct(type, MODULAR_TAG); }

static const char ROUNDED_TAG[] = "$rounded float";

const Type *get_rounded_float_type(Arena *arena, const Type *nominal) {
    return get_struct_type(arena, ROUNDED_TAG, 2, (const Type *[]){nominal, type_uint8});
}

bool type_is_rounded_float(const Type *type) { return type_is_struct(type, ROUNDED_TAG); }

bool type_is_python_integer(const Type *type) { return type_is_integral(type) || get_nominal_type(type) != type; }

const Type *get_nominal_type(const Type *type) {
    return type_is_exact_integer(type) || type_is_rounded_float(type) ? type->members[0].type : type;
}

/* Replaces each type in `type` for which `predicate` is true with its nominal type. */
static const Type *replace_with_nominal(Arena *arena, const Type *type, bool (*predicate)(const Type *type)) {
    if (type->kind == TYPE_OPTIONAL)
        return get_optional_type(arena, replace_with_nominal(arena, type->element, predicate));
    if (!type_is_tuple_or_dataclass(type)) return predicate(type) ? get_nominal_type(type) : type;
    const Type **items = NEW_ARRAY(arena, const Type *, type->member_count);
    for (int i = 0; i < type->member_count; i++)
        items[i] = replace_with_nominal(arena, type->members[i].type, predicate);
    return replace_member_types(arena, type, items);
}

const Type *replace_exact_integers(Arena *arena, const Type *type) {
    return replace_with_nominal(arena, type, type_is_exact_integer);
}

const Type *replace_rounded_floats(Arena *arena, const Type *type) {
    return replace_with_nominal(arena, type, type_is_rounded_float);
}

int type_find_member(const Type *type, const char *name) {
    for (int i = 0; i < type->member_count; i++)
        if (type->members[i].name && !strcmp(type->members[i].name, name)) return i;
    return -1;
}
