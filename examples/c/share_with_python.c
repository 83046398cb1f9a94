/* Shares an array with a Python process, whose kernel changes it in place. Run it from the repository's root. */
#define _POSIX_C_SOURCE 200809L
#include "example.h"

enum { COUNT = 1000 };

int main(void) {
    kl_device *device;
    check_status(kl_device_current(&device));
    kl_stream *stream = kl_device_stream(device, KL_STREAM_DEFAULT);
    kl_array array;
    check_status(kl_array_create(stream, KL_MEMORY_DEVICE, sizeof(double), 1, (int64_t[]){COUNT}, &array));
    check_status(kl_fill(stream, &array, &(double){0.5}));

    /* `handle.raw` is CUDA's own handle, which is valid for as long as this process keeps the array. */
    kl_ipc_handle handle;
    check_status(kl_ipc_export(array.memory, array.data, COUNT * sizeof(double), &handle));
    FILE *python = popen("python3 examples/c/share_with_python.py", "w");
    if (!python) return EXIT_FAILURE;
    for (size_t i = 0; i < sizeof handle.raw; i++) fprintf(python, "%02x", handle.raw[i]);
    fprintf(python, " %d %d\n", (int)handle.offset, COUNT);
    if (pclose(python) != 0) return EXIT_FAILURE;

    double values[COUNT];
    check_status(kl_copy_bytes(stream, NULL, values, array.memory, array.data, sizeof values, KL_COPY_WAIT));
    kl_memory_release(array.memory);
    for (int i = 0; i < COUNT; i++)
        if (values[i] != i + 0.5) return EXIT_FAILURE;
    printf("Python left %g in the last element\n", values[COUNT - 1]);
}
