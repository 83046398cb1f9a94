/* Long runs leak no memory or file descriptors. Usage: test_endurance [launches per round]. */
#include "support.h"

#include <dirent.h>
#include <malloc.h>

enum { ROUND_COUNT = 5, HEAP_TOLERANCE = 256 << 10 };

static int count_descriptors(void) {
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (int c; (c = fgetc(maps)) != EOF;) count += c == '\n';
    fclose(maps);
    return count;
}

static void launch_new_kernel(kl_memory *x) {
    kl_module *own_module;
    kl_kernel *kernel;
    kl_event *event;
    kl_stream *stream = create_stream();
    CHECK_OK(kl_module_compile(device, kernel_source, NULL, &own_module));
    CHECK_OK(kl_kernel_create(own_module, &(kl_kernel_spec){"add"}, &kernel));
    CHECK_OK(kl_event_create(device, true, &event));
    CHECK_OK(launch_kernel(stream, kernel, x, x, 1));
    CHECK_OK(kl_event_record(event, stream));
    kl_event_release(event);
    kl_kernel_release(kernel);
    kl_module_release(own_module);
    kl_stream_release(stream);
}

/* Never waits for the device, so launches and the reclaimer thread must do all the reclamation. */
static void run_round(kl_memory *x, int launch_count) {
    for (int i = 1; i <= launch_count; i++) {
        kl_memory *input = NULL;
        if (i % 10 == 5) CHECK_OK(kl_memory_wrap(device, KL_MEMORY_DEVICE, get_address(x), 4, NULL, NULL, &input));
        if (i % 10 == 1) kl_memory_release(allocate_words(default_stream, KL_MEMORY_DEVICE, (size_t)i % 4000));
        if (i % 1000)
            CHECK_OK(launch_kernel(default_stream, add_kernel, x, input ? input : x, 1));
        else
            launch_new_kernel(x);
        kl_memory_release(input);
    }
}

int main(int count, char **arguments) {
    int launch_count = count > 1 ? atoi(arguments[1]) : 20000;
    open_device_with_kernels();
    kl_memory *x = allocate_words(default_stream, KL_MEMORY_DEVICE, 1);
    CHECK_OK(launch_kernel(default_stream, set_kernel, x, NULL, 0));
    size_t heap_size = 0, idle_size = 0;
    int descriptor_count = 0, mapping_count = 0;
    for (int round = 1; round <= ROUND_COUNT; round++) {
        run_round(x, launch_count);
        CHECK(has_sequence_from(default_stream, x, (uint32_t)(round * launch_count)));
        if (round != 2) continue;
        heap_size = mallinfo2().uordblks;
        idle_size = kl_pool_describe(device).idle_size;
        descriptor_count = count_descriptors();
        mapping_count = count_mappings();
    }
    fprintf(stderr, "the heap went from %zu to %zu bytes, and mappings from %d to %d\n", heap_size,
            mallinfo2().uordblks, mapping_count, count_mappings());
    CHECK(mallinfo2().uordblks < heap_size + HEAP_TOLERANCE && kl_pool_describe(device).idle_size == idle_size);
    CHECK(count_descriptors() == descriptor_count && count_mappings() < mapping_count + 100);
    kl_memory_release(x);
}
