/* Loading and storing values, in NumPy's memory layout. */
#pragma once

#include "compiler/frontend/values/value.h"

/* For a record, a fixed-width string or a nested array, returns a reference to the memory at `address`. */
Value load_value(Builder *b, const Type *type, Node *address, bool is_unaligned);
/* Loads an element or a field of `owner` with NumPy's semantics: a string is a copy, and a record or an array is a
 * reference, which is read-only if `owner` is. */
Value load_subobject(Builder *b, const Type *owner, const Type *type, Node *address);
/* Converts `value` to `type`. The contents of a record, a string or an array are copied. */
void store_value(Builder *b, const Type *type, Node *address, bool is_unaligned, Value value);
/* The address of a read-only copy of `bytes`. Equal contents share one copy. */
Node *intern_constant_data(Builder *b, const void *bytes, size_t size);
/* Whether `type` is a record with bytes outside all its fields. Those may belong to the fields of another view. */
bool has_padding(const Type *type);
