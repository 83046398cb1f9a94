/* Remaps threads to lanes, so that the accesses of a warp coalesce.
 *
 * The hardware fills a warp along x. But with `i, j = cuda.grid(2)` and `a[i, j]`, x selects the row, so each lane
 * accesses a different cache line. If a kernel cannot observe which lane runs which thread, warps can be filled
 * along another axis: every thread still runs once, with the same indices and the same results. */
#pragma once

#include "compiler/program/pass_context.h"

void remap_threads(PassContext *p);
