/* Merges the loads, or the stores, of adjacent elements within a block into accesses of up to 16 bytes. */
#pragma once

#include "compiler/program/pass_context.h"

/* Rewrites the entry. Needs analyse_memory_accesses, and runs only where the geometry has been chosen by timing. */
void merge_adjacent_accesses(PassContext *p);

/* The bytes in the widest access that starts at `offsets[0]` and has no gap. The `offsets` are sorted and distinct, and
 * are from an address that is a multiple of `alignment`. */
int get_merged_size(const int64_t *offsets, int count, int element_size, int alignment);
