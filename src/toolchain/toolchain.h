/* Compiles source text to code that a device can load: with NVRTC and nvJitLink for a GPU, and `cc` for the CPU.
 *
 * Several threads may build concurrently. Nothing here initialises the driver. */
#pragma once

#include "toolchain/cache.h"

typedef enum OutputKind {
    OUTPUT_IMAGE, /* For kl_module_load, with the inputs linked in. */
    OUTPUT_PTX,   /* This and the next are compiled from the source alone, without the inputs. */
    OUTPUT_LTO_IR,
    OUTPUT_LINKED_PTX, /* The PTX of the source and the inputs after link-time optimisation. */
} OutputKind;

typedef enum SourceOrigin {
    SOURCE_ORIGIN_USER,      /* The compiler's errors and warnings are shown to the user. */
    SOURCE_ORIGIN_GENERATED, /* A compile error is a bug in Kernlet. */
    SOURCE_ORIGIN_MIXED,     /* Generated code that contains lines of the user's CUDA C. */
} SourceOrigin;

/* For `cc`: -O2, -O3, -Og and -O0. -O3 is for code that relies on `cc` to vectorise its loops. */
typedef enum OptimisationLevel {
    OPTIMISATION_DEFAULT,
    OPTIMISATION_AGGRESSIVE,
    OPTIMISATION_DEBUG,
    OPTIMISATION_NONE
} OptimisationLevel;

typedef struct BuildOptions { /* With the tools and the included headers, these determine the result. */
    const char *name, *source;
    SourceOrigin origin;
    OutputKind output_kind;
    bool is_cpu;
    int capability;        /* 90 for sm_90. Zero selects the oldest that NVRTC supports. */
    char arch_suffix;      /* 'a', 'f' or zero. */
    int driver_version;    /* Of the driver that will load the image, or zero. */
    size_t parameter_size; /* Of the source's kernel, or zero if it is unknown. */
    bool debug, lineinfo, fastmath, lto;
    bool is_relocatable; /* It defines or calls external functions, so it is linked even without inputs. */
    int max_registers;
    OptimisationLevel optimisation_level;
    int flag_count; /* Extra compiler flags, for the source and for inputs of kind KL_INPUT_SOURCE. */
    const char *const *flags;
    int input_count;
    const kl_input *inputs;
    int cpu_time_limit; /* In seconds. If it is not 0, the compilers run in a child process: see build_worker.h. */
    const struct Toolkit *toolkit; /* Private: toolchain_build sets it in its own copy. */
} BuildOptions;

/* In `flags`, this stands for the include directories of the toolkit that a GPU's build uses. */
#define TOOLKIT_INCLUDE_FLAG "-I/<toolkit>"

typedef struct BuildResult {
    Bytes code;           /* NUL-terminated. */
    const char *warnings; /* About the user's code. Never NULL. */
    bool is_from_cache;
} BuildResult;

/* The kl_status_detail of a KL_BUILD_ERROR or a KL_UNAVAILABLE from the toolchain. */
enum { FAILED_NVRTC = 1, FAILED_LINKER, FAILED_CC, FAILED_CAPABILITY };

/* Sets the members of `options` that depend on the device. */
void build_options_set_device(BuildOptions *options, const kl_device_info *info);
bool build_needs_linker(const BuildOptions *options);
/* Runs under arena_try, and fails by arena_throw. `cache` may be NULL. */
BuildResult toolchain_build(Arena *arena, const BuildOptions *options, const CacheLocation *cache);
/* Hashes the current contents of the headers that `options->inputs` include. Returns 0 only if there are no inputs. */
uint64_t hash_linked_headers(Arena *arena, const BuildOptions *options);

/* Sets a colon-separated list of directories to search first for NVRTC and nvJitLink. Only the first call has an
 * effect. */
kl_status toolkit_set_search_path(const char *directories);

typedef struct NvrtcInfo {
    const char *path;
    int version; /* 1000 * major + 10 * minor, like the driver's version. */
    int capability_count;
    int capabilities[64]; /* Ascending. */
} NvrtcInfo;

/* Loads the NVRTC that a build with `options` would use. Runs under arena_try. */
NvrtcInfo nvrtc_describe(Arena *arena, const BuildOptions *options);
