/* An emulation of the instructions of tiles/instructions.h, for tests. It follows the PTX manual, and shares no code
 * with the compiler's layouts.
 *
 * It takes the least convenient timing that the manual allows. An asynchronous copy destroys its destination at once,
 * and delivers the data only when a thread waits for it. wgmma reads its operands both when it starts and when it is
 * waited for. A block's threads run in order, so each copy is issued before the first wait for it, and a wait that
 * cannot complete then would never end. A function that returns bool gives true for such an error. */
#pragma once

typedef struct {
    ptr memory;
    kl_cpu_work *work;
    int thread, line, first_site; /* `first_site` is negative unless races are checked. */
} kl_emulator;

enum { kl_format_f16, kl_format_bf16, kl_format_tf32, kl_format_s8, kl_format_u8, kl_format_e4m3, kl_format_e5m2 };

typedef struct {
    u64 descriptors[2], checksum;
    u32 group;
    u16 column_count;
    u8 item_size, is_transposed[2];
} kl_pending_product;

typedef struct {
    ptr address;
    u32 destination, barrier;
    int item_size, row_size, row_count, rank;
    i64 extents[5], strides[5], coordinates[5];
} kl_pending_transfer;

static __thread struct {
    struct {
        u32 words[2][128]; /* A lane may publish again while others still read its previous words. */
        u32 publication_count, copy_group, product_group, product_count;
        kl_pending_product products[64];
    } threads[1024];
    struct {
        ptr source;
        u32 group;
        u16 size, owner; /* 1 + the thread, or 0 if no copy is pending. */
    } copies[1 << 14];   /* By destination. */
    u32 copy_limit, transfer_count;
    kl_pending_transfer transfers[256];
} kl_emulation;

KL_FUNCTION void kl_emulate_reset(const kl_emulator *e) {
    kl_emulation.threads[e->thread].publication_count = kl_emulation.threads[e->thread].product_count = 0;
    if (e->thread) return;
    while (kl_emulation.copy_limit) kl_emulation.copies[--kl_emulation.copy_limit].owner = 0;
    kl_emulation.transfer_count = 0;
}

/* The race detector tracks each access size separately, so these report every size that an element can have. */
KL_OUT_OF_LINE void kl_report_emulated_write(const kl_emulator *e, u32 offset, int size) {
    for (int width = 1; e->first_site >= 0 && width <= 4; width *= 2)
        for (ptr address = e->memory + offset; address < e->memory + offset + size; address += width)
            e->work->report_access(e->work, e->thread, KL_ACCESS_STORE, address, width, (u8) ~*address, e->line,
                                   e->first_site);
}

KL_OUT_OF_LINE u32 kl_read_emulated(const kl_emulator *e, u32 offset, int size) {
    u32 bits = 0;
    if (e->first_site >= 0)
        e->work->report_access(e->work, e->thread, KL_ACCESS_LOAD, e->memory + offset, size, 0, e->line, e->first_site);
    kl_copy_bytes(&bits, e->memory + offset, size);
    return bits;
}

KL_OUT_OF_LINE void kl_destroy_emulated(const kl_emulator *e, u32 offset, int size) {
    kl_report_emulated_write(e, offset, size);
    __builtin_memset(e->memory + offset, 0xff, size);
}

/* ---- cp.async ---- */

KL_OUT_OF_LINE bool kl_emulate_copy(const kl_emulator *e, ptr source, u32 offset, u32 size) {
    __typeof__(*kl_emulation.copies) *copy = &kl_emulation.copies[offset / 16];
    if (offset % 16 || (size && (u64)source % 16) || size > 16 || copy->owner) return true;
    *copy = (__typeof__(*copy)){source, kl_emulation.threads[e->thread].copy_group, size, e->thread + 1};
    if (offset / 16 >= kl_emulation.copy_limit) kl_emulation.copy_limit = offset / 16 + 1;
    kl_destroy_emulated(e, offset, 16);
    return false;
}

KL_FUNCTION void kl_emulate_commit_copies(const kl_emulator *e) { kl_emulation.threads[e->thread].copy_group++; }

