/* Compiles a kernel at run time, and runs it on the GPU, or on the CPU if there is none. */
#include "example.h"

enum { COUNT = 100000, BLOCK_SIZE = 256 };

typedef struct Saxpy {
    float *x, *y;
    float a;
    int count;
} Saxpy;

static const char source[] = "typedef struct { float *x, *y; float a; int count; } Saxpy;\n"
                             "KL_KERNEL(saxpy, Saxpy, p) {\n"
                             "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                             "    if (i < p.count) p.y[i] += p.a * p.x[i];\n"
                             "}\n";

int main(void) {
    kl_device *device;
    check_status(kl_device_current(&device));
    kl_stream *stream = kl_device_stream(device, KL_STREAM_DEFAULT);

    kl_module *module;
    kl_kernel *kernel;
    check_status(kl_module_compile(device, source, NULL, &module));
    check_status(kl_kernel_create(module, &(kl_kernel_spec){.symbol = "saxpy"}, &kernel));
    kl_module_release(module);

    static float values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = (float)i;
    kl_array host = {
        .data = values, .item_size = sizeof(float), .ndim = 1, .shape = {COUNT}, .strides = {sizeof(float)}};
    kl_array x, y;
    check_status(kl_array_create(stream, KL_MEMORY_DEVICE, sizeof(float), 1, host.shape, &x));
    check_status(kl_array_create(stream, KL_MEMORY_DEVICE, sizeof(float), 1, host.shape, &y));
    check_status(kl_copy(stream, &x, &host, KL_COPY_QUEUE));
    check_status(kl_fill(stream, &y, &(float){1}));

    Saxpy arguments = {x.data, y.data, 2, COUNT};
    kl_launch_shape shape = {.grid = {(COUNT + BLOCK_SIZE - 1) / BLOCK_SIZE, 1, 1}, .block = {BLOCK_SIZE, 1, 1}};
    check_status(
        kl_launch(stream, kernel, &shape, &arguments, sizeof arguments, (kl_memory *[]){x.memory, y.memory}, 2));
    kl_memory_release(x.memory); /* The queued kernel keeps both of these alive. */
    kl_kernel_release(kernel);

    check_status(kl_copy(stream, &host, &y, KL_COPY_WAIT));
    kl_memory_release(y.memory);
    for (int i = 0; i < COUNT; i++)
        if (values[i] != (float)(2 * i + 1)) return EXIT_FAILURE;
    printf("%s: y[%d] = %g\n", kl_device_describe(device)->name, COUNT - 1, values[COUNT - 1]);
}
