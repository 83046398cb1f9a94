/* Builds operations on masks and vectors. Every Node here belongs to the new function. */
#pragma once

#include "compiler/targets/cpu/vectoriser_state.h"

/* ---- Masks ---- */

Node *build_full_mask(Vectoriser *v);
/* The lanes of the group that correspond to threads of the block. */
Node *build_entry_mask(Vectoriser *v);
Node *build_is_mask_empty(Vectoriser *v, Node *mask);
/* Whether the mask `condition` includes every active lane. */
Node *build_all_active(Vectoriser *v, Node *condition);
Node *build_first_lane_index(Vectoriser *v, Node *mask);
/* Gives a mask. `op` is OP_EQ, OP_NE, OP_LT or OP_LE. */
Node *build_vector_compare(Vectoriser *v, Op op, Node *x, Node *y);

/* ---- Masks or vectors, according to whether the element type is bool ---- */

Node *build_zero_vector(Builder *b, ScalarType type);
/* Lane n is `first` + n * `stride`. */
Node *build_strided_vector(Vectoriser *v, Node *first, int64_t stride);
Node *build_vector_select(Vectoriser *v, Node *mask, Node *if_set, Node *if_clear);
Node *build_extract_lane(Vectoriser *v, Node *vector, Node *lane);

/* ---- Vectors ---- */

/* Sets NODE_VECTOR, and returns `node`. */
Node *mark_as_vector(Node *node);
Node *build_vector_operation(Vectoriser *v, const char *c_template, ScalarType type, int count, Node *const *args);
Node *build_vector_binary(Vectoriser *v, const char *c_template, Node *x, Node *y);
Node *build_splat(Builder *b, Node *x);
Node *build_constant_splat(Vectoriser *v, ScalarType type, int64_t bits);
Node *build_vector_bitcast(Vectoriser *v, ScalarType type, Node *x);
/* A bitcast to the unsigned integer type of the same size. */
Node *build_unsigned_vector(Vectoriser *v, Node *x);
/* C's conversion: from a float to an integer, it is undefined for a value out of range. */
Node *build_vector_convert(Vectoriser *v, ScalarType type, Node *x);

/* ---- Memory ---- */

/* Loads consecutive elements into the lanes of `mask`. */
Node *build_vector_load(Vectoriser *v, ScalarType type, Node *address, Node *mask);
/* A bool is a byte in memory. */
static inline ScalarType get_storage_type(ScalarType type) { return type == SCALAR_BOOL ? SCALAR_U8 : type; }
/* Converts `x`, a vector of get_storage_type(type), to a mask or a vector of `type`. */
Node *convert_from_storage(Vectoriser *v, ScalarType type, Node *x);
