/* Pads a shared array whose accesses conflict in the banks, such as a square tile that is read by columns.
 *
 * Element e moves to `e + (e >> shift)`. That is legal if the kernel uses the array's address only to access whole
 * elements. thread_values.h must give every index, and so the exact number of conflicts for each shift. */
#pragma once

#include "compiler/program/pass_context.h"

/* Leaves the entry simplified. */
void pad_shared_arrays(PassContext *p, const LaunchGeometry *geometry);
