/* Keeps in a register an element that each iteration of a counted loop updates, as in `out[i] += x`, and stores it once
 * after the loop. The C compiler does that only in a loop with no bounds check, and later passes need the plain form.
 */
#pragma once

#include "compiler/program/pass_context.h"

/* Needs analyse_memory_accesses. */
void sink_stores(PassContext *p);
