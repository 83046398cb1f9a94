/* Puts the control flow in the form that the reverse sweep retraces.
 *
 * - A new entry block has every LOCAL, and the values that `d->setup` adds.
 * - No edge leads from a branch to a merge, so each exit of a loop has a block of its own.
 * - A loop's header has two predecessors, the preheader and then the latch, and a phi that counts iterations from 0.
 * - A value leaves its loop only through a phi with one operand (LCSSA), so that the tape gets only its last value.
 * - An address is computed in the block that accesses it.
 *
 * Cleaning up would undo this, so from here on steps only add nodes, until the reverse sweep is complete. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

enum { PREHEADER_INDEX, LATCH_INDEX };

void canonicalise_control_flow(Differentiator *d);

static inline bool is_header_block(const Differentiator *d, const Block *block) {
    return d->loops[block->id] && d->loops[block->id]->header == block;
}
/* Whether every loop that contains `outer` contains `block`. */
static inline bool is_in_loops_of(const Differentiator *d, const Block *outer, const Block *block) {
    return !d->loops[outer->id] || loop_contains(d->loops, d->loops[outer->id], block);
}
/* Sets `is_marked` for `block`, and for each block that has a path to it through no marked block. */
void mark_ancestors(Arena *arena, Block *block, bool *is_marked);
