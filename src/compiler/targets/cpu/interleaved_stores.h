/* Merges strided stores that together write consecutive memory: the halves of complex numbers, or the channels of a
 * byte image. A shuffle and a few wide stores then replace a scatter for each. */
#pragma once

#include "compiler/targets/cpu/vectoriser_state.h"

/* Returns whether `store` belongs to such a group. The last store of a group stores all its values. */
bool vectorise_interleaved_store(Vectoriser *v, const Node *store);
