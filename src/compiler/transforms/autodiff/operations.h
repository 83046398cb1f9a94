/* Reduces the entry to the operations that the other steps know, and rejects those with any other effect. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* Afterwards every access is a LOAD, a STORE, or an atomic whose result is unused. Leaves the function simplified. */
void normalise_operations(Differentiator *d);
/* Hoists the indices of written arrays, and the steps and limits of loops, so that equal ones become one node and
 * invariant ones leave their loops. Needs resolve_base_addresses, and leaves the function simplified. */
void hoist_index_arithmetic(Differentiator *d);
/* Makes each bounds check raise before the code that follows it, because the reverse sweep does not check again. */
void make_bounds_checks_immediate(Differentiator *d);
