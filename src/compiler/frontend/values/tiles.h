/* Tile values, and elementwise operations on them. program/tile_operations.h describes their IR. */
#pragma once

#include "compiler/frontend/values/array_expressions.h"
#include "compiler/program/tile_operations.h"

/* Throws unless a tile can have that element type and shape. */
const Type *get_checked_tile_type(Builder *b, const Type *element, int ndim, const int64_t *shape);
/* Records that every thread of the block must reach this point, which also makes each caller inline the function. */
void mark_tile_use(Builder *b);
Value make_tile(Builder *b, const Type *type, Node *element);
/* Axis `i` of the result is axis `source_axes[i]` of `tile`, broadcast to `shape[i]`. */
Value make_tile_view(Builder *b, Value tile, int ndim, const int64_t *shape, const int *source_axes);
/* Converts each element as a store does. */
Value convert_tile(Builder *b, Value tile, const Type *element);

/* Whether `type` is a tile, or has one among its members at any depth. */
bool contains_tile(const Type *type);
bool has_tile(int count, const Value *values);
/* Broadcasts the tiles among `values`, and returns a scalar expression for an element of each value. `*out_shape` is a
 * tile type with the common shape. */
const ArrayExpression **get_tile_elements(Builder *b, int count, const Value *values, const Type **out_shape);
/* The tile with the shape of the tile type `shape`, whose elements are `expression` of such scalar expressions. */
Value map_tile_elements(Builder *b, const Type *shape, const ArrayExpression *expression);