KL_OUT_OF_LINE void kl_emulate_wait_for_copies(const kl_emulator *e, u32 pending_count) {
    for (u32 i = 0; i < kl_emulation.copy_limit; i++) {
        __typeof__(*kl_emulation.copies) *copy = &kl_emulation.copies[i];
        if (copy->owner != e->thread + 1 || kl_emulation.threads[e->thread].copy_group - copy->group <= pending_count)
            continue;
        kl_report_emulated_write(e, 16 * i, 16);
        for (int byte = 0; byte < 16; byte++) e->memory[16 * i + byte] = byte < copy->size ? copy->source[byte] : 0;
        copy->owner = 0;
    }
}

/* ---- Fragments ---- */

KL_OUT_OF_LINE bool kl_emulate_publish(const kl_emulator *e, int count, ...) {
    if (count > 128) return true;
    u32 *words = kl_emulation.threads[e->thread].words[++kl_emulation.threads[e->thread].publication_count % 2];
    __builtin_va_list list;
    __builtin_va_start(list, count);
    for (int i = 0; i < count; i++) words[i] = __builtin_va_arg(list, u32);
    __builtin_va_end(list);
    return false;
}

KL_FUNCTION u32 kl_get_published_word(const kl_emulator *e, int lane, int index) {
    u32 parity = kl_emulation.threads[e->thread].publication_count % 2;
    return kl_emulation.threads[e->thread / 32 * 32 + lane].words[parity][index];
}

KL_FUNCTION int kl_get_format_size(int format) {
    return format == kl_format_tf32 ? 4 : format < kl_format_tf32 ? 2 : 1;
}

KL_OUT_OF_LINE f64 kl_decode_element(int format, u32 bits) {
    switch (format) {
    case kl_format_f16: return kl_f32_from_f16((f16)bits);
    case kl_format_bf16: return kl_f32_from_bf16((bf16)bits);
    case kl_format_tf32: return kl_bitcast(f32, u32, bits & 0xffffe000);
    case kl_format_s8: return (i8)bits;
    case kl_format_u8: return (u8)bits;
    case kl_format_e4m3: return kl_f32_from_e4m3((e4m3)bits);
    default: return kl_f32_from_e5m2((e5m2)bits);
    }
}

/* Element `k` of a row of A or a column of B. Four lanes from `4 * group` hold it, in the words `low` and `high`. */
KL_OUT_OF_LINE f64 kl_get_fragment_element(const kl_emulator *e, int format, int group, int k, int low, int high) {
    int byte = k * kl_get_format_size(format);
    u32 word = kl_get_published_word(e, 4 * group + byte % 16 / 4, byte < 16 ? low : high);
    return kl_decode_element(format, word >> 8 * (byte % 4));
}

/* ---- ldmatrix and mma.sync ---- */

KL_OUT_OF_LINE void kl_emulate_load_matrices(const kl_emulator *e, f64 *words, int count, bool is_transposed) {
    int lane = e->thread % 32;
    for (int i = 0; i < 4 * count; i++) {
        u32 word = 0;
        for (int half = 0; half < 2; half++) {
            int row = lane / 4, column = lane % 4 * 2 + half;
            u32 row_offset = kl_get_published_word(e, i % 4 * 8 + (is_transposed ? column : row), i / 4);
            u32 bits =
                row_offset % 16 ? 0xffff : kl_read_emulated(e, row_offset + 2 * (is_transposed ? row : column), 2);
            word |= bits << 16 * half;
        }
        words[i] = word;
    }
}

/* mma.m16n8, for each pair of a published A and a published B. */
KL_OUT_OF_LINE void kl_emulate_warp_products(const kl_emulator *e, f64 *sums, int a_format, int b_format, int a_count,
                                             int b_count) {
    int lane = e->thread % 32;
    for (int i = 0; i < 4 * a_count * b_count; i++) {
        int a_word = i / 4 / b_count * 4 + i % 4 / 2, b_word = 4 * a_count + i / 4 % b_count * 2;
        for (int k = 0; k < 32 / kl_get_format_size(a_format); k++)
            sums[i] += kl_get_fragment_element(e, a_format, lane / 4, k, a_word, a_word + 2) *
                       kl_get_fragment_element(e, b_format, lane % 4 * 2 + i % 2, k, b_word, b_word + 1);
    }
}

/* ---- wgmma ---- */

