/* Queries about an overload and its compiled kernels. The Python subclass exposes them under Numba's names. */
#include "python/kernel/jit_bridge.h"
#include "python/kernel/module_callbacks.h"
#include "python/kernel/overload_methods.h"
#include "python/resolver/object_casts.h"
#include "python/resolver/scope.h"
#include "python/resolver/signature_object.h"
#include "python/runtime/gil.h"

/* ---- The typed program ---- */

static const Program *get_program(PyObject *self) { return ((Overload *)self)->program; }

static PyObject *get_signature(PyObject *self, void *Py_UNUSED(closure)) {
    return signature_to_object(&get_program(self)->signature);
}

static PyObject *get_externals(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *list = PyList_New(0);
    EACH (external, get_program(self)->externals) append_item(&list, Py_NewRef(as_python_object(external)));
    return list;
}

static PyObject *get_annotations(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *list = PyList_New(0);
    EACH (annotation, get_program(self)->annotations) {
        if (list) append_item(&list, Py_BuildValue("iss", annotation.line, annotation.name, annotation.type->name));
    }
    return list;
}

static PyObject *get_distinguishes_numpy_scalars(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(get_program(self)->distinguishes_numpy_scalars);
}

static PyObject *get_has_inline_ptx(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(get_program(self)->has_inline_ptx);
}

static PyObject *get_widenings(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *list = PyList_New(0);
    EACH (location, get_program(self)->widenings) {
        if (list) append_item(&list, Py_BuildValue("Ni", PyUnicode_DecodeFSDefault(location->file), location->line));
    }
    return list;
}

PyGetSetDef overload_attributes[] = {
    {"signature", get_signature, NULL, "The types of the arguments and of the result."},
    {"_externals", get_externals},
    {"_has_inline_ptx", get_has_inline_ptx},
    {"_annotations", get_annotations},
    {"_widenings", get_widenings},
    {"_distinguishes_numpy_scalars", get_distinguishes_numpy_scalars},
    {NULL},
};

/* ---- The first kernel ---- */

/* Returns the first kernel for the current device. It has its source, but may not be built yet. */
static CompiledKernel *start_first_kernel(PyObject *self) {
    Overload *overload = (Overload *)self;
    kl_device *device = overload_get_device(overload);
    if (!device || overload_start_compilation(overload, device, NULL) < 0) return NULL;
    return overload_get_kernels(overload, device)->first;
}

static CompiledKernel *load_first_kernel(PyObject *self) {
    kl_device *device = overload_get_device((Overload *)self);
    return device ? overload_load_first_kernel((Overload *)self, device) : NULL;
}

/* Returns the first kernel for the first device that was used, or NULL without an exception if there is none. */
static CompiledKernel *find_earliest_kernel(PyObject *self) {
    const KernelList *kernels = ((Overload *)self)->function.kernel_lists;
    return kernels ? kernels->first : NULL;
}

static PyObject *start_compilation(PyObject *self, PyObject *wait) {
    CompiledKernel *first = start_first_kernel(self);
    if (!first || (wait == Py_True && CALL_JIT(compiled_kernel_build(first)) < 0)) return NULL;
    Py_RETURN_NONE;
}

static PyObject *was_cache_hit(PyObject *self, PyObject *Py_UNUSED(none)) {
    CompiledKernel *first = find_earliest_kernel(self);
    if (!first) Py_RETURN_NONE;
    PyThreadState *thread_state = PyEval_SaveThread();
    job_wait(&first->job);
    PyEval_RestoreThread(thread_state);
    return PyBool_FromLong(first->build_result.is_from_cache);
}

/* ---- Resources ---- */

static PyObject *describe_resources(const CompiledKernel *kernel) {
    const kl_kernel_info *info = kl_kernel_describe(kernel->runtime_kernel);
    return Py_BuildValue("{si si si si si sO}", "registers", info->registers, "threads", info->max_threads_per_block,
                         "shared", info->shared_size, "local", info->local_size, "constant", info->constant_size,
                         "cooperative", kernel->specialisation->is_cooperative ? Py_True : Py_False);
}

