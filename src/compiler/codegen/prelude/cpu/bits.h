/* Bit operations, and loads and stores with cache hints, on the CPU. The types are unsigned. */

KL_INLINE i32 kl_popc_T(T x) { return __builtin_popcountll(x); }

KL_INLINE i32 kl_clz_T(T x) { return (x ? __builtin_clzll(x) : 64) - (64 - 8 * (i32)sizeof x); }

KL_INLINE i32 kl_ffs_T(T x) { return x ? __builtin_ctzll(x) + 1 : 0; }

KL_INLINE T kl_brev_T(T x) {
    u64 bits = __builtin_bswap64(x);
    bits = (bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f);
    bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
    bits = (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
    return (T)(bits >> (64 - 8 * sizeof x));
}

/* Each of the four low nibbles of `selector` selects one of the eight bytes. */
KL_FUNCTION u32 kl_byte_perm(u32 x, u32 y, u32 selector) {
    u64 bytes = (u64)y << 32 | x;
    u32 result = 0;
    for (int i = 0; i < 4; i++) result |= (u32)(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

#define KL_HINTED_LOAD(instruction, type, register_type, constraint, address, result) \
    result = *(volatile type *)(address)

#define KL_HINTED_STORE(instruction, type, register_type, constraint, address, value) \
    *(volatile type *)(address) = (value)
