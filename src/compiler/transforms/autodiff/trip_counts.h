/* How often a loop runs: exactly, for the reverse sweep, and as a bound that the host can evaluate, for the tape. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* The iteration in which the innermost loop that `exit` leaves was left, if `exit` follows the test of a counter. NULL
 * otherwise, or if saving the count is cheaper. */
Node *recompute_last_iteration(ReverseSweep *sweep, const Block *exit);

enum { MAX_ITERATION_BOUND = INT32_MAX };

typedef struct IterationBound {
    Node *count;   /* In `d->setup`. At most MAX_ITERATION_BOUND, which also stands for a loop with no known bound. */
    bool is_loose; /* The loop may well end much earlier. */
} IterationBound;

/* A bound on the executions of the header of `loop` for each entry. It may be too low if index arithmetic overflows. */
IterationBound bound_iterations(Differentiator *d, const Loop *loop);
