/* Loads and stores with a cache hint. A row's `string_data` is the PTX cache operator. */
#include "compiler/frontend/builtins/arrays/indexing.h"
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <string.h>

static void check_index(Builder *b, const Type *target, const Type *index) {
    int expected_count = target->kind == TYPE_ARRAY ? target->ndim : 1;
    if (index->kind == TYPE_INTEGER) {
        if (expected_count != 1) throw_type_error(b, "Expected %d indices, got a scalar", expected_count);
        return;
    }
    if (index->kind != TYPE_TUPLE || target->kind != TYPE_ARRAY)
        throw_type_error(b, "%s is not a valid index", index->name);
    if (index->member_count != expected_count)
        throw_type_error(b, "Expected %d indices, got %d", expected_count, index->member_count);
}

static Node *get_hinted_address(Builder *b, const BuiltinCall *call) {
    Value target = call->args[0], index = call->args[1];
    const Type *element = target.type->element;
    const char *name = call->builtin->name;
    if (target.type->kind != TYPE_ARRAY && target.type->kind != TYPE_POINTER)
        throw_type_error(b, "%s operates on arrays or pointers, not on %s", name, target.type->name);
    if (!element || (element->kind != TYPE_INTEGER && element->kind != TYPE_FLOAT))
        throw_type_error(b, "%s requires array of integer or float type, not %s", name, target.type->name);
    if (target.type->is_unaligned) throw_type_error(b, "%s needs an array whose elements are aligned", name);
    check_index(b, target.type, index.type);
    return lower_element_address(b, target, index);
}

/* The leading arguments of KL_HINTED_LOAD or KL_HINTED_STORE: the instruction, the type in memory, and the register's
 * type and asm constraint. */
static const char *format_access_arguments(Builder *b, const char *instruction, const BuiltinCall *call) {
    int bits = 8 * (int)call->args[0].type->element->size;
    const char *register_constraint = bits == 64 ? "u64, \"l\"" : bits == 32 ? "u32, \"r\"" : "u16, \"h\"";
    return arena_format(b->arena, "\"%s.global.%s.b%d\", u%d, %s", instruction, call->builtin->string_data, bits, bits,
                        register_constraint);
}

static Value lower_load(Builder *b, const BuiltinCall *call) {
    Node *address = get_hinted_address(b, call);
    const Type *element = call->args[0].type->element;
    ScalarType bits_type = get_integer_scalar((int)element->size, false);
    const char *c_template =
        arena_format(b->arena, "KL_HINTED_LOAD(%s, $0, $a)", format_access_arguments(b, "ld", call));
    /* targets/gpu/volatile_loads.h sets the second operand. */
    if (!strcmp(call->builtin->string_data, "cv"))
        c_template = arena_format(b->arena, "{ if ($1) $a = *(volatile %s *)($0); else %s; }",
                                  get_scalar_name(bits_type), c_template);
    Node *access = build_intrinsic_with_template(b, call->builtin->intrinsic, c_template, SCALAR_VOID,
                                                 NODES(address, build_bool(b, false)));
    Node *loaded = build_results(b, access, 1, &bits_type)[0];
    return value_from_node(b, build_bitcast(b, element->scalar_type, loaded));
}

static Value lower_store(Builder *b, const BuiltinCall *call) {
    Node *address = get_hinted_address(b, call);
    const Type *element = call->args[0].type->element;
    if (call->args[0].type->kind == TYPE_ARRAY) require_writable(b, call->args[0]);
    Node *bits =
        build_bitcast(b, get_integer_scalar((int)element->size, false), convert_to_scalar(b, call->args[2], element));
    const char *c_template =
        arena_format(b->arena, "KL_HINTED_STORE(%s, $0, $1)", format_access_arguments(b, "st", call));
    build_intrinsic_with_template(b, INTRINSIC_HINTED_STORE, c_template, SCALAR_VOID, NODES(address, bits));
    return NONE_VALUE;
}

const Builtin cache_hint_builtins[] = {
    {"cuda.ldca", "array, i", lower_load, "ca", .intrinsic = INTRINSIC_HINTED_LOAD,
     .doc = "array[i], cached at every level."},
    {"cuda.ldcg", "array, i", lower_load, "cg", .intrinsic = INTRINSIC_HINTED_LOAD,
     .doc = "array[i], cached in L2 but not in L1."},
    {"cuda.ldcs", "array, i", lower_load, "cs", .intrinsic = INTRINSIC_HINTED_LOAD,
     .doc = "array[i], as streaming data that is read once."},
    {"cuda.ldlu", "array, i", lower_load, "lu", .intrinsic = INTRINSIC_HINTED_LOAD,
     .doc = "array[i], as its last use."},
    {"cuda.ldcv", "array, i", lower_load, "cv", .intrinsic = INTRINSIC_VOLATILE_LOAD,
     .doc = "array[i], fetched from memory again each time."},
    /* In a loop, ldcv has system scope, which is more than blocks need. */
    {"cuda._load_relaxed", "array, i", lower_load, "relaxed.gpu", .intrinsic = INTRINSIC_VOLATILE_LOAD,
     .doc = "For array operations: array[i], as a relaxed atomic load, with which a block can wait for another."},
    {"cuda.stcg", "array, i, value", lower_store, "cg", .doc = "array[i] = value, cached in L2 but not in L1."},
    {"cuda.stcs", "array, i, value", lower_store, "cs",
     .doc = "array[i] = value, as streaming data that is not read soon."},
    {"cuda.stwb", "array, i, value", lower_store, "wb", .doc = "array[i] = value, written back from the caches later."},
    {"cuda.stwt", "array, i, value", lower_store, "wt", .doc = "array[i] = value, written through L2 to memory."},
    {0},
};
