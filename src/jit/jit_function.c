/* Selects among a function's specialisations by their guards, and compiles another if none can run a launch. */
#include "jit/jit_function.h"

#include "runtime/core/device.h"

#include <stdlib.h>

enum { REGISTERS_PER_BLOCK = 65536 };

void jit_function_init(JitFunction *function, const Program *program, const JitFunction *parent) {
    *function = (JitFunction){{program, .build_options.name = "kernel"}};
    function->options.header_hashes = parent ? parent->options.header_hashes : function->header_hashes;
}

static void kernel_list_free(KernelList *kernels) {
    /* A kernel may point to the assumptions of an earlier one, which is freed first, but its job does not read them. */
    for (CompiledKernel *kernel = kernels->first, *next; kernel; kernel = next) {
        next = kernel->next;
        autotuner_free(kernel->autotuner);
        compiled_kernel_free(kernel);
    }
    free(kernels);
}

void jit_function_destroy(JitFunction *function) {
    for (KernelList *kernels = function->kernel_lists, *next; kernels; kernels = next) {
        next = kernels->next;
        kernel_list_free(kernels);
    }
}

KernelList *jit_function_get_kernels(JitFunction *function, kl_device *device) {
    for (_Atomic(KernelList *) *link = &function->kernel_lists;;) {
        KernelList *kernels = *link;
        if (kernels && kernels->device == device) return kernels;
        if (kernels) {
            link = &kernels->next;
            continue;
        }
        if (!(kernels = malloc(sizeof *kernels))) return NULL;
        *kernels = (KernelList){.options = &function->options, .device = device};
        if (!atomic_compare_exchange_strong(link, &(KernelList *){NULL}, kernels)) free(kernels);
    }
}

/* ---- Adding kernels ---- */

/* Stores a new kernel in `*tail`, unless another thread has stored one first. If the caller `will_wait` for it, the job
 * runs on the caller's thread, except when it can overlap the creation of the device's context. */
static kl_status append_kernel(const KernelList *kernels, _Atomic(CompiledKernel *) *tail,
                               const CompileRequest *request, bool will_wait) {
    CompiledKernel *kernel;
    TRY(compiled_kernel_create(kernels->options, request, &kernel));
    kl_status status = compiled_kernel_add_gpu_check(kernel);
    if (status || !atomic_compare_exchange_strong(tail, &(CompiledKernel *){NULL}, kernel)) {
        compiled_kernel_free(kernel);
        return status;
    }
    if (!will_wait || kernels->device->state != DEVICE_OPEN) job_start(&kernel->job);
    if (kernel->gpu_check) job_start(&kernel->gpu_check->job);
    return NULL;
}

kl_status kernel_list_start(KernelList *kernels, const LaunchValues *launch_values) {
    if (kernels->first) return NULL;
    CompileRequest request = {kernels->device, .is_first = true, .assumptions_context = launch_values};
    const Program *program = kernels->options->program;
    if ((kernels->options->target.optimise || program->uses_tiles) && program->convention == CONVENTION_KERNEL)
        request.get_assumptions = provide_default_assumptions;
    return append_kernel(kernels, &kernels->first, &request, launch_values != NULL);
}

kl_status kernel_list_load_first(KernelList *kernels) {
    TRY(kernel_list_start(kernels, NULL));
    return compiled_kernel_load(kernels->first);
}

typedef struct GuardFailure {
    const CompiledKernel *last_kernel;
    const LaunchValues *launch_values;
} GuardFailure;

static const Assumptions *provide_wider_assumptions(Arena *arena, const Program *program, const void *guard_failure) {
    const CompiledKernel *last = ((const GuardFailure *)guard_failure)->last_kernel;
    const LaunchValues *launch_values = ((const GuardFailure *)guard_failure)->launch_values;
    const Assumptions *used_assumptions = last->specialisation->assumptions;
    /* If the guards hold, then only the register count was too high. */
    if (assumptions_hold(used_assumptions, launch_values)) return last->given_assumptions;
    return widen_assumptions(arena, program, last->given_assumptions, used_assumptions, launch_values);
}

/* A block's registers are divided among groups of 4 warps, and a thread's are allocated in multiples of 8. */
static int get_max_registers_per_thread(int block_size) {
    return (REGISTERS_PER_BLOCK / ((block_size + 127) / 128 * 128)) & ~7;
}

