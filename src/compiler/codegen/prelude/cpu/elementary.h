/* The most common elementary functions on the CPU. simd_math.h has their vector versions, which give the same bits.
 *
 * The C library has no vector versions. So each function has a branch-free core, which the C compiler vectorises, and
 * calls the library for an argument outside the core's domain. A core's error is at most 2.5 ulp. A host function is
 * never vectorised, and uses only the library, as Python does. */

#ifdef KL_HOST
#define KL_USES_CORES false
#else
#define KL_USES_CORES true
#endif

#define kl_by_type_f32(for_f32, for_f64) (for_f32)

#define kl_by_type_f64(for_f32, for_f64) (for_f64)

#define kl_fraction_bits_T kl_by_type_T(23, 52)

/* Adding this rounds a number to an integer, and leaves that in the low bits. */
#define kl_shifter_T kl_by_type_T(0x1.8p23f, 0x1.8p52)

/* log(2) in two parts, of which the first has few enough bits to be multiplied exactly. */
#define kl_log_2_high_T kl_by_type_T(0x1.62e4p-1f, 0x1.62e42fefa2p-1)
#define kl_log_2_low_T kl_by_type_T(1.4286068e-06f, 7.371002565167799e-13)

/* Horner's method, for `count` terms whose coefficients are `step` elements apart. */
KL_INLINE T kl_polynomial_T(T x, const f64 *coefficients, const int count, const int step) {
    T sum = (T)coefficients[(count - 1) * step];
    _Pragma("GCC unroll 20") for (int i = count - 2; i >= 0; i--) sum = kl_fma_T(sum, x, (T)coefficients[i * step]);
    return sum;
}

KL_CONSTANT f64 kl_inverse_factorials[] = {1,
                                           1,
                                           1. / 2,
                                           1. / 6,
                                           1. / 24,
                                           1. / 120,
                                           1. / 720,
                                           1. / 5040,
                                           1. / 40320,
                                           1. / 362880,
                                           1. / 3628800,
                                           1. / 39916800,
                                           1. / 479001600,
                                           1. / 6227020800,
                                           1. / 87178291200,
                                           1. / 1307674368000,
                                           1. / 20922789888000,
                                           1. / 355687428096000};

/* Preserves a NaN. */
KL_INLINE T kl_clamp_above_T(T x, T limit) { return limit < x ? limit : x; }

KL_INLINE T kl_round_product_T(T x, T factor) { return kl_fma_T(x, factor, kl_shifter_T) - kl_shifter_T; }

KL_INLINE T kl_power_of_two_T(T exponent) {
    return kl_bitcast(T, U,
                      kl_bitcast(U, T, exponent + (kl_shifter_T + kl_by_type_T(127, 1023))) << kl_fraction_bits_T);
}

/* For |x| up to log(2) / 2. */
KL_INLINE T kl_small_expm1_T(T x) {
    return kl_fma_T(x * x, kl_polynomial_T(x, kl_inverse_factorials + 2, kl_by_type_T(6, 12), 1), x);
}

/* x - exponent * log(2) */
KL_INLINE T kl_reduce_by_log_2_T(T x, T exponent) {
    return kl_fma_T(exponent, -kl_log_2_low_T, kl_fma_T(exponent, -kl_log_2_high_T, x));
}

/* exp(reduced) * 2 ** exponent. It scales in two steps, so that it overflows and underflows correctly. */
KL_INLINE T kl_scaled_exp_T(T reduced, T exponent) {
    T half_exponent = kl_round_product_T(exponent, (T)0.5), scale = kl_power_of_two_T(half_exponent);
    return kl_fma_T(kl_small_expm1_T(reduced), scale, scale) * kl_power_of_two_T(exponent - half_exponent);
}

KL_INLINE T kl_exp_core_T(T x) {
    x = kl_copysign_T(kl_clamp_above_T(kl_fabs_T(x), kl_by_type_T(110, 750)), x);
    T exponent = kl_round_product_T(x, (T)(1 / KL_LOG_2));
    return kl_scaled_exp_T(kl_reduce_by_log_2_T(x, exponent), exponent);
}

KL_INLINE T kl_exp2_core_T(T x) {
    x = kl_copysign_T(kl_clamp_above_T(kl_fabs_T(x), kl_by_type_T(160, 1100)), x);
    T exponent = kl_round_product_T(x, 1);
    return kl_scaled_exp_T((x - exponent) * (T)KL_LOG_2, exponent);
}

