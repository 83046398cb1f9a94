/* Generates the kernel of a loop for each KernelPlan, and caches it. */
#pragma once

#include "python/support/python_api.h"

#include "python/kernel/overload.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/loops.h"

/* How a kernel accesses an operand. The templates in kernlet/ufunc/ test for these letters. */
typedef enum UfuncAccess {
    ACCESS_VALUE = 'v',   /* A scalar, passed by value. */
    ACCESS_ELEMENT = 'i', /* One element at a time. */
    ACCESS_VECTOR = 'p',  /* Aligned vector loads or stores of `width` elements. */
    ACCESS_TILE = 't',    /* Transposed through shared memory. */
} UfuncAccess;

typedef struct PlanOperand {
    const Type *element;
    uint32_t axis_mask; /* The axes of the iteration space along which it varies. Its array has only those. */
    unsigned char access, ndim, layout, is_read_only;
} PlanOperand;

/* The cache key. It is compared with memcmp, so it must have no padding. */
typedef struct KernelPlan {
    const char *template; /* The name of a function in kernels.py or reductions.py. */
    int width;            /* Its meaning depends on the template. */
    int block_size;
    int group_size; /* The number of threads that cooperate on one index of the iteration space. */
    short ndim, operand_count;
    PlanOperand operands[MAX_ARGUMENTS];
} KernelPlan;

/* After its operands, a kernel takes the number of indices, and then for each axis but the first a tuple (extent,
 * multiplier, shift), with which it divides by the extent. */
enum { DIVISOR_COMPONENTS = 3 };

/* Returns a borrowed reference to the kernel for `plan`, which is generated and typed on first use. */
Overload *kernel_cache_get(UfuncLoop *loop, const KernelPlan *plan);
void kernel_cache_free(struct KernelCacheEntry *kernel_cache);
int kernel_cache_traverse(const struct KernelCacheEntry *kernel_cache, visitproc visit, void *arg);
