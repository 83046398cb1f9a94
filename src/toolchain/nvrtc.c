/* Compiles one CUDA C source with NVRTC. */
#include "toolchain/internal.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <string.h>

#define FUNCTIONS(X) \
    X(Version) \
    X(GetNumSupportedArchs) \
    X(GetSupportedArchs) \
    X(GetErrorString) \
    X(CreateProgram) \
    X(DestroyProgram) \
    X(CompileProgram) \
    X(GetProgramLogSize) \
    X(GetProgramLog) \
    X(GetPTXSize) \
    X(GetPTX) \
    X(GetCUBINSize) \
    X(GetCUBIN) \
    X(GetLTOIRSize) \
    X(GetLTOIR)
#define AS_MEMBER(name) __typeof__(nvrtc##name) *name;
#define AS_SYMBOL(name) {"nvrtc" #name, NULL, offsetof(Nvrtc, name)},

typedef struct Nvrtc {
    FUNCTIONS(AS_MEMBER)
    NvrtcInfo info; /* Without the path. */
} Nvrtc;

static void initialise_nvrtc(Arena *arena, void *table, void *handle, const char *path) {
    (void)handle;
    Nvrtc *nvrtc = table;
    NvrtcInfo *info = &nvrtc->info;
    int major = 0, minor = 0, count = 0;
    nvrtc->Version(&major, &minor);
    info->version = 1000 * major + 10 * minor;
    nvrtc->GetNumSupportedArchs(&count);
    if (count <= COUNT_OF(info->capabilities) && nvrtc->GetSupportedArchs(info->capabilities) == NVRTC_SUCCESS)
        info->capability_count = count;
    /* NVRTC loads its builtins library by file name alone, and some of NVIDIA's wheels set no RPATH for it. */
    int directory_length = (int)(strrchr(path, '/') - path);
    dlopen(arena_format(arena, "%.*s/libnvrtc-builtins.so.%d.%d", directory_length, path, major, minor), RTLD_LAZY);
}

static const Nvrtc *load_nvrtc(Arena *arena, const Toolkit *toolkit) {
    static const LibrarySymbol symbols[] = {FUNCTIONS(AS_SYMBOL)};
    static const LibraryInterface interface = {"NVRTC", symbols, COUNT_OF(symbols), sizeof(Nvrtc), initialise_nvrtc};
    return library_load(arena, &interface, toolkit->nvrtc_path);
}

NvrtcInfo nvrtc_describe(Arena *arena, const BuildOptions *options) {
    const Toolkit *toolkit = toolkit_select(arena, options);
    NvrtcInfo info = load_nvrtc(arena, toolkit)->info;
    info.path = toolkit->nvrtc_path;
    return info;
}

int nvrtc_get_version(Arena *arena, const BuildOptions *options) {
    return load_nvrtc(arena, options->toolkit)->info.version;
}

int nvrtc_select_capability(Arena *arena, const BuildOptions *options) {
    const NvrtcInfo *info = &load_nvrtc(arena, options->toolkit)->info;
    if (options->driver_version && options->driver_version / 1000 < info->version / 1000) {
        kl_status status = status_new(
            KL_UNAVAILABLE,
            "NVRTC %d.%d is too new for the driver, which runs CUDA %d.%d. Update the driver, "
            "or add the NVRTC of `pip install \"kernlet[cu%d]\"`.",
            VERSION_PARTS(info->version), VERSION_PARTS(options->driver_version), options->driver_version / 1000);
        arena_throw(arena, status_with_detail(status, FAILED_NVRTC));
    }
    int requested = options->capability, best = 0;
    for (int i = 0; i < info->capability_count; i++) {
        int capability = info->capabilities[i];
        if (!requested && capability >= 70) return capability;
        if (capability <= requested) best = capability;
    }
    if (best == requested || (best && !options->arch_suffix)) return best;
    kl_status status =
        status_new(KL_UNAVAILABLE,
                   "NVRTC %d.%d is too %s for compute capability %d.%d. Install "
                   "that of `pip install \"kernlet[cu%d]\"`.",
                   VERSION_PARTS(info->version), best ? "old" : "new", requested / 10, requested % 10, best ? 13 : 12);
    arena_throw(arena, status_with_detail(status, FAILED_CAPABILITY));
}

