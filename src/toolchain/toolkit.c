/* Chooses among the installed CUDA toolkits the one that suits a build's driver and GPU.
 *
 * CUDA 13 needs a driver for 13, and dropped the GPUs before sm_75. nvJitLink and the headers must match NVRTC. The
 * major version is in each library's file name, so the choice loads nothing, and neither does a cached build. */
#include "toolchain/internal.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13 };
enum { MIN_CAPABILITY_OF_CUDA_13 = 75, MAX_CAPABILITY_OF_CUDA_12_0 = 90 };

static _Atomic(char *) package_search_path;

kl_status toolkit_set_search_path(const char *directories) {
    char *copy = strdup(directories), *expected = NULL;
    if (!copy) return status_no_memory();
    if (!atomic_compare_exchange_strong(&package_search_path, &expected, copy)) free(copy);
    return NULL;
}

/* ---- Finding files ---- */

static const char *make_search_path(Arena *arena) {
    static const char *const root_variables[] = {"CUDA_HOME", "CUDA_PATH"};
    const char *package_path = package_search_path, *loader_path = get_environment_variable("LD_LIBRARY_PATH");
    Text path = {arena};
    text_format(&path, "%s:", package_path ? package_path : "");
    for (int i = 0; i < COUNT_OF(root_variables); i++) {
        const char *root = get_environment_variable(root_variables[i]);
        if (root) text_format(&path, "%s/lib64:%s/lib:", root, root);
    }
    text_format(&path, "%s:/usr/local/cuda/lib64", loader_path ? loader_path : "");
    return text_get_string(&path);
}

/* The dynamic loader searches more directories, but reveals the path only by loading the library. */
static const char *find_with_loader(const char *file_name) {
    void *handle = dlopen(file_name, RTLD_LAZY);
    struct link_map *map;
    return handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : NULL;
}

static const char *format_nvrtc_name(Arena *arena, int major) { return arena_format(arena, "libnvrtc.so.%d", major); }

static const char *format_jitlink_name(Arena *arena, int major) {
    return arena_format(arena, "libnvJitLink.so.%d", major);
}

/* Symbolic links are followed, since a conda environment's lib directory has only links to the toolkit's files. */
static const char *get_library_directory(Arena *arena, const char *path) {
    char target[PATH_MAX];
    if (realpath(path, target)) path = target;
    return arena_copy(arena, path, (size_t)(strrchr(path, '/') - path));
}

/* Each of CUDA 12's wheels has a directory of its own, beside the others. */
static Toolkit make_toolkit(Arena *arena, int major, const char *nvrtc_path) {
    const char *directory = get_library_directory(arena, nvrtc_path);
    const char *siblings = arena_format(arena, "%s:%s/../../nvjitlink/lib", directory, directory);
    return (Toolkit){major, nvrtc_path, file_search(arena, siblings, format_jitlink_name(arena, major), R_OK)};
}

/* ---- Choosing ---- */

static int installed_driver_version; /* 0 if there is no driver. */

/* This does not initialise the driver. */
static void read_installed_driver_version(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*get_version)(int *) = driver ? (int (*)(int *))dlsym(driver, "cuDriverGetVersion") : NULL;
    if (get_version && get_version(&installed_driver_version)) installed_driver_version = 0;
}

/* Code that is built without a device is most likely for this machine too. */
static int get_target_driver_version(const BuildOptions *options) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (options->driver_version) return options->driver_version;
    pthread_once(&once, read_installed_driver_version);
    return installed_driver_version;
}

/* A toolkit's rank is the sum of its properties. */
enum { FOUND = 1, MAY_KNOW_GPU = 2, HAS_NEEDED_LINKER = 4, SUITS_DRIVER = 8, SUITS_GPU = 16 };
enum { SUFFICIENT_RANK = SUITS_GPU + SUITS_DRIVER + HAS_NEEDED_LINKER };

