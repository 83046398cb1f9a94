/* The tape: a stack for each thread, of the old values of variables that are saved in loops (see primal_values.h).
 *
 * If the loops' bounds are small constants, it is a local array. Otherwise it is in the workspace, where the slots of a
 * block's threads are interleaved, and the host sizes it from the launch's values. A push past its end raises. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

typedef struct Tape {
    ScalarType slot_type;
    Node *address, *stride, *capacity; /* Of this thread's slots. */
    Node *position;                    /* A variable: the number of slots in use. */
} Tape;

int count_taped_values(const Differentiator *d);
/* For the `taped_values` of the blocks, of which there must be some. */
Tape create_tape(Differentiator *d);
/* Adds to the forward sweep the writes of the saved values' variables, and the pushes. */
void save_primal_values(Differentiator *d, const Tape *tape);
/* Restores the variables of the `taped_values` of `block`. */
void pop_taped_values(ReverseSweep *sweep, const Tape *tape, const Block *block);
