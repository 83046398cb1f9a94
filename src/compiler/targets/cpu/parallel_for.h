/* Outlines the prange loops of a host function, so that the runtime can run them on all cores.
 *
 * An outlined loop is a function that runs one chunk of the iterations and returns its partial reductions. It loads its
 * live-in values from a frame. A loop stays serial if its step is not 1, or it has a second exit, a loop-carried value
 * that is not a reduction, or a write to an address that does not depend on its counter. */
#pragma once

#include "compiler/program/pass_context.h"

void parallelise_loops(PassContext *p);
