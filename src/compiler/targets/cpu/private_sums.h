/* Gives each worker thread its own copy of an array that the kernel only adds to atomically, such as a histogram. The
 * additions then need no atomic instruction and share no cache line, and the runtime adds the copy to the array when
 * the worker finishes. That changes only the order of the additions, which was never defined.
 *
 * The runtime decides at each launch whether the array is small enough. Any address outside the copy gets an atomic. */
#pragma once

#include "compiler/program/pass_context.h"

/* The operands of INTRINSIC_ADD_PRIVATE are the term, the address, the work, the array's index, and a condition. */
enum { PRIVATE_ADDITION_CONDITION = 4 };

/* Needs analyse_memory_accesses, and must precede summarise_kernel, which guards against overlapping arguments. */
void privatise_atomic_sums(PassContext *p);
