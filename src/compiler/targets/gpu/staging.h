/* Routes a block's accesses through shared memory, where its threads load the same elements in a loop, or where each
 * thread walks its own row. The threads then copy each tile together, with coalesced vector accesses. A loop over a
 * read-only array loads its next tile into registers while it computes with the current one. */
#pragma once

#include "compiler/program/pass_context.h"

enum { MAX_STAGING_SIZE = 48 << 10 }; /* The limit on static shared memory, in bytes. */

/* The entry must have 1-D blocks whose size is a power of two, and threads that cannot observe each other. */
void stage_accesses(PassContext *p);