KL_FUNCTION u32 kl_swizzle_address(u32 address, u32 width) { return address ^ (address >> 7) % (width / 16) << 4; }

/* The element at index `mn` along M or N, and `k` along K, of operand `side`. */
KL_OUT_OF_LINE u32 kl_read_described(const kl_emulator *e, const kl_pending_product *product, int side, int mn, int k) {
    u64 descriptor = product->descriptors[side];
    u32 start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4;
    u32 stride = (descriptor >> 32 & 0x3fff) << 4, width = 256 >> (descriptor >> 62), size = product->item_size;
    u32 offset = product->is_transposed[side]
                     ? mn * size / width * leading + mn * size % width + k / 8 * stride + k % 8 * width
                     : mn / 8 * stride + mn % 8 * width + k * size;
    return kl_read_emulated(e, kl_swizzle_address(start + offset, width), size);
}

/* Reads what this thread's results depend on, and returns a checksum of it. Unless `sums` is NULL, adds the products
 * to it. A has no descriptor if it is in registers, which were published from `a_word`. */
KL_OUT_OF_LINE u64 kl_run_warpgroup_product(const kl_emulator *e, const kl_pending_product *product, f64 *sums,
                                            int a_format, int b_format, int a_word) {
    int lane = e->thread % 32, warp = e->thread / 32 % 4;
    u64 checksum = 0;
    for (int k = 0; k < 32 / product->item_size; k++) {
        f64 a[2];
        for (int half = 0; half < 2; half++) {
            u32 bits =
                product->descriptors[0] ? kl_read_described(e, product, 0, 16 * warp + 8 * half + lane / 4, k) : 0;
            checksum = checksum * 31 + bits;
            a[half] = product->descriptors[0] || !sums
                          ? kl_decode_element(a_format, bits)
                          : kl_get_fragment_element(e, a_format, lane / 4, k, a_word + half, a_word + half + 2);
        }
        for (int i = 0; i < product->column_count / 4; i++) {
            u32 bits = kl_read_described(e, product, 1, i / 2 * 8 + lane % 4 * 2 + i % 2, k);
            checksum = checksum * 31 + bits;
            for (int half = 0; sums && half < 2; half++)
                sums[i / 2 * 4 + 2 * half + i % 2] += a[half] * kl_decode_element(b_format, bits);
        }
    }
    return checksum;
}

/* One group of `count` instructions. `descriptors` has those of A and B for each. */
KL_OUT_OF_LINE void kl_emulate_warpgroup_products(const kl_emulator *e, f64 *sums, const u64 *descriptors, int count,
                                                  int a_format, int b_format, int column_count, bool is_a_transposed,
                                                  bool is_b_transposed, bool reads_sums) {
    __typeof__(*kl_emulation.threads) *thread = &kl_emulation.threads[e->thread];
    for (int i = 0; !reads_sums && i < column_count / 2; i++) sums[i] = 0;
    for (int i = 0; i < count; i++) {
        kl_pending_product product = {{descriptors[2 * i], descriptors[2 * i + 1]},
                                      0,
                                      thread->product_group,
                                      column_count,
                                      kl_get_format_size(a_format),
                                      {is_a_transposed, is_b_transposed}};
        product.checksum = kl_run_warpgroup_product(e, &product, sums, a_format, b_format, 4 * i);
        if (thread->product_count < 64) thread->products[thread->product_count++] = product;
    }
    thread->product_group++;
}

KL_OUT_OF_LINE bool kl_emulate_wait_for_products(const kl_emulator *e, u32 pending_count) {
    __typeof__(*kl_emulation.threads) *thread = &kl_emulation.threads[e->thread];
    u32 kept_count = 0;
    for (u32 i = 0; i < thread->product_count; i++) {
        const kl_pending_product *product = &thread->products[i];
        if (thread->product_group - product->group <= pending_count)
            thread->products[kept_count++] = *product;
        else if (kl_run_warpgroup_product(e, product, 0, kl_format_u8, kl_format_u8, 0) != product->checksum)
            return true;
    }
    thread->product_count = kept_count;
    return false;
}

/* ---- mbarrier and TMA ---- */

typedef struct {
    u8 is_valid, parity, pending_arrival_count;
    i32 pending_size;
} kl_mbarrier;

