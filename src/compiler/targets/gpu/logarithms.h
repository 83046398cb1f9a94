/* Hoists the logarithm out of a loop that raises one float32 base to many powers.
 *
 * NVRTC hoists only what every iteration computes, and kl_pow calls the library only for a fractional exponent. So
 * this pass puts a power of the same base before the loop. The loop then reuses its logarithm, and ptxas removes the
 * rest. */
#pragma once

#include "compiler/program/pass_context.h"

void hoist_logarithms(PassContext *p, Function *function);
