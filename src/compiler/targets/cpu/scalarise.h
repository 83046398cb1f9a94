/* Runs a node once for each active lane, in a loop. This serves the nodes that have no vector instruction, and the rare
 * cases of those that have one. */
#pragma once

#include "compiler/targets/cpu/vectoriser_state.h"

/* Returns the mask or vector of results, or NULL if `node` is void. Also defines the values of its RESULT nodes. */
Node *scalarise_node(Vectoriser *v, const Node *node);
/* Ends `if_blocks`, whose first arm computed `fast_value`, with an else arm that scalarises `node`. Returns the merged
 * value. The else arm is assumed to be rare, so it is left out of the cost. */
Node *finish_with_scalar_fallback(Vectoriser *v, IfBlocks *if_blocks, Node *fast_value, const Node *node);
