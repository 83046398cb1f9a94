/* A slice is a struct of start, stop and step, each None or an int64. */
#pragma once

#include "compiler/frontend/values/value.h"

typedef struct SliceRange { /* The indices that a slice selects from a sequence. All are i64. */
    Node *start, *step, *length;
} SliceRange;

static inline bool is_slice(const Type *type) { return type_is_struct(type, "slice"); }
SliceRange resolve_slice(Builder *b, Value slice, Node *extent);
/* The length of range(start, stop, step), as an i64. The three operands have one type. */
Node *compute_range_length(Builder *b, Node *start, Node *stop, Node *step);
/* Converts `integer` to an i64. A uint64 above INT64_MAX becomes INT64_MAX. */
Node *saturate_to_int64(Builder *b, Value integer);
