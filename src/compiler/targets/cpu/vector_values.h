/* Maps the nodes of the source function to values of the new one, through variables that are put in SSA form. */
#pragma once

#include "compiler/targets/cpu/vectoriser_state.h"

/* These two act at the builder's current block. */
Node *read_vector_variable(Vectoriser *v, const Node *node, VariableRole role);
void write_vector_variable(Vectoriser *v, const Node *node, VariableRole role, Node *value);
/* Whether the variable holds only the value of lane 0. `role` is not ROLE_MASK. */
bool is_scalar_variable(const Vectoriser *v, const Node *node, VariableRole role);
Node *build_variable_zero(Vectoriser *v, Builder *b, const Node *node, VariableRole role);
/* Gives operands to the phis that reads have created. The new function's control flow must be complete. */
void complete_vector_phis(Vectoriser *v);

/* The value in lane 0 of `node`, which must be strided. */
Node *get_scalar_value(Vectoriser *v, const Node *node);
/* The mask or vector of any `node`. */
Node *get_vector_value(Vectoriser *v, const Node *node);
Node *get_lane_value(Vectoriser *v, const Node *node, Node *lane);
/* Appends a copy of the source node `node` to the new function, with the operands `args`. */
Node *copy_with_operands(Vectoriser *v, const Node *node, Node *const *args);
