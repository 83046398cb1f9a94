/* A tile load in a loop also asks the L2 cache for the next iteration's tile. That takes no register and changes no
 * result, and hides most of the latency that the loop's barriers would expose. */
#pragma once

#include "compiler/analysis/counted_loop.h"
#include "compiler/tiles/context.h"

/* Sets `next_load` for the loads of `loop`. It adds only arithmetic. */
void plan_prefetches(TileLowering *l, const CountedLoop *loop);
