/* Functions of a complex number x + iy, which put their result in (*re, *im).
 *
 * They neither overflow nor underflow before the result does. The sign of a zero picks the side of a branch cut, and
 * infinities and NaNs give what cmath gives. The inverse functions use Kahan's formulas. */

#define KL_RETURN(real, imaginary) \
    do { \
        *re = (real); \
        *im = (imaginary); \
        return; \
    } while (0)

/* Smith's method. A zero divisor gives NumPy's result. */
KL_INLINE void kl_cdiv_T(T x, T y, T u, T v, T *re, T *im) {
    if (u == 0 && v == 0) KL_RETURN(x / kl_fabs_T(u), y / kl_fabs_T(u));
    bool is_u_larger = kl_fabs_T(u) >= kl_fabs_T(v);
    T larger = is_u_larger ? u : v, smaller = is_u_larger ? v : u, ratio = smaller / larger,
      scale = larger + smaller * ratio;
    KL_RETURN((is_u_larger ? x + y * ratio : x * ratio + y) / scale,
              (is_u_larger ? y - x * ratio : y * ratio - x) / scale);
}

KL_FUNCTION void kl_csqrt_T(T x, T y, T *re, T *im) {
    if (kl_isinf_T(y)) KL_RETURN(KL_INFINITY, y);
    if (x == KL_INFINITY) KL_RETURN(x, y * 0);
    if (x == -KL_INFINITY) KL_RETURN(kl_fabs_T(y * 0), y < 0 || 1 / y < 0 ? x : -x);
    if (x == 0 && y == 0) KL_RETURN(0, y);
    T norm = kl_fabs_T(x) + kl_fabs_T(y), scale = norm < 4 * kl_tiny_T ? 1 / kl_epsilon_T : (T)(norm > 1 ? 0.25 : 1);
    T a = kl_fabs_T(x) * scale * scale, b = y * scale * scale;
    T larger = kl_sqrt_T((a + kl_hypot_T(a, b)) / 2) / scale, smaller = kl_fabs_T(y) / (2 * larger);
    KL_RETURN(x >= 0 ? larger : smaller, kl_copysign_T(x >= 0 ? smaller : larger, y));
}

/* log(abs(z)) */
KL_FUNCTION T kl_log_abs_T(T x, T y) {
    T modulus = kl_hypot_T(x, y);
    if (modulus > (T)0.7 && modulus < (T)1.7) {
        T a = kl_fmax_T(kl_fabs_T(x), kl_fabs_T(y)), b = kl_fmin_T(kl_fabs_T(x), kl_fabs_T(y)), square = a * a;
        T excess = square > (T)0.5 ? kl_fused_T(b, b, square - 1) : kl_fused_T(b, b, square) - 1;
        return kl_log1p_T(excess + kl_fused_T(a, a, -square)) / 2;
    }
    int shift = kl_isinf_T(modulus) ? -1 : modulus < kl_tiny_T ? 64 : 0;
    if (shift) modulus = kl_hypot_T(kl_ldexp_T(x, shift), kl_ldexp_T(y, shift));
    return kl_log_T(modulus) - shift * (T)KL_LOG_2;
}

KL_FUNCTION void kl_clog_T(T x, T y, T *re, T *im) { KL_RETURN(kl_log_abs_T(x, y), kl_atan2_T(y, x)); }

KL_FUNCTION void kl_clog2_T(T x, T y, T *re, T *im) {
    KL_RETURN(kl_log_abs_T(x, y) / (T)KL_LOG_2, kl_atan2_T(y, x) / (T)KL_LOG_2);
}

KL_FUNCTION void kl_clog10_T(T x, T y, T *re, T *im) {
    const T log_10 = (T)2.302585092994046;
    KL_RETURN(kl_log_abs_T(x, y) / log_10, kl_atan2_T(y, x) / log_10);
}

KL_FUNCTION void kl_clog1p_T(T x, T y, T *re, T *im) {
    bool is_small = kl_fabs_T(x) + kl_fabs_T(y) < (T)0.5;
    KL_RETURN(is_small ? kl_log1p_T(kl_fused_T(x, 2 + x, y * y)) / 2 : kl_log_abs_T(1 + x, y), kl_atan2_T(y, 1 + x));
}

KL_FUNCTION void kl_crect_T(T modulus, T angle, T *re, T *im) {
    if (angle == 0) KL_RETURN(modulus, modulus == modulus ? kl_copysign_T(0, modulus) * angle : 0);
    if (!kl_isfinite_T(angle) && modulus == 0) KL_RETURN(0, 0);
    if (!kl_isfinite_T(angle) && kl_isinf_T(modulus)) KL_RETURN(KL_INFINITY, KL_NAN);
    T sine, cosine;
    kl_sincos_T(angle, &sine, &cosine);
    KL_RETURN(modulus * cosine, modulus * sine);
}

