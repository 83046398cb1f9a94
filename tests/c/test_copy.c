/* Copies and fills of every layout, between every kind of memory, checked against plain loops on the host. */
#include "support.h"

typedef enum BufferKind {
    PAGEABLE,
    PINNED_BY_ADDRESS,
    PINNED,
    ON_DEVICE,
    MANAGED,
    ON_SECOND_DEVICE,
    BUFFER_KIND_COUNT
} BufferKind;

/* A buffer in one kind of memory, and its expected contents. */
typedef struct TestBuffer {
    kl_memory *memory,
        *declared_memory; /* `declared_memory` is the `memory` of the arrays that are passed to kl_copy. */
    char *data, *expected;
    size_t size;
} TestBuffer;

static uint64_t seed = 7;

static int64_t pick_random(int64_t limit) { return (int64_t)get_random_below(&seed, (uint64_t)limit); }

static TestBuffer create_buffer(BufferKind kind, size_t size) {
    TestBuffer buffer = {.expected = malloc(size + 4), .size = size};
    uint32_t word = (uint32_t)pick_random(1 << 30);
    for (size_t i = 0; i < size; i += 4, word = word * 1664525 + 1013904223) memcpy(buffer.expected + i, &word, 4);
    if (kind == PAGEABLE) {
        buffer.data = memcpy(malloc(size), buffer.expected, size);
        return buffer;
    }
    kl_device *owning_device = kind == ON_SECOND_DEVICE && get_second_device() ? get_second_device() : device;
    kl_stream *stream = kl_device_stream(owning_device, KL_STREAM_DEFAULT);
    CHECK_OK(kl_allocate(stream,
                         kind <= PINNED    ? KL_MEMORY_PINNED
                         : kind == MANAGED ? KL_MEMORY_MANAGED
                                           : KL_MEMORY_DEVICE,
                         size, &buffer.memory));
    buffer.declared_memory = kind == PINNED_BY_ADDRESS ? NULL : buffer.memory;
    buffer.data = kl_memory_describe(buffer.memory)->address;
    CHECK_OK(kl_copy_bytes(stream, buffer.memory, buffer.data, NULL, buffer.expected, size, KL_COPY_WAIT));
    return buffer;
}

static void check_and_free(kl_stream *stream, TestBuffer buffer) {
    char *actual = malloc(buffer.size);
    CHECK_OK(kl_copy_bytes(stream, NULL, actual, buffer.memory, buffer.data, buffer.size, KL_COPY_WAIT));
    CHECK(memcmp(actual, buffer.expected, buffer.size) == 0);
    free(actual);
    free(buffer.expected);
    if (!buffer.memory) free(buffer.data);
    kl_memory_release(buffer.memory);
}

/* Moves each item of a view of the buffer's expected bytes to or from `packed`, in C order. */
static char *pack_or_unpack(const kl_array *view, int axis, char *address, char *packed, bool should_unpack) {
    size_t size = (size_t)view->item_size;
    if (axis == view->ndim) {
        memcpy(should_unpack ? address : packed, should_unpack ? packed : address, size);
        return packed + size;
    }
    for (int64_t i = 0; i < view->shape[axis]; i++)
        packed = pack_or_unpack(view, axis + 1, address + i * view->strides[axis], packed, should_unpack);
    return packed;
}

static char *get_expected_address(const TestBuffer *buffer, const kl_array *view) {
    return buffer->expected + ((char *)view->data - buffer->data);
}

static void update_expected(const TestBuffer *target_buffer, const kl_array *target, const TestBuffer *source_buffer,
                            const kl_array *source) {
    char *packed = malloc((size_t)(kl_array_count(source) * source->item_size) + 1);
    pack_or_unpack(source, 0, get_expected_address(source_buffer, source), packed, false);
    pack_or_unpack(target, 0, get_expected_address(target_buffer, target), packed, true);
    free(packed);
}

