/* Works around a bug in ptxas (seen in 12.9 to 13.5). When it computes a trip count it takes -x for x, so that a
 * loop from -x to x + 2 that contains a `break` runs twice. Where a value and its negation are the bounds of a loop,
 * this pass makes the negation opaque to ptxas. */
#pragma once

#include "compiler/program/pass_context.h"

void hide_negations(PassContext *p, Function *function);
