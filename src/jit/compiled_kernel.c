#include "jit/compiled_kernel.h"

#include "runtime/core/module.h"
#include "runtime/hal/cpu/execute.h"
#include "system/settings.h"

#include <stdlib.h>

enum { MAX_PARAMETER_SIZE = 32764 }; /* CUDA's limit, in bytes. */
enum { GPU_CHECK_CAPABILITY = 90 };

const Assumptions *provide_default_assumptions(Arena *arena, const Program *program, const void *launch_values) {
    return get_default_assumptions(arena, program, launch_values);
}

const Assumptions *provide_fixed_assumptions(Arena *arena, const Program *program, const void *assumptions) {
    (void)arena, (void)program;
    return assumptions;
}

/* ---- Building ---- */

static void generate_specialisation(CompiledKernel *kernel);

static void run_toolchain(void *compiled_kernel) {
    CompiledKernel *kernel = compiled_kernel;
    if (!kernel->specialisation) generate_specialisation(kernel);
    const CompileOptions *options = kernel->options;
    CacheLocation location =
        kernel->is_first ? options->cache_location : (CacheLocation){options->cache_location.directory_override};
    kernel->build_result =
        toolchain_build(&kernel->arena, &kernel->build_options, options->use_cache ? &location : NULL);
    kernel->header_hash = hash_linked_headers(&kernel->arena, &kernel->build_options);
}

static void run_build_job(BackgroundJob *job) {
    CompiledKernel *kernel = (CompiledKernel *)job;
    kernel->build_failure = arena_try(&kernel->arena, run_toolchain, kernel);
    kernel->is_built = !kernel->build_failure;
}

static kl_status wait_for_build(CompiledKernel *kernel) {
    while (job_wait(&kernel->job), !kernel->is_built) {
        kl_status failure = atomic_exchange(&kernel->build_failure, NULL);
        if (!failure) continue; /* Another thread took the failure, and is resetting the job. */
        job_reset(&kernel->job);
        return failure;
    }
    return NULL;
}

kl_status compiled_kernel_build(CompiledKernel *kernel) {
    TRY(wait_for_build(kernel));
    if (kernel->gpu_check) TRY(wait_for_build(kernel->gpu_check));
    const JitCallbacks *callbacks = &kernel->options->callbacks;
    const char *warnings = kernel->build_result.warnings;
    if (!*warnings || !callbacks->report_warnings || atomic_exchange(&kernel->has_reported_warnings, true)) return NULL;
    return callbacks->report_warnings(warnings);
}

/* ---- Creating ---- */

static BuildOptions merge_build_options(const CompileOptions *options, const CompileRequest *request) {
    BuildOptions merged = options->build_options;
    merged.is_cpu = request->is_for_cpu;
    merged.output_kind = request->output_kind;
    merged.capability = request->capability;
    merged.arch_suffix = request->arch_suffix;
    if (request->device) build_options_set_device(&merged, kl_device_describe(request->device));
    if (request->device && options->forced_capability) merged.capability = options->forced_capability;
    if (request->max_registers && (!merged.max_registers || request->max_registers < merged.max_registers))
        merged.max_registers = request->max_registers;
    return merged;
}

/* gcc's compile time is more than quadratic in a function's branch count: 2,000 take two minutes by default. */
static OptimisationLevel choose_optimisation_level(const CompileOptions *options,
                                                   const Specialisation *specialisation) {
    enum { MAX_BRANCHES_AT_DEFAULT_LEVEL = 600, MAX_OPTIMISED_BRANCHES = 3000 };
    if (specialisation->branch_count > MAX_OPTIMISED_BRANCHES) return OPTIMISATION_NONE;
    if (specialisation->branch_count > MAX_BRANCHES_AT_DEFAULT_LEVEL) return OPTIMISATION_DEBUG;
    return options->target.optimise && options->program->convention == CONVENTION_HOST ? OPTIMISATION_AGGRESSIVE
                                                                                       : OPTIMISATION_DEFAULT;
}

