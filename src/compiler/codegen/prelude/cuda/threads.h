/* Barriers, warp operations, atomics and printing on the GPU. */
#pragma once

#define kl_barrier() __syncthreads()

#define kl_barrier_count(vote) __syncthreads_count(vote)

#define kl_barrier_and(vote) __syncthreads_and(vote)

#define kl_barrier_or(vote) __syncthreads_or(vote)

/* Whether a thread of this kernel has raised. The record is in host memory, so only a few calls read it. */
KL_INLINE bool kl_poll_fault(kl_fault_port port, u32 *call_count) {
    volatile kl_fault *fault = port.fault;
    return !(++*call_count % 4096) && fault && fault->written && fault->kernel == port.kernel;
}

/* A cooperative launch gets a workspace from the driver, whose second word is the grid barrier's counter. The blocks'
 * increments sum to 0x80000000, so its top bit flips when the last block arrives. A block that gives up takes its
 * increment back, since later launches use the same counter. */
KL_INLINE bool kl_wait_for_blocks(kl_fault_port port) {
    u32 *counter;
    asm("{ .reg .b32 high, low; mov.u32 high, %%envreg1; mov.u32 low, %%envreg2; mov.b64 %0, {low, high}; }"
        : "=l"(counter));
    u32 other_block_count = gridDim.x * gridDim.y * gridDim.z - 1, initial, current, poll_count = 0;
    u32 increment = blockIdx.x | blockIdx.y | blockIdx.z ? 1 : 0x80000000 - other_block_count;
    asm volatile("atom.add.release.gpu.u32 %0, [%1], %2;" : "=r"(initial) : "l"(++counter), "r"(increment) : "memory");
    for (bool has_fault = false;; has_fault = has_fault || kl_poll_fault(port, &poll_count)) {
        asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(current) : "l"(counter) : "memory");
        if ((i32)(initial ^ current) < 0) return true;
        if (has_fault && atomicCAS(counter, current, current - increment) == current) return false;
    }
}

KL_FUNCTION void kl_grid_barrier() {
    __syncthreads();
    if (!(threadIdx.x | threadIdx.y | threadIdx.z)) kl_wait_for_blocks(kl_fault_port{});
    __syncthreads();
}

/* True if the block's first thread gave up, or has ended. */
KL_FUNCTION bool kl_grid_barrier_or_fault(kl_fault_port port) {
    __syncthreads();
    return !__syncthreads_or(!(threadIdx.x | threadIdx.y | threadIdx.z) && kl_wait_for_blocks(port));
}

#define kl_this_grid()

#define kl_warp_barrier __syncwarp

#define kl_shuffle __shfl_sync

#define kl_shuffle_up __shfl_up_sync

#define kl_shuffle_down __shfl_down_sync

#define kl_shuffle_xor __shfl_xor_sync

#define kl_vote_all __all_sync

#define kl_vote_any __any_sync

#define kl_vote_equal __uni_sync

#define kl_ballot __ballot_sync

#define kl_match_any __match_any_sync

template <class Value> KL_INLINE u32 kl_match_all(u32 mask, Value value) {
    int all;
    return __match_all_sync(mask, value, &all);
}

#define kl_active_mask __activemask

#define kl_fence_block __threadfence_block

#define kl_fence_device __threadfence

#define kl_fence_system __threadfence_system

KL_INLINE void kl_sleep(u32 nanoseconds) { asm volatile("nanosleep.u32 %0;" : : "r"(nanoseconds) : "memory"); }

KL_INLINE void kl_breakpoint() { asm volatile("brkpt;"); }

#define kl_atomic_add_f32(address, x) atomicAdd((f32 *)(address), x)

/* The same machine code as atomicAdd. With its qualifiers in this order, the PTX instruction begins as Numba's does,
 * which some programs search for. */
KL_INLINE f64 kl_atomic_add_f64(ptr address, f64 x) {
    if (!__isGlobal(address)) return atomicAdd((f64 *)address, x);
    asm volatile("atom.add.f64.global %0, [%1], %2;"
                 : "=d"(x)
                 : "l"(__cvta_generic_to_global(address)), "d"(x)
                 : "memory");
    return x;
}

/* An atomic addition whose result is unused. If the whole warp is here, and each row of the block has one address,
 * the lanes of a row first sum their operands. */
KL_INLINE T kl_aggregate_add_T(ptr address, T x) {
    i32 width = (i32)(blockDim.x | 32) & -(i32)(blockDim.x | 32);
    if (__activemask() == ~0u && __all_sync(~0u, __shfl_sync(~0u, (u64)address, 0, width) == (u64)address)) {
        for (i32 distance = 16; distance; distance /= 2)
            if (distance < width) x += __shfl_xor_sync(~0u, x, distance);
        if (kl_lane() & (width - 1)) return x;
    }
    return kl_atomic_add_T(address, x);
}

#define kl_atomic_add_T(address, x) (T) atomicAdd((U *)(address), (U)(x))

#define kl_atomic_and_T(address, x) (T) atomicAnd((U *)(address), (U)(x))

#define kl_atomic_or_T(address, x) (T) atomicOr((U *)(address), (U)(x))

#define kl_atomic_xor_T(address, x) (T) atomicXor((U *)(address), (U)(x))

#define kl_atomic_exchange_T(address, x) (T) atomicExch((U *)(address), (U)(x))

#define kl_atomic_min_T(address, x) atomicMin((T *)(address), x)

#define kl_atomic_max_T(address, x) atomicMax((T *)(address), x)

#define kl_atomic_inc_u32(address, limit) atomicInc((u32 *)(address), limit)

#define kl_atomic_dec_u32(address, limit) atomicDec((u32 *)(address), limit)

#define kl_print printf
