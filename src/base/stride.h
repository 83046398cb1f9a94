/* The absolute value of a stride. An axis of extent 1 may have any stride, even INT64_MIN, on which llabs overflows. */
#pragma once

#include <stdint.h>

static inline int64_t get_stride_magnitude(int64_t stride) {
    return stride == INT64_MIN ? INT64_MAX : stride < 0 ? -stride : stride;
}
