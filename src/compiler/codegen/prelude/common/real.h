/* Functions of real numbers: each target's math library under one set of names, and Python's arithmetic on top of it.
 * The most common functions, such as exp, are defined under cpu/ and cuda/. */

#define KL_INFINITY kl_bitcast(f32, u32, 0x7f800000u)

#define KL_NAN kl_bitcast(f32, u32, 0x7fc00000u)

#define KL_PI 3.141592653589793

#define KL_LOG_2 0.6931471805599453

/* The smallest normal number, and the machine epsilon. */
#define kl_tiny_f32 1.17549435e-38f
#define kl_epsilon_f32 1.1920929e-7f

#define kl_tiny_f64 2.2250738585072014e-308
#define kl_epsilon_f64 2.220446049250313e-16

KL_INLINE T kl_acos_T(T x) { return kl_libm_T(acos)(x); }

KL_INLINE T kl_acosh_T(T x) { return kl_libm_T(acosh)(x); }

KL_INLINE T kl_asin_T(T x) { return kl_libm_T(asin)(x); }

KL_INLINE T kl_asinh_T(T x) { return kl_libm_T(asinh)(x); }

KL_INLINE T kl_atan_T(T x) { return kl_libm_T(atan)(x); }

KL_INLINE T kl_atanh_T(T x) { return kl_libm_T(atanh)(x); }

/* The libraries miss some exact integer results by 1 ulp. */
KL_INLINE T kl_cbrt_T(T x) {
    T root = kl_libm_T(cbrt)(x), integral = kl_rint_T(root);
    return kl_fused_T(integral * integral, integral, -x) == 0 ? integral : root;
}

KL_INLINE T kl_ceil_T(T x) { return kl_libm_T(ceil)(x); }

KL_INLINE T kl_cosh_T(T x) { return kl_libm_T(cosh)(x); }

KL_INLINE T kl_erfc_T(T x) { return kl_libm_T(erfc)(x); }

KL_INLINE T kl_expm1_T(T x) { return kl_libm_T(expm1)(x); }

KL_INLINE T kl_fabs_T(T x) { return kl_libm_T(fabs)(x); }

KL_INLINE T kl_floor_T(T x) { return kl_libm_T(floor)(x); }

KL_INLINE T kl_lgamma_T(T x) { return kl_libm_T(lgamma)(x); }

KL_INLINE T kl_log1p_T(T x) { return kl_libm_T(log1p)(x); }

KL_INLINE T kl_logb_T(T x) { return kl_libm_T(logb)(x); }

KL_INLINE T kl_rint_T(T x) { return kl_libm_T(rint)(x); }

KL_INLINE T kl_round_T(T x) { return kl_libm_T(round)(x); }

KL_INLINE T kl_sinh_T(T x) { return kl_libm_T(sinh)(x); }

KL_INLINE T kl_sqrt_T(T x) { return kl_libm_T(sqrt)(x); }

KL_INLINE T kl_tan_T(T x) { return kl_libm_T(tan)(x); }

/* Computes factorials by multiplication while that is exact. */
KL_FUNCTION T kl_tgamma_T(T x) {
    if (!(x >= 1 && x <= (sizeof x == 4 ? 14 : 23) && x == kl_trunc_T(x))) return kl_libm_T(tgamma)(x);
    T product = 1;
    while (--x > 1) product *= x;
    return product;
}

KL_INLINE T kl_trunc_T(T x) { return kl_libm_T(trunc)(x); }

KL_INLINE T kl_atan2_T(T x, T y) { return kl_libm_T(atan2)(x, y); }

KL_INLINE T kl_copysign_T(T x, T y) { return kl_libm_T(copysign)(x, y); }

KL_INLINE T kl_fdim_T(T x, T y) { return kl_libm_T(fdim)(x, y); }

KL_INLINE T kl_fmod_T(T x, T y) { return kl_libm_T(fmod)(x, y); }

/* The naive formula is fast, and exact for (3, 4). */
KL_INLINE T kl_plain_hypot_T(T x, T y) { return kl_sqrt_T(x * x + y * y); }

KL_INLINE bool kl_has_plain_hypot_T(T x, T y) {
    T square = x * x + y * y;
    return (square > kl_tiny_T / kl_epsilon_T) & (square < KL_INFINITY);
}

/* The GPU's library may round the largest finite number up to infinity. */
KL_INLINE T kl_hypot_T(T x, T y) {
    if (__builtin_expect(kl_has_plain_hypot_T(x, y), 1)) return kl_plain_hypot_T(x, y);
    return kl_fmin_T(kl_libm_T(hypot)(x, y), kl_fabs_T(x) + kl_fabs_T(y));
}

KL_INLINE T kl_nextafter_T(T x, T y) { return kl_libm_T(nextafter)(x, y); }

KL_INLINE T kl_remainder_T(T x, T y) { return kl_libm_T(remainder)(x, y); }

