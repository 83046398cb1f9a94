/* Combines atomics whose result is unused, in a variant that has a constant geometry.
 *
 * An atomic whose address is invariant in a loop moves to the loop's exits (accumulators.h). Then the blocks are merged
 * (block_merging.h), and each hardware block updates a constant address, or an entry of a small array, only once
 * (private_tables.h). Any atomic that is left may be combined in its warp (warp_aggregation.h). */
#pragma once

#include "compiler/program/pass_context.h"

void combine_atomics(PassContext *p);
