/* For interleaving copies of a function that differ in some parameters: which values differ between the copies, and
 * which control flow they cannot share.
 *
 * A branch whose condition differs is enclosed in a region with one entry and one exit, which the copies run one after
 * another. They share all other control flow. */
#pragma once

#include "compiler/ir/ir.h"

enum { THREAD_INDEX_MASK = 1 << 30 }; /* In a mask, it stands for threadIdx. */

typedef struct DivergentRegion {
    Block *entry;         /* Its terminator starts the region. */
    Block *join;          /* Every path through the region ends here. */
    LIST(Block *) blocks; /* Those between, in reverse postorder. */
} DivergentRegion;

typedef struct DivergentRegions {
    unsigned *masks;             /* By node id: a bit for each parameter that the node depends on. */
    DivergentRegion **by_entry;  /* By block id. */
    DivergentRegion **by_member; /* By block id: the region that has the block among its `blocks`. */
} DivergentRegions;

/* Whether each block can reach a RETURN or an UNREACHABLE. */
bool can_always_exit(Arena *arena, const Function *function);
/* Makes every path end in one block that only returns. `function` has no results, and is no longer clean. */
void unify_exits(Arena *arena, Function *function);

/* `function` has one exit, which each block can reach, and is ordered and numbered, with dominators. Bit n of a mask is
 * for `parameters[n]`, and the copies differ in those of `varying_mask`. A node that each copy must run, or that is in
 * a region, depends on all of those. */
DivergentRegions find_divergent_regions(Arena *arena, const Function *function, Node *const *parameters,
                                        int parameter_count, unsigned varying_mask);

static inline unsigned get_dependence_mask(const DivergentRegions *regions, const Node *node) {
    if (!node_is_interned(node)) return regions->masks[node->id];
    return node->op == OP_SPECIAL && node->index < SPECIAL_BLOCK_INDEX ? THREAD_INDEX_MASK : 0;
}
