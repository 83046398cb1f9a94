/* Merges two axes of a ThreadSpace that the kernel uses only as `outer * extent + inner`, as an elementwise operation
 * on contiguous arrays does. A patch can then cross the end of a row, so its accesses are aligned whatever the row's
 * length, and no row leaves a remainder. */
#pragma once

#include "compiler/targets/gpu/thread_space.h"

void merge_contiguous_axes(PassContext *p, ThreadSpace *space);
