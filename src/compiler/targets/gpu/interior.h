/* The interior of a ThreadSpace: the box in which the kernel's tests of its coordinates all have one outcome. Those are
 * the guards against a ragged grid, and the clamping or wrapping at the border of an array. */
#pragma once

#include "compiler/targets/gpu/thread_space.h"

/* Shrinks `space->box`, and removes those tests from `space->function`. */
void shrink_to_interior(PassContext *p, ThreadSpace *space);
/* The same, but it excludes only threads that do nothing, so the space still stands for the whole launch. */
void trim_idle_threads(PassContext *p, ThreadSpace *space);
