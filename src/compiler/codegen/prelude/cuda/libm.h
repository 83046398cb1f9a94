/* The GPU's math library, which NVRTC declares implicitly. */

#define kl_libm_f32(name) name##f

#define kl_libm_f64(name) name

#define KL_GPU_OR_CPU(on_gpu, on_cpu) (on_gpu)

KL_INLINE f32 kl_fast_tanh(f32 x) {
#if __CUDA_ARCH__ >= 750
    KL_APPLY("tanh.approx.f32", "f", x, "");
    return x;
#else
    return tanhf(x);
#endif
}

KL_INLINE void kl_sincos_T(T x, T *sine, T *cosine) { kl_libm_T(sincos)(x, sine, cosine); }

KL_INLINE void kl_sincospi_T(T x, T *sine, T *cosine) { kl_libm_T(sincospi)(x, sine, cosine); }

KL_INLINE T kl_fmin_T(T x, T y) { return kl_libm_T(fmin)(x, y); }

KL_INLINE T kl_fmax_T(T x, T y) { return kl_libm_T(fmax)(x, y); }

KL_INLINE T kl_cos_T(T x) { return kl_libm_T(cos)(x); }

KL_INLINE T kl_erf_T(T x) { return kl_libm_T(erf)(x); }

KL_INLINE T kl_exp_T(T x) { return kl_libm_T(exp)(x); }

KL_INLINE T kl_exp2_T(T x) { return kl_libm_T(exp2)(x); }

KL_INLINE T kl_log_T(T x) { return kl_libm_T(log)(x); }

KL_INLINE T kl_sin_T(T x) { return kl_libm_T(sin)(x); }

KL_INLINE T kl_tanh_T(T x) { return kl_libm_T(tanh)(x); }

/* See targets/gpu/logarithms.h. */
KL_INLINE void kl_precompute_pow(f32 base) { asm volatile("" ::"f"(powf(base, 0.3f))); }

#define kl_log2_f32 log2f

/* A cheap filter: true for every logarithm within 16 ulp of an integer, and for few others. */
KL_INLINE bool kl_may_be_integral_f32(f32 x) { return __builtin_expect((u16)(kl_bitcast(u32, f32, x) + 16) <= 32, 0); }

KL_INLINE bool kl_may_be_integral_f64(f64 x) { return __builtin_expect((u32)__double2loint(x) + 16 <= 32, 0); }

/* The library's log2(8.0) is 2.9999999999999996. */
KL_INLINE f64 kl_log2_f64(f64 x) {
    f64 logarithm = log2(x);
    if (!kl_may_be_integral_f64(logarithm)) return logarithm;
    u64 bits = kl_bitcast(u64, f64, x);
    return bits << 12 && bits & (bits - 1) ? logarithm : rint(logarithm);
}

/* The library's log10 is likewise inexact for some powers of ten. */
KL_INLINE T kl_log10_T(T x) {
    T logarithm = kl_libm_T(log10)(x);
    if (!kl_may_be_integral_T(logarithm)) return logarithm;
    T rounded = kl_rint_T(logarithm);
    bool is_near = kl_fabs_T(logarithm - rounded) < 4 * kl_epsilon_T * kl_fabs_T(rounded) && logarithm != rounded;
    return is_near && kl_integral_power_T(10, rounded) == x ? rounded : logarithm;
}
