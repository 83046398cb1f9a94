#include "compiler/targets/gpu/tile_layout.h"

#include "compiler/program/guard_operands.h"
#include "compiler/targets/gpu/geometry.h"

enum { MIN_SHARING_BITS = 2 };

bool find_access_strides(TileShape *shape, const int64_t *offsets, int count) {
    if (count & (count - 1) || count > 1 << MAX_ACCESS_BITS) return false;
    shape->access_bit_count = __builtin_ctz((unsigned)count);
    for (int bit = 0; bit < shape->access_bit_count; bit++) shape->access_strides[bit] = offsets[1 << bit] - offsets[0];
    for (int i = 0; i < count; i++)
        if (offsets[i] != offsets[0] + sum_strides(shape->access_strides, i)) return false;
    return true;
}

int64_t sum_strides(const int64_t *strides, int index) {
    int64_t sum = 0;
    for (int bit = 0; index >> bit; bit++) sum += index >> bit & 1 ? strides[bit] : 0;
    return sum;
}

/* The number of the lowest access bits that step through adjacent elements. */
static int count_contiguous_bits(const TileShape *shape) {
    int count = 0;
    while (count < shape->access_bit_count && shape->access_strides[count] == (int64_t)shape->element_size << count)
        count++;
    return count;
}

bool benefits_from_staging(const TileShape *shape, bool is_store, bool is_in_loop) {
    int sharing_bit_count = 0;
    for (int bit = 0; bit < shape->thread_bit_count; bit++) {
        if (shape->thread_strides[bit] < 0 || shape->thread_strides[bit] % shape->element_size) return false;
        sharing_bit_count += !shape->thread_strides[bit];
    }
    /* Each thread must have an element to copy. */
    if (sharing_bit_count > (is_store ? 0 : shape->access_bit_count)) return false;
    if (is_in_loop && sharing_bit_count >= MIN_SHARING_BITS) return true;
    return shape->element_size << count_contiguous_bits(shape) >= SECTOR_SIZE &&
           shape->thread_strides[0] >= SECTOR_SIZE;
}

typedef struct TileBit {
    int64_t global_stride;
    int64_t *shared_stride;
} TileBit;

static int insert_sorted(TileBit *bits, int count, TileBit bit) {
    int position = count;
    for (; position && bits[position - 1].global_stride > bit.global_stride; position--)
        bits[position] = bits[position - 1];
    bits[position] = bit;
    return count + 1;
}

/* The threads' bits follow those of one vector, so that the kernel's accesses have no bank conflict. The padding after
 * them does the same for the copy. */
static void assign_shared_strides(const TileShape *shape, TileLayout *layout) {
    int size = shape->element_size, bit = 0;
    for (; bit < count_contiguous_bits(shape) && size < MAX_ACCESS_SIZE; bit++, size *= 2)
        layout->use.access[bit] = size;
    for (int i = 0; i < shape->thread_bit_count; i++) {
        layout->use.thread[i] = shape->thread_strides[i] ? size : 0;
        size *= shape->thread_strides[i] ? 2 : 1;
    }
    size = (int)align_up((size_t)size, MAX_ACCESS_SIZE) + MAX_ACCESS_SIZE;
    for (; bit < shape->access_bit_count; bit++, size *= 2) layout->use.access[bit] = size;
    layout->size = size;
}

TileLayout lay_out_tile(const TileShape *shape) {
    TileLayout layout = {0};
    assign_shared_strides(shape, &layout);
    TileBit bits[MAX_TILE_BITS];
    int count = 0, vector_bit_count = 0;
    for (int i = 0; i < shape->access_bit_count; i++)
        count = insert_sorted(bits, count, (TileBit){shape->access_strides[i], &layout.use.access[i]});
    for (int i = 0; i < shape->thread_bit_count; i++)
        if (shape->thread_strides[i])
            count = insert_sorted(bits, count, (TileBit){shape->thread_strides[i], &layout.use.thread[i]});
    layout.copy_bit_count = count - shape->thread_bit_count;
    while (vector_bit_count < layout.copy_bit_count && shape->element_size << vector_bit_count < shape->alignment &&
           bits[vector_bit_count].global_stride == (int64_t)shape->element_size << vector_bit_count)
        vector_bit_count++;
    for (int i = 0, access_bit = 0; i < count; i++) {
        int thread_bit = i - vector_bit_count;
        bool is_thread_bit = thread_bit >= 0 && thread_bit < shape->thread_bit_count;
        *(is_thread_bit ? &layout.copy_global.thread[thread_bit] : &layout.copy_global.access[access_bit]) =
            bits[i].global_stride;
        *(is_thread_bit ? &layout.copy_shared.thread[thread_bit] : &layout.copy_shared.access[access_bit]) =
            *bits[i].shared_stride;
        access_bit += !is_thread_bit;
    }
    return layout;
}

Node *build_thread_offset(Builder *b, const int64_t *strides, int bit_count, int unit) {
    Node *thread = build_convert(b, SCALAR_I64, get_special_register(b, SPECIAL_THREAD_INDEX)), *sum = build_int(b, 0);
    for (int first = 0, end; first < bit_count; first = end) {
        for (end = first + 1; end < bit_count && strides[end] == 2 * strides[end - 1];) end++;
        Node *field = build_binary(b, OP_SHR, thread, build_int(b, first));
        if (end < bit_count) field = build_binary(b, OP_AND, field, build_int(b, (1 << (end - first)) - 1));
        sum = build_binary(b, OP_ADD, sum, build_binary(b, OP_MUL, field, build_int(b, strides[first] / unit)));
    }
    return sum;
}
