/* Detects warp-synchronous code: threads that exchange values through memory with no barrier, relying on the lanes of a
 * warp to run in lockstep. That is a data race, but it works in practice as long as the same threads share a warp. */
#pragma once

#include "compiler/ir/ir.h"

/* Whether two threads may access one element with no barrier between, where one of them stores to it. For global
 * memory, it counts only a load that follows a store, since updating the other colour of a grid in place is common. */
bool may_rely_on_lockstep(Arena *arena, const Function *function);
