/* The GPU's definitions for common/base.h, and the reporting of a `raise`. */
#pragma once

#define KL_DEVICE cuda

#define KL_INLINE static __device__ __forceinline__

#define KL_FUNCTION static __device__

#define KL_OUT_OF_LINE static __device__ __noinline__

#define KL_CONSTANT static __device__ const

#define KL_EXTERNAL extern "C" __device__

#define kl_bitcast(to, from, x) kl_reinterpret<to, from>(x)
template <class To, class From> KL_INLINE To kl_reinterpret(From from) {
    union {
        From from;
        To to;
    } pun;
    pun.from = from;
    return pun.to;
}

#define kl_copy_bytes memcpy

#define kl_heap_allocate malloc

#define kl_heap_free free

#define kl_fma_f32 __fmaf_rn

#define kl_fma_f64 __fma_rn

/* Not a cast, because ptxas 13.0 widens the negation or the absolute value of -32768 to 32768. */
KL_INLINE i32 kl_widen_i16(i16 x) {
    i32 wide;
    asm("{ .reg .b32 t; cvt.u32.u16 t, %1; prmt.b32 %0, t, 0, 0x9910; }" : "=r"(wide) : "h"(x));
    return wide;
}

/* Replaces `x` with the result of `instruction` on `x` and the text `operands`. If an asm statement that is not
 * volatile has a tied ("+") operand, NVRTC 12.8 to 13.5 may omit the copy into its register. */
#ifdef KL_UNTIED
#define KL_APPLY(instruction, constraint, x, operands) \
    asm(instruction " %0, %1" operands ";" : "=" constraint(x) : constraint(x))
#else
#define KL_APPLY(instruction, constraint, x, operands) asm(instruction " %0, %0" operands ";" : "+" constraint(x))
#endif

/* For targets/gpu/negations.c. */
KL_INLINE i32 kl_negate_i32(i32 x) {
    KL_APPLY("not.b32", "r", x, "");
    return (i32)((u32)x + 1);
}

KL_INLINE i64 kl_negate_i64(i64 x) {
    KL_APPLY("not.b64", "l", x, "");
    return (i64)((u64)x + 1);
}

/* For targets/gpu/negative_offsets.c. */
KL_INLINE i64 kl_opaque_i64(i64 x) {
    asm("mov.b64 %0, %1;" : "=l"(x) : "l"(x));
    return x;
}

/* For targets/gpu/local_merges.c. */
KL_INLINE ptr kl_opaque_ptr(ptr x) {
    asm("mov.b64 %0, %1;" : "=l"(x) : "l"(x));
    return x;
}

/* For targets/gpu/double_conversions.c. */
KL_INLINE f64 kl_opaque_f64(f64 x) {
    KL_APPLY("add.rn.f64", "d", x, ", 0d8000000000000000");
    return x;
}

#define kl_abs_f32 fabsf

#define kl_abs_f64 fabs

#define kl_i32_from_f32 __float2int_rz

#define kl_u32_from_f32 __float2uint_rz

#define kl_i64_from_f32 __float2ll_rz

#define kl_u64_from_f32 __float2ull_rz

#define kl_i32_from_f64 __double2int_rz

#define kl_u32_from_f64 __double2uint_rz

#define kl_i64_from_f64 __double2ll_rz

#define kl_u64_from_f64 __double2ull_rz

KL_INLINE i32 kl_lane() {
    i32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

extern __shared__ char kl_dynamic_shared[] __attribute__((aligned(16)));

KL_INLINE i32 kl_dynamic_shared_size() {
    i32 size;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
    return size;
}

/* The index of an element that exists is the smaller of these two, read as unsigned, which is one instruction. */
KL_INLINE i32 kl_wrap_i32(i32 index, i32 extent) { return (i32)min((u32)index, (u32)index + (u32)extent); }
