/* Removes each load and bounds check that repeats one that dominates it. */
#pragma once

#include "compiler/program/pass_context.h"

/* Rewrites the entry. Needs analyse_memory_accesses. */
void eliminate_redundant_loads(PassContext *p);
/* The same for `entry`, a part or a version of the entry function. */
void eliminate_redundant_loads_in(PassContext *p, Function *entry);

/* Whether `node`, in the entry, loads from an array that only the kernel's own stores to that array can change. */
bool is_noalias_load(const PassContext *p, const Node *node);
/* Whether `node`, in the entry, is a load or a bounds check whose outcome depends only on its operands. */
bool is_repeatable(const PassContext *p, const Node *node);
