/* Vector loads and stores of adjacent elements.
 *
 * cuda.vector checks its bounds and its alignment. The kernels of ufuncs use the private functions, which check
 * nothing: the elements must be contiguous, and aligned to their total size. */
#include "compiler/frontend/builtins/arrays/indexing.h"
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/bounds.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/memory.h"
#include "compiler/ir/words.h"

enum { MAX_VECTOR_LENGTH = 64 };

static int get_access_size(Builder *b, const Type *element, int64_t count) {
    int64_t size = count > 0 && count <= 16 ? count * (int64_t)element->size : 0;
    if (!size || size > WORD_SIZE * MAX_WORDS || size & (size - 1) || element->component_types[0] == SCALAR_PTR)
        throw_type_error(b, "a vector access cannot hold %lld of %s", (long long)count, element->name);
    return (int)size;
}

/* Loads a tuple of `count` elements with one instruction. */
static Value load_items(Builder *b, const Type *element, Node *address, int64_t count) {
    Node **words = load_words(b, address, get_access_size(b, element, count));
    const Type *type = get_homogeneous_tuple_type(b->arena, element, (int)count);
    Value result = {type, NEW_ARRAY(b->arena, Node *, type->component_count)};
    for (int component = 0, offset = 0; component < type->component_count;
         offset += get_scalar_size(type->component_types[component++]))
        result.components[component] = extract_component(b, words, offset, type->component_types[component]);
    return result;
}

/* Converts `count` items to `element`, and packs them into `words`. Returns their size in bytes. */
static int pack_items(Builder *b, const Type *element, int count, const Value *items, Node *words[MAX_WORDS]) {
    int size = get_access_size(b, element, count), offset = 0;
    for (int i = 0; i < MAX_WORDS; i++) words[i] = build_constant(b, SCALAR_U32, 0);
    for (int i = 0; i < count; i++) {
        Value item = convert_value(b, items[i], element);
        for (int component = 0; component < item.type->component_count;
             offset += get_scalar_size(item.type->component_types[component++]))
            insert_component(b, words, offset, item.components[component]);
    }
    return size;
}

static Value lower_load(Builder *b, const BuiltinCall *call) {
    if (call->args[0].type->kind != TYPE_ARRAY) return NO_VALUE;
    int64_t count = require_integer(b, call->args[2], "the number of elements");
    return load_items(b, call->args[0].type->element, lower_element_address(b, call->args[0], call->args[1]), count);
}

static Value lower_store(Builder *b, const BuiltinCall *call) {
    Value array = call->args[0], items = call->args[2];
    if (array.type->kind != TYPE_ARRAY || items.type->kind != TYPE_TUPLE) return NO_VALUE;
    require_writable(b, array);
    Node *words[MAX_WORDS];
    int size = pack_items(b, array.type->element, items.type->member_count, list_members(b, items), words);
    store_words(b, lower_element_address(b, array, call->args[1]), size, words);
    return NONE_VALUE;
}

/* ---- cuda.vector ---- */

typedef struct VectorAccess { /* Of consecutive elements along the last axis. */
    const Type *element;
    Node *address, *stride;
    int group_size; /* The number of elements that one instruction moves. */
} VectorAccess;

static bool is_vector_source(const Type *type) {
    return (type->kind == TYPE_POINTER || (type->kind == TYPE_ARRAY && type->ndim)) && type->element &&
           type_is_real(type->element);
}

static void check_last_element(Builder *b, Value array, Value index, int length) {
    if (index.type->kind == TYPE_TUPLE) index = get_member(index, index.type->member_count - 1);
    Node *extent = get_array_shape(array)[array.type->ndim - 1];
    Node *last = build_binary(b, OP_ADD, wrap_index(b, unwrap_value(b, index), extent), build_int(b, length - 1));
    add_bounds_check(b, last, extent, "a vector that ends at index {} is out of bounds for an axis with size {}",
                     NODES(last, extent));
}

