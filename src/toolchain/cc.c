/* Builds a shared object for the CPU device, with the system's C compiler. */
#include "toolchain/internal.h"
#include "toolchain/subprocess.h"

#include <fcntl.h>
#include <ftw.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

static const char *const optimisation_flags[] = {[OPTIMISATION_DEFAULT] = "-O2",
                                                 [OPTIMISATION_AGGRESSIVE] = "-O3",
                                                 [OPTIMISATION_DEBUG] = "-Og",
                                                 [OPTIMISATION_NONE] = "-O0"};

static const char *const common_flags[] = {
    "-march=native",
#ifdef __x86_64__
    "-mprefer-vector-width=512", /* The prelude's loops over SIMD lanes fill whole vectors. */
#endif
    "-fPIC",
    "-shared",
    "-pipe",
    "-w",
    "-Wno-psabi",
    /* Floating-point results must match the source as written, and the GPU. */
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
};

/* With these, linked CUDA C that uses only plain C++ compiles for the CPU too. */
static const char *const linked_source_flags[] = {
    "-x",
    "c++",
    "-fno-exceptions",
    "-D__device__=",
    "-D__host__=",
    "-D__constant__=",
    "-D__forceinline__=inline",
    "-includemath.h",
    "-includestdio.h",
};

const char *cc_find(Arena *arena) {
    const char *directories = get_environment_variable("PATH");
    const char *path = file_search(arena, directories ? directories : "/usr/bin", "cc", X_OK);
    if (path) return path;
    kl_status status = status_new(KL_UNAVAILABLE, "Running on the CPU needs a C compiler, and there is no `cc` on the "
                                                  "PATH. Install one, such as with `apt install gcc`.");
    arena_throw(arena, status_with_detail(status, FAILED_CC));
}

