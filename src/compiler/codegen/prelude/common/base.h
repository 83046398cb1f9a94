/* The scalar types, and C's arithmetic without its undefined behaviour. compiler/codegen/prelude.h describes how a
 * kernel's definitions are selected from these files. */
#pragma once

#define KL_TYPES
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8, e4m3, e5m2;
typedef unsigned short u16, f16, bf16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef char *ptr;

/* Signed overflow is undefined, and C promotes small unsigned integers to int. */
#define kl_unsigned(type, x) ((kl_unsigned_##type)(x))
typedef u32 kl_unsigned_i8, kl_unsigned_u8, kl_unsigned_i16, kl_unsigned_u16, kl_unsigned_i32, kl_unsigned_u32;
typedef u64 kl_unsigned_i64, kl_unsigned_u64;

#define kl_add(type, x, y) ((type)(kl_unsigned(type, x) + kl_unsigned(type, y)))

#define kl_sub(type, x, y) ((type)(kl_unsigned(type, x) - kl_unsigned(type, y)))

#define kl_mul(type, x, y) ((type)(kl_unsigned(type, x) * kl_unsigned(type, y)))

#define kl_shl(type, x, count) ((type)(kl_unsigned(type, x) << (count)))

#define kl_is_out_of_bounds(type, index, extent) (kl_unsigned(type, index) >= kl_unsigned(type, extent))

KL_INLINE T kl_shl_T(T x, T count) { return (U)count < 8 * sizeof(T) ? (T)((U)x << count) : 0; }

KL_INLINE T kl_shr_T(T x, T count) { return (U)count < 8 * sizeof(T) ? x >> count : x < 0 ? -1 : 0; }

KL_INLINE T kl_abs_T(T x) { return x < 0 ? (T)(0 - (U)x) : x; }

KL_INLINE T kl_min_T(T x, T y) { return y < x ? y : x; }

KL_INLINE T kl_max_T(T x, T y) { return x < y ? y : x; }

KL_INLINE T kl_wrap_T(T index, T extent) { return index < 0 ? (T)((U)index + (U)extent) : index; }

KL_INLINE T kl_div_T(T x, T y) { return y == 0 ? 0 : y < 0 && y == -1 ? (T)(0 - (U)x) : x / y; }

KL_INLINE T kl_rem_T(T x, T y) { return y == 0 || (y < 0 && y == -1) ? 0 : x % y; }

KL_INLINE T kl_floor_div_T(T x, T y) {
    T quotient = kl_div_T(x, y), remainder = (T)((U)x - 1u * (U)quotient * (U)y);
    return quotient - (y != 0 && remainder != 0 && (remainder < 0) != (y < 0));
}

KL_INLINE T kl_floor_mod_T(T x, T y) {
    T remainder = kl_rem_T(x, y);
    return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

KL_INLINE T kl_step_T(T x, T step) {
    T sum = (T)((U)x + (U)step), max_value = (T)((U)-1 >> ((T)-1 < 0));
    return step < 0 ? (sum > x ? (T)~max_value : sum) : (sum < x ? max_value : sum);
}

KL_INLINE i8 kl_i8_from_T(T x) { return (i8)kl_max_i32(-128, kl_min_i32(kl_i32_from_T(x), 127)); }

KL_INLINE i16 kl_i16_from_T(T x) { return (i16)kl_max_i32(-32768, kl_min_i32(kl_i32_from_T(x), 32767)); }

KL_INLINE u8 kl_u8_from_T(T x) { return (u8)kl_min_u32(kl_u32_from_T(x), 255); }

KL_INLINE u16 kl_u16_from_T(T x) { return (u16)kl_min_u32(kl_u32_from_T(x), 65535); }

KL_INLINE T kl_load_unaligned_T(ptr address) {
    T x;
    kl_copy_bytes(&x, address, sizeof x);
    return x;
}

KL_INLINE void kl_store_unaligned_T(ptr address, T x) { kl_copy_bytes(address, &x, sizeof x); }

#define kl_store_unaligned_bool(address, x) (*(bool *)(address) = (x))
