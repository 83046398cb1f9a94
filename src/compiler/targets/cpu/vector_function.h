/* Builds the version of a function that runs one SIMD group, linearising its control flow by the schedule of the
 * uniformity analysis. */
#pragma once

#include "compiler/analysis/uniformity.h"

enum { ASSUMED_TRIP_COUNT = 8 }; /* Of every loop, in the cost model. */

typedef struct VectorisedFunction {
    Function *function; /* NULL if the function cannot be vectorised. */
    int axis;           /* The axis of threadIdx that increases from lane to lane. */
    double cost;        /* Estimated instructions for each thread. */
    bool has_loop, has_scattered_access;
} VectorisedFunction;

/* Leaves `info->function` unchanged, and does not add the new function to the module. If `info` is speculative, the new
 * function is a fast path. */
VectorisedFunction vectorise_function(PassContext *p, const UniformityInfo *info, int lane_count);
