/* Run-time tests for overlap between arrays, and the temporary array that an overlapping operation needs. */
#pragma once

#include "compiler/frontend/values/value.h"

/* Whether the byte ranges that `x` and `y` span intersect. */
Node *arrays_may_overlap(Builder *b, Value x, Value y);
/* Whether writing `output` element by element may change an element of `input`, which has the same shape, before it is
 * read. It is false for identical views, and for interleaved ones such as two columns. */
Node *may_overwrite_input(Builder *b, Value input, Value output);

/* A C-contiguous array on the heap, with the shape and element type of `model`. May raise MemoryError. */
Value allocate_heap_array(Builder *b, Value model);
void free_heap_array(Builder *b, Value array);