static PyObject *get_resources(PyObject *self, PyObject *Py_UNUSED(none)) {
    CompiledKernel *first = load_first_kernel(self);
    return first ? describe_resources(first) : NULL;
}

static PyObject *get_generic_resources(PyObject *self, PyObject *Py_UNUSED(none)) {
    CompiledKernel *first = load_first_kernel(self), *generic;
    if (!first) return NULL;
    if (first->build_options.is_cpu || !first->given_assumptions) return describe_resources(first);
    if (CALL_JIT(compiled_kernel_create(first->options, &(CompileRequest){first->device}, &generic)) < 0) return NULL;
    PyObject *result = CALL_JIT(compiled_kernel_load(generic)) == 0 ? describe_resources(generic) : NULL;
    free_kernel_without_gil(generic);
    return result;
}

static PyObject *count_resident_blocks(PyObject *self, PyObject *args) {
    int block_size, block_count;
    Py_ssize_t shared_size;
    if (!PyArg_ParseTuple(args, "in", &block_size, &shared_size)) return NULL;
    CompiledKernel *first = load_first_kernel(self);
    if (!first) return NULL;
    if (WITHOUT_GIL(kl_kernel_occupancy(first->runtime_kernel, block_size, (size_t)shared_size, &block_count)) < 0)
        return NULL;
    return PyLong_FromLong((long)block_count * kl_device_describe(first->device)->multiprocessors);
}

/* ---- explain() ---- */

typedef struct AssumptionsText {
    Arena arena;
    const CompiledKernel *kernel;
    const char *text;
} AssumptionsText;

static void format_assumptions(void *assumptions_text) {
    AssumptionsText *self = assumptions_text;
    self->text =
        describe_assumptions(&self->arena, self->kernel->options->program, self->kernel->specialisation->assumptions);
}

/* The (file, line) of each bounds check that the code still makes. */
static PyObject *list_bounds_checks(const Specialisation *specialisation) {
    PyObject *list = PyList_New(0);
    EACH (site, specialisation->sites) {
        if (list && !site->exception && !strcmp(site->exception_name, "IndexError"))
            append_item(&list,
                        Py_BuildValue("Ni", PyUnicode_DecodeFSDefault(site->location->file), site->location->line));
    }
    return list;
}

static PyObject *list_notes(const Specialisation *specialisation) {
    PyObject *list = PyList_New(0);
    EACH (note, specialisation->notes) {
        if (list) append_item(&list, PyUnicode_DecodeUTF8(note, (Py_ssize_t)strlen(note), "replace"));
    }
    return list;
}

static PyObject *describe_kernel(const CompiledKernel *kernel, const char *role) {
    const kl_device_info *device = kl_device_describe(kernel->device);
    int block_size = (int)kernel->last_block_size, block_count = 0;
    if (block_size > kernel->max_threads) block_size = 0;
    if (block_size && WITHOUT_GIL(kl_kernel_occupancy(kernel->runtime_kernel, block_size, 0, &block_count)) < 0)
        return NULL;
    double occupancy = (double)block_count * block_size / device->max_threads_per_multiprocessor;
    AssumptionsText assumptions = {.kernel = kernel};
    PyObject *result = NULL;
    if (arena_try_or_raise(&assumptions.arena, format_assumptions, &assumptions) == 0)
        result =
            Py_BuildValue("{ss si ss sK si sd ss sN sN si}", "device", device->name, "on_gpu", device->kind == KL_CUDA,
                          "role", role, "launches", (unsigned long long)kernel->launch_count, "block", block_size,
                          "occupancy", occupancy, "assumptions", assumptions.text, "bounds_checks",
                          list_bounds_checks(kernel->specialisation), "notes", list_notes(kernel->specialisation),
                          "is_tuning", kernel->autotuner && autotuner_is_active(kernel->autotuner));
    arena_free(&assumptions.arena);
    PyObject *resources = result ? describe_resources(kernel) : NULL;
    if (!resources || PyDict_Update(result, resources) < 0) Py_CLEAR(result);
    Py_XDECREF(resources);
    return result;
}

