/* Lowering the branches and loops of a function. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* Makes one attempt at lowering all of `f->untyped`. An error in the user's code is left in `f->failure`. */
void lower_blocks(FunctionLowering *f);
