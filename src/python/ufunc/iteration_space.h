/* The iteration space of a call: NumPy broadcasting, axis ordering and collapsing, and splitting into chunks. */
#pragma once

#include "python/support/python_api.h"

#include "python/ufunc/call.h"
#include "python/ufunc/core_signature.h"

/* At a given index, operand i is at `data[i]` plus the sum of `index[axis] * strides[axis][i]`. A stride of 0
 * broadcasts the operand along that axis. */
typedef struct IterationSpace {
    int ndim, operand_count;
    int64_t shape[KL_MAX_DIMS];
    char *data[MAX_ARGUMENTS];
    int64_t strides[KL_MAX_DIMS][MAX_ARGUMENTS];
} IterationSpace;

/* Sets `ndim` and `shape` by broadcasting the call's arguments, excluding their core dimensions. */
int space_broadcast(IterationSpace *space, const UfuncCall *call);
/* Sets the other members. Call it after the arguments are staged. */
void space_set_operands(IterationSpace *space, const UfuncCall *call);
int64_t space_get_size(const IterationSpace *space);
void space_swap_axes(IterationSpace *space, int axis, int other_axis);
/* Sorts the axes by decreasing magnitude of the strides of `operand`. */
void space_sort_axes(IterationSpace *space, int operand);
/* Applies collapse_axes, but leaves at least one axis. */
void space_collapse_axes(IterationSpace *space);

/* It may modify `chunk`. */
typedef int (*ChunkRunner)(UfuncCall *call, IterationSpace *chunk, void *context);
/* Splits `space` into chunks that are small enough for 32-bit indices, and calls `run` on each. */
int space_run_chunks(UfuncCall *call, IterationSpace *space, ChunkRunner run, void *context);
