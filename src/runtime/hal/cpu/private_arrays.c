/* Allocates and merges a worker's private sums. compiler/targets/cpu/private_sums.h describes them. */
#include "runtime/hal/cpu/block.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PRIVATE_SIZE = 4 << 20 };

/* The bits of the sum of no terms. For floats that is -0.0, since 0.0 would change an element that is -0.0. */
static uint64_t get_identity_bits(const kl_private_array *array) {
    return (uint64_t)array->is_float << (8 * array->item_size - 1);
}

void cpu_privatise(kl_cpu_work *work, int index, char *base, unsigned long long item_count, int item_size,
                   int is_float) {
    kl_private_array *array = &work->private_arrays[index];
    *array = (kl_private_array){base, .item_size = item_size, .is_float = is_float};
    if (!item_count || item_count > ((const CpuBlock *)work)->max_private_item_count ||
        item_count > MAX_PRIVATE_SIZE / (unsigned)item_size || (uintptr_t)base % (unsigned)item_size)
        return;
    if (!(array->sums = malloc(item_count * (unsigned)item_size))) return; /* The additions stay atomic. */
    array->size = item_count * (unsigned)item_size;
    uint64_t identity = get_identity_bits(array);
    for (size_t i = 0; i < item_count; i++)
        if (item_size == 4)
            ((uint32_t *)array->sums)[i] = (uint32_t)identity;
        else
            ((uint64_t *)array->sums)[i] = identity;
}

/* An element whose sum is the identity is not accessed: it may lie in a gap of a strided array. */
#define DEFINE_MERGE(name, Bits, Float) \
    static void name(const kl_private_array *array) { \
        Bits identity = (Bits)get_identity_bits(array); \
        for (size_t offset = 0; offset < array->size; offset += sizeof(Bits)) { \
            union { \
                Bits bits; \
                Float real; \
            } sum, old, total; \
            memcpy(&sum, array->sums + offset, sizeof sum); \
            if (sum.bits == identity) continue; \
            void *element = array->base + offset; \
            old.bits = __atomic_load_n((Bits *)element, __ATOMIC_RELAXED); \
            do { \
                if (array->is_float) \
                    total.real = old.real + sum.real; \
                else \
                    total.bits = old.bits + sum.bits; \
            } while (!__atomic_compare_exchange_n((Bits *)element, &old.bits, total.bits, true, __ATOMIC_SEQ_CST, \
                                                  __ATOMIC_RELAXED)); \
        } \
    }
DEFINE_MERGE(merge_32_bit_sums, uint32_t, float)
DEFINE_MERGE(merge_64_bit_sums, uint64_t, double)

void merge_private_arrays(kl_cpu_work *work) {
    for (kl_private_array *array = work->private_arrays; array < work->private_arrays + KL_MAX_PRIVATE_ARRAYS;
         array++) {
        if (!array->size) continue;
        (array->item_size == 4 ? merge_32_bit_sums : merge_64_bit_sums)(array);
        free(array->sums);
    }
}
