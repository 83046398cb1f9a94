/* What each loop contains, and how it ends. */
#pragma once

#include "compiler/analysis/loops.h"

typedef struct LoopProperties {
    bool has_inner_loop, has_call, has_spin_operation;
    bool computes_addresses; /* It computes an address in each iteration. */
    bool is_counted;         /* An exit condition compares an induction variable. */
    bool has_32_bit_counter;
    bool exits_on_spin_result;
} LoopProperties;

/* For each loop, by the id of its header. */
LoopProperties *analyse_loops(Arena *arena, const Function *function, Loop *const *loops);
/* Whether `node` is an atomic, a fence, a volatile load or a sleep, or a call that may run one. A spin-wait has such a
 * node. */
bool is_spin_operation(const Node *node);

/* Whether the loop may be waiting for another thread. */
static inline bool may_spin_wait(LoopProperties loop) {
    return loop.exits_on_spin_result || (loop.has_spin_operation && !loop.is_counted);
}
