/* Powers, and rounding to decimal places.
 *
 * The GPU's pow may have an error of 2 ulp, even for 10 ** 2. So integral powers are computed by multiplying
 * double-word pairs (high, low), which have twice the precision, and are rounded once. */

KL_INLINE void kl_pair_multiply_T(T *high, T *low, T other_high, T other_low) {
    T product = *high * other_high, error = kl_fused_T(*high, other_high, -product);
    error += kl_fused_T(*high, other_low, *low * other_high);
    *high = product + error;
    *low = error - (*high - product);
}

KL_INLINE void kl_pair_divide_T(T *high, T *low, T other_high, T other_low) {
    T quotient = *high / other_high;
    T error = (kl_fused_T(-quotient, other_high, *high) + kl_fused_T(-quotient, other_low, *low)) / other_high;
    *high = quotient + error;
    *low = error - (*high - quotient);
}

KL_INLINE void kl_pair_power_T(T x, u32 exponent, T *high, T *low) {
    T x_low = 0;
    *high = exponent & 1 ? x : 1;
    *low = 0;
    while (exponent >>= 1) {
        kl_pair_multiply_T(&x, &x_low, x, x_low);
        if (exponent & 1) kl_pair_multiply_T(high, low, x, x_low);
    }
}

/* Returns 0 if the result is so large or small that a low word would lose bits. */
KL_INLINE T kl_integral_power_T(T x, T y) {
    const T min_magnitude = kl_tiny_T / kl_epsilon_T;
    T high, low, inverse = 1, inverse_low = 0;
    kl_pair_power_T(x, (u32)kl_fabs_T(y), &high, &low);
    if (!(kl_fabs_T(high) > min_magnitude && kl_fabs_T(high) < 1 / min_magnitude)) return 0;
    if (y >= 0) return high;
    kl_pair_divide_T(&inverse, &inverse_low, high, low);
    return inverse;
}

KL_INLINE T kl_pow_T(T x, T y) {
    if (__builtin_expect(y == kl_trunc_T(y), 0) && kl_fabs_T(y) <= 2048) {
        T power = kl_integral_power_T(x, y);
        if (power != 0) return power;
    }
    if (sizeof x == 8 && y == (T)0.5 && x > 0) return kl_sqrt_T(x);
    return kl_libm_T(pow)(x, y);
}

/* Wraps, like every product of integers. */
KL_FUNCTION u64 kl_integer_power(u64 x, u64 exponent) {
    u64 result = 1;
    for (; exponent; exponent >>= 1, x *= x)
        if (exponent & 1) result *= x;
    return result;
}

/* Python's round(x, ndigits): rounds the exact value of `x`, with ties to even. 10 ** n is applied as 2 ** n and 5 **
 * n, so that it cannot overflow. */
KL_FUNCTION f64 kl_round_float(f64 x, i64 ndigits) {
    if (ndigits > 323 || x == 0 || !kl_isfinite_f64(x)) return x;
    if (ndigits < -308) return x * 0;
    f64 scale, scale_low, high = kl_ldexp_f64(x, (i32)ndigits), low = 0;
    kl_pair_power_f64(5, (u32)(ndigits < 0 ? -ndigits : ndigits), &scale, &scale_low);
    if (ndigits < 0)
        kl_pair_divide_f64(&high, &low, scale, scale_low);
    else
        kl_pair_multiply_f64(&high, &low, scale, scale_low);
    if (!(kl_fabs_f64(high) < 2 / kl_epsilon_f64)) return x;
    f64 rounded = kl_rint_f64(high), rounded_low = 0;
    if (kl_fabs_f64(high - rounded) == 0.5 && low != 0) rounded = high + kl_copysign_f64(0.5, low);
    if (ndigits < 0)
        kl_pair_multiply_f64(&rounded, &rounded_low, scale, scale_low);
    else
        kl_pair_divide_f64(&rounded, &rounded_low, scale, scale_low);
    return kl_copysign_f64(kl_ldexp_f64(rounded, (i32)-ndigits), x);
}

/* round(x, ndigits) for the absolute value of an integer. */
KL_FUNCTION u64 kl_round_integer(u64 x, i64 ndigits) {
    if (ndigits >= 0 || ndigits < -19) return ndigits >= 0 ? x : 0;
    u64 unit = kl_integer_power(10, (u64)-ndigits), quotient = x / unit, remainder = x % unit;
    return (quotient + (remainder + (quotient & 1) > unit / 2)) * unit;
}
