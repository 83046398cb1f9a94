/* Gives each iteration of a loop its own logical thread, if the iterations are independent. The cost model then chooses
 * how many of them a hardware thread runs, whatever the size of the user's grid. Each function returns the number of
 * loops that it removed. */
#pragma once

#include "compiler/targets/gpu/thread_space.h"

/* Extends the axis along which the loop strides. */
int flatten_grid_stride_loops(PassContext *p, ThreadSpace *space);
/* Gives an unused axis to a loop that has the same range in every thread, such as one over a pixel's channels. */
int flatten_uniform_loops(PassContext *p, ThreadSpace *space);
