/* Reduces the number of axes of a strided iteration over several operands, as NumPy's nditer coalesces them. */
#pragma once

#include <stdint.h>

/* Removes each axis of extent 1, and merges adjacent axes that every operand traverses with a single stride. Axes are
 * ordered outermost first, and the stride of an operand is `strides[axis * row_length + operand]`. Updates `shape` and
 * `strides` in place, and returns the new number of axes, which may be 0. */
int collapse_axes(int ndim, int64_t *shape, int operand_count, int64_t *strides, int row_length);
