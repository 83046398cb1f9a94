/* Intervals of mathematical integers, wide enough for the values of any scalar type and for their sums. */
#pragma once

#include "compiler/ir/ir.h"

typedef __int128 Int128;

typedef struct Interval {
    Int128 low, high; /* Both are included. */
} Interval;

static inline Int128 int128_min(Int128 a, Int128 b) { return a < b ? a : b; }
static inline Int128 int128_max(Int128 a, Int128 b) { return a > b ? a : b; }
static inline Int128 int128_floor_div(Int128 x, Int128 y) { return x / y - (x % y != 0 && (x < 0) != (y < 0)); }

/* Of a constant that is not a float. */
static inline Int128 get_integer_value(const Node *constant) {
    return scalar_is_signed(constant->type) ? (Int128)(int64_t)constant->bits : (Int128)constant->bits;
}

static inline Interval get_type_range(ScalarType type) {
    switch (type) {
    case SCALAR_BOOL: return (Interval){0, 1};
    case SCALAR_I8: return (Interval){INT8_MIN, INT8_MAX};
    case SCALAR_I16: return (Interval){INT16_MIN, INT16_MAX};
    case SCALAR_I32: return (Interval){INT32_MIN, INT32_MAX};
    case SCALAR_I64: return (Interval){INT64_MIN, INT64_MAX};
    case SCALAR_U8: return (Interval){0, UINT8_MAX};
    case SCALAR_U16: return (Interval){0, UINT16_MAX};
    case SCALAR_U32: return (Interval){0, UINT32_MAX};
    default: return (Interval){0, UINT64_MAX};
    }
}

static inline bool interval_is_empty(Interval a) { return a.low > a.high; }
static inline bool interval_is_single(Interval a) { return a.low == a.high; }
static inline bool interval_contains(Interval a, Int128 value) { return a.low <= value && value <= a.high; }
static inline bool interval_is_subset(Interval a, Interval b) { return a.low >= b.low && a.high <= b.high; }
static inline bool interval_fits(Interval a, ScalarType type) { return interval_is_subset(a, get_type_range(type)); }

static inline Interval interval_intersect(Interval a, Interval b) {
    return (Interval){int128_max(a.low, b.low), int128_min(a.high, b.high)};
}

static inline Interval interval_union(Interval a, Interval b) {
    if (interval_is_empty(a)) return b;
    return interval_is_empty(b) ? a : (Interval){int128_min(a.low, b.low), int128_max(a.high, b.high)};
}

/* Contains every result of `op` on integers of `type`, before wrapping or saturation. A unary `op` ignores `y`. */
Interval interval_apply(Op op, ScalarType type, Interval x, Interval y);
