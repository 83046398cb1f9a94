/* Replaces short conditional code by selects, so that the code around it becomes one block. */
#pragma once

#include "compiler/program/pass_context.h"

/* An arm may have a little arithmetic, and may end with a store if the other arm stores to the same element. Leaves
 * `function` simplified. */
void convert_branches_to_selects(PassContext *p, Function *function);
/* The same for the branch that ends `block`, before which `b` inserts. Returns whether it was converted. */
bool convert_branch_to_select(Builder *b, Block *block);
