/* The entry point of the JIT: a typed program, and the kernels that have been compiled from it for each device.
 *
 *     jit_function_init(&function, program, NULL);          then fill in `function.options`
 *     kernels = jit_function_get_kernels(&function, device);
 *     launch_values = make_launch_values(components, &configuration);
 *     kernel_list_select(kernels, &launch_values, stream, &selection);
 *     launch_selected_kernel(&selection, stream, ...);
 *
 * A caller that must release a lock before it blocks, such as Python's GIL, calls the `try_` functions first. Lists
 * grow only by a compare-and-swap at their end, so a launch reads them without a lock. */
#pragma once

#include "jit/autotune.h"

typedef struct KernelList { /* The kernels of one function on one device. */
    _Atomic(struct KernelList *) next;
    const CompileOptions *options;
    kl_device *device;
    _Atomic(CompiledKernel *) first; /* Each kernel assumes no more than its predecessor. */
    void *user_data;                 /* Initially NULL. The JIT does not access it. */
} KernelList;

typedef struct JitFunction {
    CompileOptions options; /* It must not change once there is a KernelList. */
    _Atomic(KernelList *) kernel_lists;
    _Atomic uint64_t header_hashes[2]; /* See CompileOptions. */
} JitFunction;

/* If `parent` is not NULL, both functions must link code with the same headers. It and `program` must outlive
 * `function`. */
void jit_function_init(JitFunction *function, const Program *program, const JitFunction *parent);
/* Blocks while a job is running. Accepts a zeroed function. */
void jit_function_destroy(JitFunction *function);
/* Creates the list on first use. Returns NULL if there is no memory. */
KernelList *jit_function_get_kernels(JitFunction *function, kl_device *device);

/* Creates the first kernel if there is none. If `launch_values` is NULL, it has every default assumption. */
kl_status kernel_list_start(KernelList *kernels, const LaunchValues *launch_values);
/* Creates and loads `kernels->first` if necessary. A launch that fits its resource figures fits every kernel. */
kl_status kernel_list_load_first(KernelList *kernels);
/* Returns the first kernel if it is loaded, and otherwise NULL. */
static inline CompiledKernel *kernel_list_try_get_first(const KernelList *kernels) {
    CompiledKernel *first = kernels->first;
    return first && first->runtime_kernel ? first : NULL;
}
/* Gets the block size that maximises occupancy. For a `shared_size` of 0, it is kept in the first kernel. */
kl_status kernel_list_suggest_block_size(KernelList *kernels, size_t shared_size, int *out_block_size);

/* Gets a loaded kernel that can run the launch, and compiles one if there is none. It never gives a variant. */
kl_status kernel_list_find(KernelList *kernels, const LaunchValues *launch_values, CompiledKernel **out_kernel);
/* As kernel_list_find, but the kernel's autotuner may then substitute a variant, or request timing. */
kl_status kernel_list_select(KernelList *kernels, const LaunchValues *launch_values, kl_stream *stream,
                             KernelSelection *out_selection);
/* These return NULL if the corresponding function above has work to do. */
CompiledKernel *kernel_list_try_find(const KernelList *kernels, const LaunchValues *launch_values);
CompiledKernel *kernel_list_try_select(const KernelList *kernels, const LaunchValues *launch_values);
