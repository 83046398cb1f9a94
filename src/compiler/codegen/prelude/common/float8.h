/* The 8-bit floats. e4m3 has no infinity, and its only NaNs are 0x7f and 0xff. A conversion that overflows gives the
 * bits after those of the greatest finite value: e4m3's NaN, or e5m2's infinity. */

/* Rounds `x` to nearest even. `max_bits` is the result for every greater magnitude. */
KL_INLINE u8 kl_soft_float8(f32 x, int fraction_bits, u32 max_bits) {
    const int dropped_bits = 23 - fraction_bits, bias = (1 << (6 - fraction_bits)) - 1;
    u32 bits = kl_bitcast(u32, f32, x), magnitude = bits & 0x7fffffff;
    u32 normal = (magnitude - ((127u - bias) << 23) + (1u << (dropped_bits - 1)) - 1 + (bits >> dropped_bits & 1)) >>
                 dropped_bits;
    /* Adding a float whose ulp is the least subnormal leaves the rounded subnormal in the low bits. */
    f32 addend = kl_bitcast(f32, u32, (128u - bias + dropped_bits) << 23);
    u32 subnormal = kl_bitcast(u32, f32, kl_bitcast(f32, u32, magnitude) + addend) & 0xff;
    u32 rounded = magnitude < (128u - bias) << 23 ? subnormal : normal < max_bits ? normal : max_bits;
    return (u8)(magnitude > 0x7f800000 ? 0x7f : rounded | (bits >> 24 & 0x80));
}

/* As a float16, the same fields have an exponent bias that is greater by 8. */
KL_INLINE f32 kl_soft_f32_from_e4m3(e4m3 x) {
    f16 half = (f16)((x & 0x80) << 8 | ((x & 0x7f) == 0x7f ? 0x7fff : (x & 0x7f) << 7));
    return kl_f32_from_f16(half) * 256;
}

KL_INLINE f32 kl_f32_from_e5m2(e5m2 x) { return kl_f32_from_f16((f16)(x << 8)); }

KL_INLINE e4m3 kl_e4m3_from_f64(f64 x) { return kl_e4m3_from_f32(kl_odd_f32_from_f64(x)); }

KL_INLINE e5m2 kl_e5m2_from_f64(f64 x) { return kl_e5m2_from_f32(kl_odd_f32_from_f64(x)); }
