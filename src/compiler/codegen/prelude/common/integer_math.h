/* Functions of integers. Their operands are absolute values. */

KL_FUNCTION T kl_gcd_T(T x, T y) {
    while (y) {
        T remainder = x % y;
        x = y;
        y = remainder;
    }
    return x;
}

KL_FUNCTION T kl_lcm_T(T x, T y) { return x ? (T)((u64)(x / kl_gcd_T(x, y)) * y) : 0; }

/* The rounded root is at most one too large. */
KL_FUNCTION u64 kl_isqrt(u64 x) {
    u64 root = (u64)kl_sqrt_f64((f64)x);
    return root - (root > 0xffffffffu || root * root > x);
}

KL_FUNCTION u64 kl_saturating_product(u64 x, u64 y) { return y && x > ~0ull / y ? ~0ull : x * y; }

/* These two return the largest u64 if the result does not fit. */
KL_FUNCTION u64 kl_perm(u64 n, u64 k) {
    u64 result = k <= n;
    for (u64 i = 0; i < k && result && ~result; i++) result = kl_saturating_product(result, n - i);
    return result;
}

/* Divides before it multiplies, so that no intermediate value overflows unless the result does. */
KL_FUNCTION u64 kl_comb(u64 n, u64 k) {
    u64 result = k <= n;
    for (u64 i = 1; result && ~result && i <= k && i <= n - k; i++) {
        u64 divisor = kl_gcd_u64(result, i);
        result = kl_saturating_product(result / divisor, (n - i + 1) / (i / divisor));
    }
    return result;
}
