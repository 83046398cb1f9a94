/* Reduces rows of equal length, in stages.
 *
 * A stage splits each row into chunks, and a kernel reduces each chunk to one value. Stages repeat until a row has one
 * chunk. The chunks depend only on the shape and strides, and no atomics are used, so results are bitwise
 * reproducible. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/layout.h"
#include "python/ufunc/call.h"
#include "python/ufunc/iteration_space.h"

enum { INPUT, OUTPUT }; /* The operand indices of a reduction. */

typedef struct RowReduction {
    PyArray_Descr *dtype;    /* Of the accumulator. */
    PyObject *initial;       /* NULL if there is none. */
    int64_t length, stride;  /* Of each row. */
    ArrayView input, output; /* reduce_rows reads only `dtype` and `memory`: the addresses come from `rows`. */
    int64_t divisor;         /* Of a mean. It is 0 if `output` is a partial result. */
} RowReduction;

/* A ChunkRunner for an iteration space with one index for each row. `context` is the RowReduction. */
int reduce_rows(UfuncCall *call, IterationSpace *rows, void *context);
