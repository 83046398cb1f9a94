/* One specialisation of a program: its C is generated, compiled in the background, and loaded onto a device.
 *
 * Everything in src/jit is thread-safe. As in kernlet.h, a function that returns a kl_status may block, or call the
 * JitCallbacks, so call it with no lock held. Other functions do neither, unless their comment says so. */
#pragma once

#include "compiler/compiler.h"
#include "toolchain/jobs.h"
#include "toolchain/toolchain.h"

struct CompiledKernel;

/* Services of the program that embeds the JIT. Each may be NULL, and runs on the thread that called the JIT. */
typedef struct JitCallbacks {
    /* Called once for each kernel whose build had warnings about the user's code. */
    kl_status (*report_warnings)(const char *warnings);
    /* Sets the kl_raise_site.tag for each of `specialisation->sites`. Without it, the tags are 0. */
    kl_status (*get_raise_tags)(const Specialisation *specialisation, int64_t *out_tags);
    /* Replaces kl_module_load for the built code of `kernel` on a GPU. A function that has it gets no variants. */
    kl_status (*load_module)(const struct CompiledKernel *kernel, kl_module **out_module);
} JitCallbacks;

typedef struct CompileOptions { /* Shared by all the specialisations of a program. */
    const Program *program;
    JitCallbacks callbacks;
    Target target;              /* Without the members that depend on the device. */
    BuildOptions build_options; /* Without those, and without the source. */
    bool is_cooperative;        /* The linked code needs a cooperative launch. */
    bool use_cache;
    CacheLocation cache_location; /* For the first specialisation. The others are cached in the per-user directory. */
    bool has_carveout;
    int carveout;
    int forced_capability; /* If not 0, it overrides the device's. */
    /* The `header_hash` of the first kernel that was loaded, or 0: at index 0 for GPUs, and at 1 for the CPU. */
    _Atomic uint64_t *header_hashes;
} CompileOptions;

/* Returns the assumptions to compile for, or NULL for none. It allocates in `arena`, and fails by arena_throw. */
typedef const Assumptions *(*AssumptionProvider)(Arena *arena, const Program *program, const void *context);
/* get_default_assumptions for a LaunchValues, which may be NULL. */
const Assumptions *provide_default_assumptions(Arena *arena, const Program *program, const void *launch_values);
/* Returns `assumptions` itself. */
const Assumptions *provide_fixed_assumptions(Arena *arena, const Program *program, const void *assumptions);

typedef struct CompileRequest { /* The options of one compilation. */
    /* If NULL, the kernel cannot be loaded, and `is_for_cpu`, `capability` and `arch_suffix` give the target. */
    kl_device *device;
    bool is_for_cpu;
    int capability;
    char arch_suffix;
    OutputKind output_kind;
    bool is_first;                      /* It is the program's first specialisation for `device`. */
    bool generates_in_job;              /* Leave `specialisation` NULL until the job has run. */
    int max_registers;                  /* If not 0, the lower of this and the user's limit applies. */
    AssumptionProvider get_assumptions; /* NULL for the generic specialisation. */
    const void *assumptions_context;
} CompileRequest;

typedef struct CompiledKernel {
    BackgroundJob job; /* Runs the toolchain. */
    Arena arena;
    const CompileOptions *options;
    kl_device *device;
    bool is_first;
    Target target;
    const Assumptions *given_assumptions; /* The specialisation keeps the subset that it relies on. */
    Specialisation *specialisation;
    BuildOptions build_options;
    /* NULL, or the same specialisation for a GPU, which KERNLET_CHECK=gpu builds only to test that it compiles. */
    struct CompiledKernel *gpu_check;

    /* Set by the job. */
    BuildResult build_result;
    uint64_t header_hash; /* Of the headers that the linked code included. */
    _Atomic kl_status build_failure;
    atomic_bool is_built;
    atomic_bool has_reported_warnings;

    /* Set by compiled_kernel_load, which sets `runtime_kernel` last. */
    _Atomic int max_threads;
    _Atomic(kl_module *) module;
    _Atomic(kl_kernel *) runtime_kernel;

    /* For the KernelList or the Autotuner that owns it. */
    _Atomic(struct CompiledKernel *) next;
    atomic_bool is_autotuner_started;
    _Atomic(struct Autotuner *) autotuner; /* NULL if no variant would be faster. */
    _Atomic int suggested_block_size;      /* For no dynamic shared memory. 0 until it is first computed. */

    /* Statistics for explain(). Concurrent launches may lose updates. */
    _Atomic uint64_t launch_count, last_block_size;
} CompiledKernel;

/* The size of the blocks that `kernel` runs a launch in. */
static inline uint64_t count_hardware_threads(const CompiledKernel *kernel, const LaunchValues *launch_values) {
    const unsigned *block =
        has_own_geometry(kernel->specialisation) ? kernel->specialisation->geometry.block : launch_values->block;
    return (uint64_t)block[0] * block[1] * block[2];
}

/* Generates the C, but does not start the job. `options` must outlive the kernel. */
kl_status compiled_kernel_create(const CompileOptions *options, const CompileRequest *request,
                                 CompiledKernel **out_kernel);
/* Creates `kernel->gpu_check`, if `kernel` is for the CPU and KERNLET_CHECK includes "gpu". */
kl_status compiled_kernel_add_gpu_check(CompiledKernel *kernel);
/* Waits for the job, or runs it on this thread. A failure may be transient, so the next call runs the job again. */
kl_status compiled_kernel_build(CompiledKernel *kernel);

/* The detail of the KL_INVALID_STATE that compiled_kernel_load returns if `header_hash` differs from the first. */
enum { FAILED_HEADER_CHANGED = -1 };

/* Builds the kernel and loads it onto its device, unless it is loaded already. */
kl_status compiled_kernel_load(CompiledKernel *kernel);
/* Blocks while the job is running. Does not free `autotuner`. */
void compiled_kernel_free(CompiledKernel *kernel);
