/* Transitive data dependence. */
#pragma once

#include "compiler/ir/ir.h"

/* Marks, by node id, each node of `blocks` that depends on a marked node. */
void mark_dependents(Block *const *blocks, int block_count, bool *marked);
/* By node id: whether the node depends on the special register. */
bool *find_special_dependents(Arena *arena, const Function *function, int special);
