/* Gives each access one base address, so that the other steps can treat each memory object by itself. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* An address that passes through phis or selects becomes an integer offset from its base. If it has several bases, as
 * after two buffers are swapped, a branch selects a copy of the access for each. Leaves the function simplified. */
void resolve_base_addresses(Differentiator *d);
/* Adds a copy of the OFFSET nodes that compute `address`, which starts from `base`. */
Node *rebase_address(Builder *b, Node *address, Node *base);
