/* Operations for a SIMD group: KL_LANE_COUNT threads, one in each lane of a vector. A mask has a bit for each lane.
 *
 * Everything has a portable version in GNU C's vector extensions. An x86 or NEON instruction that those cannot express
 * is written as asm, because parsing immintrin.h or arm_neon.h takes longer than compiling a kernel. */
#pragma once

#define KL_ALL_LANES ((1u << KL_LANE_COUNT) - 1)

#define KL_EACH_LANE(mask) \
    for (u32 remaining = (mask), lane; remaining && (lane = __builtin_ctz(remaining), true); remaining &= remaining - 1)

#define KL_IS_CONSTANT_FULL_MASK(mask) (__builtin_constant_p(mask) && (mask) == KL_ALL_LANES)

KL_INLINE u32 kl_low_lane_mask(i32 count) { return count < KL_LANE_COUNT ? (1u << count) - 1 : KL_ALL_LANES; }

/* The bytes in one of an x86 processor's vector registers. Two lanes may not fill the smallest, so they use no asm. */
#if KL_LANE_COUNT == 2
#define KL_VECTOR_SIZE 0
#elif defined __AVX512VL__ && defined __AVX512DQ__
#define KL_VECTOR_SIZE 64
#elif defined __AVX2__ && defined __FMA__
#define KL_VECTOR_SIZE 32
#else
#define KL_VECTOR_SIZE 0
#endif

#define KL_SIZE_T KL_SIZE_OF_U

#define KL_SIZE_OF_u8 1
#define KL_SIZE_OF_u16 2
#define KL_SIZE_OF_u32 4
#define KL_SIZE_OF_u64 8

/* Whether a vector of T has elements of at least 4 bytes, and fits in one register. */
#define KL_NATIVE_T (KL_SIZE_T >= 4 && KL_SIZE_T * KL_LANE_COUNT <= KL_VECTOR_SIZE)

/* Whether AVX-512's mask registers apply to it too. */
#define KL_MASKED_T (KL_NATIVE_T && KL_VECTOR_SIZE == 64)

/* Like KL_NATIVE_T, for NEON. */
#ifdef __aarch64__
#define KL_NEON_T (KL_SIZE_T >= 4 && KL_SIZE_T * KL_LANE_COUNT <= 16)
#else
#define KL_NEON_T 0
#endif

/* The suffixes of NEON's register operands. */
#if KL_LANE_COUNT == 2
#define KL_ARRANGEMENT_u32 ".2s"
#else
#define KL_ARRANGEMENT_u32 ".4s"
#endif
#define KL_ARRANGEMENT_u64 ".2d"

#define KL_NEON_UNARY_T(instruction, x) \
    __asm__(instruction " %0" KL_ARRANGEMENT_U ", %1" KL_ARRANGEMENT_U : "=w"(x) : "w"(x))

/* Instruction suffixes. */
#define KL_PACKED_u32 "ps"
#define KL_PACKED_u64 "pd"

#define KL_COMPARE_i32 "vpcmpd"
#define KL_COMPARE_u32 "vpcmpud"
#define KL_COMPARE_i64 "vpcmpq"
#define KL_COMPARE_u64 "vpcmpuq"
#define KL_COMPARE_ptr "vpcmpuq"
#define KL_COMPARE_f32 "vcmpps"
#define KL_COMPARE_f64 "vcmppd"

/* Integer vectors are unsigned, so that they wrap. Operations that need the sign cast to kl_typed_vector_T. */
typedef U kl_vector_T __attribute__((vector_size(KL_LANE_COUNT * sizeof(U))));

typedef f32 kl_vector_f32 __attribute__((vector_size(KL_LANE_COUNT * 4)));

typedef f64 kl_vector_f64 __attribute__((vector_size(KL_LANE_COUNT * 8)));

typedef T kl_typed_vector_T __attribute__((vector_size(KL_LANE_COUNT * sizeof(T))));

typedef kl_vector_u64 kl_typed_vector_ptr;

