/* Where each thread walks a segment whose start is known only at run time, such as a row of a sparse matrix, each load
 * touches a different cache line in each lane. This unrolls such a loop from an aligned index on, so that
 * merge_adjacent_accesses gives it vector loads. */
#pragma once

#include "compiler/targets/gpu/thread_space.h"

void align_segment_loops(PassContext *p, const ThreadSpace *space);
