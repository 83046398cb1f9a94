/* Parsing types and signatures in Numba's syntax: "void(float32[:, ::1], UniTuple(int64, 2))". */
#pragma once

#include "compiler/program/options.h"

/* "float32", "f4", "intp"... NULL if no type has that name. */
const Type *find_type_by_name(const char *name, size_t length);

/* These throw KL_TYPING_ERROR if `text` is invalid. A list of types is a signature with no result type. */
const Type *parse_type(Arena *arena, const char *text);
Signature parse_signature(Arena *arena, const char *text);

/* These validate a type that a user requests, in text or through the type objects, and throw KL_TYPING_ERROR. */
const Type *get_checked_array_type(Arena *arena, const Type *element, int64_t ndim, const char *layout, bool readonly,
                                   bool aligned);
/* element[:, ::1]. `has_unit_step` says, for each axis, whether it was written as ::1. */
const Type *get_sliced_array_type(Arena *arena, const Type *element, int ndim, const bool *has_unit_step);
const Type *get_checked_time_type(Arena *arena, TypeKind kind, const char *unit);