static PyObject *describe_kernels(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *list = load_first_kernel(self) ? PyList_New(0) : NULL;
    for (const KernelList *kernels = ((Overload *)self)->function.kernel_lists; kernels; kernels = kernels->next) {
        for (const CompiledKernel *kernel = kernels->first; kernel; kernel = kernel->next) {
            if (list && kernel->runtime_kernel) append_item(&list, describe_kernel(kernel, "baseline"));
            const Autotuner *autotuner = kernel->autotuner;
            if (!autotuner) continue;
            for (int i = 0; list && i < MAX_VARIANTS && autotuner->accepted[i]; i++)
                append_item(&list, describe_kernel(autotuner->accepted[i], "accepted"));
            if (list && autotuner->rejected) append_item(&list, describe_kernel(autotuner->rejected, "rejected"));
        }
    }
    return list;
}

/* ---- Code ---- */

static PyObject *get_source(PyObject *self, PyObject *Py_UNUSED(none)) {
    const CompiledKernel *first = start_first_kernel(self);
    if (!first) return NULL;
    const Specialisation *specialisation = first->specialisation;
    return PyUnicode_DecodeUTF8(specialisation->source, (Py_ssize_t)specialisation->source_size, "replace");
}

/* Compiles for any GPU, with the assumptions of the first kernel if there is one, and otherwise with none. */
static PyObject *generate_code(PyObject *self, PyObject *args) {
    int output_kind, capability, should_build;
    const char *suffix;
    if (!PyArg_ParseTuple(args, "iisp", &output_kind, &capability, &suffix, &should_build)) return NULL;
    const CompiledKernel *first = find_earliest_kernel(self);
    CompileRequest request = {.capability = capability,
                              .arch_suffix = *suffix,
                              .output_kind = (OutputKind)output_kind,
                              .get_assumptions = provide_fixed_assumptions,
                              .assumptions_context = first ? first->given_assumptions : NULL};
    CompiledKernel *kernel;
    if (CALL_JIT(compiled_kernel_create(&((Overload *)self)->function.options, &request, &kernel)) < 0) return NULL;
    PyObject *result = NULL;
    if (!should_build || CALL_JIT(compiled_kernel_build(kernel)) == 0) {
        const Specialisation *specialisation = kernel->specialisation;
        Bytes code =
            should_build ? kernel->build_result.code : (Bytes){specialisation->source, specialisation->source_size};
        result = Py_BuildValue("y#s", code.data, (Py_ssize_t)code.size, specialisation->symbol);
    }
    free_kernel_without_gil(kernel);
    return result;
}

PyMethodDef overload_methods[] = {
    {"_set_compile_options", (PyCFunction)(void (*)(void))overload_set_compile_options, METH_VARARGS | METH_KEYWORDS,
     "Sets the options that every specialisation is compiled with."},
    {"_set_module_callbacks", overload_set_module_callbacks, METH_O,
     "Sets the ModuleCallbacks that load and set up each specialisation's module."},
    {"_start_compilation", start_compilation, METH_O,
     "Starts compiling for the current device, and waits for the result if the argument is True."},
    {"_was_cache_hit", was_cache_hit, METH_NOARGS,
     "Returns whether the first specialisation was in the cache, or None if there is none."},
    {"_get_resources", get_resources, METH_NOARGS,
     "Returns the resource usage of the first specialisation on the current device."},
    {"_get_generic_resources", get_generic_resources, METH_NOARGS,
     "Returns the resource usage of the generic specialisation on the current device."},
    {"_count_resident_blocks", count_resident_blocks, METH_VARARGS,
     "Returns the number of blocks that the current device can run concurrently."},
    {"_describe_kernels", describe_kernels, METH_NOARGS,
     "Returns a dictionary for each loaded specialisation, followed by one for each of its variants."},
    {"_get_source", get_source, METH_NOARGS, "Returns the C of the first specialisation for the current device."},
    {"_generate_code", generate_code, METH_VARARGS,
     "Returns the compiled code or the source for a GPU, and the name of the entry."},
    {"_export_variants", overload_export_variants, METH_VARARGS,
     "Returns a dictionary for each variant that the tuner accepted, compiled for that target."},
    {"_export_specialisation", overload_export_specialisation, METH_VARARGS,
     "Returns the default or the generic specialisation as a dictionary. A capability of 0 means the CPU."},
    {NULL},
};
