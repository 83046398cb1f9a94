/* Makes the extents of array operations constants, by taking them from the launch. See program/temporaries.h. */
#pragma once

#include "compiler/program/pass_context.h"

bool has_array_operations(const Function *function);

/* Narrows `p->given` for the arguments that determine an extent: to a constant if the launch's value is small, and
 * otherwise to a range that excludes broadcasting and bounds the size of temporaries. Runs before apply_assumptions. */
void assume_extents(PassContext *p);
/* Replaces the extents that are now known, and every broadcast_extent and is_small_constant. Gives each temporary a
 * fixed size, with a check if its shape may need more. */
void resolve_extents(PassContext *p, Function *function);
