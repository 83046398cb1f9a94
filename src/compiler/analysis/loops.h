/* Natural loops: a header, and the blocks that reach one of its back edges without passing through it. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct Loop {
    Block *header;
    struct Loop *parent;
    int depth; /* 1 for an outermost loop. */
} Loop;

/* The innermost loop of each block, by block id; NULL for a block in no loop. */
Loop **find_loops(Arena *arena, const Function *function);
/* The first block that has a retreating edge from a block that it does not dominate, or NULL. */
Block *find_irreducible_loop(const Function *function);
/* False if `block` is NULL, as for a constant or a parameter. */
bool loop_contains(Loop *const *loops, const Loop *loop, const Block *block);
/* The condition of the branch by which `block` exits its innermost loop, or NULL. */
Node *get_exit_condition(Loop *const *loops, const Block *block);
bool compares_induction_variable(const Loop *loop, const Node *condition);
