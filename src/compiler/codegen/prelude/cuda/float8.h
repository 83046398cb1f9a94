/* The 8-bit floats on the GPU. Its conversions work on pairs, and saturate. */

/* PTX has them for sm_90 from CUDA 11.8, and for sm_89 from 12.1. */
#define KL_HAS_FLOAT8 \
    (__CUDA_ARCH__ >= 900 || (__CUDA_ARCH__ == 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ > 1200))

KL_INLINE f32 kl_f32_from_e4m3(e4m3 x) {
#if KL_HAS_FLOAT8
    u32 pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((u16)x));
    return kl_f32_from_f16((f16)pair);
#else
    return kl_soft_f32_from_e4m3(x);
#endif
}

/* 464 is halfway from the greatest value to the next multiple of its ulp, and rounds down to even. */
KL_INLINE e4m3 kl_e4m3_from_f32(f32 x) {
#if KL_HAS_FLOAT8
    u16 pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
    return (e4m3)(pair + (kl_fabs_f32(x) > 464));
#else
    return kl_soft_float8(x, 3, 0x7f);
#endif
}

/* 61440 is likewise halfway, and rounds up to even. */
KL_INLINE e5m2 kl_e5m2_from_f32(f32 x) {
#if KL_HAS_FLOAT8
    u16 pair;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
    return (e5m2)(pair + (kl_fabs_f32(x) >= 61440));
#else
    return kl_soft_float8(x, 2, 0x7c);
#endif
}
