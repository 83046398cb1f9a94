/* Atomic operations that are built from compare-and-swap. Each returns the old value. */
#pragma once

#define KL_ATOMIC_UPDATE(type, bits_type, should_update, new_value) \
    for (bits_type observed = *(volatile bits_type *)address, expected;;) { \
        type old = kl_bitcast(type, bits_type, observed); \
        if (!(should_update)) return old; \
        expected = observed; \
        observed = kl_compare_and_swap((bits_type *)address, expected, kl_bitcast(bits_type, type, new_value)); \
        if (observed == expected) return old; \
    }

/* In C, a 16-bit float is an integer that holds its bits. */
#define kl_compare_values_T(x, comparison, y) ((x)comparison(y))

#define kl_compare_values_f16(x, comparison, y) (kl_f32_from_f16(x) comparison kl_f32_from_f16(y))

#define kl_compare_values_bf16(x, comparison, y) (kl_f32_from_bf16(x) comparison kl_f32_from_bf16(y))

/* As with Python's min and max, a NaN at `address` is kept, and a NaN `x` is ignored. */
KL_INLINE T kl_atomic_real_min_T(ptr address, T x) { KL_ATOMIC_UPDATE(T, U, kl_compare_values_T(x, <, old), x); }

KL_INLINE T kl_atomic_real_max_T(ptr address, T x) { KL_ATOMIC_UPDATE(T, U, kl_compare_values_T(x, >, old), x); }

KL_INLINE T kl_atomic_nanmin_T(ptr address, T x) {
    KL_ATOMIC_UPDATE(T, U, kl_compare_values_T(x, ==, x) && !kl_compare_values_T(x, >=, old), x);
}

KL_INLINE T kl_atomic_nanmax_T(ptr address, T x) {
    KL_ATOMIC_UPDATE(T, U, kl_compare_values_T(x, ==, x) && !kl_compare_values_T(x, <=, old), x);
}

KL_INLINE T kl_atomic_inc_T(ptr address, T limit) { KL_ATOMIC_UPDATE(T, U, true, old >= limit ? 0 : old + 1); }

KL_INLINE T kl_atomic_dec_T(ptr address, T limit) {
    KL_ATOMIC_UPDATE(T, U, true, old == 0 || old > limit ? limit : old - 1);
}

#define kl_atomic_cas_T(address, old, x) (T) kl_compare_and_swap((U *)(address), (U)(old), (U)(x))
