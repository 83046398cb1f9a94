/* Interleaves the local arrays of a SIMD group's threads, so that element n of all the lanes is contiguous. Where the
 * index is uniform, as in a loop over the array, one vector access then serves every lane. */
#pragma once

#include "compiler/program/pass_context.h"

/* Returns `function` if it has no local arrays, and otherwise a copy that is valid only once it is vectorised with
 * `lane_count` lanes. */
Function *interleave_locals(PassContext *p, Function *function, int lane_count);
