/* A kernel as a function of one logical thread's coordinates, over a box of them.
 *
 * An axis starts as `cuda.grid()` along x, y or z. If the kernel divides it by a constant, as it does to read
 * `threadIdx` alone or to unflatten an index, the quotient and the remainder become two axes. */
#pragma once

#include "compiler/analysis/affine.h"
#include "compiler/transforms/interleave.h"

enum { AXIS_COUNT = MAX_VARYING_PARAMETERS };

typedef struct ThreadSpace {
    Function *function;       /* Has the entry's parameters and then `axes`, and reads no special register. */
    Node *axes[AXIS_COUNT];   /* Each is an i32. */
    Interval box[AXIS_COUNT]; /* `function` is valid for these coordinates. An unused axis has only 0. */
} ThreadSpace;

static inline int64_t get_axis_extent(const ThreadSpace *space, int axis) {
    return (int64_t)(space->box[axis].high - space->box[axis].low + 1);
}

/* The entry must have no call, and read no special registers but those of the geometry. */
ThreadSpace create_thread_space(PassContext *p, const LaunchGeometry *geometry);
/* Splits each axis that the function divides by a constant, while there are unused axes. */
void split_divided_axes(PassContext *p, ThreadSpace *space);
ThreadSpace copy_thread_space(PassContext *p, const ThreadSpace *space);
Int128 count_logical_threads(const ThreadSpace *space);

/* These three use the ranges that `space->box` implies. */
Interval *get_parameter_ranges(PassContext *p, const ThreadSpace *space);
AffineAnalysis analyse_thread_space(PassContext *p, const ThreadSpace *space);
void simplify_thread_space(PassContext *p, const ThreadSpace *space);

/* Replaces `old` by `replacement` in every node from `first_user` on, which is in the entry block. */
void replace_later_uses(Node *first_user, const Function *function, const Node *old, Node *replacement);
/* In a ThreadSpace, a check's thread indices hold `cuda.grid()`. This converts them to threadIdx and blockIdx. */
void restore_thread_indices(PassContext *p, Function *function, const LaunchGeometry *geometry);
