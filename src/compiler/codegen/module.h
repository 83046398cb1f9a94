/* Prints a module as C, for either target. It changes no arithmetic: optimisation is the job of the passes. */
#pragma once

#include "compiler/program/pass_context.h"

/* Sets the source, symbol, parameters, sites and shared size of `p->specialisation`.
 *
 * Multiply-adds must already be FMA nodes, since the C compilers run with contraction disabled. A node with
 * NODE_WELL_DEFINED is printed with C's own operator, which lets the C compiler unroll loops and apply strength
 * reduction. */
void print_c_source(PassContext *p);
