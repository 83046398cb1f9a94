/* User text is always escaped or sanitised here, so that it cannot inject C. */
#include "compiler/codegen/literals.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STEM_LENGTH = 64 };

void check_c_identifier(Arena *arena, const char *name) {
    const char *end = name;
    while (is_word_character(*end)) end++;
    if (*name > '9' && !*end) return;
    arena_throw(arena, status_new(KL_INVALID_ARGUMENT,
                                  "'%s' is not a valid C identifier: use only ASCII letters, digits and underscores, "
                                  "and do not begin with a digit",
                                  name));
}

const char *sanitise_identifier(Arena *arena, const char *text) {
    Text word = {arena};
    for (const char *cursor = text; *cursor && word.length < MAX_STEM_LENGTH; cursor++) {
        if (is_word_character(*cursor) && *cursor != '_')
            text_add_bytes(&word, cursor, 1);
        else if (word.length && word.bytes[word.length - 1] != '_')
            text_add(&word, "_");
    }
    if (word.length && word.bytes[word.length - 1] == '_') word.bytes[--word.length] = 0;
    return text_get_string(&word);
}

/* Whether `word` begins with a digit, or could give a reserved name such as M_PI_2 or kl_log_2. */
static bool needs_prefix(const char *word) {
    bool is_macro_like = strchr(word, '_') && !strpbrk(word, "abcdefghijklmnopqrstuvwxyz");
    return *word <= '9' || is_macro_like || (!strncasecmp(word, "kl", 2) && (word[2] == '_' || !word[2]));
}

static bool is_taken(const NameScope *scope, const char *name) {
    for (; scope; scope = scope->outer)
        if (map_get(&scope->taken, name, strlen(name))) return true;
    return false;
}

const char *name_scope_create_name(NameScope *scope, const char *text) {
    const char *word = sanitise_identifier(scope->arena, text);
    if (needs_prefix(word)) word = arena_format(scope->arena, "v%s", word);
    int *suffix = map_get(&scope->last_suffixes, word, strlen(word));
    if (!suffix) map_put(scope->arena, &scope->last_suffixes, word, strlen(word), suffix = NEW(scope->arena, int));
    const char *name;
    do name = arena_format(scope->arena, "%s_%d", word, ++*suffix);
    while (is_taken(scope, name));
    if (!scope->outer) name_scope_reserve(scope, name); /* In an inner scope, the suffix alone makes names unique. */
    return name;
}

void name_scope_reserve(NameScope *scope, const char *name) {
    map_put(scope->arena, &scope->taken, name, strlen(name), name);
}

const char *format_c_string(Arena *arena, const void *bytes, size_t size) {
    Text text = {arena};
    text_add(&text, "\"");
    for (size_t i = 0; i < size; i++) {
        unsigned char c = ((const unsigned char *)bytes)[i];
        char octal[] = {'\\', '0' + (c >> 6), '0' + (c >> 3 & 7), '0' + (c & 7)};
        if (c == '\n')
            text_add(&text, "\\n");
        else if (c < ' ' || c > '~' || strchr("\"\\?", c))
            text_add_bytes(&text, octal, sizeof octal);
        else
            text_add_bytes(&text, &c, 1);
    }
    text_add(&text, "\"");
    return text_get_string(&text);
}

const char *format_c_path(Arena *arena, const char *path) {
    char *copy = arena_format(arena, "%s", path);
    for (char *quote = copy; (quote = strchr(quote, '"'));) *quote = '\'';
    return format_c_string(arena, copy, strlen(copy));
}

/* Uses the fewest digits that round-trip. */
static const char *format_c_float(Arena *arena, double value, bool is_float32) {
    const char *suffix = is_float32 ? "f" : "";
    if (fabs(value) < 1e7 && value == trunc(value)) return arena_format(arena, "%.0f.0%s", value, suffix);
    const char *digits;
    for (int precision = is_float32 ? 6 : 15;; precision++) {
        digits = arena_format(arena, "%.*g", precision, value);
        double parsed = strtod(digits, NULL);
        if (is_float32 ? (float)parsed == value && strtof(digits, NULL) == value : parsed == value) break;
    }
    /* The process's locale may use any string as the decimal point. */
    const char *point = digits + strspn(digits, "-0123456789"), *rest = point + strcspn(point, "0123456789e");
    return arena_format(arena, "%.*s.%s%s", (int)(point - digits), digits, rest, suffix);
}

const char *format_c_constant(Arena *arena, ScalarType type, uint64_t bits) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } real = {bits};
    switch (type) {
    case SCALAR_BOOL: return bits ? "true" : "false";
    case SCALAR_I32: return (int32_t)bits == INT32_MIN ? "(i32)0x80000000" : arena_format(arena, "%d", (int32_t)bits);
    case SCALAR_U32: return arena_format(arena, "%uu", (uint32_t)bits);
    case SCALAR_U64: return arena_format(arena, "%" PRIu64 "ull", bits);
    case SCALAR_I64:
        return (int64_t)bits == INT64_MIN ? "(i64)0x8000000000000000"
                                          : arena_format(arena, "%" PRId64 "ll", (int64_t)bits);
    case SCALAR_F32:
        if (isnormal(real.f32) || real.f32 == 0) return format_c_float(arena, real.f32, true);
        return arena_format(arena, "kl_bitcast(f32, u32, %#xu)", (uint32_t)bits);
    case SCALAR_F64:
        if (isnormal(real.f64) || real.f64 == 0) return format_c_float(arena, real.f64, false);
        return arena_format(arena, "kl_bitcast(f64, u64, %#" PRIx64 "ull)", bits);
    default: return arena_format(arena, "(%s)%" PRId64, get_scalar_name(type), (int64_t)bits);
    }
}