/* Raises ValueError unless `access` is contiguous and has that `alignment`. Returns its largest group size. */
static int check_vector_alignment(Builder *b, VectorAccess access, int length, int64_t alignment) {
    int element_size = (int)access.element->size;
    if (alignment < 1 || alignment & (alignment - 1))
        throw_value_error(b, "alignment must be a power of two, not %lld", (long long)alignment);
    int group_size = 1;
    while (length % (2 * group_size) == 0 && 2 * group_size * element_size <= WORD_SIZE * MAX_WORDS &&
           2 * group_size * element_size <= alignment)
        group_size *= 2;
    if (group_size == 1) return 1;
    Node *is_misaligned =
        build_intrinsic(b, INTRINSIC_IS_MISALIGNED, SCALAR_BOOL,
                        NODES(access.address, build_int(b, 0), build_int(b, group_size * element_size)));
    raise_if(b,
             build_binary(b, OP_OR, is_misaligned, build_binary(b, OP_NE, access.stride, build_int(b, element_size))),
             "ValueError",
             arena_format(b->arena, "a vector with alignment=%lld needs contiguous elements at a multiple of %d bytes",
                          (long long)alignment, group_size * element_size),
             0, NULL);
    return group_size;
}

/* The arguments of `call` are the array, the index, a third one and the alignment. */
static VectorAccess begin_vector_access(Builder *b, const BuiltinCall *call, int length) {
    Value source = call->args[0];
    bool is_array = source.type->kind == TYPE_ARRAY;
    VectorAccess access = {source.type->element, lower_element_address(b, source, call->args[1]), .group_size = 1};
    access.stride =
        is_array ? get_array_stride(b, source, source.type->ndim - 1) : build_int(b, (int64_t)access.element->size);
    if (is_array) check_last_element(b, source, call->args[1], length);
    if (is_given(call->args[3]))
        access.group_size =
            check_vector_alignment(b, access, length, require_integer(b, call->args[3], "the alignment"));
    return access;
}

static int read_vector_length(Builder *b, Value shape) {
    if (shape.type->kind == TYPE_TUPLE && shape.type->member_count != 1)
        throw_unsupported(b,
                          "a vector has one dimension, not %d\nFor a matrix, copy a slice: a[i:i + 2, j:j + 2].copy().",
                          shape.type->member_count);
    int64_t length =
        require_integer(b, shape.type->kind == TYPE_TUPLE ? get_member(shape, 0) : shape, "a vector's length");
    if (length < 1 || length > MAX_VECTOR_LENGTH)
        throw_value_error(b, "a vector has from 1 to %d elements, not %lld", MAX_VECTOR_LENGTH, (long long)length);
    return (int)length;
}

static Value lower_vector_load(Builder *b, const BuiltinCall *call) {
    if (!is_vector_source(call->args[0].type)) return NO_VALUE;
    int length = read_vector_length(b, call->args[2]);
    VectorAccess access = begin_vector_access(b, call, length);
    Value *members = NEW_ARRAY(b->arena, Value, length);
    for (int start = 0; start < length; start += access.group_size) {
        Node *address = build_offset(b, access.address, build_int(b, start), access.stride);
        if (access.group_size == 1) {
            members[start] = load_value(b, access.element, address, call->args[0].type->is_unaligned);
            continue;
        }
        Value items = load_items(b, access.element, address, access.group_size);
        for (int i = 0; i < access.group_size; i++) members[start + i] = get_member(items, i);
    }
    return make_aggregate(b, get_vector_type(b->arena, access.element, length), members);
}

static Value lower_vector_store(Builder *b, const BuiltinCall *call) {
    Value target = call->args[0], vector = call->args[2];
    if (!is_vector_source(target.type) || vector.type->kind != TYPE_VECTOR) return NO_VALUE;
    if (target.type->kind == TYPE_ARRAY) require_writable(b, target);
    VectorAccess access = begin_vector_access(b, call, vector.type->member_count);
    const Value *members = list_members(b, vector);
    for (int start = 0; start < vector.type->member_count; start += access.group_size) {
        Node *address = build_offset(b, access.address, build_int(b, start), access.stride), *words[MAX_WORDS];
        if (access.group_size == 1)
            store_value(b, access.element, address, target.type->is_unaligned, members[start]);
        else
            store_words(b, address, pack_items(b, access.element, access.group_size, members + start, words), words);
    }
    return NONE_VALUE;
}

const Builtin vector_access_builtins[] = {
    {"cuda.vector.load", "array, indices, shape, alignment=", lower_vector_load,
     .doc = "A vector of `shape` elements along the last axis, from `indices` on. An `alignment` in bytes, which is "
            "checked, allows wide loads."},
    {"cuda.vector.store", "array, index, vector, alignment=", lower_vector_store,
     .doc = "Stores a vector along the last axis, from `index` on. An `alignment` in bytes, which is checked, allows "
            "wide stores."},
    {"cuda._load_vector", "array, index, count", lower_load, .doc = "A tuple of `count` elements from `index` on."},
    {"cuda._store_vector", "array, index, items", lower_store, .doc = "Stores a tuple's items from `index` on."},
    {0},
};
