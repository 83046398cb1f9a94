/* Finds which address parameters a kernel loads from and stores to, and which are noalias.
 *
 * Uses propagate backwards, from a load or store through offsets, phis and calls, to a parameter or a capture. An
 * address escapes if it is stored or converted to an integer. An escaped address gets the uses of every unknown
 * address: one that is loaded, or converted from an integer. */
#pragma once

#include "compiler/program/pass_context.h"

/* Sets `p->access_info`. */
void analyse_memory_accesses(PassContext *p);
