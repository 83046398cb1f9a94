/* Atomics on elements of 8 and 16 bits. Except for the addition of floats, they operate on the aligned 32-bit word that
 * contains the element, and leave its other bytes unchanged. */
#pragma once

#define KL_FIND_WORD(address) \
    u32 word_offset = (u32)(u64)(address) % 4, shift = 8 * word_offset; \
    u32 *word = (u32 *)((ptr)(address)-word_offset)

KL_INLINE u32 kl_compare_and_swap(u32 *address, u32 expected, u32 x) { return atomicCAS(address, expected, x); }
KL_INLINE u64 kl_compare_and_swap(u64 *address, u64 expected, u64 x) { return atomicCAS(address, expected, x); }
template <class Narrow> KL_INLINE Narrow kl_compare_and_swap(Narrow *address, Narrow expected, Narrow x) {
    KL_FIND_WORD(address);
    for (u32 observed = *(volatile u32 *)word, previous;;) {
        if ((Narrow)(observed >> shift) != expected) return (Narrow)(observed >> shift);
        previous = observed;
        observed = atomicCAS(word, previous, previous ^ (u32)(expected ^ x) << shift);
        if (observed == previous) return expected;
    }
}

KL_INLINE T kl_narrow_atomic_and_T(ptr address, T x) {
    KL_FIND_WORD(address);
    return (T)(atomicAnd(word, ~((u32)(T)~x << shift)) >> shift);
}

KL_INLINE T kl_narrow_atomic_or_T(ptr address, T x) {
    KL_FIND_WORD(address);
    return (T)(atomicOr(word, (u32)x << shift) >> shift);
}

KL_INLINE T kl_narrow_atomic_xor_T(ptr address, T x) {
    KL_FIND_WORD(address);
    return (T)(atomicXor(word, (u32)x << shift) >> shift);
}

KL_INLINE T kl_narrow_atomic_add_T(ptr address, T x) { KL_ATOMIC_UPDATE(T, U, true, old + x); }

KL_INLINE T kl_narrow_atomic_exchange_T(ptr address, T x) { KL_ATOMIC_UPDATE(T, U, true, x); }

#define kl_atomic_add_u8 kl_narrow_atomic_add_u8
#define kl_atomic_add_u16 kl_narrow_atomic_add_u16

#define kl_atomic_and_u8 kl_narrow_atomic_and_u8
#define kl_atomic_and_u16 kl_narrow_atomic_and_u16

#define kl_atomic_or_u8 kl_narrow_atomic_or_u8
#define kl_atomic_or_u16 kl_narrow_atomic_or_u16

#define kl_atomic_xor_u8 kl_narrow_atomic_xor_u8
#define kl_atomic_xor_u16 kl_narrow_atomic_xor_u16

#define kl_atomic_exchange_u8 kl_narrow_atomic_exchange_u8
#define kl_atomic_exchange_u16 kl_narrow_atomic_exchange_u16

#define kl_atomic_min_i8 kl_atomic_real_min_i8
#define kl_atomic_min_u8 kl_atomic_real_min_u8
#define kl_atomic_min_i16 kl_atomic_real_min_i16
#define kl_atomic_min_u16 kl_atomic_real_min_u16

#define kl_atomic_max_i8 kl_atomic_real_max_i8
#define kl_atomic_max_u8 kl_atomic_real_max_u8
#define kl_atomic_max_i16 kl_atomic_real_max_i16
#define kl_atomic_max_u16 kl_atomic_real_max_u16

KL_INLINE f16 kl_atomic_add_f16(ptr address, f16 x) {
    asm volatile("atom.add.noftz.f16 %0, [%1], %2;" : "=h"(x) : "l"(address), "h"(x) : "memory");
    return x;
}

KL_INLINE bf16 kl_atomic_add_bf16(ptr address, bf16 x) {
#if __CUDA_ARCH__ >= 900
    asm volatile("atom.add.noftz.bf16 %0, [%1], %2;" : "=h"(x) : "l"(address), "h"(x) : "memory");
    return x;
#else
    KL_ATOMIC_UPDATE(bf16, u16, true, kl_add_bf16(old, x));
#endif
}
