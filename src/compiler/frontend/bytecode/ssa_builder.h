/* SSA construction.
 *
 * While blocks are being filled, in any order, a read of a variable that its block has not yet written gives a
 * placeholder. Once the CFG is complete, ssa_resolve replaces the placeholders. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct SsaBuilder {
    Arena *arena;
    Function *function;
    LIST(struct SsaVariable *) variables;
    LIST(Node *) unfinished_phis;
    struct SsaBlockInfo *block_info;
} SsaBuilder;

/* Variables are indexed from 0 in the order of these calls. `name` may be NULL. */
void ssa_add_variable(SsaBuilder *ssa, const char *name);
/* All reads and writes of one block must be consecutive. */
Node *ssa_read_variable(SsaBuilder *ssa, int variable_index, Block *block);
void ssa_write_variable(SsaBuilder *ssa, int variable_index, Block *block, Node *value);

/* Requires cfg_dominators. Adds only the phis that some node uses, and PY_UNDEFINED where no write reaches a read. */
void ssa_resolve(SsaBuilder *ssa);
