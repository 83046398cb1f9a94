/* Checks the rules of ir.h, so that a faulty pass or builtin is caught here and not by the C compiler. */
#pragma once

#include "compiler/ir/ir.h"

/* Prints `function` and aborts unless it is clean and well typed. Does nothing under NDEBUG. */
void verify_function(Arena *arena, Function *function);