/* A vector in memory. gcc may split a memcpy in halves, and a whole load of those would stall. */
typedef kl_vector_T kl_unaligned_vector_T __attribute__((aligned(1), may_alias));

#define kl_vector_splat_T(x) ((__typeof__((kl_vector_T){0}[0]))(x) - (kl_vector_T){0})

#if KL_LANE_COUNT == 16
#define KL_LIST_LANES(f) \
    { f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15) }
#elif KL_LANE_COUNT == 8
#define KL_LIST_LANES(f) \
    { f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7) }
#elif KL_LANE_COUNT == 4
#define KL_LIST_LANES(f) \
    { f(0), f(1), f(2), f(3) }
#else
#define KL_LIST_LANES(f) \
    { f(0), f(1) }
#endif

#define kl_vector_iota_T(stride) ((kl_vector_T)KL_LIST_LANES() * (U)(stride))

#define KL_NARROW_LANE(lane) narrow[lane]

/* gcc compiles this to one instruction, whereas it splits __builtin_convertvector in two. */
#define KL_WIDEN(type, x) \
    ({ \
        __auto_type narrow = x; \
        (type) KL_LIST_LANES(KL_NARROW_LANE); \
    })

#if __GNUC__ >= 9 || defined __clang__
#define KL_CONVERT(x, type) __builtin_convertvector(x, type)
#else
#define KL_CONVERT(x, type) KL_WIDEN(type, x)
#endif

KL_INLINE u32 kl_movemask_T(kl_vector_T conditions) {
#if KL_NATIVE_T && KL_SIZE_T * KL_LANE_COUNT <= 32
    u32 mask;
    __asm__("vmovmsk" KL_PACKED_U " %1, %0" : "=r"(mask) : "x"(conditions));
    return mask;
#elif KL_SIZE_T == 1 && KL_VECTOR_SIZE
    u64 halves[2] = {0};
    __builtin_memcpy(halves, &conditions, sizeof conditions);
    u32 mask;
    __asm__("vpmovmskb %1, %0" : "=r"(mask) : "x"((u64 __attribute__((vector_size(16)))){halves[0], halves[1]}));
    return mask & KL_ALL_LANES;
#elif KL_NEON_u32 && KL_LANE_COUNT == 4
    kl_vector_u32 lane_bits = KL_CONVERT(conditions & 1, kl_vector_u32) << kl_vector_iota_u32(1);
    __asm__("addv %s0, %1.4s" : "=w"(lane_bits) : "w"(lane_bits));
    return lane_bits[0];
#elif KL_MASKED_u32
    u16 mask;
    __asm__("vpmovd2m %1, %0" : "=k"(mask) : "v"(KL_CONVERT(conditions, kl_vector_u32) << 31));
    return mask;
#else
    u32 mask = 0;
    for (int lane = 0; lane < KL_LANE_COUNT; lane++) mask |= (u32)(conditions[lane] & 1) << lane;
    return mask;
#endif
}