/* Gives `view` random strides, and a random offset in `data`. Returns the buffer size that it needs. */
static size_t randomise_layout(kl_array *view, bool may_broadcast) {
    int order[KL_MAX_DIMS];
    bool should_shuffle = pick_random(2);
    for (int i = 0; i < view->ndim; i++) {
        int other = should_shuffle ? (int)pick_random(i + 1) : i;
        order[i] = other == i ? 0 : order[other];
        order[other] = view->ndim - 1 - i;
    }
    int64_t size = view->item_size, offset = pick_random(4) ? 0 : pick_random(2) ? view->item_size : pick_random(16);
    for (int i = 0; i < view->ndim; i++) {
        int64_t count = view->shape[order[i]], *stride = &view->strides[order[i]], choice = pick_random(12);
        *stride = choice == 0                    ? size * 2
                  : choice == 1                  ? size + 1 + pick_random(8)
                  : choice == 2 && may_broadcast ? 0
                                                 : size;
        if (*stride && count) size = *stride * count;
        if (!count || pick_random(5)) continue;
        offset += *stride * (count - 1);
        *stride = -*stride;
    }
    view->data = (void *)(intptr_t)offset;
    return (size_t)(size + view->item_size + 32);
}

static void bind_to_buffer(kl_array *view, const TestBuffer *buffer) {
    view->memory = buffer->declared_memory;
    view->data = buffer->data + (intptr_t)view->data;
}

static kl_array make_random_shape(int64_t item_count) {
    static const int64_t item_sizes[] = {1, 2, 4, 4, 8, 8, 16, 3, 24};
    kl_array view = {.item_size = item_sizes[pick_random(ARRAY_LENGTH(item_sizes))],
                     .ndim = item_count > 1000 ? 1 + (int)pick_random(3) : (int)pick_random(6)};
    for (int i = 0; i < view.ndim; i++) {
        view.shape[i] = i == view.ndim - 1 ? item_count + 1 : 1 + pick_random(item_count > 1000 ? 300 : 6);
        item_count /= view.shape[i];
    }
    if (view.ndim && item_count < 1000 && !pick_random(40)) view.shape[0] = 0;
    return view;
}

static void check_copy(kl_stream *stream, BufferKind target_kind, BufferKind source_kind, int64_t item_count,
                       bool should_overlap) {
    kl_array target = make_random_shape(item_count), source = target;
    size_t target_size = randomise_layout(&target, false), source_size = randomise_layout(&source, true);
    TestBuffer target_buffer =
        create_buffer(target_kind, should_overlap && source_size > target_size ? source_size : target_size);
    TestBuffer source_buffer = should_overlap ? target_buffer : create_buffer(source_kind, source_size);
    bind_to_buffer(&target, &target_buffer);
    bind_to_buffer(&source, &source_buffer);
    update_expected(&target_buffer, &target, &source_buffer, &source);
    CHECK_OK(kl_copy(stream, &target, &source, (kl_copy_mode)pick_random(2)));
    check_and_free(stream, target_buffer);
    if (!should_overlap) check_and_free(stream, source_buffer);
}

static void check_fill(kl_stream *stream, BufferKind kind, int64_t item_count) {
    kl_array target = make_random_shape(item_count), source = target;
    TestBuffer target_buffer = create_buffer(kind, randomise_layout(&target, false)),
               value = create_buffer(PAGEABLE, (size_t)target.item_size);
    if (pick_random(2)) {
        memset(value.data, 7, value.size);
        memset(value.expected, 7, value.size);
    }
    bind_to_buffer(&target, &target_buffer);
    bind_to_buffer(&source, &value);
    update_expected(&target_buffer, &target, &value, &source);
    CHECK_OK(kl_fill(stream, &target, value.data));
    check_and_free(stream, target_buffer);
    check_and_free(stream, value);
}

static void test_small_layouts(void) {
    kl_stream *streams[] = {default_stream, create_stream(), kl_device_stream(device, KL_STREAM_PER_THREAD)};
    for (int iteration = 0; iteration < 1500; iteration++) {
        kl_stream *stream = streams[pick_random(ARRAY_LENGTH(streams))];
        if (iteration % 5 == 0)
            check_fill(stream, (BufferKind)pick_random(BUFFER_KIND_COUNT), pick_random(300));
        else
            check_copy(stream, (BufferKind)pick_random(BUFFER_KIND_COUNT), (BufferKind)pick_random(BUFFER_KIND_COUNT),
                       pick_random(300), iteration % 5 == 1);
    }
    kl_stream_release(streams[1]);
}

/* Large enough for several threads, staging buffers and tiles. */
static void test_large_layouts(void) {
    for (int iteration = 0; iteration < 10; iteration++) {
        int64_t item_count = 100000 + pick_random(400000);
        check_copy(default_stream, ON_DEVICE, PAGEABLE, item_count, false);
        check_copy(default_stream, PAGEABLE, ON_DEVICE, item_count, false);
        check_copy(default_stream, ON_DEVICE, ON_DEVICE, item_count, iteration % 3 == 0);
        check_fill(default_stream, ON_DEVICE, item_count);
    }
}

