/* Strings of every type: constant ones, and NumPy's strings of fixed width, which are padded with zeros. */
#pragma once

#include "compiler/frontend/values/value.h"

static inline bool type_is_string(const Type *type) { return type == type_string || type->kind == TYPE_CHARS; }
static inline bool type_is_bytes(const Type *type) { return type->kind == TYPE_CHARS && type->element == type_uint8; }

/* An i64. */
Node *get_string_length(Builder *b, Value string);
/* string[index], where `index` is an i64 that is in bounds: an integer for bytes, and otherwise a string. */
Value get_string_item(Builder *b, Value string, Node *index);
/* The code point or byte at `index`, as a u32. `index` is an i64 that is less than the width of `string`. */
Node *load_character(Builder *b, Value string, Node *index);
/* The number of characters that `string` has room for. */
int get_string_width(Builder *b, Value string);
