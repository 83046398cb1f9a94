/* Decides which written arrays need a copy in the workspace.
 *
 * An array needs none if each element that is stored to has one owner: one iteration of one thread. The owner keeps the
 * element in a variable, which starts with the element's value. Its stores remain, but only to mark where the reverse
 * sweep reads the output's gradient. An output that only atomic additions update needs no copy either. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* Sets `is_mutable` for the global arrays, and leaves the function clean. */
void promote_private_elements(Differentiator *d);
