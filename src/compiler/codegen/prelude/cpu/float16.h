/* float16 and bfloat16 on the CPU. Arithmetic is done in float32, which is wide enough to give the same bits. */

/* The exponent bias of float32 is greater by 112. */
KL_INLINE f32 kl_f32_from_f16(f16 x) {
    u32 shifted = (u32)(x & 0x7fff) << 13;
    u32 magnitude = (x & 0x7c00) == 0x7c00 ? shifted | 0x7f800000
                    : x & 0x7c00           ? shifted + (112 << 23)
                                           : kl_bitcast(u32, f32, (f32)(x & 0x3ff) * 0x1p-24f);
    return kl_bitcast(f32, u32, magnitude | (u32)(x & 0x8000) << 16);
}

KL_INLINE f16 kl_f16_from_f32(f32 x) {
    f32 magnitude = kl_fabs_f32(x);
    u32 bits = kl_bitcast(u32, f32, magnitude), sign = kl_bitcast(u32, f32, x) >> 16 & 0x8000;
    if (x != x) return 0x7fff;
    if (magnitude >= 65520) return (f16)(sign | 0x7c00);
    /* Adding 0.5 leaves the rounded subnormal in the low bits. */
    if (magnitude < 0x1p-14f) return (f16)(sign | (kl_bitcast(u32, f32, magnitude + 0.5f) & 0x7ff));
    return (f16)(sign | (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13);
}

KL_INLINE f16 kl_f16_from_f64(f64 x) { return kl_f16_from_f32(kl_odd_f32_from_f64(x)); }

KL_INLINE f16 kl_fma_f16(f16 x, f16 y, f16 z) {
    return kl_f16_from_f64((f64)kl_f32_from_f16(x) * kl_f32_from_f16(y) + kl_f32_from_f16(z));
}

KL_INLINE bool kl_gt_f16(f16 x, f16 y) { return kl_f32_from_f16(x) > kl_f32_from_f16(y); }

KL_INLINE bool kl_ge_f16(f16 x, f16 y) { return kl_f32_from_f16(x) >= kl_f32_from_f16(y); }

#define kl_bf16_from_f32 kl_soft_bf16

#define kl_fma_bf16 kl_soft_fma_bf16
