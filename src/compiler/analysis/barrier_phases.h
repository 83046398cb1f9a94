/* Divides a kernel into phases: the code before its first barrier, between each two, and after the last. */
#pragma once

#include "compiler/program/pass_context.h"

typedef struct BarrierPhase {
    LIST(Block *) blocks; /* The first is its only entry. */
    Node *barrier;        /* The only way to the next phase, followed by a jump. NULL in the last phase. */
    bool may_return;
} BarrierPhase;

typedef LIST(BarrierPhase) BarrierPhases;

/* Empty unless every thread passes the same barriers once each and in order, until it returns. Splits the blocks of
 * `function` at the barriers, and leaves it clean. */
BarrierPhases split_into_phases(PassContext *p, Function *function);
