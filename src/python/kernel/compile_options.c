/* Reading an overload's CompileOptions from Python keyword arguments. */
#include "python/kernel/overload_methods.h"
#include "python/kernel/toolchain.h"
#include "python/resolver/scope.h"
#include "python/support/conversions.h"

/* `inputs` is a tuple of (kind, name, bytes). */
static void read_link_inputs(Arena *arena, PyObject *inputs, BuildOptions *build_options) {
    int count = (int)PyTuple_GET_SIZE(inputs);
    kl_input *items = NEW_ARRAY(arena, kl_input, count);
    for (int i = 0; i < count; i++) {
        PyObject *name;
        const char *data;
        Py_ssize_t size;
        int kind;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(inputs, i), "iOy#", &kind, &name, &data, &size))
            throw_python_error(arena);
        items[i] = (kl_input){(kl_input_kind)kind, copy_path(arena, name), arena_copy(arena, data, (size_t)size),
                              (size_t)size};
    }
    build_options->input_count = count;
    build_options->inputs = items;
}

typedef struct CompileOptionsCall {
    Overload *overload;
    PyObject *args, *keywords;
} CompileOptionsCall;

static void read_compile_options(void *options_call) {
    static char *names[] = {"optimise",      "debug",         "lineinfo",   "lto",          "relocatable", "user_code",
                            "max_registers", "launch_bounds", "carveout",   "capability",   "symbol",      "inputs",
                            "options",       "cached",        "cache_slot", "force_inline", "cooperative", NULL};
    const CompileOptionsCall *call = options_call;
    Arena *arena = &call->overload->arena;
    CompileOptions *options = &call->overload->function.options;
    Target *target = &options->target;
    BuildOptions *build_options = &options->build_options;
    int optimise, debug, lineinfo, lto, relocatable, has_user_code, use_cache, force_inline, is_cooperative;
    PyObject *carveout, *symbol, *inputs, *compiler_options, *cache_location;
    if (!PyArg_ParseTupleAndKeywords(call->args, call->keywords, "ppppppi(iii)OiOO!O!pOpp", names, &optimise, &debug,
                                     &lineinfo, &lto, &relocatable, &has_user_code, &build_options->max_registers,
                                     &target->max_threads, &target->min_blocks, &target->max_cluster, &carveout,
                                     &options->forced_capability, &symbol, &PyTuple_Type, &inputs, &PyTuple_Type,
                                     &compiler_options, &use_cache, &cache_location, &force_inline, &is_cooperative))
        throw_python_error(arena);
    target->optimise = optimise;
    target->lineinfo = lineinfo || debug;
    target->force_inline = force_inline;
    target->symbol = copy_path(arena, symbol);
    build_options->name = options->program->name;
    build_options->origin = has_user_code ? SOURCE_ORIGIN_MIXED : SOURCE_ORIGIN_GENERATED;
    build_options->debug = debug && !optimise;
    build_options->lineinfo = target->lineinfo;
    build_options->fastmath = options->program->options.fastmath;
    build_options->lto = lto;
    build_options->is_relocatable = relocatable;
    read_link_inputs(arena, inputs, build_options);
    read_compiler_options(arena, compiler_options, build_options);
    options->is_cooperative = is_cooperative;
    options->use_cache = use_cache;
    options->cache_location = read_cache_location(arena, cache_location);
    options->has_carveout = carveout != Py_None;
    if (options->has_carveout) options->carveout = (int)PyLong_AsLong(carveout);
    if (PyErr_Occurred()) throw_python_error(arena);
}

PyObject *overload_set_compile_options(PyObject *self, PyObject *args, PyObject *keywords) {
    Overload *overload = (Overload *)self;
    if (overload->function.kernel_lists)
        return PyErr_Format(PyExc_RuntimeError,
                            "cannot set the compile options of an overload after compilation began");
    CompileOptionsCall call = {overload, args, keywords};
    return result_to_none(arena_try_or_raise(&overload->arena, read_compile_options, &call));
}
