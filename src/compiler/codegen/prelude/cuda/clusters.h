/* Clusters on the GPU. Before sm_90, each block is a cluster of its own. */
#pragma once

#define kl_this_cluster()

KL_INLINE i32 kl_cluster_size(i32 axis) {
    i32 x = 1, y = 1, z = 1;
#if __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_nctaid.x;" : "=r"(x));
    asm("mov.u32 %0, %%cluster_nctaid.y;" : "=r"(y));
    asm("mov.u32 %0, %%cluster_nctaid.z;" : "=r"(z));
#endif
    return axis == 0 ? x : axis == 1 ? y : z;
}

KL_INLINE i32 kl_cluster_rank() {
    i32 rank = 0;
#if __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
#endif
    return rank;
}

/* Without .aligned, the threads of a warp may arrive separately. The barrier does not wait for exited threads. */
KL_INLINE void kl_cluster_barrier() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" : : : "memory");
#else
    __syncthreads();
#endif
}

KL_INLINE ptr kl_map_shared(ptr address, i32 rank) {
#if __CUDA_ARCH__ >= 900
    asm("mapa.u64 %0, %1, %2;" : "=l"(address) : "l"(address), "r"(rank));
#endif
    return address;
}

/* For targets/gpu/cluster_guard.h. `counts` has the block's live threads, and then the cluster's finished blocks. A
 * block exits only after every block has incremented that count, so no increment reaches a block that has exited. The
 * waiting thread arrives at each cluster barrier, which therefore completes as if the thread had exited. */
struct kl_cluster_guard {
    u32 *counts;
#if __CUDA_ARCH__ >= 900
    __device__ __forceinline__ kl_cluster_guard(ptr address) : counts((u32 *)address) {
        if (!(threadIdx.x | threadIdx.y | threadIdx.z)) counts[0] = blockDim.x * blockDim.y * blockDim.z, counts[1] = 0;
        kl_cluster_barrier();
    }
    __device__ __forceinline__ ~kl_cluster_guard() {
        u32 count, block_count = kl_cluster_size(0) * kl_cluster_size(1) * kl_cluster_size(2);
        asm volatile("atom.acq_rel.cluster.add.u32 %0, [%1], -1;" : "=r"(count) : "l"(counts) : "memory");
        if (count != 1) asm volatile("exit;");
        asm volatile("fence.acq_rel.cluster;" : : : "memory");
#pragma unroll 1
        for (u32 rank = 0; rank < block_count; rank++)
            asm volatile("red.relaxed.cluster.add.u32 [%0], 1;"
                         :
                         : "l"(kl_map_shared((ptr)(counts + 1), rank))
                         : "memory");
        while (*(volatile u32 *)(counts + 1) < block_count) kl_cluster_barrier();
    }
#else
    __device__ kl_cluster_guard(ptr) {}
#endif
};