/* For an argument whose result is a normal number. */
KL_INLINE T kl_expm1_core_T(T x) {
    T exponent = kl_round_product_T(x, (T)(1 / KL_LOG_2)), scale = kl_power_of_two_T(exponent);
    return kl_fma_T(kl_small_expm1_T(kl_reduce_by_log_2_T(x, exponent)), scale, scale - 1);
}

KL_INLINE T kl_tanh_core_T(T x) {
    T expm1_2x = kl_expm1_core_T(2 * kl_clamp_above_T(kl_fabs_T(x), 20));
    return kl_copysign_T(expm1_2x / (expm1_2x + 2), x);
}

/* Splits x into 2 ** *exponent * (1 + *excess), where 1 + *excess is within a factor of sqrt(2) of 1. Returns *excess -
 * log(1 + *excess), from the series of atanh. */
KL_INLINE T kl_split_log_T(T x, T *exponent, T *excess) {
    static const f64 series[] = {2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
    const U sqrt_half_bits = kl_bitcast(U, T, (T)0.7071067811865476), fraction_mask = ((U)1 << kl_fraction_bits_T) - 1;
    U bits = kl_bitcast(U, T, x) + (kl_bitcast(U, T, 1) - sqrt_half_bits);
    *exponent = kl_bitcast(T, U, (bits >> kl_fraction_bits_T) + kl_bitcast(U, T, kl_shifter_T)) -
                (kl_shifter_T + kl_by_type_T(127, 1023));
    T f = *excess = kl_bitcast(T, U, (bits & fraction_mask) + sqrt_half_bits) - 1, s = f / (2 + f),
      half_square = f * f / 2;
    return kl_fma_T(-s, kl_fma_T(s * s, kl_polynomial_T(s * s, series, kl_by_type_T(4, 10), 1), half_square),
                    half_square);
}

KL_INLINE T kl_log_core_T(T x) {
    T exponent, excess, correction = kl_split_log_T(x, &exponent, &excess);
    T high = exponent * kl_log_2_high_T, sum = high + excess;
    return sum + (kl_fma_T(exponent, kl_log_2_low_T, (high - sum) + excess) - correction);
}

KL_INLINE T kl_log2_core_T(T x) {
    T exponent, excess, correction = kl_split_log_T(x, &exponent, &excess);
    return kl_fma_T(excess - correction, (T)(1 / KL_LOG_2), exponent);
}

KL_INLINE bool kl_is_positive_normal_T(T x) { return (x >= kl_tiny_T) & (x < KL_INFINITY); }

/* sin(x + quarters * pi / 2), for an x that is not negative. */
KL_INLINE T kl_quadrant_sine_T(T x, U quarters) {
    T shifted = kl_fma_T(x, (T)(2 / KL_PI), kl_shifter_T), multiple = shifted - kl_shifter_T;
    x = kl_fma_T(multiple, -(T)(KL_PI / 2), x);
    x = kl_fma_T(multiple, kl_by_type_T(4.371139e-08f, -6.123233995736766e-17), x);
    x = kl_fma_T(multiple, kl_by_type_T(1.7151245e-15f, 1.4973849048591698e-33), x);
    T z = -x * x, sine = kl_fma_T(x * z, kl_polynomial_T(z, kl_inverse_factorials + 3, kl_by_type_T(4, 8), 2), x);
    T cosine = kl_polynomial_T(z, kl_inverse_factorials, kl_by_type_T(6, 9), 2);
    quarters += kl_bitcast(U, T, shifted);
    U odd = -(quarters & 1), bits = (kl_bitcast(U, T, cosine) & odd) | (kl_bitcast(U, T, sine) & ~odd);
    return kl_bitcast(T, U, bits ^ quarters >> 1 << (8 * sizeof(T) - 1));
}

KL_INLINE T kl_sin_core_T(T x) { return kl_quadrant_sine_T(kl_fabs_T(x), 0) * kl_copysign_T(1, x); }

KL_INLINE T kl_cos_core_T(T x) { return kl_quadrant_sine_T(kl_fabs_T(x), 1); }

KL_INLINE bool kl_is_small_angle_T(T x) { return kl_fabs_T(x) < kl_by_type_T(0x1p16f, 0x1p30); }

/* Minimax fits: of erf(x) / x - 1 in x * x, up to 1; and of log(erfc(x)) in x - 1, weighted by erfc(x), beyond. */
KL_CONSTANT f64 kl_erf_near_f32[] = {0.12837917,   -0.37612626,   0.112836,     -0.026854442,
                                     0.0051895324, -0.0008020817, 7.8890385e-05};
KL_CONSTANT f64 kl_erf_far_f32[] = {-1.8496056,  -2.6389658,    -0.84313303,  -0.04143402,
                                    0.009765053, -0.0017242936, 0.00015658728};

KL_CONSTANT f64 kl_erf_near_f64[] = {0.12837916709551256,     -0.3761263890318355,     0.11283791670945251,
                                     -0.026866170643275792,   0.005223977607420333,    -0.0008548325989561954,
                                     0.0001205529531686396,   -1.4924744600305055e-05, 1.6447516972481058e-06,
                                     -1.6209170995090327e-07, 1.3722956847442573e-08,  -7.801155675589029e-10};
KL_CONSTANT f64 kl_erf_far_f64[] = {-1.8496055099332482,     -2.638967514234767,      -0.8431072563599212,
                                    -0.041561098014153565,   0.010033825059050315,    -0.001977900436990847,
                                    0.00023731319022454473,  2.6305489311465972e-05,  -2.7217143720872108e-05,
                                    9.697270481350581e-06,   -2.1588043917218706e-06, 2.25202140750087e-07,
                                    4.673294776130956e-08,   -2.8908675150783283e-08, 7.275274467748011e-09,
                                    -1.0910809090456956e-09, 9.454150607485962e-11,   -3.658220726030216e-12};

KL_INLINE T kl_erf_core_T(T x) {
    T magnitude = kl_clamp_above_T(kl_fabs_T(x), kl_by_type_T(4, 6));
    T near =
        kl_fma_T(magnitude, kl_polynomial_T(magnitude * magnitude, kl_erf_near_T, kl_by_type_T(7, 12), 1), magnitude);
    T far = -kl_expm1_core_T(kl_polynomial_T(magnitude - 1, kl_erf_far_T, kl_by_type_T(7, 18), 1));
    U is_near = -(U)(magnitude < 1);
    return kl_copysign_T(kl_bitcast(T, U, (kl_bitcast(U, T, near) & is_near) | (kl_bitcast(U, T, far) & ~is_near)), x);
}

#define kl_always_true_T(...) true

#define KL_ELEMENTARY(core, in_domain, library, x) (KL_USES_CORES && in_domain(x) ? core(x) : library(x))

KL_FUNCTION T kl_exp_T(T x) { return KL_ELEMENTARY(kl_exp_core_T, kl_always_true_T, kl_libm_T(exp), x); }

KL_FUNCTION T kl_exp2_T(T x) { return KL_ELEMENTARY(kl_exp2_core_T, kl_always_true_T, kl_libm_T(exp2), x); }

KL_FUNCTION T kl_tanh_T(T x) { return KL_ELEMENTARY(kl_tanh_core_T, kl_always_true_T, kl_libm_T(tanh), x); }

KL_FUNCTION T kl_erf_T(T x) { return KL_ELEMENTARY(kl_erf_core_T, kl_always_true_T, kl_libm_T(erf), x); }

KL_FUNCTION T kl_log_T(T x) { return KL_ELEMENTARY(kl_log_core_T, kl_is_positive_normal_T, kl_libm_T(log), x); }

KL_FUNCTION T kl_log2_T(T x) { return KL_ELEMENTARY(kl_log2_core_T, kl_is_positive_normal_T, kl_libm_T(log2), x); }

KL_FUNCTION T kl_sin_T(T x) { return KL_ELEMENTARY(kl_sin_core_T, kl_is_small_angle_T, kl_libm_T(sin), x); }

KL_FUNCTION T kl_cos_T(T x) { return KL_ELEMENTARY(kl_cos_core_T, kl_is_small_angle_T, kl_libm_T(cos), x); }

/* float64 has the spare precision that a power of float32 needs. */
KL_INLINE f32 kl_pow_core(f32 x, f32 y) { return (f32)kl_exp2_core_f64(y * kl_log2_core_f64(x)); }

KL_INLINE bool kl_is_in_pow_domain(f32 x, f32 y) { return kl_is_positive_normal_f32(x) & kl_isfinite_f32(y); }

KL_FUNCTION f32 kl_pow_f32(f32 x, f32 y) {
    return KL_USES_CORES && kl_is_in_pow_domain(x, y) ? kl_pow_core(x, y) : kl_libm_f32(pow)(x, y);
}