typedef struct ToolkitChoice {
    Arena *arena;
    const BuildOptions *options;
    Toolkit best;
    int best_rank;
} ToolkitChoice;

/* Of toolkits with the same rank, the first is kept. `nvrtc_path` may be NULL. */
static void consider_toolkit(ToolkitChoice *choice, int major, const char *nvrtc_path) {
    if (!nvrtc_path) return;
    const BuildOptions *options = choice->options;
    Toolkit toolkit = make_toolkit(choice->arena, major, nvrtc_path);
    int capability = options->capability, driver_version = get_target_driver_version(options), rank = FOUND;
    bool needs_linker = build_needs_linker(options) || options->output_kind == OUTPUT_LTO_IR;
    if (major >= 13 || capability <= MAX_CAPABILITY_OF_CUDA_12_0) rank += MAY_KNOW_GPU;
    if (toolkit.jitlink_path || !needs_linker) rank += HAS_NEEDED_LINKER;
    if (!driver_version || major <= driver_version / 1000) rank += SUITS_DRIVER;
    if (major < 13 || !capability || capability >= MIN_CAPABILITY_OF_CUDA_13) rank += SUITS_GPU;
    if (rank <= choice->best_rank) return;
    choice->best = toolkit;
    choice->best_rank = rank;
}

kl_status make_unavailable_library_error(const char *name, const char *problem) {
    kl_status status = status_new(KL_UNAVAILABLE,
                                  "%s, which compiling for a GPU needs, %s. Install it with `pip install "
                                  "\"kernlet[cu13]\"` (or [cu12] for a CUDA 12 driver), or set CUDA_HOME to a toolkit.",
                                  name, problem);
    return status_with_detail(status, FAILED_NVRTC);
}

static const char *find_separate_jitlink(Arena *arena, const char *search_path, int major) {
    const char *file_name = format_jitlink_name(arena, major), *path = file_search(arena, search_path, file_name, R_OK);
    if (!path) path = find_with_loader(file_name);
    if (path) return path;
    arena_throw(arena, make_unavailable_library_error(arena_format(arena, "nvJitLink %d", major), "was not found"));
}

const Toolkit *toolkit_select(Arena *arena, const BuildOptions *options) {
    ToolkitChoice choice = {arena, options};
    const char *search_path = make_search_path(arena);
    char *remaining = arena_strdup(arena, search_path);
    for (const char *directory; (directory = strsep(&remaining, ":"));)
        for (int major = NEWEST_MAJOR; major >= OLDEST_MAJOR; major--)
            consider_toolkit(&choice, major, file_search(arena, directory, format_nvrtc_name(arena, major), R_OK));
    for (int major = NEWEST_MAJOR; major >= OLDEST_MAJOR && choice.best_rank < SUFFICIENT_RANK; major--)
        consider_toolkit(&choice, major, find_with_loader(format_nvrtc_name(arena, major)));
    if (!choice.best_rank) arena_throw(arena, make_unavailable_library_error("NVRTC", "was not found"));
    if (!choice.best.jitlink_path && build_needs_linker(options))
        choice.best.jitlink_path = find_separate_jitlink(arena, search_path, choice.best.major);
    return arena_copy(arena, &choice.best, sizeof choice.best);
}

/* ---- Headers ---- */

void toolkit_add_include_flags(Arena *arena, const Toolkit *toolkit, CommandLine *flags) {
    static const char *const relative_paths[] = {"../include", "../include/cccl", "../../cuda_runtime/include",
                                                 "../../cuda_cccl/include", "../../cuda_nvcc/include"};
    const char *directory = get_library_directory(arena, toolkit->nvrtc_path);
    for (int i = 0; i < COUNT_OF(relative_paths); i++) {
        char path[PATH_MAX];
        /* The system's own headers are not for a GPU. */
        if (realpath(arena_format(arena, "%s/%s", directory, relative_paths[i]), path) && strcmp(path, "/usr/include"))
            PUSH(arena, *flags, arena_format(arena, "-I%s", path));
    }
}
