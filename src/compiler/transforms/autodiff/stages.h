/* The code that initialises the copies and the adjoint memory, and that collects the gradients from them.
 *
 * Any block may access any element of a copy, so that takes launches of its own. They run the same kernel, which
 * branches on the stage: first the copies are filled, then the two sweeps run, and then the adjoints of the inputs'
 * copies are added to their gradients. A stage with nothing to do is omitted. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* Inserts the code after the entry block, and returns the number of stages. */
int add_stages(Differentiator *d);
