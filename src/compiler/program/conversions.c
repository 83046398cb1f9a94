/* Numba's rules for implicit conversion, type unification and overload resolution. */
#include "compiler/program/types.h"

#include <string.h>

static ConversionRank get_worse_rank(ConversionRank a, ConversionRank b) { return a > b ? a : b; }

static ConversionRank classify_number_conversion(const Type *from, const Type *to) {
    if (from->kind == TYPE_COMPLEX)
        return to->kind != TYPE_COMPLEX ? CONVERSION_NONE : classify_conversion(from->element, to->element);
    if (to->kind == TYPE_COMPLEX) return get_worse_rank(CONVERSION_SAFE, classify_conversion(from, to->element));
    if (from->kind == TYPE_BOOL) return CONVERSION_SAFE;
    if (from->kind > to->kind) return CONVERSION_UNSAFE;
    bool is_wider = to->size > from->size;
    /* As in NumPy, the conversion of any integer to float64 counts as safe. */
    if (from->kind < to->kind) return is_wider || to == type_float64 ? CONVERSION_SAFE : CONVERSION_UNSAFE;
    if (!is_wider || (scalar_is_signed(from->scalar_type) && scalar_is_unsigned(to->scalar_type)))
        return CONVERSION_UNSAFE;
    return scalar_is_signed(from->scalar_type) == scalar_is_signed(to->scalar_type) ? CONVERSION_PROMOTE
                                                                                    : CONVERSION_SAFE;
}

/* Ranks the units of time from coarsest to finest, with the generic unit first. Returns -1 for any other unit. */
static int get_unit_rank(const Type *type) {
    static const char *const units[] = {"", "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"};
    for (int i = 0; i < COUNT_OF(units); i++)
        if (!strcmp(units[i], type->tag)) return i;
    return -1;
}

static ConversionRank classify_time_conversion(const Type *from, const Type *to) {
    enum { MONTHS = 2 };
    int from_rank = get_unit_rank(from), to_rank = get_unit_rank(to);
    if (from_rank < 0 || to_rank <= 0) return CONVERSION_NONE;
    /* A timedelta in months or years has no fixed length in days. */
    if (from->kind == TYPE_TIMEDELTA && from_rank && (from_rank <= MONTHS) != (to_rank <= MONTHS))
        return CONVERSION_NONE;
    return from_rank < to_rank ? CONVERSION_SAFE : CONVERSION_UNSAFE;
}

static ConversionRank classify_array_conversion(const Type *from, const Type *to) {
    bool has_same_layout = from->layout == to->layout || (from->ndim <= 1 && from->layout != 'A');
    bool is_compatible = from->element == to->element && from->ndim == to->ndim &&
                         (has_same_layout || to->layout == 'A') && from->is_readonly <= to->is_readonly &&
                         from->is_unaligned <= to->is_unaligned;
    return is_compatible ? CONVERSION_SAFE : CONVERSION_NONE;
}

/* A record converts to one whose fields are a prefix of its own. */
static ConversionRank classify_record_conversion(const Type *from, const Type *to) {
    if (to->member_count > from->member_count || from->is_unaligned > to->is_unaligned ||
        from->is_readonly > to->is_readonly)
        return CONVERSION_NONE;
    for (int i = 0; i < to->member_count; i++) {
        const TypeMember *a = &from->members[i], *b = &to->members[i];
        if (a->type != b->type || a->offset != b->offset || strcmp(a->name, b->name) != 0) return CONVERSION_NONE;
    }
    return CONVERSION_SAFE;
}

static bool is_same_aggregate_class(const Type *a, const Type *b) {
    return a->member_count == b->member_count && a->identity == b->identity &&
           (a->tag == b->tag || (a->tag && b->tag && !strcmp(a->tag, b->tag)));
}

static ConversionRank classify_member_conversion(const Type *from, const Type *to) {
    bool drops_names = !to->tag && from->member_count == to->member_count;
    if (!is_same_aggregate_class(from, to) && !drops_names) return CONVERSION_NONE;
    ConversionRank worst = CONVERSION_PROMOTE;
    for (int i = 0; i < from->member_count; i++)
        worst = get_worse_rank(worst, classify_conversion(from->members[i].type, to->members[i].type));
    return worst;
}