static void add_processor_fingerprint(Text *key) {
    text_format(key, "processor %lx %lx", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
#ifdef __x86_64__
    /* The CPUID leaves that list instruction sets. EBX of the first is omitted, since it identifies the core. */
    static const unsigned leaves[][2] = {{1, 0}, {7, 0}, {7, 1}, {0x80000001, 0}};
    for (int i = 0; i < COUNT_OF(leaves); i++) {
        unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
        __get_cpuid_count(leaves[i][0], leaves[i][1], &eax, &ebx, &ecx, &edx);
        text_format(key, " %x %x %x %x", eax, i ? ebx : 0, ecx, edx);
    }
    /* The operating system may leave these registers disabled. */
    text_format(key, " %d %d", !!__builtin_cpu_supports("avx"), !!__builtin_cpu_supports("avx512f"));
#endif
    text_add(key, "\n");
}

void add_cc_fingerprint(Arena *arena, Text *key) {
    /* Some package managers give every file the same mtime, so only the symlink's target distinguishes versions. */
    char target[PATH_MAX];
    const char *path = cc_find(arena);
    add_file_fingerprint(key, realpath(path, target) ? target : path);
    text_format(key, "libc %s\n", gnu_get_libc_version());
    for (int i = 0; i < COUNT_OF(common_flags); i++) text_format(key, "%s ", common_flags[i]);
    for (int i = 0; i < COUNT_OF(linked_source_flags); i++) text_format(key, "%s ", linked_source_flags[i]);
    add_processor_fingerprint(key);
}

typedef struct CcBuild {
    Arena *arena;
    const BuildOptions *options;
    const char *directory;
    Bytes code;
} CcBuild;

static const char *make_path(CcBuild *build, const char *name) {
    return arena_format(build->arena, "%s/%s", build->directory, name);
}

static const char *write_source(CcBuild *build, const char *name, Bytes text) {
    const char *path = make_path(build, name);
    if (file_create(AT_FDCWD, path, text)) return path;
    arena_throw(build->arena, status_new(KL_UNAVAILABLE, "cannot write %s: %m. Set TMPDIR.", path));
}

static CommandLine start_command(CcBuild *build) {
    CommandLine command = {0};
    PUSH(build->arena, command, cc_find(build->arena));
    for (int i = 0; i < COUNT_OF(common_flags); i++) PUSH(build->arena, command, common_flags[i]);
    PUSH(build->arena, command, optimisation_flags[build->options->optimisation_level]);
    if (build->options->debug || build->options->lineinfo) PUSH(build->arena, command, "-g");
    for (int i = 0; i < build->options->flag_count; i++) PUSH(build->arena, command, build->options->flags[i]);
    return command;
}

/* Runs `command` to produce the file `output`. Returns NULL on success, and otherwise the compiler's log. */
static const char *run_compiler(CcBuild *build, CommandLine command, const char *output) {
    Arena *arena = build->arena;
    const char *log = make_path(build, "log");
    PUSH(arena, command, "-o");
    PUSH(arena, command, output);
    PUSH(arena, command, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (run_subprocess(arena, "the C compiler", command.items, &actions, NULL) && access(output, F_OK) == 0)
        return NULL;
    const char *log_text = file_read(arena, AT_FDCWD, log).data;
    return log_text ? log_text : "";
}

static const char *compile_input(CcBuild *build, int index) {
    Arena *arena = build->arena;
    const kl_input *input = &build->options->inputs[index];
    if (input->kind != KL_INPUT_SOURCE) {
        kl_status status = status_new(KL_BUILD_ERROR, "%s is GPU code: the CPU device links only source", input->name);
        arena_throw(arena, status_with_detail(status, FAILED_LINKER));
    }
    CommandLine command = start_command(build);
    for (int i = 0; i < COUNT_OF(linked_source_flags); i++) PUSH(arena, command, linked_source_flags[i]);
    const char *slash = strrchr(input->name, '/');
    if (slash) PUSH(arena, command, arena_format(arena, "-I%.*s/", (int)(slash - input->name), input->name));
    PUSH(arena, command, "-c");
    PUSH(arena, command, write_source(build, arena_format(arena, "%d.cu", index), (Bytes){input->data, input->size}));
    const char *object = make_path(build, arena_format(arena, "%d.o", index));
    const char *log = run_compiler(build, command, object);
    if (!log) return object;
    kl_status status =
        status_new(KL_BUILD_ERROR, "%s does not compile as plain C++, for the CPU\n%s", input->name, log);
    arena_throw(arena, status_with_detail(status, FAILED_CC));
}

/* A compiler's log quotes a flag only to reject it. */
static void check_flags_are_supported(Arena *arena, const char *log) {
    for (int i = 0; i < COUNT_OF(common_flags); i++) {
        if (strncmp(common_flags[i], "-m", 2) != 0 || !strstr(log, common_flags[i])) continue;
        kl_status status = status_new(KL_UNAVAILABLE,
                                      "The C compiler %s does not support %s. Running on the CPU needs gcc 8 or "
                                      "later, or clang, as `cc` on the PATH.",
                                      cc_find(arena), common_flags[i]);
        arena_throw(arena, status_with_detail(status, FAILED_CC));
    }
}

static void compile_and_link(void *context) {
    CcBuild *build = context;
    Arena *arena = build->arena;
    const BuildOptions *options = build->options;
    CommandLine command = start_command(build);
    PUSH(arena, command, "-std=gnu11");
    PUSH(arena, command, write_source(build, "kernel.c", (Bytes){options->source, strlen(options->source)}));
    for (int i = 0; i < options->input_count; i++) PUSH(arena, command, compile_input(build, i));
    /* Report an undefined function at link time, not at the launch. */
    if (options->is_relocatable) PUSH(arena, command, "-Wl,-z,defs");
    PUSH(arena, command, "-lm");
    const char *output = make_path(build, "kernel.so");
    const char *log = run_compiler(build, command, output);
    const char *undefined_reference = log && options->is_relocatable ? strstr(log, "undefined reference") : NULL;
    if (undefined_reference) {
        kl_status status = status_new(KL_BUILD_ERROR, "%s could not be linked: %.*s", options->name,
                                      (int)strcspn(undefined_reference, "\n"), undefined_reference);
        arena_throw(arena, status_with_detail(status, FAILED_LINKER));
    }
    if (log) check_flags_are_supported(arena, log);
    if (log) arena_throw(arena, make_compile_error(arena, options, log));
    build->code = file_read(arena, AT_FDCWD, output);
    if (!build->code.data) arena_throw(arena, status_new(KL_UNAVAILABLE, "cannot read %s: %m", output));
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *position) {
    (void)file, (void)kind, (void)position;
    return remove(path);
}

Bytes cc_build(Arena *arena, const BuildOptions *options) {
    CcBuild build = {arena, options, create_temporary_directory(arena)};
    kl_status status = arena_try(arena, compile_and_link, &build);
    nftw(build.directory, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
    arena_check(arena, status);
    return build.code;
}