/* Whether a block is too large for a loaded kernel only because of the kernel's register count. */
static inline bool is_register_limited(const CompiledKernel *kernel, uint64_t block_size) {
    if (block_size <= (uint64_t)kernel->max_threads || kernel->options->target.max_threads) return false;
    if (block_size > (uint64_t)kl_device_describe(kernel->device)->max_threads_per_block) return false;
    int max_registers = kernel->build_options.max_registers;
    return !max_registers || max_registers > get_max_registers_per_thread((int)block_size);
}

/* `max_registers` is 0 for no limit. */
static kl_status append_wider_kernel(KernelList *kernels, CompiledKernel *last, const LaunchValues *launch_values,
                                     int max_registers) {
    CompiledKernel *first = kernels->first;
    /* A cooperative grid that fits the first kernel must fit the others, so they may not use more registers. */
    if (first->specialisation->is_cooperative) {
        TRY(compiled_kernel_load(first));
        int first_registers = (kl_kernel_describe(first->runtime_kernel)->registers + 7) & ~7;
        if (first_registers && (!max_registers || first_registers < max_registers)) max_registers = first_registers;
    }
    CompileRequest request = {kernels->device, .max_registers = max_registers,
                              .get_assumptions = provide_wider_assumptions,
                              .assumptions_context = &(GuardFailure){last, launch_values}};
    return append_kernel(kernels, &last->next, &request, true);
}

/* ---- Selecting a kernel ---- */

CompiledKernel *kernel_list_try_find(const KernelList *kernels, const LaunchValues *launch_values) {
    for (CompiledKernel *kernel = kernels->first; kernel; kernel = kernel->next) {
        if (!assumptions_hold(kernel->specialisation->assumptions, launch_values)) continue;
        if (!kernel->runtime_kernel) return NULL;
        if (!is_register_limited(kernel, count_block_threads(launch_values))) return kernel;
    }
    return NULL;
}

kl_status kernel_list_find(KernelList *kernels, const LaunchValues *launch_values, CompiledKernel **out_kernel) {
    TRY(kernel_list_start(kernels, launch_values));
    uint64_t block_size = count_block_threads(launch_values);
    int max_registers = 0;
    for (CompiledKernel *kernel = kernels->first;; kernel = kernel->next) {
        if (assumptions_hold(kernel->specialisation->assumptions, launch_values)) {
            TRY(compiled_kernel_load(kernel));
            *out_kernel = kernel;
            if (!is_register_limited(kernel, block_size)) return NULL;
            max_registers = get_max_registers_per_thread((int)block_size);
        }
        if (!kernel->next) TRY(append_wider_kernel(kernels, kernel, launch_values, max_registers));
    }
}

/* A variant may choose its own grid, which clusters would not divide. */
static bool may_use_variant(const CompiledKernel *kernel, const LaunchValues *launch_values) {
    return kernel->autotuner && !launch_values->has_clusters;
}

CompiledKernel *kernel_list_try_select(const KernelList *kernels, const LaunchValues *launch_values) {
    CompiledKernel *kernel = kernel_list_try_find(kernels, launch_values);
    if (!kernel || !kernel->is_autotuner_started) return NULL;
    return may_use_variant(kernel, launch_values) ? autotuner_try_select(kernel, launch_values) : kernel;
}

kl_status kernel_list_select(KernelList *kernels, const LaunchValues *launch_values, kl_stream *stream,
                             KernelSelection *out_selection) {
    CompiledKernel *kernel;
    TRY(kernel_list_find(kernels, launch_values, &kernel));
    TRY(autotuner_start(kernel));
    *out_selection = (KernelSelection){kernel};
    return may_use_variant(kernel, launch_values) ? autotuner_select(kernel, launch_values, stream, out_selection)
                                                  : NULL;
}

kl_status kernel_list_suggest_block_size(KernelList *kernels, size_t shared_size, int *out_block_size) {
    TRY(kernel_list_load_first(kernels));
    CompiledKernel *first = kernels->first;
    int grid_size, block_size;
    TRY(kl_kernel_suggest(first->runtime_kernel, shared_size, 0, &grid_size, &block_size));
    if (!shared_size) first->suggested_block_size = block_size;
    *out_block_size = block_size > 0 ? block_size : 1; /* If no size fits, the launch reports the reason. */
    return NULL;
}
