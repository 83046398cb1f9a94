/* Clones a loop, so that one version can assume that its indices are not negative, or are in bounds.
 *
 * In `for k in range(starts[i], starts[i + 1]): ... data[k]`, nothing proves that k >= 0. So the smallest index is
 * tested once, before the loop, and the clone runs if it is negative. Range analysis then proves that the original
 * needs no wrapping. Correctness rests on that analysis alone: a wrong test would only cost time.
 *
 * A host function also tests the largest index. That removes the checks from the original, so that it can be
 * vectorised. */
#pragma once

#include "compiler/analysis/ranges.h"

/* Clones the loops of a variant or a host function, and returns the range analysis of the result. In another
 * specialisation, only records that a variant would be faster. */
Ranges *version_loops(Ranges *r, const Interval *parameters);
