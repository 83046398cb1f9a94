/* Thread coarsening and reshaping, for a kernel whose threads cannot observe each other.
 *
 * The user's grid and block only define a set of logical threads. This pass chooses new blocks, and gives each hardware
 * thread a patch of logical threads, which it runs interleaved. They then share loads, use vector accesses, and skip
 * the tests that the whole patch passes. Each logical thread keeps its own operations and their order. */
#pragma once

#include "compiler/program/pass_context.h"

/* Runs after narrow_integers. Needs analyse_memory_accesses. */
void coarsen_threads(PassContext *p);
