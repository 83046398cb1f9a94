/* Interchanges a grid-stride loop with the loop over threads, in a variant.
 *
 * In `for i in range(cuda.grid(1), n, cuda.gridsize(1))`, one thread's elements are far apart, and often map to one
 * cache set. So the loop gets a uniform counter and a barrier, and a block finishes each iteration before the next. */
#pragma once

#include "compiler/program/pass_context.h"

void interchange_grid_stride_loops(PassContext *p);
