/* Splits a kernel into barrier regions, so that one core can interleave a block's threads without a stack for each.
 *
 * A region begins after each convergent operation, and wherever paths from two regions join. So every basic block is in
 * exactly one region, and no code is duplicated. Each region becomes a function, which the runtime calls in a loop over
 * the threads that have reached it; on exit, a thread stores the index of its next region. A value that is live across
 * regions is rematerialised if that is cheap, and otherwise spilled to the frame. */
#pragma once

#include "compiler/program/pass_context.h"

void split_barrier_regions(PassContext *p);
