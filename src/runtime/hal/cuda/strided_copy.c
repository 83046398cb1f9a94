/* One kernel for each access width handles every layout. It is PTX, so copies need only the driver, and not NVRTC.
 *
 * In C it would read:
 *
 *     for each of this thread's four items, numbered n, if n < count:
 *         for each axis, innermost first: index = n % axis.count, n /= axis.count, and step both addresses
 *         *target = source ? *source : pattern
 */
#include "runtime/hal/cuda/strided_copy.h"

#include "runtime/hal/cuda/driver.h"
#include "runtime/hal/cuda/module.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS_PER_BLOCK = 256, ITEMS_PER_THREAD = 4 };
#define MAX_ITEMS ((int64_t)1 << 30) /* For one launch, so that the kernel can use 32-bit division. */

typedef struct CopyKernelAxis {
    uint32_t count, multiplier, shift, unused; /* n / count is (n + high half of n * multiplier) >> shift. */
    int64_t target_stride, source_stride;
} CopyKernelAxis;

typedef struct CopyKernelParameters {
    uint64_t target, source;
    unsigned char pattern[FILL_PATTERN_SIZE];
    uint32_t count, axis_count;
    uint64_t unused;
    CopyKernelAxis axes[TRANSFER_MAX_AXES];
} CopyKernelParameters;

_Static_assert(offsetof(CopyKernelParameters, axes) == 48 && sizeof(CopyKernelAxis) == 32, "the PTX has these offsets");

/* In these templates, @ is the item's index in its thread, $ the access type, # its registers, and ? a literal @. */
static const char kernel_start[] =
    "{\n"
    ".reg .pred filling, last, live<4>;\n"
    ".reg .b32 count, axes, size, multiplier, shift, first, quotient, index, n<4>;\n"
    ".reg .b64 axis, to, from, to_step, from_step, wide, low, high, target<4>, source<4>, a<4>, b<4>;\n"
    "ld.param.v2.u64 {to, from}, [p];\n"
    "ld.param.v2.u64 {low, high}, [p+16];\n"
    "ld.param.v2.u32 {count, axes}, [p+32];\n"
    "setp.eq.u64 filling, from, 0;\n"
    "mov.u64 axis, p;\n"
    "mov.u32 first, %ctaid.x;\n"
    "mov.u32 index, %tid.x;\n"
    "mad.lo.u32 first, first, 1024, index;\n";
static const char item_start[] = "mad.lo.u32 n@, @, 256, first;\n"
                                 "setp.lt.u32 live@, n@, count;\n"
                                 "mov.b64 target@, to;\n"
                                 "mov.b64 source@, from;\n"
                                 "mov.b64 a@, low;\n"
                                 "mov.b64 b@, high;\n";
static const char axis_start[] = "next_axis:\n"
                                 "ld.param.v4.u32 {size, multiplier, shift, index}, [axis+48];\n"
                                 "ld.param.v2.u64 {to_step, from_step}, [axis+64];\n";
static const char item_step[] = "mad.hi.u32 quotient, n@, multiplier, n@;\n"
                                "shr.u32 quotient, quotient, shift;\n"
                                "mul.lo.u32 index, quotient, size;\n"
                                "sub.u32 index, n@, index;\n"
                                "mov.u32 n@, quotient;\n"
                                "cvt.u64.u32 wide, index;\n"
                                "mad.lo.s64 target@, wide, to_step, target@;\n"
                                "mad.lo.s64 source@, wide, from_step, source@;\n";
static const char axis_end[] = "add.u64 axis, axis, 32;\n"
                               "sub.u32 axes, axes, 1;\n"
                               "setp.eq.u32 last, axes, 0;\n"
                               "?!last bra.uni next_axis;\n"
                               "?filling bra.uni store;\n";
static const char item_load[] = "?live@ ld.global.$ #, [source@];\n";
static const char item_store[] = "?live@ st.global.$ [target@], #;\n";

static void print_template(FILE *out, const char *text, int log2_width, int repeat_count) {
    static const char *const types[ACCESS_WIDTH_COUNT] = {"u8", "u16", "u32", "u64", "v2.u64"};
    for (int item = 0; item < repeat_count; item++)
        for (const char *cursor = text; *cursor; cursor++) switch (*cursor) {
            case '@': fprintf(out, "%d", item); break;
            case '?': fputc('@', out); break;
            case '$': fputs(types[log2_width], out); break;
            case '#': fprintf(out, log2_width == ACCESS_WIDTH_COUNT - 1 ? "{a%1$d, b%1$d}" : "a%1$d", item); break;
            default: fputc(*cursor, out);
            }
}

static void print_module(FILE *out, int log2_width) {
    fputs(".version 7.0\n.target sm_70\n.address_size 64\n", out);
    fprintf(out, ".visible .entry kernlet_copy(.param .align 16 .b8 p[%zu])\n", sizeof(CopyKernelParameters));
    print_template(out, kernel_start, log2_width, 1);
    print_template(out, item_start, log2_width, ITEMS_PER_THREAD);
    print_template(out, axis_start, log2_width, 1);
    print_template(out, item_step, log2_width, ITEMS_PER_THREAD);
    print_template(out, axis_end, log2_width, 1);
    print_template(out, item_load, log2_width, ITEMS_PER_THREAD);
    fputs("store:\n", out);
    print_template(out, item_store, log2_width, ITEMS_PER_THREAD);
    fputs("ret;\n}\n", out);
}

