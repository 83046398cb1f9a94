/* Loop unrolling, by repeatedly peeling the first iteration. Each function accepts a clean function, before or after
 * narrow_integers, and leaves it simplified and clean. A loop that contains a LOCAL node stays, unless stated. */
#pragma once

#include "compiler/analysis/counted_loop.h"
#include "compiler/ir/interval.h"
#include "compiler/program/pass_context.h"

/* Fully unrolls each loop that has an exit test that can be evaluated from constants in every iteration. Any recurrence
 * serves, and the loop may have other exits. Inner loops come first, and a loop whose test becomes constant is unrolled
 * too. The function grows by at most about `max_added_nodes`. Returns whether it unrolled any loop. */
bool unroll_constant_loops(PassContext *p, Function *function, int max_added_nodes);
/* The same, for the loops that have at most `max_trip_count` iterations. */
bool unroll_short_loops(PassContext *p, Function *function, int max_added_nodes, int max_trip_count);

/* The number of iterations of a `loop` whose start, stop and step are constants; -1 if they are not, if the step is not
 * positive, or if the counter would pass the limit of its type. */
Int128 count_loop_iterations(const CountedLoop *loop);
/* Fully unrolls all of `loops` in one pass over the function, even those with a LOCAL node. Each must be innermost,
 * and have a constant trip count and one back edge. */
void unroll_innermost_loops(PassContext *p, Function *function, CountedLoops loops);

/* Replaces an innermost `loop`, whose start, stop and step are constants, by a main loop and the remaining iterations
 * in straight-line code. The main loop's counter runs 0, 1, 2..., and its body is `factor` copies with no test between
 * them, in which the old counter is `start + (counter * factor + copy) * step`. A loop whose step is not positive, or
 * whose counter wraps, is left unchanged. */
void unroll_counted_loop(PassContext *p, Function *function, const CountedLoop *loop, int factor);
/* For an innermost `loop` with a step of 1, any bounds and no LOCAL node. A first loop runs until the counter is a
 * multiple of `factor`, which is a power of two. The main loop then has `factor` copies, and a last loop runs the rest.
 */
void unroll_aligned_loop(PassContext *p, Function *function, const CountedLoop *loop, int factor);
