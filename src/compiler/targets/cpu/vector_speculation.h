/* Adds the run-time tests of a fast path's assumptions. Each looks at the first and last lanes, with scalar code. */
#pragma once

#include "compiler/targets/cpu/vectoriser_state.h"

/* Whether the strided `node` is strided only by the assumption of analyse_speculative_uniformity. */
bool is_speculated(const Vectoriser *v, const Node *node);
/* Tests that assumption, and returns the value of `node` in lane 0. */
Node *vectorise_speculated_node(Vectoriser *v, const Node *node);
/* Whether every lane passes the BOUNDS `check`; or NULL if that needs a vector comparison. */
Node *build_strided_bounds_test(Vectoriser *v, const Node *check);
/* Continues only if `condition` holds, and otherwise returns false from the new function. */
void restart_unless(Vectoriser *v, Node *condition);
