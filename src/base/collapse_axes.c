#include "base/collapse_axes.h"

#include <stdbool.h>

static bool can_merge(int operand_count, const int64_t *outer_strides, const int64_t *inner_strides,
                      int64_t inner_extent) {
    for (int i = 0; i < operand_count; i++)
        if (outer_strides[i] != inner_strides[i] * inner_extent) return false;
    return true;
}

int collapse_axes(int ndim, int64_t *shape, int operand_count, int64_t *strides, int row_length) {
    int new_ndim = 0;
    for (int axis = 0; axis < ndim; axis++) {
        int64_t extent = shape[axis];
        if (extent == 1) continue;
        const int64_t *axis_strides = &strides[axis * row_length];
        if (new_ndim && can_merge(operand_count, &strides[(new_ndim - 1) * row_length], axis_strides, extent))
            extent *= shape[--new_ndim];
        for (int i = 0; i < operand_count; i++) strides[new_ndim * row_length + i] = axis_strides[i];
        shape[new_ndim++] = extent;
    }
    return new_ndim;
}
