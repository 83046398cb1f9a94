/* Optimises a kernel that has barriers, in a variant that has a constant geometry.
 *
 * Its loops are unrolled where the block's shape decides their tests. Candidate 0 then runs each block on one warp
 * (warp_blocks.h, or else warp_interleaving.h). Where that is not possible, it removes the barriers that it does not
 * need (barrier_elimination.h) and merges short blocks (block_merging.h). Candidate 1 only removes barriers. */
#pragma once

#include "compiler/program/pass_context.h"

void optimise_barriers(PassContext *p);
