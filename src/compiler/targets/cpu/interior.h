/* Assumes, in a fast path, that the threads are in the interior of the grid and of the arrays.
 *
 * A comparison of `cuda.grid() + offset` with a bound near either end of the grid becomes a constant, and a `min`,
 * `max` or `%` with such a bound becomes the index. Checks that restart take their place, and of those that differ only
 * in a constant offset, the strictest remains. A stencil then has a few checks, and no branch for each of its points.
 */
#pragma once

#include "compiler/program/pass_context.h"

/* Leaves `function` simplified. Returns whether it assumed anything. */
bool assume_interior(PassContext *p, Function *function);
