/* Loops of the form `for (counter = start; counter < stop; counter += step)`, with one entry edge and no other exit.
 * `stop` and `step` are invariant. */
#pragma once

#include "compiler/analysis/loops.h"
#include "compiler/ir/builder.h"

typedef struct CountedLoop {
    Loop *const *loops;
    const Loop *loop;
    Block *header, *exit;
    int entry_index;      /* Among the header's predecessors. */
    LIST(Block *) blocks; /* In reverse postorder, with those of inner loops. */
    Node *counter, *start, *stop, *step;
    bool is_innermost, has_unit_step;
} CountedLoop;

typedef LIST(CountedLoop) CountedLoops;

/* In the order of their headers. */
CountedLoops find_counted_loops(Arena *arena, const Function *function, Loop *const *loops);

/* False for a node that was added after `loop->loops` was computed. */
bool is_defined_in_loop(const CountedLoop *loop, const Node *node);
/* Whether `node` is defined before the loop, or is arithmetic on such values. */
bool is_loop_invariant(const CountedLoop *loop, const Node *node);
/* Whether `node` is a short expression of the counter and of values from before the loop, for build_for_iteration. */
bool is_function_of_counter(const CountedLoop *loop, const Node *node);
/* Whether the loop can raise, or call something that can, other than by a default bounds check. */
bool may_end_early(const CountedLoop *loop);
/* Whether each iteration that passes the header's test runs `block`. */
bool runs_in_every_iteration(const CountedLoop *loop, const Block *block);

/* The block that only enters the loop. Adds one if necessary, and then the function is no longer clean. */
Block *get_preheader(Arena *arena, Function *function, const CountedLoop *loop);
/* Recomputes `node` at `b`, with `counter_value` for the counter. Whatever else it needs in the loop must be
 * arithmetic. */
Node *build_for_iteration(Builder *b, const CountedLoop *loop, Node *node, Node *counter_value);
