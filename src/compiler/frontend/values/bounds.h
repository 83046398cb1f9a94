/* Wrapping negative indices and checking bounds, for any sequence. */
#pragma once

#include "compiler/frontend/values/value.h"

bool is_bounds_checking_enabled(Builder *b);
/* As add_bounds_check, but returns the index to compute the address from, so that the check can be deferred. The first
 * of `values` must be the index before it was wrapped. */
Node *add_deferrable_bounds_check(Builder *b, Node *index, Node *extent, const char *text, int count,
                                  Node *const *values);
/* Raises IndexError unless 0 <= index < extent, if bounds checking is enabled. `values` fill in `text`. */
void add_bounds_check(Builder *b, Node *index, Node *extent, const char *text, int count, Node *const *values);
/* Returns `index` as an i64, with `extent` added if it is negative. An unsigned index never wraps, however large. */
Node *wrap_index(Builder *b, Value index, Node *extent);
Node *wrap_and_check_index(Builder *b, Value index, Node *extent);
/* The placeholder that prints `index` in the text of a RaiseSite. */
const char *get_index_placeholder(Value index);
