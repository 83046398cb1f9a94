/* Merging values at control-flow joins. Each `block` is untyped, and `merged` has a value for each of its phis. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

int count_phis(const Block *block);
/* Widens the type of `*merged` to hold `value`, and merges their static components. Returns whether the type changed.
 * An error message calls the value `description`. */
bool widen_value(Builder *b, Value *merged, Value value, const char *description);
/* Applies widen_value to each phi of `block`. */
bool widen_phis(Builder *b, const Block *block, Value *merged, PendingEdge edge);
/* Connects `edges` to a new block, makes that the current block, and returns the values of the phis there. */
Value *merge_edges(Builder *b, const Block *block, int edge_count, PendingEdge *edges, const Value *merged,
                   bool is_loop_header);
/* Like merge_edges, for `edges` that have one value each and that belong to no untyped block. */
Value merge_results(Builder *b, int edge_count, PendingEdge *edges, const char *description);
/* Connects `edge` to the typed block `header`, and adds its values to `phis`. */
void merge_back_edge(Builder *b, Block *header, int count, const Value *phis, PendingEdge edge);
