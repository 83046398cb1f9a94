/* Reuse of pooled blocks, and the lifetime of memory. */
#include "support.h"

enum { COUNT = 1000 };

/* Releases a block that has a pending write on `stream`, and returns its address. */
static uint32_t *release_in_use(kl_stream *stream, kl_memory_kind kind) {
    kl_memory *memory = allocate_words(stream, kind, COUNT);
    uint32_t *address = get_address(memory);
    CHECK_OK(launch_kernel(stream, set_kernel, memory, NULL, 111));
    kl_memory_release(memory);
    return address;
}

static void test_free_block_is_reused(void) {
    kl_memory *first = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT);
    uint32_t *address = get_address(first);
    CHECK((uintptr_t)address % 256 == 0 && !kl_allocate_quick(default_stream, KL_MEMORY_DEVICE, 4 * COUNT));
    kl_memory_release(first);
    kl_memory *second = kl_allocate_quick(default_stream, KL_MEMORY_DEVICE, 4 * COUNT - 8);
    CHECK(get_address(second) == address && kl_memory_describe(second)->size == 4 * COUNT - 8);
    kl_memory_release(second);
    kl_memory *empty = allocate_words(default_stream, KL_MEMORY_DEVICE, 0);
    CHECK(!get_address(empty));
    kl_memory_release(empty);
}

static void test_busy_block_waits_for_its_stream(void) {
    CHECK_OK(kl_pool_flush(device));
    kl_stream *busy = create_stream(), *other = create_stream();
    kl_memory *flag = block_stream(busy);
    uint32_t *on_device = release_in_use(busy, KL_MEMORY_DEVICE), *pinned = release_in_use(busy, KL_MEMORY_PINNED);
    kl_memory *allocated[] = {allocate_words(other, KL_MEMORY_DEVICE, COUNT),
                              allocate_words(busy, KL_MEMORY_PINNED, COUNT), NULL};
    CHECK(get_address(allocated[0]) != on_device && get_address(allocated[1]) != pinned);
    kl_stream_release(busy);
    unblock_stream(flag);
    CHECK_OK(kl_device_synchronize(device));
    allocated[2] = allocate_words(other, KL_MEMORY_DEVICE, COUNT);
    CHECK(get_address(allocated[2]) == on_device);
    for (int i = 0; i < ARRAY_LENGTH(allocated); i++) kl_memory_release(allocated[i]);
    kl_stream_release(other);
}

static void test_reused_block_waits_for_its_pending_use(void) {
    kl_stream *streams[] = {create_stream(), kl_device_stream(device, KL_STREAM_PER_THREAD)}, *other = create_stream();
    for (int i = 0; i < ARRAY_LENGTH(streams); i++) {
        CHECK_OK(kl_pool_flush(device));
        kl_memory *flag = block_stream(streams[i]);
        uint32_t *address = release_in_use(streams[i], KL_MEMORY_DEVICE);
        kl_memory *reused = allocate_words(streams[i], KL_MEMORY_DEVICE, COUNT);
        CHECK(get_address(reused) == address && !kl_memory_expose_quick(reused));
        CHECK_OK(launch_kernel(other, set_kernel, reused, NULL, 222));
        usleep(20000);
        unblock_stream(flag);
        CHECK_OK(kl_memory_expose(reused, NULL));
        CHECK_OK(kl_device_synchronize(device));
        CHECK(has_sequence_from(other, reused, 222));
        kl_memory_release(reused);
        kl_stream_release(streams[i]);
    }
    kl_stream_release(other);
}

static void test_block_used_by_many_streams(void) {
    CHECK_OK(kl_pool_flush(device));
    kl_stream *streams[7];
    for (int i = 0; i < ARRAY_LENGTH(streams); i++) streams[i] = create_stream();
    kl_memory *input = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT), *outputs[ARRAY_LENGTH(streams)];
    CHECK_OK(launch_kernel(default_stream, set_kernel, input, NULL, 1));
    kl_memory *flag = block_stream(streams[0]);
    for (int i = 0; i < ARRAY_LENGTH(streams); i++) {
        outputs[i] = allocate_words(streams[i], KL_MEMORY_DEVICE, COUNT);
        CHECK_OK(launch_kernel(streams[i], add_kernel, outputs[i], input, 10));
    }
    uint32_t *address = get_address(input);
    kl_memory_release(input);
    kl_memory *next = allocate_words(streams[6], KL_MEMORY_DEVICE, COUNT);
    CHECK(get_address(next) != address);
    unblock_stream(flag);
    for (int i = 0; i < ARRAY_LENGTH(streams); i++) {
        CHECK(has_sequence_from(streams[i], outputs[i], 11));
        kl_memory_release(outputs[i]);
        kl_stream_release(streams[i]);
    }
    kl_memory_release(next);
    CHECK_OK(kl_pool_flush(device));
    CHECK(kl_pool_describe(device).idle_size == 0);
}

