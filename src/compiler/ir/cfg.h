/* Querying and editing the control flow graph. */
#pragma once

#include "compiler/ir/ir.h"

static inline int get_predecessor_index(const Block *block, const Block *predecessor) {
    int index = 0;
    while (block->predecessors.items[index] != predecessor) index++;
    return index;
}

/* Needs cfg_order. */
static inline bool is_loop_header(const Block *block) {
    EACH (predecessor, block->predecessors)
        if (predecessor->id >= block->id) return true;
    return false;
}

static inline Node *get_first_non_phi(const Block *block) {
    Node *node = block->first;
    while (node->op == OP_PHI) node = node->next;
    return node;
}

/* The blocks in preorder of the dominator tree. Each follows all its predecessors except those on back edges. */
Block **list_dominator_preorder(Arena *arena, const Function *function);

/* Turns the branch that ends `block` into a jump to its successor `kept_index`. */
void fold_branch(Block *block, int kept_index);
/* Changes only `block->successors`. */
void replace_successor(Block *block, const Block *old_successor, Block *new_successor);
/* Moves the nodes after `node`, and the successors of its block, to a new block. The old block has no terminator. */
Block *split_block_after(Arena *arena, Function *function, Node *node);
/* Inserts an empty block, which has no terminator yet, on the edge from `from` to `to`. */
Block *split_edge(Arena *arena, Function *function, Block *from, Block *to);
