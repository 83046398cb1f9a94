/* Iteration over the compiler's builtin table, whose rows are selected by a prefix of their names. */
#pragma once

#include "python/support/python_api.h"

#include "compiler/frontend/builtins/table.h"

#define EACH_BUILTIN_ROW(row) \
    for (const Builtin *const *family_ = builtin_families; *family_; family_++) \
        for (const Builtin *row = *family_; row->name; row++)

static inline bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }
