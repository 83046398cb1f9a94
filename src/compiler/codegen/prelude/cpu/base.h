/* The CPU's definitions for common/base.h, and the loop over a block's threads. */
#pragma once

#define KL_DEVICE cpu
#define bool _Bool
#define true 1
#define false 0

#define KL_INLINE static inline __attribute__((always_inline))

#define KL_FUNCTION static

#define KL_OUT_OF_LINE static __attribute__((noinline))

#define KL_CONSTANT static const

#define KL_EXTERNAL extern

#define kl_bitcast(to, from, x) \
    ((union { \
         from a; \
         to b; \
     }){x} \
         .b)

#define kl_copy_bytes __builtin_memcpy

#define kl_heap_allocate __builtin_malloc

#define kl_heap_free __builtin_free

#define kl_fma_f32 __builtin_fmaf

#define kl_fma_f64 __builtin_fma

#define kl_abs_f32 __builtin_fabsf

#define kl_abs_f64 __builtin_fabs

/* For sums with zero. Within one expression, gcc 12 folds 0.0 - (double)n to -(double)n, which may be -0.0. */
KL_INLINE T kl_add_T(T x, T y) { return x + y; }
KL_INLINE T kl_sub_T(T x, T y) { return x - y; }

/* gcc 12 folds (float)(int)x to trunc(x), which is -0.0 just below zero. */
KL_INLINE T kl_without_minus_zero_T(T x) { return kl_abs_T(x) < 1 ? 0 : x; }

/* These saturate as the GPU does. NaN gives 0 if both types have 32 bits, and otherwise a value with only the top bit
 * set. */
KL_INLINE i32 kl_i32_from_T(T x) {
    if (__builtin_expect(kl_abs_T(x) < 0x1p31f, 1)) return (i32)kl_without_minus_zero_T(x);
    return x > 0 ? 0x7fffffff : x < 0 || sizeof x == 8 ? (i32)0x80000000 : 0;
}

KL_INLINE i64 kl_i64_from_T(T x) {
    if (__builtin_expect(kl_abs_T(x) < 0x1p63f, 1)) return (i64)kl_without_minus_zero_T(x);
    return x > 0 ? 0x7fffffffffffffff : (i64)0x8000000000000000;
}

KL_INLINE u32 kl_u32_from_T(T x) {
    return x >= 0x1p32f ? ~0u : x > 0 ? (u32)x : x != x && sizeof x == 8 ? 0x80000000 : 0;
}

KL_INLINE u64 kl_u64_from_T(T x) { return x >= 0x1p64f ? ~0ull : x > 0 ? (u64)x : x != x ? 1ull << 63 : 0; }

/* A negative index is rare. As a branch, it stays off the path from a loaded index to the access. A host function's
 * loops must remain vectorisable by the C compiler. */
KL_INLINE T kl_wrap_T(T index, T extent) {
#ifndef KL_HOST
    if (__builtin_expect((U)index < (U)extent, 1)) return index;
    __asm__ volatile("");
#endif
    return index < 0 ? (T)((U)index + (U)extent) : index;
}

#define kl_parameter(type, offset) (*(const type *)((const char *)parameters + (offset)))

#define kl_raise_status(site, status) kl_raise(site, 1, (i64)(status))

#define kl_raise(...) kl_raise_in_thread(work, thread, __VA_ARGS__)
#define kl_raise_in_thread(...) (kl_mark_cold_path(), work->raise(__VA_ARGS__))
static __attribute__((cold, noinline)) void kl_mark_cold_path(void) { __asm__ volatile(""); }

#define kl_is_interrupted(work) __builtin_expect(*(work)->stop, 0)

#define kl_poll_interrupt(work, weight) \
    (__builtin_expect(((work)->poll_budget -= (weight)) < 0, 0) && (work)->poll(work))

/* The asm keeps the stack frame, so that infinite recursion is not optimised into an infinite loop. */
KL_INLINE bool kl_is_stack_low(kl_cpu_work *work, ptr local) {
    __asm__ volatile("" : : "r"(local) : "memory");
    return (u64)local < (u64)work->stack_limit;
}

#define kl_region_input(type, slot) (*(const type *)&work->frame->value[slot])

/* The loops over threads. `a`, `b` and `c` are x, y and z in some order, from the innermost loop to the outermost. */
#define KL_LOOP_SIZES(a) \
    i32 size_x = work->loop_size[0], size_y = work->loop_size[1], size_z = work->loop_size[2], loop_end = size_##a;

#define KL_THREAD_RANK i32 thread = (thread_z * size_y + thread_y) * size_x + thread_x, lane = thread & 31

#define KL_EACH_THREAD(a, b, c, step, call) \
    for (i32 thread_##c = 0; thread_##c < size_##c; thread_##c++) \
        for (i32 thread_##b = 0; thread_##b < size_##b; thread_##b++) \
            for (i32 thread_##a = 0; thread_##a < loop_end; thread_##a += step) { \
                KL_THREAD_RANK; \
                call; \
            }

/* Runs `fast_call` for each whole rectangle of `width` by `height` threads, and `call` for the other threads, and where
 * `fast_call` gives false. */
#define KL_EACH_RECTANGLE(a, b, c, step, call, width, height, fast_call) \
    for (i32 thread_##c = 0; thread_##c < size_##c; thread_##c++) \
        for (i32 top = 0; top < size_##b; top += height) \
            for (i32 left = 0; left < loop_end; left += width) { \
                i32 thread_##a = left, thread_##b = top; \
                KL_THREAD_RANK; \
                bool is_finished; \
                if (__builtin_expect(left + width <= loop_end && top + height <= size_##b && (fast_call), 1)) \
                    continue; \
                for (; thread_##b < top + height && thread_##b < size_##b; thread_##b++) \
                    for (thread_##a = left; thread_##a < left + width && thread_##a < loop_end; thread_##a += step) { \
                        KL_THREAD_RANK; \
                        call; \
                    } \
            }

#define kl_prange_stop(stop) (stop)

#define KL_ONE_THREAD i32 thread_x = 0, thread_y = 0, thread_z = 0, thread = 0, lane = 0;