KL_FUNCTION void kl_emulate_initialise(const kl_emulator *e, u32 offset) {
    *(kl_mbarrier *)(e->memory + offset) = (kl_mbarrier){1, 0, 1, 0};
}

KL_OUT_OF_LINE bool kl_emulate_invalidate(const kl_emulator *e, u32 offset) {
    kl_mbarrier *barrier = (kl_mbarrier *)(e->memory + offset);
    barrier->is_valid = 0;
    return barrier->pending_arrival_count != 1 || barrier->pending_size;
}

KL_OUT_OF_LINE bool kl_emulate_expect(const kl_emulator *e, u32 offset, u32 size) {
    kl_mbarrier *barrier = (kl_mbarrier *)(e->memory + offset);
    barrier->pending_size += size;
    return offset % 8 || barrier->is_valid != 1 || size >> 20 || !barrier->pending_arrival_count--;
}

/* An extent, a stride and a coordinate follow for each axis. The conditions include cuTensorMapEncodeTiled's. */
KL_OUT_OF_LINE bool kl_emulate_tensor_copy(const kl_emulator *e, ptr address, u32 destination, u32 barrier,
                                           int item_size, int row_size, int row_count, int rank, ...) {
    if (kl_emulation.transfer_count == 256) return true;
    kl_pending_transfer *transfer = &kl_emulation.transfers[kl_emulation.transfer_count++];
    *transfer = (kl_pending_transfer){address, destination, barrier, item_size, row_size, row_count, rank};
    bool is_invalid = (u64)address % 16 || destination % (8 * row_size) || row_count > 256 ||
                      (row_size != 32 && row_size != 64 && row_size != 128);
    __builtin_va_list list;
    __builtin_va_start(list, rank);
    for (int axis = 0; axis < rank; axis++) {
        i64 extent = transfer->extents[axis] = __builtin_va_arg(list, i64);
        i64 stride = transfer->strides[axis] = __builtin_va_arg(list, i64);
        transfer->coordinates[axis] = __builtin_va_arg(list, i64);
        is_invalid |=
            extent < 1 || extent > 1LL << 32 || (axis ? stride % 16 || (u64)stride >> 40 : stride != item_size);
    }
    __builtin_va_end(list);
    kl_destroy_emulated(e, destination, row_size * row_count);
    return is_invalid || transfer->coordinates[0] * item_size % 16;
}

KL_OUT_OF_LINE void kl_complete_transfer(const kl_emulator *e, const kl_pending_transfer *transfer) {
    for (int offset = 0; offset < transfer->row_size * transfer->row_count; offset += transfer->item_size) {
        i64 box_indices[5] = {offset % transfer->row_size / transfer->item_size, offset / transfer->row_size};
        i64 source_offset = 0;
        bool is_inside = true;
        for (int axis = 0; axis < transfer->rank; axis++) {
            i64 index = transfer->coordinates[axis] + box_indices[axis];
            is_inside &= index >= 0 && index < transfer->extents[axis];
            source_offset += index * transfer->strides[axis];
        }
        ptr destination = e->memory + kl_swizzle_address(transfer->destination + offset, transfer->row_size);
        for (int byte = 0; byte < transfer->item_size; byte++)
            destination[byte] = is_inside ? transfer->address[source_offset + byte] : 0;
    }
}

/* The wait succeeds if the current phase has the other parity. */
KL_OUT_OF_LINE bool kl_emulate_wait(const kl_emulator *e, u32 offset, u32 parity) {
    kl_mbarrier *barrier = (kl_mbarrier *)(e->memory + offset);
    if (barrier->is_valid != 1 || barrier->parity != parity) return barrier->is_valid != 1;
    u32 kept_count = 0;
    for (u32 i = 0; i < kl_emulation.transfer_count; i++) {
        const kl_pending_transfer *transfer = &kl_emulation.transfers[i];
        if (transfer->barrier != offset) {
            kl_emulation.transfers[kept_count++] = *transfer;
            continue;
        }
        kl_complete_transfer(e, transfer);
        barrier->pending_size -= transfer->row_size * transfer->row_count;
    }
    kl_emulation.transfer_count = kept_count;
    if (barrier->pending_arrival_count || barrier->pending_size) return true;
    *barrier = (kl_mbarrier){1, !parity, 1, 0};
    return false;
}