static void test_exposed_block_waits_for_the_device(void) {
    CHECK_OK(kl_pool_flush(device));
    kl_memory *memory = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT);
    CHECK_OK(kl_memory_expose(memory, NULL));
    kl_memory_release(memory);
    CHECK_OK(kl_stream_synchronize(default_stream));
    CHECK(!kl_allocate_quick(default_stream, KL_MEMORY_DEVICE, 4 * COUNT));
    CHECK_OK(kl_device_synchronize(device));
    CHECK((memory = kl_allocate_quick(default_stream, KL_MEMORY_DEVICE, 4 * COUNT)));
    kl_memory_release(memory);
}

static void test_idle_memory_is_bounded(void) {
    size_t limit = 8 << 20;
    CHECK_OK(kl_pool_flush(device));
    kl_pool_set_limits(device, 3, limit);
    kl_memory *blocks[6];
    for (int i = 0; i < ARRAY_LENGTH(blocks); i++)
        blocks[i] = allocate_words(default_stream, KL_MEMORY_DEVICE, 1 << 20);
    kl_pool_defer(device, true);
    for (int i = 0; i < ARRAY_LENGTH(blocks); i++) kl_memory_release(blocks[i]);
    CHECK_OK(kl_pool_flush(device));
    kl_pool_info pool = kl_pool_describe(device);
    CHECK(pool.idle_size == 24 << 20 && pool.free_count == 6 && pool.used_size == 0);
    kl_pool_defer(device, false);
    WAIT_UNTIL(kl_pool_describe(device).idle_size == limit);
    CHECK_OK(kl_pool_flush(device));
    for (size_t free_count = 1; free_count <= 4; free_count++) {
        kl_memory_release(allocate_words(default_stream, KL_MEMORY_DEVICE, 1));
        CHECK(kl_pool_describe(device).free_count == free_count % 4);
    }
    kl_pool_set_limits(device, 10, kl_device_describe(device)->memory_size / 5);
}

static void test_pool_is_bounded_while_a_stream_is_blocked(void) {
    kl_stream *stream = create_stream();
    kl_memory *flag = block_stream(stream);
    kl_pool_set_limits(device, 10, 1 << 16);
    kl_pool_defer(device, true); /* A trim would wait for the blocked stream. */
    for (int i = 0; i < 200; i++) {
        kl_memory *memory = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT);
        CHECK_OK(launch_kernel(stream, set_kernel, memory, NULL, 0));
        kl_memory_release(memory);
    }
    CHECK(kl_pool_describe(device).idle_size <= 1 << 17);
    unblock_stream(flag);
    kl_pool_defer(device, false);
    kl_pool_set_limits(device, 10, kl_device_describe(device)->memory_size / 5);
    kl_stream_release(stream);
}

static void test_out_of_memory(void) {
    kl_memory *memory;
    kl_memory_release(allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT));
    size_t excessive_size = kl_device_describe(device)->memory_size * 2;
    CHECK_FAILS(kl_allocate(default_stream, KL_MEMORY_DEVICE, excessive_size, &memory), KL_OUT_OF_MEMORY,
                "out of memory on");
    CHECK(kl_pool_describe(device).idle_size == 0);
    CHECK_FAILS(kl_allocate(default_stream, KL_MEMORY_DEVICE, SIZE_MAX, &memory), KL_OUT_OF_MEMORY,
                "bytes were requested");
    kl_memory_release(allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT));
}

