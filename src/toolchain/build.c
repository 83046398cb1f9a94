/* Runs a build: computes the cache key, and on a miss invokes the compiler and the linker. */
#include "toolchain/build_worker.h"
#include "toolchain/internal.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>

enum { MAX_PARAMETER_SIZE_OF_CUDA_12_0 = 4096 };

void build_options_set_device(BuildOptions *options, const kl_device_info *info) {
    options->is_cpu = info->kind == KL_CPU;
    options->capability = 10 * info->major + info->minor;
    options->driver_version = info->driver_version;
}

bool build_needs_linker(const BuildOptions *options) {
    return options->output_kind == OUTPUT_LINKED_PTX ||
           (options->output_kind == OUTPUT_IMAGE && (options->input_count || options->is_relocatable));
}

static void add_field(Text *key, const void *bytes, size_t size) {
    text_format(key, "%zu:", size);
    text_add_bytes(key, bytes, size);
}

static void add_string(Text *key, const char *string) { add_field(key, string, strlen(string)); }

/* Returns NULL `data` if the result cannot be cached. Increment the version on the key's first line whenever the same
 * BuildOptions come to give different compiler flags. */
static Bytes make_key(Arena *arena, const BuildOptions *options) {
    Text key = {arena};
    text_add(&key, "build 3\n");
    if (options->is_cpu) add_cc_fingerprint(arena, &key);
    if (!options->is_cpu) add_file_fingerprint(&key, options->toolkit->nvrtc_path);
    if (!options->is_cpu && build_needs_linker(options)) add_file_fingerprint(&key, options->toolkit->jitlink_path);
    text_format(&key, "%d %d %d %d %d %d %d %d %d %d %d %d %d %d\n", options->origin, options->output_kind,
                options->capability, options->arch_suffix, options->driver_version / 1000, options->debug,
                options->lineinfo, options->fastmath, options->lto, options->optimisation_level,
                options->is_relocatable, options->max_registers, options->flag_count, options->input_count);
    for (int i = 0; i < options->flag_count; i++) add_string(&key, options->flags[i]);
    add_string(&key, options->name);
    add_string(&key, options->source);
    for (int i = 0; i < options->input_count; i++) {
        text_format(&key, "%d ", options->inputs[i].kind);
        add_string(&key, options->inputs[i].name);
        add_field(&key, options->inputs[i].data, options->inputs[i].size);
    }
    return add_included_headers(arena, options, &key) ? (Bytes){key.bytes, key.length} : (Bytes){0};
}

static bool bytes_equal(Bytes a, Bytes b) { return b.data && a.size == b.size && !memcmp(a.data, b.data, a.size); }

/* The cached value is the warnings, a NUL byte, and the code. */
static void store_result(Arena *arena, const CacheLocation *cache, Bytes key, BuildResult result) {
    Text value = {arena};
    text_add_bytes(&value, result.warnings, strlen(result.warnings) + 1);
    text_add_bytes(&value, result.code.data, result.code.size);
    cache_store(arena, cache, key, (Bytes){value.bytes, value.length});
}

static _Noreturn void throw_parameter_size_error(Arena *arena, const BuildOptions *options, const char *component) {
    arena_throw(arena,
                status_new(KL_UNSUPPORTED,
                           "The arguments of %s take %zu bytes, and more than %d need CUDA 12.1. Pass them in an "
                           "array, or upgrade %s.",
                           options->name, options->parameter_size, MAX_PARAMETER_SIZE_OF_CUDA_12_0, component));
}

/* Returns a copy of `options` that has its toolkit, and that toolkit's include directories. */
static const BuildOptions *bind_toolkit(Arena *arena, const BuildOptions *options) {
    BuildOptions *bound = arena_copy(arena, options, sizeof *options);
    bound->toolkit = toolkit_select(arena, options);
    CommandLine flags = {0};
    for (int i = 0; i < options->flag_count; i++) {
        if (strcmp(options->flags[i], TOOLKIT_INCLUDE_FLAG) == 0)
            toolkit_add_include_flags(arena, bound->toolkit, &flags);
        else
            PUSH(arena, flags, options->flags[i]);
    }
    bound->flag_count = flags.count;
    bound->flags = flags.items;
    return bound;
}

/* NVRTC applies a register limit only to the cubins that it makes, so PTX gets it as a directive of each kernel. As in
 * a cubin, launch bounds take precedence. */