static void generate_specialisation(CompiledKernel *kernel) {
    const CompileOptions *options = kernel->options;
    Arena *arena = &kernel->arena;
    arena_check(arena,
                compile_program(options->program, &kernel->target, kernel->given_assumptions, &kernel->specialisation));
    Specialisation *specialisation = kernel->specialisation;
    specialisation->is_cooperative |= options->is_cooperative;
    kernel->build_options.source = specialisation->source;
    kernel->build_options.parameter_size = specialisation->parameter_size;
    if (specialisation->needs_architecture_features && !kernel->target.cpu) kernel->build_options.arch_suffix = 'a';
    if (kernel->target.cpu)
        kernel->build_options.optimisation_level = choose_optimisation_level(options, specialisation);
    if (specialisation->parameter_size > MAX_PARAMETER_SIZE)
        arena_throw(arena, status_new(KL_UNSUPPORTED,
                                      "The arguments of %s take %zu bytes, and the limit is %d. Pass them in an array.",
                                      options->program->name, specialisation->parameter_size, MAX_PARAMETER_SIZE));
}

/* Each path falls back on the earlier ones, so the default is the last. */
static TilePath get_tile_path(void) {
    static const char *const check_names[] = {"tiles-plain", "tiles-mma", "tiles-wgmma", "tiles-tma"};
    for (int path = 0; path < COUNT_OF(check_names); path++)
        if (is_check_enabled(check_names[path])) return (TilePath)path;
    return TILE_PATH_TMA;
}

typedef struct KernelCreation {
    CompiledKernel *kernel;
    const CompileRequest *request;
} KernelCreation;

static void prepare_kernel(void *creation) {
    CompiledKernel *kernel = ((KernelCreation *)creation)->kernel;
    const CompileRequest *request = ((KernelCreation *)creation)->request;
    Target *target = &kernel->target;
    *target = kernel->options->target;
    target->cpu = kernel->build_options.is_cpu;
    target->capability = kernel->build_options.capability;
    target->check_races = target->cpu && is_check_enabled("races");
    target->tests_gpu_passes = target->cpu && is_check_enabled("gpu-passes");
    target->has_unverified_fixes = is_check_enabled("unverified-fixes");
    target->vector_size = target->cpu && request->device && target->optimise ? cpu_get_vector_size() : 0;
    if (kernel->options->program->uses_tiles) {
        target->optimise = true;
        target->tile_path = get_tile_path();
        target->vector_size = 0; /* Each thread's code is already unrolled, and vectorising it compiles too slowly. */
        /* In place of the generic specialisation. */
        if (request->device)
            kernel->given_assumptions = get_default_assumptions(&kernel->arena, kernel->options->program, NULL);
    }
    if (request->get_assumptions)
        kernel->given_assumptions =
            request->get_assumptions(&kernel->arena, kernel->options->program, request->assumptions_context);
    if (!request->generates_in_job) generate_specialisation(kernel);
}

kl_status compiled_kernel_create(const CompileOptions *options, const CompileRequest *request,
                                 CompiledKernel **out_kernel) {
    *out_kernel = NULL;
    TRY(validate_environment());
    CompiledKernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return status_no_memory();
    kernel->job.run = run_build_job;
    /* Users fill the cache beside a source file by importing it, so that build must finish before the process exits. */
    kernel->job.is_required_at_exit = request->is_first && options->cache_location.source_file;
    kernel->options = options;
    kernel->device = request->device;
    kernel->is_first = request->is_first;
    kernel->build_options = merge_build_options(options, request);
    kl_status status = arena_try(&kernel->arena, prepare_kernel, &(KernelCreation){kernel, request});
    if (status) {
        compiled_kernel_free(kernel);
        return status;
    }
    *out_kernel = kernel;
    return NULL;
}

kl_status compiled_kernel_add_gpu_check(CompiledKernel *kernel) {
    bool is_cpu_kernel = kernel->build_options.is_cpu && kernel->options->program->convention == CONVENTION_KERNEL;
    if (!is_cpu_kernel || !is_check_enabled("gpu")) return NULL;
    CompileRequest request = {.capability = GPU_CHECK_CAPABILITY,
                              .output_kind = OUTPUT_IMAGE,
                              .get_assumptions = provide_fixed_assumptions,
                              .assumptions_context = kernel->given_assumptions};
    return compiled_kernel_create(kernel->options, &request, &kernel->gpu_check);
}

void compiled_kernel_free(CompiledKernel *kernel) {
    if (!kernel) return;
    compiled_kernel_free(kernel->gpu_check);
    if (!job_cancel(&kernel->job)) job_wait(&kernel->job);
    kl_kernel_release(kernel->runtime_kernel);
    kl_module_release(kernel->module);
    kl_status_free(kernel->build_failure);
    if (kernel->specialisation) specialisation_free(kernel->specialisation);
    arena_free(&kernel->arena);
    free(kernel);
}

