/* The transfer function of each integer operation. */
#include "compiler/ir/interval.h"

/* Outside the range of every type, so a result that reaches it is detected as an overflow. */
#define UNBOUNDED ((Int128)1 << 100)

static Int128 multiply_saturating(Int128 x, Int128 y) {
    Int128 result;
    if (__builtin_mul_overflow(x, y, &result)) return (x < 0) == (y < 0) ? UNBOUNDED : -UNBOUNDED;
    return result;
}

static Int128 divide_truncating(Int128 x, Int128 y) { return x / y; }
static Int128 shift_right(Int128 x, Int128 count) { return x >> count; }

/* For a function that is monotonic in each operand. */
static Interval apply_to_corners(Int128 (*f)(Int128, Int128), Interval x, Interval y) {
    Int128 a = f(x.low, y.low), b = f(x.low, y.high), c = f(x.high, y.low), d = f(x.high, y.high);
    return (Interval){int128_min(int128_min(a, b), int128_min(c, d)), int128_max(int128_max(a, b), int128_max(c, d))};
}

static Interval divide_intervals(Int128 (*f)(Int128, Int128), Interval x, Interval y) {
    Interval result = {0, interval_contains(y, 0) ? 0 : -1};
    if (y.high > 0) result = interval_union(result, apply_to_corners(f, x, (Interval){int128_max(y.low, 1), y.high}));
    if (y.low < 0) result = interval_union(result, apply_to_corners(f, x, (Interval){y.low, int128_min(y.high, -1)}));
    return result;
}

static Interval bound_remainder(Interval x, Interval y) {
    Int128 largest = int128_max(int128_max(y.high, -y.low) - 1, 0);
    return (Interval){int128_max(int128_min(x.low, 0), -largest), int128_min(int128_max(x.high, 0), largest)};
}

static Interval bound_floor_modulus(Interval x, Interval y) {
    if (x.low >= 0 && y.low >= 0) return bound_remainder(x, y);
    return (Interval){int128_min(y.low + 1, 0), int128_max(y.high - 1, 0)};
}

/* The smallest 2^n - 1 such that both intervals fit in n bits and a sign. */
static Int128 get_covering_mask(Interval x, Interval y) {
    uint64_t largest = (uint64_t)int128_max(int128_max(x.high, ~x.low), int128_max(y.high, ~y.low));
    return largest ? UINT64_MAX >> __builtin_clzll(largest) : 0;
}

static Interval bound_bitwise(Op op, Interval x, Interval y) {
    if (interval_is_single(x) && interval_is_single(y)) {
        Int128 value = op == OP_AND ? x.low & y.low : op == OP_OR ? x.low | y.low : x.low ^ y.low;
        return (Interval){value, value};
    }
    if (op == OP_AND && (x.low >= 0 || y.low >= 0))
        return (Interval){0, int128_min(x.low >= 0 ? x.high : UNBOUNDED, y.low >= 0 ? y.high : UNBOUNDED)};
    Int128 mask = get_covering_mask(x, y);
    if (x.low < 0 || y.low < 0) return (Interval){~mask, mask};
    return (Interval){op == OP_OR ? int128_max(x.low, y.low) : 0, mask};
}

static Interval bound_shift(Op op, ScalarType type, Interval x, Interval count) {
    int width = 8 * get_scalar_size(type);
    if (count.low < 0) count = (Interval){0, width};
    count = (Interval){int128_min(count.low, width), int128_min(count.high, width)};
    if (op == OP_SHR) return apply_to_corners(shift_right, x, count);
    return apply_to_corners(multiply_saturating, x, (Interval){(Int128)1 << count.low, (Int128)1 << count.high});
}

static Interval make_bool_interval(bool always, bool never) { return (Interval){always, !never}; }

static Interval bound_wrapped_index(Interval index, Interval extent) {
    Interval non_negative = {int128_max(index.low, 0), index.high};
    if (index.low >= 0) return non_negative;
    Int128 low = index.low + extent.low < 0 ? index.low : index.low + extent.low;
    return interval_union(non_negative, (Interval){low, int128_min(index.high, -1) + extent.high});
}

Interval interval_apply(Op op, ScalarType type, Interval x, Interval y) {
    switch (op) {
    case OP_ADD:
    case OP_STEP: return (Interval){x.low + y.low, x.high + y.high};
    case OP_SUB: return (Interval){x.low - y.high, x.high - y.low};
    case OP_MUL: return apply_to_corners(multiply_saturating, x, y);
    case OP_NEG: return (Interval){-x.high, -x.low};
    case OP_ABS: return (Interval){int128_max(int128_max(x.low, -x.high), 0), int128_max(x.high, -x.low)};
    case OP_DIV: return divide_intervals(divide_truncating, x, y);
    case OP_FLOOR_DIV: return divide_intervals(int128_floor_div, x, y);
    case OP_REM: return bound_remainder(x, y);
    case OP_FLOOR_MOD: return bound_floor_modulus(x, y);
    case OP_MIN: return (Interval){int128_min(x.low, y.low), int128_min(x.high, y.high)};
    case OP_MAX: return (Interval){int128_max(x.low, y.low), int128_max(x.high, y.high)};
    case OP_AND:
    case OP_OR:
    case OP_XOR: return bound_bitwise(op, x, y);
    case OP_NOT: {
        Int128 all_ones = scalar_is_signed(type) ? -1 : get_type_range(type).high;
        return (Interval){all_ones - x.high, all_ones - x.low};
    }
    case OP_SHL:
    case OP_SHR: return bound_shift(op, type, x, y);
    case OP_EQ: return make_bool_interval(x.low == y.high && x.high == y.low, x.high < y.low || y.high < x.low);
    case OP_NE: return make_bool_interval(x.high < y.low || y.high < x.low, x.low == y.high && x.high == y.low);
    case OP_LT: return make_bool_interval(x.high < y.low, x.low >= y.high);
    case OP_LE: return make_bool_interval(x.high <= y.low, x.low > y.high);
    case OP_WRAP: return bound_wrapped_index(x, y);
    default: return (Interval){-UNBOUNDED, UNBOUNDED};
    }
}