#if KL_MASKED_T
#define kl_vector_compare_T(x, symbol, predicate, y) \
    ({ \
        u16 mask; \
        __asm__(KL_COMPARE_T " $" #predicate ", %2, %1, %0" : "=k"(mask) : "v"(x), "v"(y)); \
        (u32) mask; \
    })
#else
#define kl_vector_compare_T(x, symbol, predicate, y) \
    kl_movemask_U((kl_vector_U)((kl_typed_vector_T)(x)symbol(kl_typed_vector_T)(y)))
#endif

#define kl_vector_eq_T(x, y) kl_vector_compare_T(x, ==, 0, y)

#define kl_vector_lt_T(x, y) kl_vector_compare_T(x, <, 1, y)

#define kl_vector_le_T(x, y) kl_vector_compare_T(x, <=, 2, y)

#define kl_vector_ne_T(x, y) kl_vector_compare_T(x, !=, 4, y)

/* Before AVX-512, an instruction takes its mask from the sign bits of a vector. */
#define KL_SIGNS_T(mask) (kl_vector_splat_U(mask) << (8 * KL_SIZE_T - 1 - kl_vector_iota_U(1)))

KL_INLINE kl_vector_T kl_vector_select_T(u32 mask, kl_vector_T x, kl_vector_T y) {
#if KL_MASKED_T
    __asm__("vblendm" KL_PACKED_U " %1, %2, %0%{%3%}" : "=v"(x) : "v"(x), "v"(y), "Yk"((u16)mask));
    return x;
#elif KL_NATIVE_T
    __asm__("vblendv" KL_PACKED_U " %3, %1, %2, %0" : "=x"(x) : "x"(x), "x"(y), "x"(KL_SIGNS_T(mask)));
    return x;
#else
#if KL_SIZE_T >= 4
    kl_vector_U lane_mask = (kl_vector_U)(((kl_vector_splat_U(1) << kl_vector_iota_U(1)) & mask) != 0);
#else
    kl_vector_u16 bits = (kl_vector_splat_u16(1) << kl_vector_iota_u16(1)) & (u16)mask;
    kl_vector_U lane_mask = KL_CONVERT((kl_vector_u16)(bits != 0), kl_vector_U);
#endif
    return (kl_vector_T)(((kl_vector_U)x & lane_mask) | ((kl_vector_U)y & ~lane_mask));
#endif
}

/* The comparison `symbol` of two kl_vector_T, as a vector of 0 and ~0. */
#define KL_COMPARE_LANES_T(x, symbol, y) ((kl_vector_U)((kl_typed_vector_T)(x)symbol(kl_typed_vector_T)(y)))

/* A select by the result of KL_COMPARE_LANES_U, which saves the round trip through a mask. */
KL_INLINE kl_vector_T kl_vector_blend_T(kl_vector_U conditions, kl_vector_T x, kl_vector_T y) {
#if KL_NATIVE_T && KL_VECTOR_SIZE == 32
    __asm__("vblendv" KL_PACKED_U " %3, %1, %2, %0" : "=x"(x) : "x"(x), "x"(y), "x"(conditions));
    return x;
#else
    return (kl_vector_T)(((kl_vector_U)x & conditions) | ((kl_vector_U)y & ~conditions));
#endif
}

#define KL_INTEGER_i32 "sd"
#define KL_INTEGER_u32 "ud"
#define KL_INTEGER_i64 "sq"
#define KL_INTEGER_u64 "uq"

KL_INLINE kl_vector_T kl_vector_min_T(kl_vector_T x, kl_vector_T y) {
#if KL_MASKED_T || (KL_NATIVE_T && KL_SIZE_T == 4)
    __asm__("vpmin" KL_INTEGER_T " %2, %1, %0" : "=v"(x) : "v"(x), "v"(y));
    return x;
#else
    return kl_vector_blend_T(KL_COMPARE_LANES_T(x, <, y), x, y);
#endif
}

KL_INLINE kl_vector_T kl_vector_max_T(kl_vector_T x, kl_vector_T y) {
#if KL_MASKED_T || (KL_NATIVE_T && KL_SIZE_T == 4)
    __asm__("vpmax" KL_INTEGER_T " %2, %1, %0" : "=v"(x) : "v"(x), "v"(y));
    return x;
#else
    return kl_vector_blend_T(KL_COMPARE_LANES_T(x, <, y), y, x);
#endif
}

KL_OUT_OF_LINE void kl_copy_lanes_T(void *target, const void *source, u32 mask) {
    KL_EACH_LANE(mask)((T *)target)[lane] = ((const T *)source)[lane];
}

KL_INLINE kl_vector_T kl_vector_load_T(ptr address, u32 mask) {
    kl_vector_T x;
#if KL_MASKED_T
    if (KL_IS_CONSTANT_FULL_MASK(mask)) return *(kl_unaligned_vector_T *)address;
    __asm__("vmovu" KL_PACKED_U " %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(*(kl_vector_T *)address), "Yk"((u16)mask));
#elif KL_NATIVE_T
    if (__builtin_expect(mask == KL_ALL_LANES, 1)) return *(kl_unaligned_vector_T *)address;
    __asm__("vmaskmov" KL_PACKED_U " %1, %2, %0" : "=x"(x) : "m"(*(kl_vector_T *)address), "x"(KL_SIGNS_T(mask)));
#else
    kl_vector_T partial;
    if (__builtin_expect(mask != KL_ALL_LANES, 0)) {
        partial = (kl_vector_T){0};
        kl_copy_lanes_U(&partial, address, mask);
        address = (ptr)&partial;
    }
    x = *(kl_unaligned_vector_T *)address;
#endif
    return x;
}

KL_INLINE void kl_vector_store_T(kl_vector_T x, ptr address, u32 mask) {
#if KL_MASKED_T
    if (KL_IS_CONSTANT_FULL_MASK(mask))
        *(kl_unaligned_vector_T *)address = x;
    else
        __asm__("vmovu" KL_PACKED_U " %1, %0%{%2%}" : "+m"(*(kl_vector_T *)address) : "v"(x), "Yk"((u16)mask));
#else
    if (__builtin_expect(mask == KL_ALL_LANES, 1))
        *(kl_unaligned_vector_T *)address = x;
    else
#if KL_NATIVE_T
        __asm__("vmaskmov" KL_PACKED_U " %1, %2, %0" : "+m"(*(kl_vector_T *)address) : "x"(x), "x"(KL_SIGNS_T(mask)));
#else
        kl_copy_lanes_U(address, (kl_vector_T[]){x}, mask);
#endif
#endif
}

/* `lane_address` is an expression of `lane`: the address of that lane's element. */
#define KL_GATHER_T(lane_address, mask) \
    ({ \
        U items[KL_LANE_COUNT] __attribute__((aligned(sizeof(kl_vector_T)))) = {0}; \
        if (mask == KL_ALL_LANES) { \
            kl_vector_U gathered; \
            _Pragma("GCC unroll 16") for (int lane = 0; lane < KL_LANE_COUNT; lane++) gathered[lane] = \
                *(U *)(lane_address); \
            *(kl_vector_U *)items = gathered; \
        } else { \
            KL_EACH_LANE(mask) items[lane] = *(U *)(lane_address); \
        } \
        *(kl_vector_T *)items; \
    })

KL_INLINE kl_vector_T kl_vector_gather_T(ptr base, kl_vector_i32 indices, const int scale, u32 mask) {
#if KL_MASKED_T && __OPTIMIZE__
    kl_vector_T x = {0};
    u16 remaining = mask;
    __asm__ volatile("vgatherd" KL_PACKED_U " (%2,%3,%c4), %0%{%1%}"
                     : "+&v"(x), "+Yk"(remaining)
                     : "r"(base), "v"(indices), "i"(scale)
                     : "memory");
    return x;
#else
    return KL_GATHER_T(base + (i64)(i32)indices[lane] * scale, mask);
#endif
}

KL_INLINE kl_vector_T kl_vector_gather_pointers_T(kl_vector_ptr addresses, u32 mask) {
#if KL_MASKED_T && KL_MASKED_u64
    kl_vector_T x = {0};
    u16 remaining = mask;
    __asm__ volatile("vgatherq" KL_PACKED_U " (,%2,1), %0%{%1%}"
                     : "+&v"(x), "+Yk"(remaining)
                     : "v"(addresses)
                     : "memory");
    return x;
#else
    return KL_GATHER_T(addresses[lane], mask);
#endif
}

#define KL_SCATTER_T(x, lane_address, mask) \
    if (!KL_MASKED_T && mask == KL_ALL_LANES) { \
        _Pragma("GCC unroll 16") for (int lane = 0; lane < KL_LANE_COUNT; lane++) * (U *)(lane_address) = \
            ((kl_vector_U)x)[lane]; \
    } else { \
        KL_EACH_LANE(mask) * (U *)(lane_address) = ((kl_vector_U)x)[lane]; \
    }

KL_INLINE void kl_vector_scatter_T(kl_vector_T x, ptr base, kl_vector_i32 indices, int scale, u32 mask) {
    KL_SCATTER_T(x, base + (i64)(i32)indices[lane] * scale, mask);
}

KL_INLINE void kl_vector_scatter_pointers_T(kl_vector_T x, kl_vector_ptr addresses, u32 mask) {
    KL_SCATTER_T(x, addresses[lane], mask);
}

/* The lanes' elements are `stride` bytes apart. Scalar addresses are cheaper to compute than to extract. */
KL_INLINE kl_vector_T kl_vector_gather_linear_T(ptr address, i64 stride, u32 mask) {
#if KL_SIZE_T == 1 && KL_VECTOR_SIZE && KL_LANE_COUNT >= 8
    /* One channel of an image. The last load is moved back, so that it ends with the last lane's byte. */
    typedef u8 Bytes __attribute__((vector_size(16), aligned(1), may_alias));
    if (__builtin_constant_p(stride) && stride >= 3 && stride <= 4 && KL_IS_CONSTANT_FULL_MASK(mask)) {
        const int span = (KL_LANE_COUNT - 1) * (int)stride + 1;
        const Bytes positions = (Bytes){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * (u8)stride;
        Bytes gathered = {0};
        _Pragma("GCC unroll 4") for (int first = 0; first < span; first += 16) {
            int start = first + 16 <= span ? first : span - 16;
            Bytes items = *(Bytes *)(address + start), is_outside = (Bytes)(positions / 16 != (u8)(first / 16));
            __asm__("vpshufb %1, %0, %0" : "+x"(items) : "x"((positions - (u8)start) | is_outside));
            gathered |= items;
        }
        kl_vector_T x;
        __builtin_memcpy(&x, &gathered, sizeof x);
        return x;
    }
#endif
    return KL_GATHER_T(address + lane * stride, mask);
}

KL_INLINE void kl_vector_scatter_linear_T(kl_vector_T x, ptr address, i64 stride, u32 mask) {
    KL_SCATTER_T(x, address + lane * stride, mask);
}

/* Lanes whose elements are `spacing` elements apart span `spacing` vectors of memory. This is the mask of the elements
 * that they access in the vector with index `part`. */
#define KL_STRIDED_MASK(mask, spacing, part) \
    ((u32)(__builtin_ia32_pdep_di(mask, (~0ull >> (64 - 16 * (spacing))) / ((1 << (spacing)) - 1)) >> \
           (part)*KL_LANE_COUNT) & \
     KL_ALL_LANES)

KL_INLINE kl_vector_T kl_vector_load_strided_T(ptr address, const int spacing, u32 mask) {
#if KL_MASKED_T && KL_LANE_COUNT >= 8
    kl_vector_T x = {0};
    _Pragma("GCC unroll 4") for (int part = 0; part < spacing; part++) {
        kl_vector_T items = kl_vector_load_T(address + part * sizeof x, KL_STRIDED_MASK(mask, spacing, part));
        u16 later_lanes = KL_ALL_LANES << (part * KL_LANE_COUNT + spacing - 1) / spacing;
        __asm__("vperm" KL_PACKED_U " %1, %2, %0%{%3%}"
                : "+v"(x)
                : "v"(items), "v"(kl_vector_iota_U(spacing)), "Yk"(later_lanes));
    }
    return x;
#else
#if KL_NATIVE_T && KL_SIZE_T * KL_LANE_COUNT == 32
    /* Permutes 32-bit words. The last load is moved back, so that it ends with the last lane's element. */
    typedef u32 Words __attribute__((vector_size(32)));
    enum { WORD_COUNT = KL_SIZE_T / 4 };
    if (KL_IS_CONSTANT_FULL_MASK(mask)) {
        const Words lanes = {0, 1, 2, 3, 4, 5, 6, 7};
        const Words positions = lanes / WORD_COUNT * WORD_COUNT * (u32)spacing + lanes % WORD_COUNT;
        Words x = {0};
        _Pragma("GCC unroll 4") for (u32 part = 0; part < spacing; part++) {
            u32 start = 8 * part - (part + 1 == spacing ? (spacing - 1) * WORD_COUNT : 0);
            Words items, is_in_part = (Words)(positions / 8 == part);
            __asm__("vpermps %1, %2, %0"
                    : "=x"(items)
                    : "xm"(*(kl_unaligned_vector_T *)(address + 4 * start)), "x"(positions - start));
            x |= items & is_in_part;
        }
        return (kl_vector_T)x;
    }
#endif
    return KL_GATHER_T(address + lane * spacing * sizeof(T), mask);
#endif
}

KL_INLINE void kl_vector_store_strided_T(kl_vector_T x, ptr address, const int spacing, u32 mask) {
#if KL_MASKED_T && KL_LANE_COUNT >= 8
    _Pragma("GCC unroll 4") for (int part = 0; part < spacing; part++) {
        kl_vector_U sources = (kl_vector_iota_U(1) + (U)(part * KL_LANE_COUNT)) / (U)spacing;
        kl_vector_T items;
        __asm__("vperm" KL_PACKED_U " %1, %2, %0" : "=v"(items) : "v"(x), "v"(sources));
        kl_vector_store_T(items, address + part * sizeof x, KL_STRIDED_MASK(mask, spacing, part));
    }
#else
    KL_SCATTER_T(x, address + lane * spacing * sizeof(T), mask);
#endif
}

#define KL_LOW_PAIRS(lane) ((lane) % 2 ? y : x)[(lane) / 2]
#define KL_HIGH_PAIRS(lane) ((lane) % 2 ? y : x)[((lane) + KL_LANE_COUNT) / 2]

/* Stores x[0], y[0], x[1], y[1]... for all the lanes. */
KL_INLINE void kl_vector_store_pairs_T(kl_vector_T x, kl_vector_T y, ptr address) {
    ((kl_unaligned_vector_T *)address)[0] = (kl_vector_T)KL_LIST_LANES(KL_LOW_PAIRS);
    ((kl_unaligned_vector_T *)address)[1] = (kl_vector_T)KL_LIST_LANES(KL_HIGH_PAIRS);
}

/* Stores the first `count` of x[0], y[0], z[0], w[0], then those of lane 1, and so on. `count` is 3 or 4. */
KL_INLINE void kl_vector_store_channels(kl_vector_u8 x, kl_vector_u8 y, kl_vector_u8 z, kl_vector_u8 w, ptr address,
                                        const int count) {
#if KL_VECTOR_SIZE
    typedef u8 Bytes __attribute__((vector_size(16)));
    typedef u32 Words __attribute__((vector_size(16)));
    typedef u32 Quads __attribute__((vector_size(KL_LANE_COUNT)));
    const Bytes positions = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    _Pragma("GCC unroll 4") for (int quad = 0; quad < KL_LANE_COUNT / 4; quad++) {
        Words items = {((Quads)x)[quad], ((Quads)y)[quad], ((Quads)z)[quad], ((Quads)w)[quad]};
        __asm__("vpshufb %1, %0, %0" : "+x"(items) : "x"(positions % (u8)count * 4 + positions / (u8)count));
        __builtin_memcpy(address + 4 * count * quad, &items, 4 * count);
    }
#else
    for (int lane = 0; lane < KL_LANE_COUNT; lane++)
        __builtin_memcpy(address + lane * count, (u8[]){x[lane], y[lane], z[lane], w[lane]}, count);
#endif
}

/* The array is copied, because each addition might otherwise change it. */
KL_INLINE void kl_vector_add_private_T(kl_vector_T x, kl_vector_ptr addresses, kl_cpu_work *work, int index, u32 mask) {
    const kl_private_array array = work->private_arrays[index];
    if (mask == KL_ALL_LANES) {
        _Pragma("GCC unroll 16") for (int lane = 0; lane < KL_LANE_COUNT; lane++)
            kl_add_to_private_array_T(x[lane], (ptr)addresses[lane], &array);
    } else {
        KL_EACH_LANE(mask) kl_add_to_private_array_T(x[lane], (ptr)addresses[lane], &array);
    }
}

/* Adds in the order of a tree. */
KL_INLINE T kl_vector_sum_T(kl_vector_T x) {
    __typeof__(x[0]) terms[KL_LANE_COUNT];
    _Pragma("GCC unroll 16") for (int lane = 0; lane < KL_LANE_COUNT; lane++) terms[lane] = x[lane];
    _Pragma("GCC unroll 4") for (int count = KL_LANE_COUNT / 2; count; count /= 2) {
        _Pragma("GCC unroll 8") for (int lane = 0; lane < count; lane++) terms[lane] += terms[lane + count];
    }
    return terms[0];
}

KL_INLINE kl_vector_i32 kl_vector_divide(kl_vector_i32 x, kl_vector_i32 y) {
    kl_vector_f64 quotient =
        KL_CONVERT((kl_typed_vector_i32)x, kl_vector_f64) / KL_CONVERT((kl_typed_vector_i32)y, kl_vector_f64);
    return (kl_vector_i32)KL_CONVERT(quotient, kl_typed_vector_i32);
}

KL_INLINE kl_vector_T kl_vector_fma_T(kl_vector_T x, kl_vector_T y, kl_vector_T z) {
#if KL_NATIVE_T
    __asm__("vfmadd231" KL_PACKED_U " %2, %1, %0" : "+v"(z) : "v"(x), "v"(y));
#elif KL_NEON_T
    __asm__("fmla %0" KL_ARRANGEMENT_U ", %1" KL_ARRANGEMENT_U ", %2" KL_ARRANGEMENT_U : "+w"(z) : "w"(x), "w"(y));
#else
    for (int lane = 0; lane < KL_LANE_COUNT; lane++) z[lane] = kl_fma_T(x[lane], y[lane], z[lane]);
#endif
    return z;
}

KL_INLINE kl_vector_T kl_vector_sqrt_T(kl_vector_T x) {
#if KL_NATIVE_T
    __asm__("vsqrt" KL_PACKED_U " %1, %0" : "=v"(x) : "v"(x));
#elif KL_NEON_T
    KL_NEON_UNARY_T("fsqrt", x);
#else
    for (int lane = 0; lane < KL_LANE_COUNT; lane++) x[lane] = kl_sqrt_T(x[lane]);
#endif
    return x;
}

/* `mode` is x86's immediate, and `neon` is NEON's instruction. */
#if KL_NEON_T
#define KL_ROUND_T(x, mode, neon, scalar_function) KL_NEON_UNARY_T(neon, x)
#elif KL_MASKED_T
#define KL_ROUND_T(x, mode, neon, scalar_function) \
    __asm__("vrndscale" KL_PACKED_U " $" #mode ", %1, %0" : "=v"(x) : "v"(x))
#elif KL_NATIVE_T
#define KL_ROUND_T(x, mode, neon, scalar_function) \
    __asm__("vround" KL_PACKED_U " $" #mode ", %1, %0" : "=x"(x) : "x"(x))
#else
#define KL_ROUND_T(x, mode, neon, scalar_function) \
    for (int lane = 0; lane < KL_LANE_COUNT; lane++) x[lane] = scalar_function(x[lane])
#endif

KL_INLINE kl_vector_T kl_vector_floor_T(kl_vector_T x) {
    KL_ROUND_T(x, 9, "frintm", kl_floor_T);
    return x;
}

KL_INLINE kl_vector_T kl_vector_ceil_T(kl_vector_T x) {
    KL_ROUND_T(x, 10, "frintp", kl_ceil_T);
    return x;
}

KL_INLINE kl_vector_T kl_vector_trunc_T(kl_vector_T x) {
    KL_ROUND_T(x, 11, "frintz", kl_trunc_T);
    return x;
}

/* For a region that is not vectorised, and so has one lane. */
#define kl_equals_first_lane(x) true

#define kl_read_first_lane(x) (x)
