/* Copies a launch's host arrays to the device and back. operands.h shows the order of the calls.
 *
 * Arrays whose bytes overlap form a group, and the group's whole address range is mirrored on the device, so that they
 * alias there as they do on the host. A contiguous array is a group of one; a single array with gaps gets a dense copy
 * instead. A copy costs microseconds however small it is, so small groups are packed into one copy in each direction.
 * An array that overlaps memory which the kernel uses in place, such as a mapped array, is also used in place. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/layout.h"
#include "python/runtime/operands.h"
#include "python/runtime/stream.h"

/* For operands_add. Records the host address range, and gives the view the alignment that its staged copy will have. */
int init_host_operand(ArrayOperand *operand);
/* If the kernel uses `view` in place, makes it also use in place each host array that overlaps `view`. */
int operands_use_aliases_in_place(Operands *operands, const ArrayView *view);
/* Allocates device memory for the staged arrays, and points their views at it. */
int allocate_staging_memory(Operands *operands);

/* Neither needs the GIL, and both do nothing if `host_count` is 0. */
kl_status operands_copy_in(Operands *operands);
/* Synchronises the stream, as Numba does, unless each host array is either pageable and wrapped in cuda.In, or pinned
 * while `stream_is_given` is set. */
kl_status operands_copy_back(Operands *operands, bool stream_is_given);