static void test_source_is_reusable_on_return(void) {
    kl_stream *stream = create_stream();
    for (size_t count = 100; count <= 100000; count *= 1000) {
        kl_memory *memory = allocate_words(stream, KL_MEMORY_DEVICE, count), *flag = block_stream(stream);
        uint32_t *words = malloc(count * sizeof *words);
        for (size_t i = 0; i < count; i++) words[i] = 5 + (uint32_t)i;
        CHECK_OK(kl_copy_bytes(stream, memory, get_address(memory), NULL, words, count * sizeof *words, KL_COPY_QUEUE));
        memset(words, 0, count * sizeof *words);
        unblock_stream(flag);
        CHECK(has_sequence_from(stream, memory, 5));
        free(words);
        kl_memory_release(memory);
    }
    kl_stream_release(stream);
}

static void test_partly_pinned_range(void) {
    enum { COUNT = 8192 };
    static uint32_t words[COUNT];
    kl_memory *pinned, *memory = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT);
    CHECK_OK(kl_memory_pin(device, words, sizeof words / 4, NULL, NULL, &pinned));
    for (uint32_t mode = KL_COPY_QUEUE; mode <= KL_COPY_WAIT; mode++) {
        CHECK_OK(launch_kernel(default_stream, set_kernel, memory, NULL, mode));
        CHECK_OK(kl_copy_bytes(default_stream, NULL, words, memory, get_address(memory), sizeof words, mode));
        CHECK_OK(launch_kernel(default_stream, set_kernel, memory, NULL, 9));
        CHECK_OK(kl_copy_bytes(default_stream, memory, get_address(memory), NULL, words, sizeof words, mode));
        CHECK(words[COUNT - 1] == mode + COUNT - 1 && has_sequence_from(default_stream, memory, mode));
    }
    kl_memory_release(pinned);
    kl_memory_release(memory);
}

/* More items than one launch of the GPU's copy kernel handles, and than fit in 32 bits. */
static void test_huge_layout(void) {
    if (!is_on_gpu()) return; /* The host's loops use 64-bit indices, and a small machine lacks the memory. */
    int64_t count = ((int64_t)1 << 32) + 5;
    kl_array all;
    CHECK_OK(kl_array_create(default_stream, KL_MEMORY_DEVICE, 1, 1, &count, &all));
    CHECK_OK(kl_fill(default_stream, &all, "a"));
    unsigned char actual[7];
    kl_array odd = all, host = {NULL, actual, 1, 1, {7}, {1}};
    CHECK_OK(kl_array_slice(&odd, 0, 1, count / 2, 2));
    CHECK_OK(kl_fill(default_stream, &odd, "b"));
    kl_array samples = all;
    CHECK_OK(kl_array_slice(&samples, 0, count - 2, 7, -715827881));
    CHECK_OK(kl_copy(default_stream, &host, &samples, KL_COPY_WAIT));
    CHECK(memcmp(actual, "bababab", 7) == 0);
    kl_memory_release(all.memory);
}

static void test_invalid_arguments_are_rejected(void) {
    kl_array array, other;
    CHECK_OK(kl_array_create(default_stream, KL_MEMORY_DEVICE, 4, 1, (int64_t[]){10}, &array));
    other = array;
    other.shape[0] = 9;
    CHECK_FAILS(kl_copy(default_stream, &array, &other, KL_COPY_WAIT), KL_INVALID_ARGUMENT,
                "9 items along axis 0 into 10");
    other.shape[0] = 11;
    CHECK_FAILS(kl_fill(default_stream, &other, "abcd"), KL_INVALID_ARGUMENT, "memory of 40 bytes");
    CHECK_FAILS(kl_copy_bytes(default_stream, array.memory, array.data, NULL, NULL, 4, KL_COPY_WAIT),
                KL_INVALID_ARGUMENT, "null");
    kl_memory_release(array.memory);
}

int main(void) {
    open_device_with_kernels();
    RUN(test_small_layouts);
    RUN(test_large_layouts);
    RUN(test_source_is_reusable_on_return);
    RUN(test_partly_pinned_range);
    RUN(test_huge_layout);
    RUN(test_invalid_arguments_are_rejected);
    CHECK_OK(kl_device_synchronize(device));
    CHECK(kl_pool_describe(device).used_size == 0 && kl_pool_describe(device).host_used_size == 0);
}
