#include "python/kernel/toolchain.h"

#include "python/resolver/scope.h"
#include "python/runtime/status.h"
#include "python/support/errors.h"
#include "system/settings.h"
#include "toolchain/jobs.h"

/* Returns NULL if raise_status chooses the right class. */
static const char *get_toolchain_error_name(kl_status status) {
    int64_t detail = kl_status_detail(status);
    if (kl_status_code(status) == KL_BUILD_ERROR && detail)
        return detail == FAILED_LINKER ? "LinkerError"
               : detail == FAILED_CC   ? "HostCompilationError"
                                       : "NvrtcCompilationError";
    if (kl_status_code(status) != KL_UNAVAILABLE) return NULL;
    return detail == FAILED_NVRTC ? "NvrtcSupportError" : detail == FAILED_CAPABILITY ? "CCSupportError" : NULL;
}

int check_toolchain_status(kl_status status) {
    const char *class_name = get_toolchain_error_name(status);
    if (!class_name) return check_status(status);
    raise_kernlet_error(class_name, "%s", kl_status_message(status));
    kl_status_free(status);
    return -1;
}

/* ---- Reading arguments ---- */

const char *copy_path(Arena *arena, PyObject *path) {
    if (path == Py_None) return NULL;
    PyObject *bytes;
    if (!PyUnicode_FSConverter(path, &bytes)) throw_python_error(arena);
    const char *copy = arena_strdup(arena, PyBytes_AS_STRING(bytes));
    Py_DECREF(bytes);
    return copy;
}

void read_compiler_options(Arena *arena, PyObject *options, BuildOptions *build_options) {
    int count = (int)PyTuple_GET_SIZE(options);
    const char **strings = NEW_ARRAY(arena, const char *, count);
    for (int i = 0; i < count; i++) strings[i] = copy_path(arena, PyTuple_GET_ITEM(options, i));
    build_options->flag_count = count;
    build_options->flags = strings;
}

CacheLocation read_cache_location(Arena *arena, PyObject *location) {
    PyObject *directory, *source_file, *function;
    if (!PyArg_Parse(location, "(OOO)", &directory, &source_file, &function)) throw_python_error(arena);
    return (CacheLocation){copy_path(arena, directory), copy_path(arena, source_file), copy_path(arena, function)};
}

/* ---- Module functions that run under arena_try ---- */

typedef struct ArenaCall {
    Arena arena;
    PyObject *args, *result;
} ArenaCall;

static PyObject *call_in_arena(void (*body)(void *arena_call), PyObject *args) {
    ArenaCall call = {.args = args};
    check_toolchain_status(arena_try(&call.arena, body, &call));
    arena_free(&call.arena);
    return call.result;
}

static void run_without_gil(Arena *arena, void (*body)(void *context), void *context) {
    PyThreadState *thread_state = PyEval_SaveThread();
    kl_status status = arena_try(arena, body, context);
    PyEval_RestoreThread(thread_state);
    arena_check(arena, status);
}

typedef struct UserSourceBuild {
    Arena *arena;
    BuildOptions options;
    BuildResult result;
} UserSourceBuild;

static void build_user_source(void *source_build) {
    UserSourceBuild *build = source_build;
    build->result = toolchain_build(build->arena, &build->options, NULL);
}

static void compile_source_in_arena(void *arena_call) {
    ArenaCall *call = arena_call;
    UserSourceBuild build = {&call->arena, {.is_relocatable = true}};
    BuildOptions *build_options = &build.options;
    PyObject *name, *options;
    const char *suffix;
    int output_kind, debug, lineinfo;
    if (!PyArg_ParseTuple(call->args, "yOiisppO!", &build_options->source, &name, &output_kind,
                          &build_options->capability, &suffix, &debug, &lineinfo, &PyTuple_Type, &options))
        return;
    build_options->name = copy_path(&call->arena, name);
    build_options->output_kind = (OutputKind)output_kind;
    build_options->arch_suffix = *suffix;
    build_options->debug = debug;
    build_options->lineinfo = lineinfo;
    read_compiler_options(&call->arena, options, build_options);
    run_without_gil(&call->arena, build_user_source, &build);
    Bytes code = build.result.code;
    call->result = Py_BuildValue("y#s", code.data, (Py_ssize_t)code.size, build.result.warnings);
}

