/* Formats identifiers, strings and numbers as C text. */
#pragma once

#include "base/map.h"
#include "compiler/program/types.h"

static inline bool is_word_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/* The identifiers in use in one scope. Start with `NameScope scope = {arena, outer}`. */
typedef struct NameScope {
    Arena *arena;
    const struct NameScope *outer;
    Map taken;
    Map last_suffixes; /* From a stem to the last suffix that it was given. */
} NameScope;

/* Throws KL_INVALID_ARGUMENT unless `name` is a C identifier. */
void check_c_identifier(Arena *arena, const char *name);
/* Reduces any `text` to ASCII letters, digits and underscores. */
const char *sanitise_identifier(Arena *arena, const char *text);
/* A unique identifier based on `text`. It ends in a number, so it is not a keyword, nor a name of the prelude or of the
 * C compiler. */
const char *name_scope_create_name(NameScope *scope, const char *text);
void name_scope_reserve(NameScope *scope, const char *name);

/* A string literal, with its quotes. */
const char *format_c_string(Arena *arena, const void *bytes, size_t size);
/* A string literal for #line. ptxas cannot parse a double quote in a path, even an escaped one, so it becomes an
 * apostrophe. */
const char *format_c_path(Arena *arena, const char *path);
/* A constant whose C type is exactly `type`. It may begin with a minus sign or a cast. */
const char *format_c_constant(Arena *arena, ScalarType type, uint64_t bits);
