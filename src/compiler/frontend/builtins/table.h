/* Looking up builtins by name. Any thread may use this. */
#pragma once

#include "compiler/frontend/builtins/builtin.h"

/* Ends with NULL. Each family is an array that ends with an empty row. */
extern const Builtin *const builtin_families[];

/* The rows that have one name, in the order in which they are tried. */
typedef struct BuiltinRows {
    const Builtin *row;
    const struct BuiltinRows *next;
} BuiltinRows;

/* Returns NULL if no row has that name. */
const BuiltinRows *builtin_find(const char *name);
/* Whether `name` is the name of a row, or a namespace of rows such as "cuda.atomic". */
bool builtin_exists(const char *name);
