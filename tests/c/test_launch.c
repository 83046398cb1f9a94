/* Modules, launch limits, and the reporting of a `raise`. */
#include "support.h"

static kl_status launch_with_shape(kl_kernel *kernel, kl_launch_shape shape, kl_memory *x, uint32_t value) {
    TestArguments arguments = {.x = get_address(x), .count = x ? 1 : 0, .value = value};
    return kl_launch(default_stream, kernel, &shape, &arguments, sizeof arguments, &x, 1);
}

static void test_modules(void) {
    void *address;
    size_t size;
    CHECK_OK(kl_module_symbol(module, "table", &address, &size));
    kl_memory *table;
    CHECK_OK(kl_memory_wrap(device, KL_MEMORY_DEVICE, address, size, NULL, NULL, &table));
    CHECK(size == 12 && has_sequence_from(default_stream, table, 7));
    kl_memory_release(table);

    kl_kernel *kernel;
    kl_module *broken;
    CHECK_FAILS(kl_module_symbol(module, "absent", &address, NULL), KL_INVALID_ARGUMENT, "absent");
    kl_status status = kl_kernel_create(module, &(kl_kernel_spec){"absent"}, &kernel);
    CHECK(strstr(kl_status_message(status), "absent") && !kernel);
    kl_status_free(status);
    status = kl_module_load(device, "this is no module", 17, &broken);
    CHECK(status && !broken);
    kl_status_free(status);
}

static void test_compile_error_gives_the_users_line(void) {
    kl_module *broken;
    kl_status status =
        kl_module_compile(device, "\xEF\xBB\xBFKL_KERNEL(k, int, n) {\r\n  n = missing;\r\n}\r\n", NULL, &broken);
    CHECK(strstr(kl_status_message(status), is_on_gpu() ? "(2)" : ":2:"));
    CHECK_FAILS(status, KL_BUILD_ERROR, "missing");
}

static void test_queued_kernel_outlives_its_module(void) {
    kl_module *own_module;
    kl_kernel *kernel;
    CHECK_OK(kl_module_compile(device, kernel_source, NULL, &own_module));
    CHECK_OK(kl_kernel_create(own_module, &(kl_kernel_spec){"set"}, &kernel));
    kl_memory *x = allocate_words(default_stream, KL_MEMORY_DEVICE, 100000), *flag = block_stream(default_stream);
    CHECK_OK(launch_kernel(default_stream, kernel, x, NULL, 6));
    kl_kernel_release(kernel);
    kl_module_release(own_module);
    if (!is_on_gpu()) { /* A load unloads released modules. On a GPU it would wait for the blocked stream. */
        CHECK_OK(kl_module_compile(device, kernel_source, NULL, &own_module));
        kl_module_release(own_module);
    }
    unblock_stream(flag);
    CHECK(has_sequence_from(default_stream, x, 6));
    kl_memory_release(x);
}

static void test_limits(void) {
    const struct {
        kl_launch_shape shape;
        const char *text;
    } cases[] = {
        {{{0, 1, 1}, {1, 1, 1}}, "grid's x size is 0, but must be from 1 to 2147483647"},
        {{{1, 65536, 1}, {1, 1, 1}}, "grid's y size is 65536, but must be from 1 to 65535"},
        {{{1, 1, 1}, {1, 1, 65}}, "block's z size is 65, but must be from 1 to 64"},
        {{{1, 1, 1}, {64, 32, 1}}, "a block has 2048 threads"},
        {{{1, 1, 1}, {1, 1, 1}, 1 << 20}, "1048576 bytes of dynamic shared memory"},
        {{{1, 1, 1}, {1, 1, 1}, -1}, "-1 bytes"},
    };
    for (int i = 0; i < ARRAY_LENGTH(cases); i++)
        CHECK_FAILS(launch_with_shape(set_kernel, cases[i].shape, NULL, 0), KL_INVALID_ARGUMENT, cases[i].text);
}

