/* Finds accesses by different threads of a block to the same memory, of which at least one writes.
 *
 * A shared array is tracked by word wherever thread_values.h gives the address. All of global memory is one word. */
#pragma once

#include "compiler/analysis/thread_values.h"

typedef enum ConflictScope { CONFLICT_NONE, CONFLICT_WITHIN_WARP, CONFLICT_ACROSS_WARPS } ConflictScope;

typedef struct AccessSet { /* With only `values` set, it is empty. */
    const ThreadValues *values;
    Map words;
} AccessSet;

/* The widest conflict of `access` with those in `set`. The base of its address must not be a phi or a select. */
ConflictScope find_conflict(AccessSet *set, const Node *access);
/* Adds `access` to `set`. Returns its widest conflict with the earlier accesses, or with itself. */
ConflictScope add_access(AccessSet *set, const Node *access);
