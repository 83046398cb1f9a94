/* Array values: a data pointer, then an extent for each axis, then a stride in bytes for each axis. */
#pragma once

#include "compiler/frontend/values/value.h"

/* If `strides` is NULL, they are computed from `shape` and the layout of `type`. */
Value array_new(Builder *b, const Type *type, Node *data, Node *const *shape, Node *const *strides);

static inline Node *get_array_data(Value array) { return array.components[0]; }
static inline Node **get_array_shape(Value array) { return array.components + 1; }
/* A constant if the layout determines it. */
Node *get_array_stride(Builder *b, Value array, int axis);
Node *get_array_size(Builder *b, Value array);
/* Throws if `array`, which may also be a record, is read-only. */
void require_writable(Builder *b, Value array);
/* Throws unless `axis` is a constant from -ndim to ndim - 1. Returns it as an index from 0. */
int require_axis(Builder *b, Value axis, int ndim);

/* ---- Unchecked access. Each index is an i64 that is known to be in bounds. ---- */

Node *get_element_address(Builder *b, Value array, Node *const *indices);
/* array[index]: an element, or a view with one dimension fewer. */
Value get_array_row(Builder *b, Value array, Node *index);
/* These two treat a scalar as an array filled with it. */
static inline const Type *get_element_type(const Type *type) { return type->kind == TYPE_ARRAY ? type->element : type; }
Value load_element(Builder *b, Value value, Node *const *indices);