KL_INLINE T kl_fused_T(T x, T y, T z) { return kl_libm_T(fma)(x, y, z); }

KL_INLINE T kl_ldexp_T(T x, i32 exponent) { return kl_libm_T(ldexp)(x, exponent); }

KL_INLINE T kl_frexp_T(T x, i32 *exponent) { return kl_libm_T(frexp)(x, exponent); }

KL_INLINE T kl_modf_T(T x, T *integral) { return kl_libm_T(modf)(x, integral); }

KL_INLINE bool kl_isinf_T(T x) { return kl_fabs_T(x) == KL_INFINITY; }

KL_INLINE bool kl_isfinite_T(T x) { return kl_fabs_T(x) < KL_INFINITY; }

KL_INLINE bool kl_has_small_quotient_T(T x, T y) {
    return (kl_fabs_T(x / y) < 1 / (4 * kl_epsilon_T)) & kl_isfinite_T(y);
}

/* The floor of the exact x / y, which differs from floor(x / y) where the quotient rounds up to an integer. */
KL_INLINE T kl_small_quotient_T(T x, T y) {
    T integral = kl_floor_T(x / y), residue = kl_fused_T(-integral, y, x);
    return residue * kl_copysign_T(1, y) < 0 ? integral - 1 : integral;
}

KL_INLINE T kl_small_mod_T(T x, T y) { return kl_copysign_T(kl_fused_T(-kl_small_quotient_T(x, y), y, x), y); }

/* Python's %: the sign is the divisor's. */
KL_INLINE T kl_real_mod_T(T x, T y) {
    if (__builtin_expect(kl_has_small_quotient_T(x, y), 1)) return kl_small_mod_T(x, y);
    T residue = kl_fmod_T(x, y);
    return kl_copysign_T(residue != 0 && (residue < 0) != (y < 0) ? residue + y : residue, y);
}

/* Python's //. */
KL_INLINE T kl_real_quotient_T(T x, T y) {
    if (__builtin_expect(kl_has_small_quotient_T(x, y), 1)) return kl_small_quotient_T(x, y);
    if (y == 0) return x / y;
    T residue = kl_fmod_T(x, y), quotient = (x - residue) / y;
    if (residue != 0 && (residue < 0) != (y < 0)) quotient -= 1;
    if (quotient == 0) return kl_copysign_T(0, x / y);
    T integral = kl_floor_T(quotient);
    return quotient - integral > (T)0.5 ? integral + 1 : integral;
}

#define kl_floor_mod_f32 kl_real_mod_f32

#define kl_floor_mod_f64 kl_real_mod_f64

#define kl_floor_div_f32 kl_real_quotient_f32

#define kl_floor_div_f64 kl_real_quotient_f64

KL_INLINE T kl_saturate_T(T x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

KL_FUNCTION T kl_logaddexp_T(T x, T y) {
    if (x == y) return x + (T)KL_LOG_2;
    return (x > y ? x : y) + kl_log1p_T(kl_exp_T(-kl_fabs_T(x - y)));
}

KL_FUNCTION T kl_logaddexp2_T(T x, T y) {
    if (x == y) return x + 1;
    return (x > y ? x : y) + kl_log1p_T(kl_exp2_T(-kl_fabs_T(x - y))) * (T)(1 / KL_LOG_2);
}

KL_FUNCTION T kl_ulp_T(T x) {
    T magnitude = kl_fabs_T(x), next = kl_nextafter_T(magnitude, KL_INFINITY);
    if (!kl_isfinite_T(x)) return magnitude;
    return kl_isinf_T(next) ? magnitude - kl_nextafter_T(magnitude, 0) : next - magnitude;
}

KL_FUNCTION T kl_spacing_T(T x) {
    return kl_nextafter_T(x, x < 0 ? -KL_INFINITY : KL_INFINITY) - x * (kl_isinf_T(x) ? KL_NAN : 1);
}

KL_FUNCTION T kl_sinc_T(T x) {
    T sine, cosine;
    kl_sincospi_T(x, &sine, &cosine);
    return kl_fabs_T(x) < kl_epsilon_T ? 1 : sine / ((T)KL_PI * x);
}

/* The derivative of lgamma: by reflection, then by recurrence up to 10, then by the asymptotic series. */
KL_INLINE T kl_digamma_T(T argument) {
    f64 x = argument, sum = 0;
    if (x <= 0) {
        sum = -KL_PI / kl_tan_f64(KL_PI * (x - kl_rint_f64(x)));
        x = 1 - x;
    }
    for (; x < 10; x += 1) sum -= 1 / x;
    f64 y = 1 / (x * x), tail = 1.0 / 240 - y * (1.0 / 132 - y * (691.0 / 32760 - y / 12));
    return (T)(sum + kl_log_f64(x) - 0.5 / x - y * (1.0 / 12 - y * (1.0 / 120 - y * (1.0 / 252 - y * tail))));
}
