#include "compiler/frontend/lowering/promotion.h"

#include "compiler/frontend/lowering/lowering.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"

#include <string.h>

/* The float type of `type`, or of its parts, if that is narrower than float64; otherwise NULL. */
static const Type *get_narrow_float(const Type *type) {
    if (type->kind == TYPE_COMPLEX) type = type->element;
    return type->kind == TYPE_FLOAT && type != type_float64 ? type : NULL;
}

static bool is_weak(Value value) {
    return value.type && type_is_number(value.type) && !value.is_strong && !get_narrow_float(value.type);
}

static const Type *get_narrowed_type(const Type *weak, const Type *narrow) {
    return weak->kind == TYPE_COMPLEX ? type_complex64 : narrow;
}

static bool is_arithmetic(const char *builtin) {
    return !strncmp(builtin, "operator.", strlen("operator.")) && !strstr(builtin, "item");
}

const Value *narrow_arguments(Builder *b, const char *builtin, int count, const Value *args) {
    if (!get_options(b)->numpy_promotion) return args;
    const Type *narrow = NULL;
    for (int i = 0; i < count; i++) {
        const Type *type = get_narrow_float(args[i].type);
        if (!type && !is_weak(args[i])) return args;
        if (type && (!narrow || type->size > narrow->size)) narrow = type;
    }
    if (!narrow) return args;
    /* For other builtins, an integer may be a count or an exponent. */
    bool converts_integers =
        (is_arithmetic(builtin) && !strstr(builtin, "pow")) || !strcmp(builtin, "min") || !strcmp(builtin, "max");
    Value *result = arena_copy(b->arena, args, (size_t)count * sizeof *args);
    for (int i = 0; i < count; i++)
        if (is_weak(args[i]) && (converts_integers || !type_is_integral(args[i].type)))
            result[i] = convert_value(b, args[i], get_narrowed_type(args[i].type, narrow));
    return result;
}

static void record_widening(Builder *b) {
    ProgramLowering *lowering = get_program_lowering(b);
    const char *key = arena_format(b->arena, "%d %s", b->location->line, b->location->file);
    if (map_get(&lowering->widening_lines, key, strlen(key))) return;
    map_put(b->arena, &lowering->widening_lines, key, strlen(key), b->location);
    PUSH(b->arena, lowering->program->widenings, b->location);
}

static bool returns_python_number(const char *builtin) {
    static const char *const names[] = {"int",     "float",       "len",        ".shape",     ".strides",
                                        ".size",   ".ndim",       ".item()",    "range",      ".itemsize",
                                        ".nbytes", "numpy.shape", "numpy.size", "numpy.ndim", "numpy.ndindex"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(builtin, names[i])) return true;
    return false;
}

Value annotate_result(Builder *b, const char *builtin, int count, const Value *args, Value result) {
    result.is_strong |= !strncmp(builtin, "numpy.", strlen("numpy."));
    for (int i = 0; i < count; i++) {
        TypeKind kind = args[i].type->kind;
        result.is_strong |= args[i].is_strong || kind == TYPE_ARRAY || kind == TYPE_POINTER || kind == TYPE_VECTOR;
        if (args[i].type == type_float32 && result.type == type_float64 && builtin[0] != '$') record_widening(b);
    }
    if (returns_python_number(builtin)) result.is_strong = false;
    return result;
}

const Type *get_merged_type(Builder *b, Value x, Value y) {
    bool has_rounded_float = type_is_rounded_float(x.type) || type_is_rounded_float(y.type);
    if (has_rounded_float && x.type != type_undefined && y.type != type_undefined) {
        const Type *type = get_merged_type(b, (Value){get_nominal_type(x.type), .is_strong = x.is_strong},
                                           (Value){get_nominal_type(y.type), .is_strong = y.is_strong});
        bool is_integer = type_is_python_integer(x.type) && type_is_python_integer(y.type);
        if (type && type_is_number(type)) return is_integer ? get_rounded_float_type(b->arena, type) : type;
    }
    if (get_options(b)->numpy_promotion) {
        if (is_weak(x) && get_narrow_float(y.type)) x.type = get_narrowed_type(x.type, get_narrow_float(y.type));
        if (is_weak(y) && get_narrow_float(x.type)) y.type = get_narrowed_type(y.type, get_narrow_float(x.type));
    }
    return type_unify(b->arena, x.type, y.type);
}
