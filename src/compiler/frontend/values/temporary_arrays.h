/* The storage and the loops of array operations, with the hints that program/temporaries.h describes. */
#pragma once

#include "compiler/frontend/values/broadcasting.h"
#include "compiler/program/temporaries.h"

/* A GPU allows 512 KiB of local memory for a thread, and about half that of shared memory for a block. */
enum { MAX_ARRAY_BYTES = 512 << 10 };

/* Like build_loops, but each loop is unrolled if its extent becomes a small constant. */
LoopNest build_array_loops(Builder *b, ArrayShape shape);
/* Whether `size` is a constant of at most `limit`, now or in a specialisation. */
Node *is_small_constant(Builder *b, Node *size, int limit);

/* An uninitialised C-contiguous array. */
Value make_temporary_array(Builder *b, const Type *element, ArrayShape shape);
/* Likewise, where `shape` is known to have at most `max_size` elements. */
Value make_bounded_array(Builder *b, const Type *element, ArrayShape shape, int64_t max_size);

/* A variable that a loop updates. */
typedef struct Accumulator {
    const Type *type;
    Node *address;
} Accumulator;

Accumulator make_accumulator(Builder *b, Value initial);
Value load_accumulator(Builder *b, Accumulator accumulator);
/* Converts `value` to the type of `accumulator`. */
void store_accumulator(Builder *b, Accumulator accumulator, Value value);
