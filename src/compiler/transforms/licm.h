/* Loop-invariant code motion, for loads and bounds checks. The C compiler moves arithmetic itself, but it cannot move a
 * check, nor see into a vectorised load. */
#pragma once

#include "compiler/program/pass_context.h"

/* Rewrites the entry, and leaves it simplified. Needs analyse_memory_accesses. */
void hoist_loop_invariants(PassContext *p);
/* The same for `entry`, a part or a version of the entry function. */
void hoist_loop_invariants_in(PassContext *p, Function *entry);