typedef struct NvrtcQuery {
    Arena *arena;
    BuildOptions options;
    NvrtcInfo info;
} NvrtcQuery;

static void query_nvrtc(void *nvrtc_query) {
    NvrtcQuery *query = nvrtc_query;
    query->info = nvrtc_describe(query->arena, &query->options);
}

static void describe_nvrtc_in_arena(void *arena_call) {
    ArenaCall *call = arena_call;
    NvrtcQuery query = {&call->arena};
    if (!PyArg_Parse(call->args, "i", &query.options.capability)) return;
    run_without_gil(&call->arena, query_nvrtc, &query);
    const NvrtcInfo *info = &query.info;
    char capabilities[COUNT_OF(info->capabilities)]; /* Each is below 256. */
    for (int i = 0; i < info->capability_count; i++) capabilities[i] = (char)info->capabilities[i];
    call->result = Py_BuildValue("iy#N", info->version, capabilities, (Py_ssize_t)info->capability_count,
                                 PyUnicode_DecodeFSDefault(info->path));
}

static void set_toolkit_search_path_in_arena(void *arena_call) {
    ArenaCall *call = arena_call;
    const char *directories;
    if (!PyArg_Parse(call->args, "y", &directories)) return;
    arena_check(&call->arena, toolkit_set_search_path(directories));
    call->result = Py_NewRef(Py_None);
}

static void get_cache_directory_in_arena(void *arena_call) {
    ArenaCall *call = arena_call;
    CacheLocation location = read_cache_location(&call->arena, call->args);
    call->result = PyUnicode_DecodeFSDefault(cache_get_directory(&call->arena, &location));
}

static void prune_cache_in_arena(void *arena_call) {
    ArenaCall *call = arena_call;
    PyObject *location_object;
    Py_ssize_t max_size;
    if (!PyArg_ParseTuple(call->args, "On", &location_object, &max_size)) return;
    CacheLocation location = read_cache_location(&call->arena, location_object);
    arena_check(&call->arena, validate_environment());
    CacheUsage usage = cache_prune(&call->arena, &location, (size_t)max_size);
    call->result = Py_BuildValue("nnnN", (Py_ssize_t)usage.count, (Py_ssize_t)usage.size, (Py_ssize_t)usage.limit,
                                 PyBool_FromLong(usage.is_trusted));
}

#define DEFINE_ARENA_FUNCTION(name) \
    static PyObject *name##_function(PyObject *Py_UNUSED(module), PyObject *args) { \
        return call_in_arena(name##_in_arena, args); \
    }
DEFINE_ARENA_FUNCTION(compile_source)
DEFINE_ARENA_FUNCTION(get_cache_directory)
DEFINE_ARENA_FUNCTION(describe_nvrtc)
DEFINE_ARENA_FUNCTION(set_toolkit_search_path)
DEFINE_ARENA_FUNCTION(prune_cache)

/* ---- Other module functions ---- */

static PyObject *finish_compiling_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyThreadState *thread_state = PyEval_SaveThread();
    jobs_stop();
    PyEval_RestoreThread(thread_state);
    Py_RETURN_NONE;
}

PyMethodDef toolchain_functions[] = {
    {"set_toolkit_search_path", set_toolkit_search_path_function, METH_O,
     "Sets the colon-separated directories that are searched first for NVRTC and nvJitLink."},
    {"describe_nvrtc", describe_nvrtc_function, METH_O,
     "Describes the NVRTC for a compute capability, or for 0 the default one. Returns its version, a byte for each "
     "compute capability that it supports, and its path."},
    {"compile_source", compile_source_function, METH_VARARGS,
     "Compiles the user's CUDA C, and returns the code and the warnings."},
    {"get_cache_directory", get_cache_directory_function, METH_O,
     "Returns the directory that stores a cache location's entries."},
    {"prune_cache", prune_cache_function, METH_VARARGS,
     "Prunes a slot's directory to a size in bytes. Returns its entry count, size and limit, and whether it is "
     "trusted."},
    {"finish_compiling", finish_compiling_function, METH_NOARGS,
     "Stops background compilation. Call it before the process exits."},
    {NULL},
};
