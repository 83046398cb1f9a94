/* Loads the operands of a loop's tensor-core products some iterations early, into a ring of stages in shared memory.
 *
 * Each iteration starts with one barrier, after which every thread has finished with the oldest stage. It then starts
 * the copies into that stage, by cp.async or by TMA. No copy starts for an iteration that will not run. */
#pragma once

#include "compiler/tiles/pipeline_plan.h"

/* Adds the copies and the waits, and gives each of the loads its SharedTile. */
void build_pipeline(TileLowering *l, Pipeline *pipeline);
