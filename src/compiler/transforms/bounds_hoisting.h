/* Replaces the bounds check of an index that is affine in a loop's counter by two checks before the loop: of its value
 * in the first iteration, and in the last. This serves loops whose bounds come from memory, which no guard can test.
 *
 * It applies only if every iteration makes the check, and nothing else can end the loop. So it raises only for an index
 * that the loop would have used, although before the stores of the earlier iterations. */
#pragma once

#include "compiler/program/pass_context.h"

void hoist_bounds_checks(PassContext *p);