KL_FUNCTION void kl_cexp_T(T x, T y, T *re, T *im) {
    T modulus = kl_exp_T(x);
    if (y == 0) KL_RETURN(modulus, y);
    if (!kl_isfinite_T(y) && !kl_isinf_T(x)) KL_RETURN(KL_NAN, KL_NAN);
    bool overflows = kl_isinf_T(modulus);
    if (overflows) modulus = kl_exp_T(x / 2);
    kl_crect_T(modulus, y, re, im);
    if (overflows) KL_RETURN(*re * modulus, *im * modulus);
}

KL_FUNCTION void kl_cexp2_T(T x, T y, T *re, T *im) { kl_crect_T(kl_exp2_T(x), y * (T)KL_LOG_2, re, im); }

KL_FUNCTION void kl_cexpm1_T(T x, T y, T *re, T *im) {
    T half = kl_sin_T(y / 2);
    KL_RETURN(kl_expm1_T(x) * kl_cos_T(y) - 2 * half * half, y == 0 ? y : kl_exp_T(x) * kl_sin_T(y));
}

/* (cosh(x) * a, sinh(x) * b) */
KL_FUNCTION void kl_hyperbolic_T(T x, T a, T b, T *re, T *im) {
    T cosh_x = kl_cosh_T(x);
    if (!kl_isinf_T(cosh_x)) KL_RETURN(cosh_x * a, kl_sinh_T(x) * b);
    T root = kl_exp_T(kl_fabs_T(x) / 2);
    KL_RETURN(root / 2 * a * root, root / 2 * b * kl_copysign_T(root, x));
}

KL_FUNCTION void kl_ccosh_T(T x, T y, T *re, T *im) {
    if (y == 0) KL_RETURN(kl_cosh_T(x), x == x ? kl_copysign_T(0, x) * y : 0);
    if (!kl_isfinite_T(y)) KL_RETURN(kl_isinf_T(x) ? KL_INFINITY : KL_NAN, x == 0 ? 0 : KL_NAN);
    T sine, cosine;
    kl_sincos_T(y, &sine, &cosine);
    kl_hyperbolic_T(x, cosine, sine, re, im);
}

KL_FUNCTION void kl_csinh_T(T x, T y, T *re, T *im) {
    if (y == 0) KL_RETURN(kl_sinh_T(x), y);
    if (!kl_isfinite_T(y)) KL_RETURN(x == 0 || kl_isinf_T(x) ? kl_fabs_T(x) : KL_NAN, KL_NAN);
    T sine, cosine;
    kl_sincos_T(y, &sine, &cosine);
    kl_hyperbolic_T(x, sine, cosine, im, re);
}

KL_FUNCTION void kl_ctanh_T(T x, T y, T *re, T *im) {
    if (y == 0) KL_RETURN(kl_tanh_T(x), y);
    if (kl_isinf_T(x) && !kl_isfinite_T(y)) KL_RETURN(kl_copysign_T(1, x), 0);
    T a = kl_tanh_T(x), b = kl_tan_T(y), secant = 1 / kl_cosh_T(x), scale = kl_fused_T(a * b, a * b, 1);
    KL_RETURN(a * kl_fused_T(b, b, 1) / scale, b / scale * secant * secant);
}

/* Whether 1 is negligible compared with abs(z). */
KL_INLINE bool kl_is_huge_T(T x, T y) { return kl_fabs_T(x) > 1 / kl_epsilon_T || kl_fabs_T(y) > 1 / kl_epsilon_T; }

KL_FUNCTION void kl_cacos_T(T x, T y, T *re, T *im) {
    if (kl_is_huge_T(x, y))
        KL_RETURN(kl_atan2_T(kl_fabs_T(y), x), kl_copysign_T(kl_log_abs_T(x, y) + (T)KL_LOG_2, y == y ? -y : 1));
    if (x == 0 && y != y) KL_RETURN((T)(KL_PI / 2), y);
    T a, b, c, d;
    kl_csqrt_T(1 - x, -y, &a, &b);
    kl_csqrt_T(1 + x, y, &c, &d);
    KL_RETURN(2 * kl_atan2_T(a, c), kl_asinh_T(c * b - d * a));
}

KL_FUNCTION void kl_cacosh_T(T x, T y, T *re, T *im) {
    kl_cacos_T(x, y, im, re);
    KL_RETURN(kl_fabs_T(*re), y == y ? kl_copysign_T(*im, y) : y);
}

