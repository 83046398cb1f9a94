/* The CPU's math library, and emulations of the functions that only the GPU's has. Those compute in float64. */

#define kl_libm_f32(name) __builtin_##name##f

#define kl_libm_f64(name) __builtin_##name

#define KL_GPU_OR_CPU(on_gpu, on_cpu) (on_cpu)

KL_INLINE T kl_log10_T(T x) { return kl_libm_T(log10)(x); }

KL_INLINE f32 kl_fast_tanh(f32 x) { return kl_tanh_f32(x); }

/* As on the GPU, a NaN operand is ignored, and -0 is less than +0. */
KL_INLINE T kl_fmin_T(T x, T y) {
    T minimum = (x < y) | (y != y) ? x : y;
    return kl_bitcast(T, U, kl_bitcast(U, T, minimum) | (kl_bitcast(U, T, x) & -(U)(x == y)));
}

KL_INLINE T kl_fmax_T(T x, T y) { return -kl_fmin_T(-x, -y); }

KL_INLINE void kl_sincos_T(T x, T *sine, T *cosine) {
    *sine = kl_sin_T(x);
    *cosine = kl_cos_T(x);
}

/* Reduces `x` by multiples of 1/2, which is exact, before it multiplies by pi. */
KL_FUNCTION void kl_sincospi_T(T x, T *sine, T *cosine) {
    f64 reduced = kl_fmod_f64(x, 2), quarters = kl_rint_f64(2 * reduced), s, c;
    kl_sincos_f64(KL_PI * (reduced - quarters / 2), &s, &c);
    int quadrant = quarters == quarters ? (int)quarters & 3 : 0;
    f64 values[] = {s, c, -s, -c, s};
    *sine = values[quadrant] == 0 ? kl_copysign_T(0, x) : (T)values[quadrant];
    *cosine = (T)(values[quadrant + 1] + 0.0);
}

KL_FUNCTION f64 kl_sinpi(f64 x) {
    f64 sine, cosine;
    kl_sincospi_f64(x, &sine, &cosine);
    return sine;
}

KL_FUNCTION f64 kl_cospi(f64 x) {
    f64 sine, cosine;
    kl_sincospi_f64(x, &sine, &cosine);
    return cosine;
}

KL_INLINE f64 kl_exp10(f64 x) { return __builtin_pow(10, x); }

KL_INLINE f64 kl_rsqrt(f64 x) { return 1 / kl_sqrt_f64(x); }

KL_INLINE f64 kl_rcbrt(f64 x) { return 1 / kl_cbrt_f64(x); }

/* As on the GPU, a negative `order` gives NaN. */
KL_FUNCTION f64 kl_jn(i32 order, f64 x) {
    extern double jn(int, double);
    return order < 0 ? KL_NAN : jn(order, x);
}

KL_FUNCTION f64 kl_yn(i32 order, f64 x) {
    extern double yn(int, double);
    return order < 0 ? KL_NAN : yn(order, x);
}

/* exp(x * x) * erfc(x). Where erfc underflows, its asymptotic series has long converged. */
KL_FUNCTION f64 kl_erfcx(f64 x) {
    if (x < -27) return KL_INFINITY;
    f64 square = x * x, sum = 1;
    if (x < 25) return kl_exp_f64(square) * (1 + kl_fused_f64(x, x, -square)) * kl_erfc_f64(x);
    for (int odd = 15; odd > 0; odd -= 2) sum = 1 - odd * sum / (2 * square);
    return sum / x / KL_SQRT_PI;
}

#define KL_SQRT_PI 1.772453850905516

/* Newton's method on erf, for |x| up to a half. */
KL_FUNCTION f64 kl_small_erfinv(f64 x) {
    f64 root = x * (KL_SQRT_PI / 2);
    for (int i = 0; i < 5 && x != 0; i++) root -= (kl_erf_f64(root) - x) * (KL_SQRT_PI / 2) * kl_exp_f64(root * root);
    return root;
}

/* Newton's method on log(erfc), which is concave, from a start that is above the root. */
KL_FUNCTION f64 kl_erfcinv(f64 x) {
    if (x >= 0.5 && x <= 1.5) return kl_small_erfinv(1 - x);
    f64 target = kl_log_f64(x < 1 ? x : 2 - x), root = kl_sqrt_f64(-target);
    for (int i = 0; i < 7 && root < KL_INFINITY; i++) {
        f64 scaled = kl_erfcx(root);
        root += (kl_log_f64(scaled) - kl_fused_f64(root, root, target)) * scaled * (KL_SQRT_PI / 2);
    }
    return x < 1 ? root : -root;
}

KL_FUNCTION f64 kl_erfinv(f64 x) {
    return kl_fabs_f64(x) <= 0.5 ? kl_small_erfinv(x) : kl_copysign_f64(kl_erfcinv(1 - kl_fabs_f64(x)), x);
}

/* In the far tail, the rounding error of erfc's argument would be magnified, so the Gaussian factor is computed
 * separately. */
KL_FUNCTION f64 kl_normcdf(f64 x) {
    f64 scaled = -x / kl_sqrt_f64(2), square = x * x;
    if (!(x < -1 && x > -40)) return kl_erfc_f64(scaled) / 2;
    return kl_erfcx(scaled) / 2 * (1 - kl_fused_f64(x, x, -square) / 2) * kl_exp_f64(-square / 2);
}

KL_FUNCTION f64 kl_normcdfinv(f64 x) { return -kl_sqrt_f64(2) * kl_erfcinv(2 * x); }

/* Evaluates `expression`, of a, b and c, in a rounding mode. `volatile` keeps it between the two changes of mode. */
#define KL_ROUNDED(mode, type, expression, x, y, z) \
    ({ \
        extern int fesetround(int); \
        volatile __typeof__(x) kl_operands[] = {x, y, z}; \
        fesetround(mode); \
        __typeof__(x) a = kl_operands[0], b = kl_operands[1], c = kl_operands[2]; \
        volatile type kl_rounded = (expression); \
        fesetround(KL_ROUND_rn); \
        kl_rounded; \
    })

/* The C library's numbers for the rounding modes, under CUDA's names. */
#define KL_ROUND_rn 0
#ifdef __aarch64__
#define KL_ROUND_ru 0x400000
#define KL_ROUND_rd 0x800000
#define KL_ROUND_rz 0xc00000
#else
#define KL_ROUND_rd 0x400
#define KL_ROUND_ru 0x800
#define KL_ROUND_rz 0xc00
#endif