static ConversionRank classify_same_kind_conversion(const Type *from, const Type *to) {
    switch (from->kind) {
    case TYPE_DATETIME:
    case TYPE_TIMEDELTA: return classify_time_conversion(from, to);
    case TYPE_OPTIONAL: return classify_conversion(from->element, to->element);
    case TYPE_ARRAY: return classify_array_conversion(from, to);
    case TYPE_CHARS: {
        bool is_widened = from->element == to->element && from->size <= to->size && !from->tag && !to->tag;
        return is_widened ? CONVERSION_SAFE : CONVERSION_NONE;
    }
    case TYPE_RECORD: return classify_record_conversion(from, to);
    case TYPE_TUPLE:
    case TYPE_DATACLASS:
    case TYPE_STRUCT: return classify_member_conversion(from, to);
    case TYPE_POINTER:
        return to == type_voidptr ? CONVERSION_SAFE : from == type_voidptr ? CONVERSION_UNSAFE : CONVERSION_NONE;
    default: return CONVERSION_NONE;
    }
}

static bool is_extended_integer(const Type *type) {
    return type_is_exact_integer(type) || type_is_large_integer(type) || type_is_modular_integer(type);
}

static ConversionRank classify_extended_conversion(const Type *from, const Type *to) {
    bool fits_exact = type_is_integral(from) || type_is_exact_integer(from);
    if (type_is_modular_integer(to)) return fits_exact || is_extended_integer(from) ? CONVERSION_SAFE : CONVERSION_NONE;
    if (is_extended_integer(to)) return fits_exact && type_is_exact_integer(to) ? CONVERSION_SAFE : CONVERSION_NONE;
    if (fits_exact) return get_worse_rank(CONVERSION_PROMOTE, classify_conversion(get_nominal_type(from), to));
    if (type_is_modular_integer(from)) return to->kind == TYPE_INTEGER ? CONVERSION_UNSAFE : CONVERSION_NONE;
    if (to->kind != TYPE_FLOAT && to->kind != TYPE_COMPLEX) return CONVERSION_NONE;
    return get_worse_rank(CONVERSION_SAFE, classify_conversion(type_float64, to));
}

ConversionRank classify_conversion(const Type *from, const Type *to) {
    if (from == to) return CONVERSION_EXACT;
    if (from == type_undefined) return CONVERSION_PROMOTE;
    if (type_is_number(from) && type_is_number(to)) return classify_number_conversion(from, to);
    if (type_is_rounded_float(to) && from->kind != TYPE_OPTIONAL)
        return type_is_python_integer(from) ? classify_conversion(get_nominal_type(from), get_nominal_type(to))
                                            : CONVERSION_NONE;
    if (type_is_rounded_float(from) && to->kind != TYPE_OPTIONAL)
        return classify_conversion(get_nominal_type(from), to);
    if ((is_extended_integer(from) && to->kind != TYPE_OPTIONAL) || (is_extended_integer(to) && type_is_integral(from)))
        return classify_extended_conversion(from, to);
    if (from->kind == to->kind) return classify_same_kind_conversion(from, to);
    if (to->kind == TYPE_OPTIONAL)
        return from == type_none ? CONVERSION_PROMOTE
                                 : get_worse_rank(CONVERSION_PROMOTE, classify_conversion(from, to->element));
    if (from->kind == TYPE_OPTIONAL) return get_worse_rank(CONVERSION_UNSAFE, classify_conversion(from->element, to));
    if (from->is_int_enum) return get_worse_rank(CONVERSION_SAFE, classify_conversion(from->element, to));
    if (from->kind == TYPE_ARRAY && from->ndim == 0)
        return get_worse_rank(CONVERSION_UNSAFE, classify_conversion(from->element, to));
    bool is_pointer_integer_cast =
        (from->kind == TYPE_INTEGER && to == type_voidptr) || (from->kind == TYPE_POINTER && to->kind == TYPE_INTEGER);
    return is_pointer_integer_cast ? CONVERSION_UNSAFE : CONVERSION_NONE;
}

const Type *type_promote(const Type *a, const Type *b) {
    const Type *const candidates[] = {
        a, b, type_int16, type_int32, type_int64, type_float32, type_float64, type_complex64, type_complex128};
    for (int i = 0; i < COUNT_OF(candidates); i++)
        if (get_worse_rank(classify_conversion(a, candidates[i]), classify_conversion(b, candidates[i])) <=
            CONVERSION_SAFE)
            return candidates[i];
    return NULL;
}

