/* Keeps in a phi an element that a loop updates, as in `out[i] += x`, because a vector load stalls after a masked
 * store. The stores remain, so memory is correct wherever the thread ends. The address of the load must be invariant
 * in the loop, and in a noalias array. */
#pragma once

#include "compiler/analysis/loops.h"
#include "compiler/program/pass_context.h"

typedef LIST(Block *) LoopBlocks; /* The header is first. */

bool accesses_same_element(const Node *node, const Node *access);
/* Whether `node`, which reads or writes memory, may touch the element of `access` other than as exactly that element.
 */
bool may_overlap_partly(const Node *node, const Node *access);

/* Empty unless `loop` is innermost and may be vectorised. */
LoopBlocks list_promotable_blocks(PassContext *p, const Function *function, Loop *const *loops, const Loop *loop);
/* Whether only plain stores to exactly that element can change it in `blocks`. */
bool can_promote(const LoopBlocks *blocks, const Node *load);
/* Replaces the loads of the element, which has `initial_value` when the loop is entered from `entry`. */
void promote_element(Arena *arena, const LoopBlocks *blocks, const Node *load, const Block *entry, Node *initial_value);
