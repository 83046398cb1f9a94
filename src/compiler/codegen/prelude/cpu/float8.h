/* The 8-bit floats on the CPU. */

#define kl_f32_from_e4m3 kl_soft_f32_from_e4m3

KL_INLINE e4m3 kl_e4m3_from_f32(f32 x) { return kl_soft_float8(x, 3, 0x7f); }

KL_INLINE e5m2 kl_e5m2_from_f32(f32 x) { return kl_soft_float8(x, 2, 0x7c); }
