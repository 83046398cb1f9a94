/* Copying blocks and functions. */
#pragma once

#include "compiler/ir/ir.h"

/* Appends a copy of each of `blocks` to `destination`, and records the copies in `block_map` and `node_map` by the ids
 * of the originals. An operand, predecessor or successor that has no entry there is used unchanged. */
void clone_blocks(Arena *arena, Function *destination, Block *const *blocks, int count, Block **block_map,
                  Node **node_map);
/* A copy of the numbered `function` that shares its parameter nodes. It is not clean. */
Function *clone_function(Arena *arena, const Function *function);
/* A function with the same name, parameter nodes and results, and no blocks. */
Function *clone_function_header(Arena *arena, const Function *function);