static CommandLine make_compiler_flags(Arena *arena, const BuildOptions *options, int capability, bool is_cubin) {
    int version = nvrtc_get_version(arena, options);
    CommandLine flags = {0};
    PUSH(arena, flags,
         arena_format(arena, "-arch=%s_%d%.1s", is_cubin ? "sm" : "compute", capability, &options->arch_suffix));
    /* NVRTC's own cache initialises the driver, after which the process cannot fork. */
    if (version >= 12090) PUSH(arena, flags, "--no-cache");
    if (options->origin != SOURCE_ORIGIN_USER) {
        /* The FMA fusion pass has already contracted the operations, identically for every device. */
        PUSH(arena, flags, options->fastmath ? "--fmad=true" : "--fmad=false");
        if (options->fastmath) PUSH(arena, flags, "--ftz=true");
        if (options->fastmath) PUSH(arena, flags, "--prec-div=false");
        if (options->fastmath) PUSH(arena, flags, "--prec-sqrt=false");
        PUSH(arena, flags, "--disable-warnings");
    }
    if (options->origin == SOURCE_ORIGIN_GENERATED && version >= 12040) PUSH(arena, flags, "--minimal");
    if (options->debug) PUSH(arena, flags, "--device-debug");
    if (options->lineinfo && !options->debug) PUSH(arena, flags, "--generate-line-info");
    if (options->is_relocatable) PUSH(arena, flags, "--relocatable-device-code=true");
    if (options->output_kind == OUTPUT_LTO_IR) PUSH(arena, flags, "--dlink-time-opt");
    if (options->max_registers) PUSH(arena, flags, arena_format(arena, "--maxrregcount=%d", options->max_registers));
    for (int i = 0; i < options->flag_count; i++) PUSH(arena, flags, options->flags[i]);
    /* NVRTC searches a source's directory only for its direct includes. Search it for all, as on the CPU device. */
    const char *slash = options->origin == SOURCE_ORIGIN_USER ? strrchr(options->name, '/') : NULL;
    if (slash) PUSH(arena, flags, arena_format(arena, "-I%.*s/", (int)(slash - options->name), options->name));
    return flags;
}

typedef struct NvrtcCompilation {
    Arena *arena;
    const BuildOptions *options;
    Text *warnings;
    const Nvrtc *nvrtc;
    nvrtcProgram program;
    Bytes code;
} NvrtcCompilation;

static void check_nvrtc_result(const NvrtcCompilation *compilation, nvrtcResult result) {
    if (result == NVRTC_SUCCESS) return;
    kl_code code = result == NVRTC_ERROR_OUT_OF_MEMORY ? KL_OUT_OF_MEMORY : KL_BUILD_ERROR;
    kl_status status = status_new(code, "%s", compilation->nvrtc->GetErrorString(result));
    arena_throw(compilation->arena, status_with_detail(status, FAILED_NVRTC));
}

static Bytes get_output(NvrtcCompilation *compilation, __typeof__(nvrtcGetPTXSize) *get_size,
                        __typeof__(nvrtcGetPTX) *get_data) {
    size_t size;
    check_nvrtc_result(compilation, get_size(compilation->program, &size));
    char *data = arena_alloc(compilation->arena, size + 1);
    check_nvrtc_result(compilation, get_data(compilation->program, data));
    return (Bytes){data, size};
}

static void compile_program(void *context) {
    NvrtcCompilation *compilation = context;
    Arena *arena = compilation->arena;
    const BuildOptions *options = compilation->options;
    const Nvrtc *nvrtc = compilation->nvrtc;
    int capability = nvrtc_select_capability(arena, options);
    /* For a GPU that is newer than NVRTC, the image is PTX, which the driver compiles. */
    bool is_cubin = options->output_kind == OUTPUT_IMAGE && capability == options->capability;
    CommandLine flags = make_compiler_flags(arena, options, capability, is_cubin);
    check_nvrtc_result(compilation,
                       nvrtc->CreateProgram(&compilation->program, options->source, options->name, 0, NULL, NULL));
    nvrtcResult result = nvrtc->CompileProgram(compilation->program, flags.count, flags.items);
    const char *log = get_output(compilation, nvrtc->GetProgramLogSize, nvrtc->GetProgramLog).data;
    if (result != NVRTC_SUCCESS) {
        log = arena_format(arena, "%s\n%s", nvrtc->GetErrorString(result), log);
        arena_throw(arena, make_compile_error(arena, options, log));
    }
    if (options->origin == SOURCE_ORIGIN_USER) text_add(compilation->warnings, log);
    if (is_cubin) {
        compilation->code = get_output(compilation, nvrtc->GetCUBINSize, nvrtc->GetCUBIN);
    } else if (options->output_kind == OUTPUT_LTO_IR) {
        compilation->code = get_output(compilation, nvrtc->GetLTOIRSize, nvrtc->GetLTOIR);
    } else {
        compilation->code = get_output(compilation, nvrtc->GetPTXSize, nvrtc->GetPTX);
    }
}

Bytes nvrtc_compile(Arena *arena, const BuildOptions *options, Text *warnings) {
    NvrtcCompilation compilation = {arena, options, warnings, load_nvrtc(arena, options->toolkit)};
    kl_status status = arena_try(arena, compile_program, &compilation);
    if (compilation.program) compilation.nvrtc->DestroyProgram(&compilation.program);
    arena_check(arena, status);
    return compilation.code;
}
