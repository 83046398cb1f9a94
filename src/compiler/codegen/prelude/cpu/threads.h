/* Atomics, fences and printing on the CPU. The runtime performs the convergent operations. */
#pragma once

#define kl_fence_block() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#define kl_fence_device() __atomic_thread_fence(__ATOMIC_SEQ_CST)

#define kl_fence_system() __atomic_thread_fence(__ATOMIC_SEQ_CST)

int nanosleep(const void *duration, void *remaining);
KL_FUNCTION void kl_sleep(u32 nanoseconds) {
    /* A GPU may wake at once, and sleeps for at most 1 ms. The system cannot sleep for much less than 50 us. */
    if (nanoseconds >= 50000) nanosleep((long[]){0, kl_min_u32(nanoseconds, 1000000)}, 0);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

#define kl_this_grid()

#define kl_this_cluster()

/* An empty view may point at the end. */
KL_INLINE bool kl_is_shared(ptr address, const kl_cpu_work *work) {
    return (u64)address - (u64)work->static_shared <= (u64)work->shared + work->shared_size - (u64)work->static_shared;
}

KL_INLINE ptr kl_map_shared(ptr address, i32 rank, const kl_cpu_work *work) {
    return (ptr)((u64)address + ((i64)rank - work->cluster_rank) * work->block_stride);
}

#define kl_breakpoint() ((void)0)

KL_INLINE f32 kl_atomic_add_f32(ptr address, f32 x) { KL_ATOMIC_UPDATE(f32, u32, true, old + x); }

KL_INLINE f64 kl_atomic_add_f64(ptr address, f64 x) { KL_ATOMIC_UPDATE(f64, u64, true, old + x); }

/* float32 has enough bits that rounding a sum twice gives the same result as rounding it once. */
KL_INLINE T kl_atomic_add_half_T(ptr address, T x) {
    KL_ATOMIC_UPDATE(T, U, true, kl_half_from_f32_T(kl_f32_from_T(old) + kl_f32_from_T(x)));
}

#define kl_half_from_f32_f16 kl_f16_from_f32
#define kl_half_from_f32_bf16 kl_bf16_from_f32

#define kl_atomic_add_f16 kl_atomic_add_half_f16
#define kl_atomic_add_single_thread_f16 kl_atomic_add_half_f16

#define kl_atomic_add_bf16 kl_atomic_add_half_bf16
#define kl_atomic_add_single_thread_bf16 kl_atomic_add_half_bf16

#define kl_atomic_add_T(address, x) __atomic_fetch_add((T *)(address), x, __ATOMIC_SEQ_CST)

KL_INLINE T kl_atomic_add_single_thread_T(ptr address, T x) {
    T old = *(T *)address;
    *(T *)address = (T)0.5 ? old + x : (T)((U)old + (U)x);
    return old;
}

#define kl_privatise(work, index, ...) \
    ((work)->private_arrays[index].item_size ? (void)0 : (work)->privatise(work, index, __VA_ARGS__))

KL_INLINE void kl_add_to_private_array_T(T x, ptr address, const kl_private_array *array) {
    u64 offset = (u64)address - (u64)array->base;
    if (__builtin_expect(offset < array->size, 1))
        kl_atomic_add_single_thread_T(array->sums + offset, x);
    else
        kl_atomic_add_T(address, x);
}

KL_INLINE void kl_add_private_T(T x, ptr address, kl_cpu_work *work, int index, bool condition) {
    if (condition) kl_add_to_private_array_T(x, address, &work->private_arrays[index]);
}

#define kl_atomic_and_T(address, x) __atomic_fetch_and((T *)(address), x, __ATOMIC_SEQ_CST)

#define kl_atomic_or_T(address, x) __atomic_fetch_or((T *)(address), x, __ATOMIC_SEQ_CST)

#define kl_atomic_xor_T(address, x) __atomic_fetch_xor((T *)(address), x, __ATOMIC_SEQ_CST)

#define kl_atomic_exchange_T(address, x) __atomic_exchange_n((T *)(address), x, __ATOMIC_SEQ_CST)

#define kl_compare_and_swap __sync_val_compare_and_swap

KL_INLINE T kl_atomic_min_T(ptr address, T x) { KL_ATOMIC_UPDATE(T, U, x < old, x); }

KL_INLINE T kl_atomic_max_T(ptr address, T x) { KL_ATOMIC_UPDATE(T, U, x > old, x); }

int printf(const char *format, ...);
int fflush(void *file);
extern void *stdout;
#define kl_print(...) (printf(__VA_ARGS__), fflush(stdout))
