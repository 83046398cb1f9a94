/* ptxas assumes that the memory which `ld.cv` reads does not change, so it deletes a loop that only polls it. */
#pragma once

#include "compiler/program/pass_context.h"

/* Sets the second operand of each VOLATILE_LOAD that a loop may poll with, which makes it `ld.volatile`. */
void mark_repeated_volatile_loads(PassContext *p, Function *function);
