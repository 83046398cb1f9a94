/* Numba evaluates a signature string as Python. This parses the subset of Python that such strings use:
 *
 *     signature = list | type "(" list ")"
 *     type      = (name | constructor "(" arguments ")") {"[" slices "]"}
 *     list      = comma-separated types, optionally in parentheses or square brackets */
#include "compiler/program/signature.h"

#include <string.h>

enum { MAX_NESTING = 32 };

typedef struct SignatureParser {
    Arena *arena;
    const char *text, *cursor;
    int depth;
} SignatureParser;

typedef LIST(const Type *) TypeList;

static bool is_word(const char *word, const char *name, size_t length) {
    return strlen(word) == length && !memcmp(word, name, length);
}

const Type *find_type_by_name(const char *name, size_t length) {
    static const struct {
        const Type *const *type;
        const char *names[6];
    } table[] = {
        {&type_none, {"void", "none"}},
        {&type_bool, {"boolean", "bool", "bool_", "b1"}},
        {&type_int8, {"int8", "i1", "char"}},
        {&type_int16, {"int16", "i2", "short"}},
        {&type_int32, {"int32", "i4", "intc"}},
        {&type_int64, {"int64", "i8", "intp", "int_", "long_", "longlong"}},
        {&type_int64, {"ssize_t"}},
        {&type_uint8, {"uint8", "u1", "byte", "uchar"}},
        {&type_uint16, {"uint16", "u2", "ushort"}},
        {&type_uint32, {"uint32", "u4", "uintc"}},
        {&type_uint64, {"uint64", "u8", "uintp", "uint", "ulong", "ulonglong"}},
        {&type_uint64, {"size_t"}},
        {&type_fp8_e4m3, {"fp8_e4m3"}},
        {&type_fp8_e5m2, {"fp8_e5m2"}},
        {&type_float16, {"float16", "f2"}},
        {&type_bfloat16, {"bfloat16"}},
        {&type_float32, {"float32", "f4", "float_"}},
        {&type_float64, {"float64", "f8", "double"}},
        {&type_complex64, {"complex64", "c8"}},
        {&type_complex128, {"complex128", "c16"}},
        {&type_voidptr, {"voidptr"}},
        {&type_string, {"unicode_type", "string"}},
    };
    for (int row = 0; row < COUNT_OF(table); row++)
        for (int i = 0; i < COUNT_OF(table[row].names) && table[row].names[i]; i++)
            if (is_word(table[row].names[i], name, length)) return *table[row].type;
    return NULL;
}

/* ---- Validation ---- */

#define THROW_TYPING_ERROR(arena, ...) arena_throw(arena, status_new(KL_TYPING_ERROR, __VA_ARGS__))

const Type *get_checked_array_type(Arena *arena, const Type *element, int64_t ndim, const char *layout, bool readonly,
                                   bool aligned) {
    if (!element->size || element->kind == TYPE_ARRAY)
        THROW_TYPING_ERROR(arena, "an array cannot hold %s", element->name);
    if (ndim < 0 || ndim > MAX_DIMENSIONS)
        THROW_TYPING_ERROR(arena, "an array has from 0 to %d dimensions", MAX_DIMENSIONS);
    if (strlen(layout) != 1 || !strchr("CFA", *layout))
        THROW_TYPING_ERROR(arena, "an array's layout is 'C', 'F' or 'A', not '%s'", layout);
    Type prototype = {.element = element, .is_readonly = readonly, .is_unaligned = !aligned && element->alignment > 1};
    return get_view_type(arena, &prototype, (int)ndim, *layout);
}

const Type *get_sliced_array_type(Arena *arena, const Type *element, int ndim, const bool *has_unit_step) {
    const char *layout = !ndim || has_unit_step[ndim - 1] ? "C" : has_unit_step[0] ? "F" : "A";
    return get_checked_array_type(arena, element, ndim, layout, false, true);
}

