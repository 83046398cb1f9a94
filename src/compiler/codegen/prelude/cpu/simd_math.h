/* Math functions for vectors. Each is a branch-free loop over the lanes, which the C compiler vectorises. Lanes whose
 * arguments are outside the domain of the core are then recomputed one by one. */

/* The body of a function of x, or of x and y. The last arguments are one lane's operands. */
#define KL_LANE_LOOP(type, y, core, in_domain, fallback, ...) \
    _Alignas(sizeof x) type xs[KL_LANE_COUNT], ys[KL_LANE_COUNT], results[KL_LANE_COUNT]; \
    __typeof__((x < x)[0]) needs_fallback = 0; \
    *(__typeof__(x) *)xs = x; \
    *(__typeof__(x) *)ys = y; \
    _Pragma("GCC unroll 1") for (int lane = 0; lane < KL_LANE_COUNT; lane++) { \
        results[lane] = core(__VA_ARGS__); \
        needs_fallback |= !in_domain(__VA_ARGS__); \
    } \
    for (int lane = 0; __builtin_expect(needs_fallback, 0) && lane < KL_LANE_COUNT; lane++) \
        if (!in_domain(__VA_ARGS__)) results[lane] = fallback(__VA_ARGS__); \
    return *(__typeof__(x) *)results

#define KL_MAP_UNARY(type, ...) KL_LANE_LOOP(type, x, __VA_ARGS__, xs[lane])

#define KL_MAP_BINARY(type, ...) KL_LANE_LOOP(type, y, __VA_ARGS__, xs[lane], ys[lane])

KL_FUNCTION kl_vector_T kl_vector_exp_T(kl_vector_T x) {
    KL_MAP_UNARY(T, kl_exp_core_T, kl_always_true_T, kl_libm_T(exp));
}

KL_FUNCTION kl_vector_T kl_vector_exp2_T(kl_vector_T x) {
    KL_MAP_UNARY(T, kl_exp2_core_T, kl_always_true_T, kl_libm_T(exp2));
}

KL_FUNCTION kl_vector_T kl_vector_tanh_T(kl_vector_T x) {
    KL_MAP_UNARY(T, kl_tanh_core_T, kl_always_true_T, kl_libm_T(tanh));
}

KL_FUNCTION kl_vector_T kl_vector_erf_T(kl_vector_T x) {
    KL_MAP_UNARY(T, kl_erf_core_T, kl_always_true_T, kl_libm_T(erf));
}

KL_FUNCTION kl_vector_T kl_vector_log_T(kl_vector_T x) {
    KL_MAP_UNARY(T, kl_log_core_T, kl_is_positive_normal_T, kl_libm_T(log));
}

KL_FUNCTION kl_vector_T kl_vector_log2_T(kl_vector_T x) {
    KL_MAP_UNARY(T, kl_log2_core_T, kl_is_positive_normal_T, kl_libm_T(log2));
}

KL_FUNCTION kl_vector_T kl_vector_sin_T(kl_vector_T x) {
    KL_MAP_UNARY(T, kl_sin_core_T, kl_is_small_angle_T, kl_libm_T(sin));
}

KL_FUNCTION kl_vector_T kl_vector_cos_T(kl_vector_T x) {
    KL_MAP_UNARY(T, kl_cos_core_T, kl_is_small_angle_T, kl_libm_T(cos));
}

KL_INLINE kl_vector_T kl_vector_rint_T(kl_vector_T x) {
    KL_ROUND_T(x, 8, "frintn", kl_rint_T);
    return x;
}

KL_FUNCTION kl_vector_f32 kl_vector_pow_f32(kl_vector_f32 x, kl_vector_f32 y) {
    KL_MAP_BINARY(f32, kl_pow_core, kl_is_in_pow_domain, kl_libm_f32(pow));
}

KL_INLINE kl_vector_T kl_vector_fmin_T(kl_vector_T x, kl_vector_T y) {
    KL_MAP_BINARY(T, kl_fmin_T, kl_always_true_T, kl_fmin_T);
}

KL_INLINE kl_vector_T kl_vector_fmax_T(kl_vector_T x, kl_vector_T y) {
    KL_MAP_BINARY(T, kl_fmax_T, kl_always_true_T, kl_fmax_T);
}

KL_INLINE kl_vector_T kl_vector_copysign_T(kl_vector_T x, kl_vector_T y) {
    KL_MAP_BINARY(T, kl_copysign_T, kl_always_true_T, kl_copysign_T);
}

KL_FUNCTION kl_vector_T kl_vector_hypot_T(kl_vector_T x, kl_vector_T y) {
    KL_MAP_BINARY(T, kl_plain_hypot_T, kl_has_plain_hypot_T, kl_hypot_T);
}

KL_FUNCTION kl_vector_T kl_vector_floor_div_T(kl_vector_T x, kl_vector_T y) {
    KL_MAP_BINARY(T, kl_small_quotient_T, kl_has_small_quotient_T, kl_real_quotient_T);
}

KL_FUNCTION kl_vector_T kl_vector_floor_mod_T(kl_vector_T x, kl_vector_T y) {
    KL_MAP_BINARY(T, kl_small_mod_T, kl_has_small_quotient_T, kl_real_mod_T);
}

#define KL_CONVERT_LANES(to, from, convert) \
    _Alignas(sizeof x) from xs[KL_LANE_COUNT]; \
    union { \
        to elements[KL_LANE_COUNT]; \
        to vector __attribute__((vector_size(KL_LANE_COUNT * sizeof(to)))); \
    } results; \
    *(__typeof__(x) *)xs = x; \
    _Pragma("GCC unroll 1") for (int lane = 0; lane < KL_LANE_COUNT; lane++) results.elements[lane] = \
        convert(xs[lane]); \
    return results.vector

/* For any 8- or 16-bit float. */
KL_INLINE kl_vector_f32 kl_vector_f32_from_T(kl_vector_T x) { KL_CONVERT_LANES(f32, T, kl_f32_from_T); }

KL_INLINE kl_vector_f16 kl_vector_f16_from_f32(kl_vector_f32 x) { KL_CONVERT_LANES(f16, f32, kl_f16_from_f32); }

KL_INLINE kl_vector_bf16 kl_vector_bf16_from_f32(kl_vector_f32 x) { KL_CONVERT_LANES(bf16, f32, kl_bf16_from_f32); }

KL_INLINE kl_vector_e4m3 kl_vector_e4m3_from_f32(kl_vector_f32 x) { KL_CONVERT_LANES(e4m3, f32, kl_e4m3_from_f32); }

KL_INLINE kl_vector_e5m2 kl_vector_e5m2_from_f32(kl_vector_f32 x) { KL_CONVERT_LANES(e5m2, f32, kl_e5m2_from_f32); }