/* ---- Loading ---- */

/* Each build reads the headers again, but all the specialisations of a signature must compute the same results. */
static kl_status check_headers_unchanged(const CompiledKernel *kernel) {
    _Atomic uint64_t *shared_hash = &kernel->options->header_hashes[kernel->build_options.is_cpu];
    uint64_t first_hash = 0;
    if (atomic_compare_exchange_strong(shared_hash, &first_hash, kernel->header_hash) ||
        first_hash == kernel->header_hash)
        return NULL;
    kl_status status = status_new(KL_INVALID_STATE,
                                  "a header of the code that %s links has changed since it was first compiled, and "
                                  "this launch needs it compiled again: call recompile(), or define the function again",
                                  kernel->options->program->name);
    return status_with_detail(status, FAILED_HEADER_CHANGED);
}

static const kl_raise_site *create_raise_sites(Arena *arena, const CompiledKernel *kernel) {
    const Specialisation *specialisation = kernel->specialisation;
    const JitCallbacks *callbacks = &kernel->options->callbacks;
    int64_t *tags = NEW_ARRAY(arena, int64_t, specialisation->sites.count);
    if (specialisation->sites.count && callbacks->get_raise_tags)
        arena_check(arena, callbacks->get_raise_tags(specialisation, tags));
    kl_raise_site *sites = NEW_ARRAY(arena, kl_raise_site, specialisation->sites.count);
    EACH (site, specialisation->sites) {
        const SourceLocation *location = site->location;
        sites[site_index] = (kl_raise_site){site->text, .tag = tags[site_index]};
        if (location)
            sites[site_index].where = arena_format(arena, "In function \"%s\", file %s, line %d", location->function,
                                                   location->file, location->line);
    }
    return sites;
}

typedef struct KernelLoad {
    Arena arena;
    const CompiledKernel *kernel;
    kl_module *module;
    kl_kernel *runtime_kernel;
} KernelLoad;

static void load_built_code(void *kernel_load) {
    KernelLoad *load = kernel_load;
    Arena *arena = &load->arena;
    const CompiledKernel *kernel = load->kernel;
    const Specialisation *specialisation = kernel->specialisation;
    const CompileOptions *options = kernel->options;
    kl_kernel_spec spec = {.symbol = specialisation->symbol,
                           .name = options->program->name,
                           .cooperative = specialisation->is_cooperative,
                           .site_count = specialisation->sites.count,
                           .sites = create_raise_sites(arena, kernel),
                           .max_threads = options->target.max_threads};
    Bytes code = kernel->build_result.code;
    arena_check(arena, options->callbacks.load_module && !kernel->build_options.is_cpu
                           ? options->callbacks.load_module(kernel, &load->module)
                           : kl_module_load(kernel->device, code.data, code.size, &load->module));
    arena_check(arena, kl_kernel_create(load->module, &spec, &load->runtime_kernel));
    if (options->has_carveout)
        arena_check(arena, kl_kernel_set_attribute(load->runtime_kernel, CARVEOUT_ATTRIBUTE, options->carveout));
}

kl_status compiled_kernel_load(CompiledKernel *kernel) {
    if (kernel->runtime_kernel) return NULL;
    /* A GPU's context is created while the job runs. The CPU needs none, so a host function works after a fork. */
    if (!kernel->build_options.is_cpu) TRY(kl_device_open(kernel->device, NULL));
    TRY(compiled_kernel_build(kernel));
    TRY(check_headers_unchanged(kernel));
    /* No lock may be held in the driver, so racing threads each load a copy, and the first to finish publishes it. */
    KernelLoad load = {.kernel = kernel};
    kl_status status = arena_try(&load.arena, load_built_code, &load);
    if (!status) {
        kernel->max_threads = kl_kernel_describe(load.runtime_kernel)->max_threads_per_block;
        if (atomic_compare_exchange_strong(&kernel->module, &(kl_module *){NULL}, load.module)) load.module = NULL;
        if (atomic_compare_exchange_strong(&kernel->runtime_kernel, &(kl_kernel *){NULL}, load.runtime_kernel))
            load.runtime_kernel = NULL;
    }
    kl_kernel_release(load.runtime_kernel);
    kl_module_release(load.module);
    arena_free(&load.arena);
    return status;
}
