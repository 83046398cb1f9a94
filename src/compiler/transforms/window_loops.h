/* Counts a loop such as `range(i - 1, i + 2)` from 0, if its stop is a constant distance from its start. Its trip count
 * is then visibly constant and the same in every thread, so it can be unrolled, interleaved and vectorised. */
#pragma once

#include "compiler/analysis/ranges.h"

/* `parameters` is as for analyse_ranges. Returns whether it changed a loop, and leaves `function` simplified if so. */
bool rebase_window_loops_in(PassContext *p, Function *function, const Interval *parameters);
/* For the entry. */
void rebase_window_loops(PassContext *p);
