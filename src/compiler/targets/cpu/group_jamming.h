/* Unroll-and-jam over SIMD groups: one call runs several groups, with their operations interleaved. Their dependency
 * chains then overlap in the processor, and a value that they have in common is loaded once. */
#pragma once

#include "compiler/analysis/uniformity.h"
#include "compiler/targets/cpu/speculation.h"

typedef struct JamShape {
    int column_count; /* Consecutive groups along the axis of the lanes. */
    int row_count;    /* Consecutive values of threadIdx along get_row_axis of that axis. */
} JamShape;

/* Whether all the groups can take the same path through `info->function`, or else restart. */
bool can_jam_groups(PassContext *p, const UniformityInfo *info, const SpeculationInfo *speculation, JamShape shape);
/* Returns a new function, in which threadIdx is that of the first group. */
Function *jam_groups(PassContext *p, const UniformityInfo *info, int lane_count, JamShape shape);