const Type *get_checked_time_type(Arena *arena, TypeKind kind, const char *unit) {
    static const char *const units[] = {"", "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"};
    for (int i = 0; i < COUNT_OF(units); i++)
        if (!strcmp(unit, units[i])) return get_time_type(arena, kind, unit);
    THROW_TYPING_ERROR(arena, "'%s' is not a unit of time that kernels support", unit);
}

/* ---- Tokens ---- */

static _Noreturn void throw_expected(SignatureParser *p, const char *expected) {
    if (!*p->cursor)
        THROW_TYPING_ERROR(p->arena, "invalid signature '%.200s': expected %s at its end", p->text, expected);
    THROW_TYPING_ERROR(p->arena, "invalid signature '%.200s': expected %s at '%.20s'", p->text, expected, p->cursor);
}

static char peek_char(SignatureParser *p) {
    p->cursor += strspn(p->cursor, " \t\r\n");
    return *p->cursor;
}

static bool accept_char(SignatureParser *p, char character) {
    if (peek_char(p) != character) return false;
    p->cursor++;
    return true;
}

static void expect_char(SignatureParser *p, char character) {
    if (!accept_char(p, character)) throw_expected(p, (char[]){'\'', character, '\'', 0});
}

static size_t get_word_length(SignatureParser *p) {
    peek_char(p);
    return strspn(p->cursor, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

static bool accept_word(SignatureParser *p, const char *word) {
    size_t length = get_word_length(p);
    if (!is_word(word, p->cursor, length)) return false;
    p->cursor += length;
    return true;
}

/* An argument may be passed by keyword, but only in its positional order. */
static bool accept_keyword(SignatureParser *p, const char *keyword) {
    if (!accept_word(p, keyword)) return false;
    expect_char(p, '=');
    return true;
}

static int parse_count(SignatureParser *p) {
    size_t length = get_word_length(p);
    if (!length || length > 9 || strspn(p->cursor, "0123456789") < length) throw_expected(p, "a count");
    int count = 0;
    while (length--) count = 10 * count + (*p->cursor++ - '0');
    return count;
}

static const char *parse_string(SignatureParser *p) {
    char quote = peek_char(p);
    const char *start = p->cursor + 1, *end = quote == '\'' || quote == '"' ? strchr(start, quote) : NULL;
    if (!end) throw_expected(p, "a string");
    p->cursor = end + 1;
    return arena_copy(p->arena, start, (size_t)(end - start));
}

static bool parse_bool(SignatureParser *p) {
    if (accept_word(p, "True")) return true;
    if (!accept_word(p, "False")) throw_expected(p, "True or False");
    return false;
}

/* ---- Types ---- */

static const Type *parse_type_expression(SignatureParser *p);

/* Parses up to `terminator`, and does not consume it. */
static TypeList parse_items(SignatureParser *p, char terminator) {
    TypeList types = {0};
    while (peek_char(p) != terminator) {
        const Type *type = parse_type_expression(p);
        PUSH(p->arena, types, type);
        if (!accept_char(p, ',')) break;
    }
    return types;
}

static TypeList parse_list(SignatureParser *p) {
    char terminator = accept_char(p, '[') ? ']' : ')';
    if (terminator == ')') expect_char(p, '(');
    TypeList types = parse_items(p, terminator);
    expect_char(p, terminator);
    return types;
}

static const Type *parse_element(SignatureParser *p) {
    accept_keyword(p, "dtype");
    return parse_type_expression(p);
}

static const Type *parse_array(SignatureParser *p) {
    const Type *element = parse_element(p);
    expect_char(p, ',');
    accept_keyword(p, "ndim");
    int ndim = parse_count(p);
    expect_char(p, ',');
    accept_keyword(p, "layout");
    const char *layout = parse_string(p);
    bool readonly = false, aligned = true;
    while (accept_char(p, ',') && peek_char(p) != ')') {
        bool *flag = accept_keyword(p, "aligned") ? &aligned : &readonly;
        if (flag == &readonly) accept_keyword(p, "readonly");
        *flag = parse_bool(p);
    }
    return get_checked_array_type(p->arena, element, ndim, layout, readonly, aligned);
}

static const Type *parse_homogeneous_tuple(SignatureParser *p) {
    const Type *item = parse_element(p);
    expect_char(p, ',');
    accept_keyword(p, "count");
    return get_homogeneous_tuple_type(p->arena, item, parse_count(p));
}

static const Type *parse_tuple(SignatureParser *p) {
    TypeList items = parse_list(p);
    return get_tuple_type(p->arena, items.count, items.items);
}

static const Type *parse_pointer(SignatureParser *p) { return get_pointer_type(p->arena, parse_element(p)); }
static const Type *parse_optional(SignatureParser *p) { return get_optional_type(p->arena, parse_type_expression(p)); }
static const Type *parse_datetime(SignatureParser *p) {
    return get_checked_time_type(p->arena, TYPE_DATETIME, parse_string(p));
}
static const Type *parse_timedelta(SignatureParser *p) {
    return get_checked_time_type(p->arena, TYPE_TIMEDELTA, parse_string(p));
}

static const Type *parse_named_type(SignatureParser *p) {
    static const struct {
        const char *name;
        const Type *(*parse_arguments)(SignatureParser *p);
    } constructors[] = {
        {"Array", parse_array},         {"UniTuple", parse_homogeneous_tuple}, {"Tuple", parse_tuple},
        {"CPointer", parse_pointer},    {"optional", parse_optional},          {"Optional", parse_optional},
        {"NPDatetime", parse_datetime}, {"NPTimedelta", parse_timedelta},
    };
    for (int i = 0; i < COUNT_OF(constructors); i++) {
        if (!accept_word(p, constructors[i].name)) continue;
        expect_char(p, '(');
        const Type *type = constructors[i].parse_arguments(p);
        accept_char(p, ',');
        expect_char(p, ')');
        return type;
    }
    size_t length = get_word_length(p);
    const Type *type = find_type_by_name(p->cursor, length);
    if (!type) throw_expected(p, "the name of a type");
    p->cursor += length;
    return type;
}

static const Type *parse_slices(SignatureParser *p, const Type *element) {
    LIST(bool) unit_steps = {0};
    do {
        expect_char(p, ':');
        bool has_unit_step = accept_char(p, ':') && accept_word(p, "1");
        PUSH(p->arena, unit_steps, has_unit_step);
    } while (accept_char(p, ',') && peek_char(p) != ']');
    expect_char(p, ']');
    return get_sliced_array_type(p->arena, element, unit_steps.count, unit_steps.items);
}

static const Type *parse_type_expression(SignatureParser *p) {
    if (++p->depth > MAX_NESTING)
        THROW_TYPING_ERROR(p->arena, "types in a signature may nest at most %d deep", MAX_NESTING);
    const Type *type = parse_named_type(p);
    if (accept_char(p, '[')) type = parse_slices(p, type);
    p->depth--;
    return type;
}

const Type *parse_type(Arena *arena, const char *text) {
    SignatureParser p = {arena, text, text};
    const Type *type = parse_type_expression(&p);
    if (peek_char(&p)) throw_expected(&p, "nothing more");
    return type;
}

Signature parse_signature(Arena *arena, const char *text) {
    SignatureParser p = {arena, text, text};
    if (!peek_char(&p)) throw_expected(&p, "the name of a type");
    bool is_bracketed = peek_char(&p) == '(' || peek_char(&p) == '[';
    TypeList types = is_bracketed ? parse_list(&p) : parse_items(&p, 0);
    const Type *result = NULL;
    if (!is_bracketed && types.count == 1 && peek_char(&p) == '(') {
        result = types.items[0];
        types = parse_list(&p);
    }
    if (peek_char(&p)) throw_expected(&p, "nothing more");
    return (Signature){result, types.count, types.items};
}
