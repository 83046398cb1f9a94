/* Finds writes that every iteration of a loop may make to the same address. */
#pragma once

#include "compiler/ir/ir.h"

/* Whether `blocks`, a loop of `function`, or any function that they call, may write to an address that does not depend
 * on `counter` and is not in a local array of the iteration. */
bool has_loop_invariant_write(Arena *arena, const Function *function, Block *const *blocks, int block_count,
                              const Node *counter);