static void test_owner_outlives_the_work(void) {
    static atomic_int release_count;
    kl_memory *backing = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT), *wrapped;
    CHECK_OK(kl_memory_wrap(device, KL_MEMORY_DEVICE, get_address(backing), 4 * COUNT, count_release, &release_count,
                            &wrapped));
    kl_memory_release(wrapped);
    CHECK(release_count == 1);

    kl_memory *flag = block_stream(default_stream);
    CHECK_OK(kl_memory_wrap(device, KL_MEMORY_DEVICE, get_address(backing), 4 * COUNT, count_release, &release_count,
                            &wrapped));
    CHECK_OK(launch_kernel(default_stream, set_kernel, wrapped, NULL, 3));
    kl_memory_release(wrapped);
    usleep(20000);
    CHECK(release_count == 1);
    unblock_stream(flag);
    WAIT_UNTIL(release_count == 2); /* The reclaimer thread does it, with no further call. */
    CHECK(has_sequence_from(default_stream, backing, 3));
    kl_memory_release(backing);
}

static void test_pinned_range(void) {
    static atomic_int release_count;
    uint32_t *words = calloc(COUNT, sizeof *words);
    kl_memory *pinned, *twice;
    for (uint32_t iteration = 0; iteration < 4; iteration++) {
        CHECK_OK(kl_memory_pin(device, words, 4 * COUNT, count_release, &release_count, &pinned));
        kl_status overlapping = kl_memory_pin(device, words + 1, 4, NULL, NULL, &twice);
        CHECK(overlapping && !twice);
        kl_status_free(overlapping);
        CHECK(kl_memory_find(words + 10, 40) == pinned && !kl_memory_find(words + 10, 4 * COUNT));
        kl_memory_release(pinned);
        CHECK_OK(launch_kernel(default_stream, set_kernel, pinned, NULL, iteration));
        if (iteration % 2) {
            CHECK_OK(kl_memory_close(pinned));
            CHECK(words[COUNT - 1] == iteration + COUNT - 1 && !kl_memory_find(words, 4));
            CHECK_FAILS(launch_kernel(default_stream, set_kernel, pinned, NULL, 0), KL_INVALID_STATE,
                        "no longer mapped");
        }
        kl_memory_release(pinned);
    }
    WAIT_UNTIL(release_count == 4);
    free(words);
}

static void test_addresses(void) {
    for (kl_memory_kind kind = KL_MEMORY_DEVICE; kind <= KL_MEMORY_MANAGED_HOST; kind++) {
        kl_memory *memory = allocate_words(default_stream, kind, COUNT);
        kl_memory_info found;
        CHECK_OK(kl_address_describe(device, get_address(memory) + 7, &found));
        CHECK(found.device == device && found.address == get_address(memory) && found.size >= 4 * COUNT);
        CHECK(!kl_memory_describe(memory)->host_address == (kind == KL_MEMORY_DEVICE));
        kl_memory_release(memory);
    }
    kl_memory_info found;
    CHECK_FAILS(kl_address_describe(device, NULL, &found), KL_INVALID_ARGUMENT, "reach");
}

static void test_reset(void) {
    kl_memory *old = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT),
              *pinned = allocate_words(default_stream, KL_MEMORY_PINNED, COUNT);
    CHECK_OK(launch_kernel(default_stream, raising_kernel, NULL, NULL, 0));
    CHECK_FAILS(kl_device_reset(device), KL_KERNEL_RAISED, "bad {value}");
    CHECK(!kl_memory_is_valid(old) && kl_pool_describe(device).used_size == 0 &&
          kl_pool_describe(device).idle_size == 0);
    CHECK_FAILS(launch_kernel(default_stream, set_kernel, old, NULL, 0), KL_INVALID_STATE, "its device was reset");
    CHECK_FAILS(kl_memory_expose(old, NULL), KL_INVALID_STATE, "its device was reset");
    CHECK_OK(launch_kernel(default_stream, set_kernel, pinned, NULL, 9));
    CHECK(has_sequence_from(default_stream, pinned, 9));
    kl_memory_release(old);
    kl_memory_release(pinned);
}

int main(void) {
    open_device_with_kernels();
    RUN(test_free_block_is_reused);
    RUN(test_busy_block_waits_for_its_stream);
    RUN(test_reused_block_waits_for_its_pending_use);
    RUN(test_block_used_by_many_streams);
    RUN(test_exposed_block_waits_for_the_device);
    RUN(test_idle_memory_is_bounded);
    RUN(test_pool_is_bounded_while_a_stream_is_blocked);
    RUN(test_out_of_memory);
    RUN(test_owner_outlives_the_work);
    RUN(test_pinned_range);
    RUN(test_addresses);
    RUN(test_reset);
}
