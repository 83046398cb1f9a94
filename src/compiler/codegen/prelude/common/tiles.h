/* The maximum and minimum of IEEE 754-2019. Equal operands differ at most in the sign of a zero. */
#pragma once

KL_INLINE T kl_soft_maximum_T(T x, T y) {
    return x == y ? kl_bitcast(T, U, kl_bitcast(U, T, x) & kl_bitcast(U, T, y)) : x > y || x != x ? x : y;
}

KL_INLINE T kl_soft_minimum_T(T x, T y) {
    return x == y ? kl_bitcast(T, U, kl_bitcast(U, T, x) | kl_bitcast(U, T, y)) : x < y || x != x ? x : y;
}

#define kl_maximum_T kl_soft_maximum_T

#define kl_minimum_T kl_soft_minimum_T
