/* Moves the raise of each remaining bounds check down to the next side effect.
 *
 * A GPU hides the latency of memory by issuing loads together, but no load moves above a branch. So a failed check
 * gives index 0, and the thread continues through loads and arithmetic. One branch then tests all the pending checks.
 * In a counted loop that branch follows the loop, so the loop can still be unrolled; its stores and atomics are skipped
 * once a check has failed. */
#pragma once

#include "compiler/program/pass_context.h"

/* Leaves no check with a result. Runs after every pass that uses range analysis. */
void defer_bounds_checks(PassContext *p);
