/* Unrolls the short loops of array operations, and any short loop that indexes a temporary with its counter, so that
 * promote_temporaries finds constant offsets. */
#pragma once

#include "compiler/program/pass_context.h"

/* Runs after resolve_extents. */
void unroll_array_loops(PassContext *p, Function *function);
