/* The parts of float16 and bfloat16 that both targets share.
 *
 * Double rounding can give the wrong result near a tie. So the first of two roundings is round-to-odd: it truncates,
 * and sets the last bit if the result is inexact. */

KL_INLINE f32 kl_odd_f32_from_f64(f64 x) {
    f32 rounded = (f32)x;
    f64 magnitude = kl_fabs_f64(x), rounded_magnitude = kl_fabs_f32(rounded);
    return kl_bitcast(
        f32, u32, (kl_bitcast(u32, f32, rounded) - (rounded_magnitude > magnitude)) | (rounded_magnitude != magnitude));
}

/* T is a 64-bit integer. */
KL_INLINE f64 kl_odd_f64_from_T(T x) {
    const T low_bits = 0x7ff;
    bool fits = kl_fabs_f64((f64)x) < 2 / kl_epsilon_f64;
    return (f64)(fits || !(x & low_bits) ? x : (x & ~low_bits) | (low_bits + 1));
}

KL_INLINE f64 kl_odd_sum(f64 x, f64 y) {
    f64 sum = x + y, y_part = sum - x, error = (x - (sum - y_part)) + (y - y_part);
    if (!(error < 0 || error > 0)) return sum;
    return kl_bitcast(f64, u64, (kl_bitcast(u64, f64, sum) - ((error < 0) != (sum < 0))) | 1);
}

KL_INLINE f32 kl_f32_from_bf16(bf16 x) { return kl_bitcast(f32, u32, (u32)x << 16); }

KL_INLINE bf16 kl_soft_bf16(f32 x) {
    u32 bits = kl_bitcast(u32, f32, x);
    return (bf16)(x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

KL_INLINE bf16 kl_bf16_from_f64(f64 x) { return kl_bf16_from_f32(kl_odd_f32_from_f64(x)); }

KL_INLINE bf16 kl_bf16_from_i64(i64 x) { return kl_bf16_from_f64(kl_odd_f64_from_i64(x)); }

KL_INLINE bf16 kl_bf16_from_u64(u64 x) { return kl_bf16_from_f64(kl_odd_f64_from_u64(x)); }

/* The product is exact in float64. */
KL_INLINE bf16 kl_soft_fma_bf16(bf16 x, bf16 y, bf16 z) {
    return kl_bf16_from_f64(kl_odd_sum((f64)kl_f32_from_bf16(x) * kl_f32_from_bf16(y), kl_f32_from_bf16(z)));
}