static void test_all_shared_memory(void) {
    kl_kernel *kernel = find_kernel("use_shared");
    kl_memory *x = allocate_words(default_stream, KL_MEMORY_DEVICE, 1);
    int size = kl_device_describe(device)->max_shared_size, blocks;
    CHECK_OK(launch_with_shape(kernel, (kl_launch_shape){{1, 1, 1}, {1, 1, 1}, size}, x, (uint32_t)size));
    CHECK(size > 48 << 10 && has_sequence_from(default_stream, x, 42));
    CHECK_OK(kl_kernel_occupancy(kernel, 32, (size_t)size, &blocks));
    CHECK(blocks == 1);
    kl_memory_release(x);
    kl_kernel_release(kernel);
}

static void test_cooperative_grid(void) {
    kl_kernel *kernel;
    CHECK_OK(kl_kernel_create(module, &(kl_kernel_spec){"set", .cooperative = true}, &kernel));
    int grid, block;
    CHECK_OK(kl_kernel_suggest(kernel, 0, 256, &grid, &block));
    CHECK(block == 256);
    kl_memory *x = allocate_words(default_stream, KL_MEMORY_DEVICE, 1);
    CHECK_OK(launch_with_shape(kernel, (kl_launch_shape){{grid, 1, 1}, {block, 1, 1}}, x, 8));
    CHECK(has_sequence_from(default_stream, x, 8));
    CHECK_FAILS(launch_with_shape(kernel, (kl_launch_shape){{grid + 1, 1, 1}, {block, 1, 1}}, x, 0),
                KL_INVALID_ARGUMENT, "all at once");
    kl_memory_release(x);
    kl_kernel_release(kernel);
}

static void test_wrong_device(void) {
    if (!get_second_device()) return;
    kl_stream *remote_stream = kl_device_stream(get_second_device(), KL_STREAM_DEFAULT);
    kl_memory *x = allocate_words(remote_stream, KL_MEMORY_DEVICE, 1);
    CHECK_FAILS(launch_kernel(default_stream, set_kernel, x, NULL, 0), KL_INVALID_ARGUMENT, " 1, but the work is for ");
    CHECK_FAILS(launch_kernel(remote_stream, set_kernel, x, NULL, 0), KL_INVALID_ARGUMENT,
                " 0, but the stream belongs to ");
    kl_memory_release(x);
}

static void test_first_raise_is_reported_once(void) {
    kl_kernel *kernel = find_raising_kernel();
    CHECK_OK(launch_kernel(default_stream, kernel, NULL, NULL, 5));
    CHECK_OK(launch_kernel(default_stream, kernel, NULL, NULL, 6));
    kl_kernel_release(kernel);
    usleep(20000);
    kl_status status = kl_device_synchronize(device);
    CHECK(kl_status_detail(status) == 77);
    CHECK_FAILS(status, KL_KERNEL_RAISED,
                "file.py:7, tid=[0, 4, 0] ctaid=[3, 0, 0]: bad {value} -5 18446744073709551615 2.5");
    CHECK_OK(kl_device_synchronize(device));
}

static void test_raise_is_reported_only_to_dependent_streams(void) {
    kl_stream *raising = create_stream(), *unrelated = create_stream(), *dependent = create_stream();
    CHECK_OK(launch_kernel(raising, raising_kernel, NULL, NULL, 1));
    CHECK_OK(kl_stream_wait_stream(dependent, raising));
    usleep(20000);
    CHECK_OK(kl_stream_synchronize(unrelated));
    CHECK_FAILS(kl_stream_synchronize(dependent), KL_KERNEL_RAISED, "-1");

    kl_memory *x = allocate_words(raising, KL_MEMORY_DEVICE, 1);
    uint32_t word;
    CHECK_OK(launch_kernel(raising, raising_kernel, NULL, NULL, 2));
    CHECK_FAILS(kl_copy_bytes(default_stream, NULL, &word, x, get_address(x), 4, KL_COPY_WAIT), KL_KERNEL_RAISED, "-2");
    kl_memory_release(x);
    kl_stream_release(raising);
    kl_stream_release(unrelated);
    kl_stream_release(dependent);
}

int main(void) {
    open_device_with_kernels();
    RUN(test_modules);
    RUN(test_compile_error_gives_the_users_line);
    RUN(test_queued_kernel_outlives_its_module);
    RUN(test_limits);
    RUN(test_all_shared_memory);
    RUN(test_cooperative_grid);
    RUN(test_wrong_device);
    RUN(test_first_raise_is_reported_once);
    RUN(test_raise_is_reported_only_to_dependent_streams);
}
