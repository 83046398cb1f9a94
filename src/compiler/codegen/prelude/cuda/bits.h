/* Bit operations, and loads and stores with cache hints, on the GPU. The types are unsigned. */

KL_INLINE i32 kl_popc_T(T x) { return sizeof x == 8 ? __popcll(x) : __popc((u32)x); }

KL_INLINE i32 kl_clz_T(T x) { return sizeof x == 8 ? __clzll(x) : __clz((u32)x) - (32 - 8 * (i32)sizeof x); }

KL_INLINE i32 kl_ffs_T(T x) { return sizeof x == 8 ? __ffsll(x) : __ffs((u32)x); }

KL_INLINE T kl_brev_T(T x) { return sizeof x == 8 ? (T)__brevll(x) : (T)__brev((u32)x); }

#ifdef KL_UNTIED
#define KL_SELP(width, constraint, x, y, predicate) \
    asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; selp.b" width " %0, %1, %2, p; }" \
        : "=" constraint(x) \
        : constraint(x), constraint(y), "r"((u32)predicate)); \
    return x
#else
#define KL_SELP(width, constraint, x, y, predicate) \
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.b" width " %0, %0, %1, p; }" \
        : "+" constraint(x) \
        : constraint(y), "r"((u32)predicate)); \
    return x
#endif

KL_INLINE u32 kl_selp_u32(u32 x, u32 y, bool predicate) { KL_SELP("32", "r", x, y, predicate); }

KL_INLINE u64 kl_selp_u64(u64 x, u64 y, bool predicate) { KL_SELP("64", "l", x, y, predicate); }

/* Cache hints apply only to global memory; the test is folded away wherever the address space is known. `register_type`
 * is the type of the register that holds a `type`, and `constraint` is its asm constraint. */
#define KL_HINTED_LOAD(instruction, type, register_type, constraint, address, result) \
    do { \
        register_type kl_loaded; \
        if (!__isGlobal(address)) \
            kl_loaded = *(volatile type *)(address); \
        else \
            asm volatile(instruction " %0, [%1];" \
                         : "=" constraint(kl_loaded) \
                         : "l"(__cvta_generic_to_global(address)) \
                         : "memory"); \
        result = (type)kl_loaded; \
    } while (0)

#define KL_HINTED_STORE(instruction, type, register_type, constraint, address, value) \
    do { \
        if (!__isGlobal(address)) \
            *(volatile type *)(address) = (value); \
        else \
            asm volatile(instruction " [%0], %1;" ::"l"(__cvta_generic_to_global(address)), \
                         constraint((register_type)(value)) \
                         : "memory"); \
    } while (0)
