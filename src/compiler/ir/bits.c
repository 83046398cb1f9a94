#include "compiler/ir/bits.h"

#include <math.h>

typedef union FloatBits {
    uint64_t bits;
    double wide;
    float narrow;
} FloatBits;

uint64_t bits_wrap(ScalarType type, uint64_t value) {
    if (type == SCALAR_BOOL) return value & 1;
    int unused_bit_count = get_scalar_size(type) ? 64 - 8 * get_scalar_size(type) : 0;
    return scalar_is_signed(type) ? (uint64_t)((int64_t)(value << unused_bit_count) >> unused_bit_count)
                                  : value << unused_bit_count >> unused_bit_count;
}

int get_fraction_bits(ScalarType type) {
    static const int counts[SCALAR_TYPE_COUNT] = {[SCALAR_E4M3] = 3, [SCALAR_E5M2] = 2, [SCALAR_F16] = 10,
                                                  [SCALAR_BF16] = 7, [SCALAR_F32] = 23, [SCALAR_F64] = 52};
    return counts[type];
}

static uint64_t get_sign_bit(ScalarType type) { return (uint64_t)1 << (8 * get_scalar_size(type) - 1); }

/* The exponent of the least normal value. */
static int get_min_exponent(ScalarType type) { return 2 - (int)(get_sign_bit(type) >> get_fraction_bits(type) >> 1); }

/* The bits after those of the greatest finite value: an infinity, or a NaN for e4m3, which has none. */
static uint64_t get_overflow_bits(ScalarType type) {
    return get_sign_bit(type) - (type == SCALAR_E4M3 ? 1 : (uint64_t)1 << get_fraction_bits(type));
}

double get_max_finite(ScalarType type) { return bits_to_real(type, get_overflow_bits(type) - 1); }

/* Ties round to even. */
static uint64_t round_to_narrow_float(ScalarType type, double value) {
    uint64_t sign = signbit(value) ? get_sign_bit(type) : 0, overflow_bits = get_overflow_bits(type);
    if (isnan(value)) return get_sign_bit(type) - 1;
    if (isinf(value) || value == 0) return value == 0 ? sign : sign | overflow_bits;
    int fraction_bits = get_fraction_bits(type), min_exponent = get_min_exponent(type), exponent = ilogb(value);
    if (exponent < min_exponent) exponent = min_exponent;
    /* The significand's leading bit, and any carry from rounding, add into the exponent's field. */
    uint64_t bits = ((uint64_t)(exponent - min_exponent) << fraction_bits) +
                    (uint64_t)nearbyint(scalbn(fabs(value), fraction_bits - exponent));
    return sign | (bits < overflow_bits ? bits : overflow_bits);
}

uint64_t real_to_bits(ScalarType type, double value) {
    if (type == SCALAR_F32) return (uint32_t)(FloatBits){.narrow = (float)value}.bits;
    return type == SCALAR_F64 ? (FloatBits){.wide = value}.bits : round_to_narrow_float(type, value);
}

static double widen_narrow_float(ScalarType type, uint64_t bits) {
    uint64_t magnitude_bits = bits & (get_sign_bit(type) - 1), overflow_bits = get_overflow_bits(type);
    int fraction_bits = get_fraction_bits(type), exponent_field = (int)(magnitude_bits >> fraction_bits);
    int scale = exponent_field ? exponent_field - 1 : 0; /* Subnormals have the scale of the least normal value. */
    double magnitude = ldexp((double)(magnitude_bits - ((uint64_t)scale << fraction_bits)),
                             get_min_exponent(type) + scale - fraction_bits);
    if (magnitude_bits >= overflow_bits)
        magnitude = magnitude_bits > overflow_bits || type == SCALAR_E4M3 ? NAN : INFINITY;
    return bits & get_sign_bit(type) ? -magnitude : magnitude;
}

double bits_to_real(ScalarType type, uint64_t bits) {
    if (type == SCALAR_F16 || scalar_is_float8(type)) return widen_narrow_float(type, bits);
    return type == SCALAR_F64 ? (FloatBits){bits}.wide : (FloatBits){type == SCALAR_BF16 ? bits << 16 : bits}.narrow;
}

/* As on the GPU, NaN gives 0 unless either side has 64 bits. Then it sets the top bit of a 32- or 64-bit result, from
 * which a narrower one saturates. */
static uint64_t convert_saturating(ScalarType from, ScalarType type, double value) {
    uint64_t high =
        scalar_is_signed(type) ? UINT64_MAX >> (65 - 8 * get_scalar_size(type)) : bits_wrap(type, UINT64_MAX);
    int64_t low = scalar_is_signed(type) ? (int64_t)~high : 0;
    if (isnan(value) && from != SCALAR_F64 && get_scalar_size(type) < 8) return 0;
    if (isnan(value)) value = ldexp(scalar_is_signed(type) ? -1 : 1, get_scalar_size(type) < 8 ? 31 : 63);
    if (value <= (double)low) return (uint64_t)low;
    if (value >= (double)high) return high;
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

uint64_t bits_convert(uint64_t bits, ScalarType from, ScalarType to) {
    if (scalar_is_float(from)) {
        double value = bits_to_real(from, bits);
        return to == SCALAR_BOOL     ? value != 0
               : scalar_is_float(to) ? real_to_bits(to, value)
                                     : convert_saturating(from, to, value);
    }
    if (to == SCALAR_BOOL) return bits != 0;
    if (!scalar_is_float(to)) return bits_wrap(to, bits);
    if (to == SCALAR_F32) return real_to_bits(to, scalar_is_signed(from) ? (float)(int64_t)bits : (float)bits);
    return real_to_bits(to, scalar_is_signed(from) ? (double)(int64_t)bits : (double)bits);
}