KL_FUNCTION void kl_casinh_T(T x, T y, T *re, T *im) {
    if (kl_is_huge_T(x, y))
        KL_RETURN(kl_copysign_T(kl_log_abs_T(x, y) + (T)KL_LOG_2, x == x ? x : 1), kl_atan2_T(y, kl_fabs_T(x)));
    if (y == 0) KL_RETURN(kl_asinh_T(x), y);
    T a, b, c, d;
    kl_csqrt_T(1 + y, -x, &a, &b);
    kl_csqrt_T(1 - y, x, &c, &d);
    KL_RETURN(kl_asinh_T(a * d - c * b), kl_atan2_T(y, a * c - b * d));
}

KL_FUNCTION void kl_catanh_T(T x, T y, T *re, T *im) {
    T a = kl_fabs_T(x), b = kl_fabs_T(y), gap = 1 - a, modulus = kl_hypot_T(x / 2, y / 2);
    if (kl_is_huge_T(x, y)) {
        T real = kl_isinf_T(modulus) ? kl_copysign_T(0, x == x ? x : 1) : x / 4 / modulus / modulus;
        KL_RETURN(real, y == y && real == real
                            ? kl_copysign_T((T)(KL_PI / 2), y) - (kl_isinf_T(modulus) ? 0 : y / 4 / modulus / modulus)
                            : KL_NAN);
    }
    if (x == 0) KL_RETURN(x, kl_atan_T(y));
    if (gap == 0 && b < kl_epsilon_T)
        KL_RETURN(x * ((T)KL_LOG_2 - kl_log_T(b)) / 2, b == 0 ? y : kl_copysign_T(kl_atan2_T(2, -b) / 2, y));
    KL_RETURN(kl_copysign_T(kl_log1p_T(4 * a / (gap * gap + b * b)) / 4, x),
              kl_atan2_T(2 * y, gap * (1 + a) - b * b) / 2);
}

/* Each circular function is its hyperbolic counterpart, rotated by 90 degrees. */
KL_FUNCTION void kl_ccos_T(T x, T y, T *re, T *im) { kl_ccosh_T(-y, x, re, im); }

KL_FUNCTION void kl_csin_T(T x, T y, T *re, T *im) {
    kl_csinh_T(-y, x, im, re);
    *im = -*im;
}

KL_FUNCTION void kl_ctan_T(T x, T y, T *re, T *im) {
    kl_ctanh_T(-y, x, im, re);
    *im = -*im;
}

KL_FUNCTION void kl_casin_T(T x, T y, T *re, T *im) {
    kl_casinh_T(-y, x, im, re);
    *im = -*im;
}

KL_FUNCTION void kl_catan_T(T x, T y, T *re, T *im) {
    kl_catanh_T(-y, x, im, re);
    *im = -*im;
}

KL_INLINE void kl_cmul_T(T x, T y, T u, T v, T *re, T *im) { KL_RETURN(x * u - y * v, x * v + y * u); }

/* As in Python, small integral powers are computed by multiplication, so that 1j ** 2 is -1. */
KL_FUNCTION void kl_cpow_T(T x, T y, T u, T v, T *re, T *im) {
    if (v == 0 && kl_fabs_T(u) <= 100 && u == kl_trunc_T(u)) {
        *re = 1;
        *im = 0;
        for (u32 count = (u32)kl_fabs_T(u); count; count >>= 1, kl_cmul_T(x, y, x, y, &x, &y))
            if (count & 1) kl_cmul_T(*re, *im, x, y, re, im);
        if (u < 0) kl_cdiv_T(1, 0, *re, *im, re, im);
        return;
    }
    if (x == 0 && y == 0) KL_RETURN(u > 0 ? 0 : KL_NAN, u > 0 ? 0 : KL_NAN);
    T modulus = kl_hypot_T(x, y), angle = kl_atan2_T(y, x), result_modulus = kl_libm_T(pow)(modulus, u),
      result_angle = angle * u;
    if (v != 0) {
        T divisor = kl_exp_T(angle * v), logarithm = kl_log_T(modulus);
        bool are_normal = kl_fmin_T(result_modulus, divisor) >= kl_tiny_T && kl_isfinite_T(result_modulus + divisor);
        result_modulus = are_normal ? result_modulus / divisor : kl_exp_T(kl_fused_T(u, logarithm, -angle * v));
        result_angle = kl_fused_T(v, logarithm, result_angle);
    }
    kl_crect_T(result_modulus, result_angle, re, im);
}