/* Two integers never unify to a float: where NumPy would promote to one, the result is an exact integer. */
static const Type *unify_numbers(Arena *arena, const Type *a, const Type *b) {
    const Type *x = get_nominal_type(a), *y = get_nominal_type(b);
    if (is_extended_integer(x) || is_extended_integer(y)) {
        const Type *const candidates[] = {get_modular_integer_type(arena), type_float64, type_complex128};
        for (int i = 0; i < COUNT_OF(candidates); i++)
            if (get_worse_rank(classify_conversion(a, candidates[i]), classify_conversion(b, candidates[i])) <=
                CONVERSION_SAFE)
                return candidates[i];
        return NULL;
    }
    const Type *type = type_promote(x, y);
    if (!type_is_integral(x) || !type_is_integral(y) || (type_is_integral(type) && x == a && y == b)) return type;
    return get_exact_integer_type(arena, type == type_uint64 ? type_uint64 : type_int64);
}

static const Type *unify_members(Arena *arena, const Type *a, const Type *b) {
    const Type **items = NEW_ARRAY(arena, const Type *, a->member_count);
    for (int i = 0; i < a->member_count; i++) {
        items[i] = type_unify(arena, a->members[i].type, b->members[i].type);
        if (!items[i]) return NULL;
    }
    return replace_member_types(arena, a, items);
}

static const Type *unify_arrays(Arena *arena, const Type *a, const Type *b) {
    if (a->element != b->element || a->ndim != b->ndim) return NULL;
    Type prototype = {.element = a->element,
                      .is_readonly = a->is_readonly || b->is_readonly,
                      .is_unaligned = a->is_unaligned || b->is_unaligned};
    return get_view_type(arena, &prototype, a->ndim, a->layout == b->layout ? a->layout : 'A');
}

static const Type *strip_optional(const Type *type) { return type->kind == TYPE_OPTIONAL ? type->element : type; }

const Type *type_unify(Arena *arena, const Type *a, const Type *b) {
    if (a == b || b == type_undefined) return a;
    if (a == type_undefined) return b;
    if (a == type_none || b == type_none) return get_optional_type(arena, a == type_none ? b : a);
    if (a->kind == TYPE_OPTIONAL || b->kind == TYPE_OPTIONAL) {
        const Type *element = type_unify(arena, strip_optional(a), strip_optional(b));
        return element ? get_optional_type(arena, element) : NULL;
    }
    if (type_is_rounded_float(a) || type_is_rounded_float(b)) {
        const Type *type = type_unify(arena, get_nominal_type(a), get_nominal_type(b));
        return type && type_is_python_integer(a) && type_is_python_integer(b) ? get_rounded_float_type(arena, type)
                                                                              : type;
    }
    if ((type_is_number(a) || is_extended_integer(a)) && (type_is_number(b) || is_extended_integer(b)))
        return unify_numbers(arena, a, b);
    if (a->kind == TYPE_ARRAY && b->kind == TYPE_ARRAY) return unify_arrays(arena, a, b);
    if (a->kind == b->kind && (type_is_tuple_or_dataclass(a) || a->kind == TYPE_STRUCT) &&
        is_same_aggregate_class(a, b))
        return unify_members(arena, a, b);
    if (classify_conversion(a, b) <= CONVERSION_SAFE) return b;
    return classify_conversion(b, a) <= CONVERSION_SAFE ? a : NULL;
}

int choose_overload(const Type *const *arguments, int arity, const Type *const *candidates, int count) {
    static const uint64_t costs[] = {[CONVERSION_PROMOTE] = 1,
                                     [CONVERSION_SAFE] = 1 << 16,
                                     [CONVERSION_UNSAFE] = 1ULL << 32,
                                     [CONVERSION_NONE] = 1ULL << 48};
    uint64_t min_cost = costs[CONVERSION_NONE];
    int best = -1;
    for (int row = 0; row < count; row++) {
        uint64_t cost = 0;
        for (int i = 0; i < arity; i++) cost += costs[classify_conversion(arguments[i], candidates[row * arity + i])];
        if (cost >= min_cost) continue;
        min_cost = cost;
        best = row;
    }
    return best;
}
