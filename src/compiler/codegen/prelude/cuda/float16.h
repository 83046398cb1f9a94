/* float16 and bfloat16 on the GPU, in PTX, so that no toolkit header is needed. */

/* Returns the result of one instruction. `constraint` is the asm constraint of the result's register. */
#define KL_RETURN_PTX(type, constraint, text, ...) \
    type result; \
    asm(text : "=" constraint(result) : __VA_ARGS__); \
    return result

#define KL_COMPARE_F16(comparison, x, y) \
    KL_RETURN_PTX(u32, "r", "{ .reg .pred p; setp." comparison ".f16 p, %1, %2; selp.u32 %0, 1, 0, p; }", "h"(x), \
                  "h"(y))

/* Conversion to an integer saturates. Dropping the fraction first makes it truncate, as Python does. */
#define KL_F16_TO_INTEGER(type, constraint, name, x) \
    KL_RETURN_PTX(type, constraint, "{ .reg .f16 t; cvt.rzi.f16.f16 t, %1; cvt.rni." name ".f16 %0, t; }", "h"(x))

KL_INLINE f16 kl_add_f16(f16 x, f16 y) { KL_RETURN_PTX(f16, "h", "add.f16 %0, %1, %2;", "h"(x), "h"(y)); }

KL_INLINE f16 kl_sub_f16(f16 x, f16 y) { KL_RETURN_PTX(f16, "h", "sub.f16 %0, %1, %2;", "h"(x), "h"(y)); }

KL_INLINE f16 kl_mul_f16(f16 x, f16 y) { KL_RETURN_PTX(f16, "h", "mul.f16 %0, %1, %2;", "h"(x), "h"(y)); }

KL_INLINE f16 kl_neg_f16(f16 x) { KL_RETURN_PTX(f16, "h", "neg.f16 %0, %1;", "h"(x)); }

KL_INLINE f16 kl_abs_f16(f16 x) { KL_RETURN_PTX(f16, "h", "abs.f16 %0, %1;", "h"(x)); }

KL_INLINE f16 kl_fma_f16(f16 x, f16 y, f16 z) {
    KL_RETURN_PTX(f16, "h", "fma.rn.f16 %0, %1, %2, %3;", "h"(x), "h"(y), "h"(z));
}

KL_INLINE bool kl_eq_f16(f16 x, f16 y) { KL_COMPARE_F16("eq", x, y); }

KL_INLINE bool kl_ne_f16(f16 x, f16 y) { KL_COMPARE_F16("neu", x, y); }

KL_INLINE bool kl_lt_f16(f16 x, f16 y) { KL_COMPARE_F16("lt", x, y); }

KL_INLINE bool kl_le_f16(f16 x, f16 y) { KL_COMPARE_F16("le", x, y); }

KL_INLINE bool kl_gt_f16(f16 x, f16 y) { KL_COMPARE_F16("gt", x, y); }

KL_INLINE bool kl_ge_f16(f16 x, f16 y) { KL_COMPARE_F16("ge", x, y); }

KL_INLINE f32 kl_f32_from_f16(f16 x) { KL_RETURN_PTX(f32, "f", "cvt.f32.f16 %0, %1;", "h"(x)); }

KL_INLINE f64 kl_f64_from_f16(f16 x) { KL_RETURN_PTX(f64, "d", "cvt.f64.f16 %0, %1;", "h"(x)); }

KL_INLINE f16 kl_f16_from_f32(f32 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.f32 %0, %1;", "f"(x)); }

KL_INLINE f16 kl_f16_from_f64(f64 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.f64 %0, %1;", "d"(x)); }

KL_INLINE f16 kl_f16_from_i8(i8 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.s8 %0, %1;", "h"((i16)x)); }

KL_INLINE f16 kl_f16_from_i16(i16 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.s16 %0, %1;", "h"(x)); }

KL_INLINE f16 kl_f16_from_i32(i32 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.s32 %0, %1;", "r"(x)); }

KL_INLINE f16 kl_f16_from_i64(i64 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.s64 %0, %1;", "l"(x)); }

KL_INLINE f16 kl_f16_from_u8(u8 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.u8 %0, %1;", "h"((u16)x)); }

KL_INLINE f16 kl_f16_from_u16(u16 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.u16 %0, %1;", "h"(x)); }

KL_INLINE f16 kl_f16_from_u32(u32 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.u32 %0, %1;", "r"(x)); }

KL_INLINE f16 kl_f16_from_u64(u64 x) { KL_RETURN_PTX(f16, "h", "cvt.rn.f16.u64 %0, %1;", "l"(x)); }

KL_INLINE i8 kl_i8_from_f16(f16 x) { KL_F16_TO_INTEGER(i16, "h", "s8", x); }

KL_INLINE i16 kl_i16_from_f16(f16 x) { KL_F16_TO_INTEGER(i16, "h", "s16", x); }

KL_INLINE i32 kl_i32_from_f16(f16 x) { KL_F16_TO_INTEGER(i32, "r", "s32", x); }

KL_INLINE i64 kl_i64_from_f16(f16 x) { KL_F16_TO_INTEGER(i64, "l", "s64", x); }

KL_INLINE u8 kl_u8_from_f16(f16 x) { KL_F16_TO_INTEGER(u16, "h", "u8", x); }

KL_INLINE u16 kl_u16_from_f16(f16 x) { KL_F16_TO_INTEGER(u16, "h", "u16", x); }

KL_INLINE u32 kl_u32_from_f16(f16 x) { KL_F16_TO_INTEGER(u32, "r", "u32", x); }

KL_INLINE u64 kl_u64_from_f16(f16 x) { KL_F16_TO_INTEGER(u64, "l", "u64", x); }

KL_INLINE bf16 kl_bf16_from_f32(f32 x) {
#if __CUDA_ARCH__ >= 800
    KL_RETURN_PTX(bf16, "h", "cvt.rn.bf16.f32 %0, %1;", "f"(x));
#else
    return kl_soft_bf16(x);
#endif
}

KL_INLINE bf16 kl_fma_bf16(bf16 x, bf16 y, bf16 z) {
#if __CUDA_ARCH__ >= 800
    KL_RETURN_PTX(bf16, "h", "fma.rn.bf16 %0, %1, %2, %3;", "h"(x), "h"(y), "h"(z));
#else
    return kl_soft_fma_bf16(x, y, z);
#endif
}

/* x * 1 + y */
KL_INLINE bf16 kl_add_bf16(bf16 x, bf16 y) { return kl_fma_bf16(x, 0x3f80, y); }

/* y * -1 + x */
KL_INLINE bf16 kl_sub_bf16(bf16 x, bf16 y) { return kl_fma_bf16(y, 0xbf80, x); }

/* x * y + -0 */
KL_INLINE bf16 kl_mul_bf16(bf16 x, bf16 y) { return kl_fma_bf16(x, y, 0x8000); }
