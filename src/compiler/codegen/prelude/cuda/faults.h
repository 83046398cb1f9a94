/* Writing a kl_fault on the GPU. This is PTX, with the offsets of kernel_abi.h, because that compiles faster than C++.
 */
#pragma once

/* Only the first thread to raise writes the fault. The plain load saves the others a slow atomic on host memory. */
KL_INLINE bool kl_claim_fault(kl_fault_port port) {
    u32 was_claimed = 1;
    asm volatile("{ .reg .pred p; setp.ne.u64 p, %1, 0; @p ld.volatile.global.u32 %0, [%1]; setp.eq.u32 p, %0, 0;"
                 "@p atom.global.cas.b32 %0, [%1], 0, 1; }"
                 : "+r"(was_claimed)
                 : "l"(port.fault));
    return !was_claimed;
}

#define kl_describe_fault(port, site, value_count, tx, ty, tz, bx, by, bz) \
    asm volatile("st.global.u64 [%0+8], %1; st.global.v2.u32 [%0+16], {%2, %3}; st.global.v2.u32 [%0+24], {%4, %5};" \
                 "st.global.v2.u32 [%0+32], {%6, %7}; st.global.v2.u32 [%0+40], {%8, %9};" \
                 : \
                 : "l"(port.fault), "l"(port.kernel), "r"(site), "r"(bx), "r"(by), "r"(bz), "r"(tx), "r"(ty), "r"(tz), \
                   "r"(value_count))

#define kl_set_fault_value(port, index, value) \
    asm volatile("st.global.u64 [%0+%1], %2;" : : "l"(port.fault), "n"(48 + 8 * (index)), "l"(value))

#define kl_publish_fault(port) asm volatile("st.release.sys.global.u32 [%0+4], 1;" : : "l"(port.fault))

/* The runtime sets it: see KL_RECURSION_STACK_SIZE. */
#define KL_STACK_SIZE kl_stack_size
extern "C" {
__constant__ u32 kl_stack_size;
}

KL_INLINE u64 kl_stack_limit(ptr local, i64 reserve) {
    return KL_STACK_SIZE ? (u64)local - KL_STACK_SIZE + reserve : 0;
}

KL_INLINE bool kl_is_stack_low(u64 limit, ptr local) { return (u64)local < limit; }

#define kl_raise_status(site, status) \
    if (kl_claim_fault(port)) { \
        kl_describe_fault(port, site, 1, threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z); \
        kl_set_fault_value(port, 0, (i64)(status)); \
        kl_publish_fault(port); \
    }