static Bytes add_register_limit(Arena *arena, const char *ptx, int max_registers) {
    Text limited = {arena};
    for (const char *entry, *body; (entry = strstr(ptx, "\n.visible .entry ")) && (body = strstr(entry, "\n{"));) {
        text_add_bytes(&limited, ptx, (size_t)(body - ptx));
        if (!memmem(entry, (size_t)(body - entry), "\n.max", strlen("\n.max")))
            text_format(&limited, "\n.maxnreg %d", max_registers);
        ptx = body;
    }
    text_add_bytes(&limited, ptx, strlen(ptx) + 1);
    return (Bytes){text_get_string(&limited), limited.length};
}

static Bytes build_for_gpu(Arena *arena, const BuildOptions *options, Text *warnings) {
    Bytes code = (build_needs_linker(options) ? jitlink_build : nvrtc_compile)(arena, options, warnings);
    bool is_ptx = options->output_kind != OUTPUT_LTO_IR && strncmp(code.data, ELFMAG, SELFMAG) != 0;
    return is_ptx && options->max_registers ? add_register_limit(arena, code.data, options->max_registers) : code;
}

BuildResult run_compilers(Arena *arena, const BuildOptions *options) {
    Text warnings = {arena};
    Bytes code = options->is_cpu ? cc_build(arena, options) : build_for_gpu(arena, options, &warnings);
    return (BuildResult){code, text_get_string(&warnings)};
}

BuildResult toolchain_build(Arena *arena, const BuildOptions *options, const CacheLocation *cache) {
    if (!options->is_cpu) options = bind_toolkit(arena, options);
    bool has_large_parameters = !options->is_cpu && options->parameter_size > MAX_PARAMETER_SIZE_OF_CUDA_12_0;
    if (has_large_parameters && options->driver_version && options->driver_version < 12010)
        throw_parameter_size_error(arena, options, "the driver");
    Bytes key = cache ? make_key(arena, options) : (Bytes){0};
    Bytes cached = key.data ? cache_find(arena, cache, key) : (Bytes){0};
    if (cached.data) {
        size_t code_offset = strlen(cached.data) + 1;
        return (BuildResult){
            {cached.data + code_offset, cached.size - code_offset}, cached.data, .is_from_cache = true};
    }
    if (has_large_parameters && nvrtc_get_version(arena, options) < 12010)
        throw_parameter_size_error(arena, options, "NVRTC");
    BuildResult result = (options->cpu_time_limit ? run_compilers_in_worker : run_compilers)(arena, options);
    /* Do not cache if a header changed during the build: either version may have been compiled. */
    if (key.data && bytes_equal(key, make_key(arena, options))) store_result(arena, cache, key, result);
    return result;
}

kl_status make_compile_error(Arena *arena, const BuildOptions *options, const char *log) {
    int tool = options->is_cpu ? FAILED_CC : FAILED_NVRTC;
    if (options->origin != SOURCE_ORIGIN_GENERATED)
        return status_with_detail(status_new(KL_BUILD_ERROR, "Errors in the compilation of \"%s\"%s: %s",
                                             basename(options->name),
                                             options->is_cpu ? " as plain C, by `cc` for the CPU" : "", log),
                                  tool);
    /* Valid code is rejected if it exceeds a resource limit of the GPU. */
    const char *limit_message = strstr(log, "uses too much");
    if (limit_message)
        return status_new(KL_UNSUPPORTED, "%s %.*s", options->name, (int)strcspn(limit_message, "\n"), limit_message);
    limit_message = strstr(log, "parameter space overflowed");
    if (limit_message)
        return status_new(KL_UNSUPPORTED, "The arguments of %s are too large: %.*s", options->name,
                          (int)strcspn(limit_message, "\n"), limit_message);
    const char *path = arena_format(arena, "%s/report.txt", create_temporary_directory(arena));
    const char *report = arena_format(arena, "%s\n%s", log, options->source);
    file_create(AT_FDCWD, path, (Bytes){report, strlen(report)});
    return status_new(KL_INTERNAL_ERROR,
                      "The code that Kernlet generated for %s did not compile. Unless %s is broken, this is a bug in "
                      "Kernlet: please report it, with the file %s",
                      options->name, options->is_cpu ? "the C compiler" : "NVRTC", path);
}