static kl_status load_module(BackendDevice *device, int log2_width, void **out_module) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out) return status_no_memory();
    print_module(out, log2_width);
    kl_status status = fclose(out) ? status_no_memory() : cuda_module_load(device, text, size, out_module);
    free(text);
    return status;
}

static kl_status find_kernel(BackendDevice *device, int log2_width, CUfunction *out_function) {
    void *cached_function = device->copy_kernels[log2_width], *module = NULL;
    if ((*out_function = cached_function)) return NULL;
    TRY(load_module(device, log2_width, &module));
    kl_status status = CALL(device, ModuleGetFunction, out_function, module, "kernlet_copy");
    if (!status && atomic_compare_exchange_strong(&device->copy_kernels[log2_width], &cached_function, *out_function))
        return NULL;
    cuda_module_unload(device, module);
    *out_function = cached_function; /* Another thread stored its function first. */
    return status;
}

typedef struct CopyLaunch {
    BackendDevice *device;
    CUstream stream;
    CUfunction function;
} CopyLaunch;

static CopyKernelAxis make_kernel_axis(TransferAxis axis) {
    uint64_t count = (uint64_t)axis.count;
    uint32_t shift = 0;
    while ((uint64_t)1 << shift < count) shift++;
    uint64_t multiplier = ((((uint64_t)1 << shift) - count) << 32) / count + 1;
    return (CopyKernelAxis){(uint32_t)count, (uint32_t)multiplier, shift, 0, axis.target_stride, axis.source_stride};
}

static kl_status launch_copy(const CopyLaunch *copy, const Transfer *transfer, int64_t item_count) {
    CopyKernelParameters parameters = {to_device_pointer(transfer->target), to_device_pointer(transfer->source),
                                       .count = (uint32_t)item_count, .axis_count = (uint32_t)transfer->axis_count};
    if (!transfer->source) memcpy(parameters.pattern, transfer->pattern, sizeof parameters.pattern);
    for (int i = 0; i < transfer->axis_count; i++) parameters.axes[i] = make_kernel_axis(transfer->axes[i]);
    unsigned block_count = (unsigned)((item_count - 1) / ((int64_t)THREADS_PER_BLOCK * ITEMS_PER_THREAD) + 1);
    void *arguments[] = {&parameters};
    return CALL_CAPTURABLE(copy->device, LaunchKernel, copy->function, block_count, 1, 1, THREADS_PER_BLOCK, 1, 1, 0,
                           copy->stream, arguments, NULL);
}

/* `run_size` is the access width. Splits the outermost axis of extent above 1 until a launch has at most MAX_ITEMS. */
static kl_status launch_in_parts(const CopyLaunch *copy, Transfer *transfer) {
    int64_t item_count = transfer_get_size(transfer) / transfer->run_size;
    if (item_count <= MAX_ITEMS) return launch_copy(copy, transfer, item_count);
    int outer = transfer->axis_count - 1;
    while (transfer->axes[outer].count == 1) outer--;
    Transfer second_half = *transfer;
    TransferAxis *axis = &transfer->axes[outer];
    axis->count /= 2;
    second_half.axes[outer].count -= axis->count;
    second_half.target += axis->count * axis->target_stride;
    if (second_half.source) second_half.source += axis->count * axis->source_stride;
    TRY(launch_in_parts(copy, transfer));
    return launch_in_parts(copy, &second_half);
}

static int get_max_log2_width(const Transfer *transfer) {
    uint64_t bits = (uintptr_t)transfer->target | (uintptr_t)transfer->source | (uint64_t)transfer->run_size |
                    1 << (ACCESS_WIDTH_COUNT - 1);
    for (int i = 0; i < transfer->axis_count; i++)
        bits |= (uint64_t)(transfer->axes[i].target_stride | transfer->axes[i].source_stride);
    return __builtin_ctzll(bits);
}

static kl_status copy_part(void *context, const Transfer *part) {
    CopyLaunch *copy = context;
    int log2_width = get_max_log2_width(part);
    TRY(find_kernel(copy->device, log2_width, &copy->function));
    int64_t width = (int64_t)1 << log2_width;
    Transfer accesses;
    memcpy(&accesses, part, offsetof(Transfer, axes));
    accesses.run_size = width;
    accesses.axis_count = 0;
    if (part->run_size > width || !part->axis_count)
        accesses.axes[accesses.axis_count++] = (TransferAxis){part->run_size / width, width, width};
    for (int i = 0; i < part->axis_count; i++) accesses.axes[accesses.axis_count++] = part->axes[i];
    return launch_in_parts(copy, &accesses);
}

kl_status cuda_submit_transfer(BackendDevice *device, void *stream, const Transfer *transfer) {
    if (!transfer->axis_count) {
        CUdeviceptr target = to_device_pointer(transfer->target);
        size_t size = (size_t)transfer->run_size;
        if (transfer->source)
            return CALL_CAPTURABLE(device, MemcpyAsync, target, to_device_pointer(transfer->source), size, stream);
        if (memcmp(transfer->pattern, transfer->pattern + 1, FILL_PATTERN_SIZE - 1) == 0)
            return CALL_CAPTURABLE(device, MemsetD8Async, target, transfer->pattern[0], size, stream);
    }
    return transfer_visit_tiles(transfer, copy_part, &(CopyLaunch){device, stream});
}
