/* Whether all the threads of a warp, or of a block, run an operation equally often.
 *
 * A thread that has returned counts as having arrived at every barrier and warp operation. A pass that lets its
 * hardware thread go on to other work loses that, and needs all the threads to arrive, or none. */
#pragma once

#include "compiler/analysis/thread_values.h"

/* The first node of the entry whose effects include `scope` (SYNC_WARP or SYNC_BLOCK) and which only some threads of
 * that scope may run; or NULL. A thread that raises is disregarded, since its hardware thread ends. */
const Node *find_divergent_synchronisation(PassContext *p, const ThreadValues *values, Effects scope);

/* ---- The same analysis across a block, with the caller's rule for each node ---- */

typedef struct DivergenceAnalysis Divergence;
typedef enum DivergenceSource { DIVERGENT_BY_OPERANDS, ALWAYS_DIVERGENT, NEVER_DIVERGENT } DivergenceSource;
/* It is called repeatedly, and may use the results so far. */
typedef DivergenceSource (*DivergenceRule)(const Divergence *divergence, const Node *node);

/* Analyses the entry. A branch to a `raise` makes nothing divergent. */
const Divergence *analyse_block_divergence(PassContext *p, DivergenceRule rule);
const Function *get_divergence_function(const Divergence *divergence);
bool is_value_divergent(const Divergence *divergence, const Node *node);
bool is_block_divergent(const Divergence *divergence, const Block *block);

static inline bool is_thread_index(const Node *node) {
    return node->op == OP_SPECIAL && (node->index < SPECIAL_BLOCK_INDEX || node->index == SPECIAL_LANE);
}
