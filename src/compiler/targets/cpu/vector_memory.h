/* Vectorises loads and stores: as vector accesses where the lanes' addresses are close together, and otherwise as
 * gathers and scatters. */
#pragma once

#include "compiler/targets/cpu/vectoriser_state.h"

/* `node` is an aligned LOAD or STORE. Returns the loaded mask or vector, or NULL for a store. */
Node *vectorise_access(Vectoriser *v, const Node *node);
