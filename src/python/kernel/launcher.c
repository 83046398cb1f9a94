/* kernel[grid, block, stream, shared, cluster](arguments), and kernel.forall(tasks)(arguments). */
#include "python/kernel/launcher.h"

#include "python/kernel/binding.h"
#include "python/resolver/object_casts.h"
#include "python/runtime/array.h"
#include "python/runtime/array_import.h"
#include "python/runtime/array_order.h"
#include "python/runtime/layout.h"
#include "python/runtime/operands.h"
#include "python/runtime/staging.h"
#include "python/runtime/startup.h"
#include "python/runtime/stream.h"
#include "python/support/arguments.h"
#include "python/support/conversions.h"
#include "python/support/errors.h"
#include "python/support/settings.h"

#include <structmember.h>

/* ---- Launching ---- */

static int declare_array_writes(LaunchRequest *launch, const bool *written) {
    KernelCall *call = (KernelCall *)launch;
    for (int i = 0; i < call->arguments.array_count; i++) {
        const MarshalledArray *array = &call->arguments.arrays[i];
        if (!written[call->entry->conversion.array_components[i]]) continue;
        const char *name = get_parameter_name(call->entry, array->argument_index);
        if (operands_mark_written(&call->operands, array->view, name) < 0) return -1;
    }
    return 0;
}

/* Doubles one extent of `block` at a time: first one whose grid would exceed its limit, and otherwise the smallest that
 * does not cover its tasks yet. */
void choose_block_shape(const int64_t task_counts[3], int max_block_size, int64_t block[3]) {
    enum { PREFERRED_BLOCK_SIZE = 256, MAX_GRID_HEIGHT = 65535, MAX_BLOCK_DEPTH = 64 };
    block[0] = block[1] = block[2] = 1;
    for (int size = 2; size <= max_block_size; size *= 2) {
        int chosen_axis = -1;
        for (int axis = 0; axis < 3; axis++) {
            if (block[axis] >= task_counts[axis] || (axis == 2 && block[axis] == MAX_BLOCK_DEPTH)) continue;
            bool exceeds_limit = axis > 0 && task_counts[axis] > block[axis] * MAX_GRID_HEIGHT;
            bool is_smallest = chosen_axis < 0 || block[axis] < block[chosen_axis];
            if (exceeds_limit || (is_smallest && size <= PREFERRED_BLOCK_SIZE)) chosen_axis = axis;
            if (exceeds_limit) break;
        }
        if (chosen_axis < 0) return;
        block[chosen_axis] *= 2;
    }
}

static int choose_forall_configuration(const Launcher *self, KernelCall *call) {
    kl_launch_shape *configuration = &call->launch.configuration;
    if (!configuration->block[0]) {
        kl_device *device = call->operands.device;
        int block_size = overload_suggest_block_size(call->entry->overload, device, configuration->shared_size);
        if (block_size < 0) return -1;
        configuration->block[0] = block_size;
        if (self->task_ndim > 1) choose_block_shape(self->task_counts, block_size, configuration->block);
    }
    for (int i = 0; i < self->task_ndim; i++)
        configuration->grid[i] = (self->task_counts[i] - 1) / configuration->block[i] + 1;
    return 0;
}

/* Keeps host arrays aliased with the arguments and the captured arrays that the kernel uses in place. */
static int share_host_memory(KernelCall *call) {
    bool has_other_arrays = call->arguments.array_count > call->operands.host_count;
    for (int i = 0; has_other_arrays && i < call->arguments.array_count; i++)
        if (operands_use_aliases_in_place(&call->operands, call->arguments.arrays[i].view) < 0) return -1;
    EACH (capture, call->entry->overload->program->captures) {
        DeviceArray *array;
        int import_result = capture.constant_info->kind == CONSTANT_DEVICE_ARRAY
                                ? array_import(as_python_object(capture.object), NULL, &array)
                                : 0;
        int result = import_result > 0 ? operands_use_aliases_in_place(&call->operands, &array->view) : import_result;
        if (import_result > 0) Py_DECREF(array);
        if (result < 0) return -1;
    }
    return 0;
}

/* Staging preserves the layout and alignment of host arrays, so compilation can start before their device memory is
 * allocated, and overlap the creation of the device's context. */
static int stage_arrays(Dispatcher *dispatcher, KernelCall *call) {
    if (overload_start_compilation(call->entry->overload, kl_stream_device(call->consumer.stream), &call->launch) < 0)
        return -1;
    if (!dispatcher->has_warned_implicit_copy && setting_is_on(SETTING_CUDA_WARN_ON_IMPLICIT_COPY)) {
        if (warn_implicit_copy() < 0) return -1;
        dispatcher->has_warned_implicit_copy = true;
    }
    return share_host_memory(call) < 0 ? -1 : stage_marshalled_arrays(&call->arguments);
}

static int order_with_view_producers(KernelCall *call) {
    for (int i = 0; !call->consumer.is_named && i < call->arguments.array_count; i++)
        if (consumer_add_view(&call->consumer, call->arguments.arrays[i].view) < 0) return -1;
    return 0;
}

int launch_resolved_call(const Launcher *self, KernelCall *call) {
    LaunchRequest *launch = &call->launch;
    launch->configuration = self->configuration;
    const MarshalledArguments *arguments = &call->arguments;
    const ArgumentConversion *conversion = &call->entry->conversion;
    uint64_t converted[conversion->is_identity ? 1 : conversion->components.count];
    launch->components = conversion->is_identity ? arguments->components : converted;
    if (!conversion->is_identity) apply_argument_conversion(conversion, arguments->components, converted);
    if (self->task_ndim && choose_forall_configuration(self, call) < 0) return -1;
    if ((arguments->array_flags & VIEW_IMPORTED) && order_with_view_producers(call) < 0) return -1;
    if (call->operands.host_count) {
        if (stage_arrays(self->dispatcher, call) < 0) return -1;
        if (!conversion->is_identity) apply_argument_conversion(conversion, arguments->components, converted);
        launch->operands = &call->operands;
        launch->has_explicit_stream = stream_is_given(call->stream);
    }
    launch->memories = arguments->memories;
    launch->memory_count = arguments->array_count;
    if (call->operands.count || (arguments->array_flags & (VIEW_READ_ONLY | VIEW_IMPORTED)))
        launch->declare_writes = declare_array_writes;
    return overload_launch(call->entry->overload, launch);
}

int open_kernel_call(KernelCall *call, PyObject *stream) {
    kl_device *device = get_current_device();
    if (!device) return -1;
    if (consumer_open(&call->consumer, stream, device) < 0) return consumer_close(&call->consumer, -1);
    call->launch = (LaunchRequest){&call->consumer};
    call->stream = stream;
    operands_init(&call->operands, &call->consumer, kl_stream_device(call->consumer.stream));
    return 0;
}

int close_kernel_call(KernelCall *call, int result) {
    result = consumer_close(&call->consumer, result);
    release_marshalled_arguments(&call->arguments);
    if (call->operands.count) operands_release(&call->operands);
    return result;
}

static PyObject *launch_kernel(const Launcher *self, PyObject *const *args, Py_ssize_t count, uint64_t constant_mask) {
    KernelCall call;
    if (open_kernel_call(&call, self->stream) < 0) return NULL;
    call.entry = dispatcher_resolve(self->dispatcher, &call.arguments, &call.operands, args, count, constant_mask);
    return result_to_none(close_kernel_call(&call, call.entry ? launch_resolved_call(self, &call) : -1));
}

static PyObject *bind_and_launch(const Launcher *self, PyObject *const *args, Py_ssize_t count, PyObject *kwnames) {
    uint64_t constant_mask;
    PyObject *bound =
        bind_arguments(self->dispatcher, args, count, (KeywordArguments){kwnames, args + count}, &constant_mask);
    if (!bound) return NULL;
    PyObject *result = PyList_GET_SIZE(self->dispatcher->extensions)
                           ? PyObject_CallMethod((PyObject *)self->dispatcher, "_launch_extended", "OO", self, bound)
                           : launch_kernel(self, PySequence_Fast_ITEMS(bound), PyTuple_GET_SIZE(bound), constant_mask);
    Py_DECREF(bound);
    return result;
}

static PyObject *launcher_call(PyObject *object, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
    const Launcher *self = (Launcher *)object;
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    if (self->task_ndim && !(self->task_counts[0] && self->task_counts[1] && self->task_counts[2])) Py_RETURN_NONE;
    if (kwnames || has_bindable_count(self->dispatcher, count) || PyList_GET_SIZE(self->dispatcher->extensions))
        return bind_and_launch(self, args, count, kwnames);
    return launch_kernel(self, args, count, 0);
}

static PyObject *launch_without_extensions(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return launch_kernel((Launcher *)self, args, count, 0);
}

/* ---- Configuring ---- */

static PyObject *raise_unconfigured_error(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args),
                                          PyObject *Py_UNUSED(keywords)) {
    return PyErr_Format(PyExc_ValueError,
                        "Kernel launch configuration was not specified. Launch a kernel as kernel[blocks, "
                        "threads_per_block](arguments), or as kernel.forall(tasks)(arguments). To run a device "
                        "function on the host, call kernlet.njit(function)(arguments).");
}

static int raise_dimensions_error(PyObject *class, const char *format, const char *name, PyObject *object,
                                  bool is_sequence) {
    PyObject *list = is_sequence ? PySequence_List(object) : Py_BuildValue("[O]", object);
    if (list) PyErr_Format(class, format, name, list);
    Py_XDECREF(list);
    return -1;
}

static inline int read_size(PyObject *object, int64_t *out_size) {
    *out_size = PyLong_AsLongLong(object);
    return *out_size == -1 && PyErr_Occurred() ? -1 : 0;
}

static int read_dimensions(PyObject *object, const char *name, int64_t out_sizes[3]) {
    if (PyLong_CheckExact(object)) return read_size(object, out_sizes);
    if (object == Py_None) return raise_unconfigured_error(NULL, NULL, NULL) ? 0 : -1;
    if (PyList_Check(object)) {
        PyObject *tuple = PyList_AsTuple(object);
        int result = tuple ? read_dimensions(tuple, name, out_sizes) : -1;
        Py_XDECREF(tuple);
        return result;
    }
    bool is_sequence = PyTuple_Check(object);
    Py_ssize_t count = is_sequence ? PyTuple_GET_SIZE(object) : 1;
    if (count < 1 || count > 3)
        return raise_dimensions_error(PyExc_ValueError, "%s must be a sequence of 1, 2 or 3 integers, got %R", name,
                                      object, true);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *size = is_sequence ? PyTuple_GET_ITEM(object, i) : object;
        if (!PyLong_Check(size) && !PyArray_IsScalar(size, Integer))
            return raise_dimensions_error(PyExc_TypeError, "%s must be a sequence of integers, got %R", name, object,
                                          is_sequence);
        if (read_size(size, &out_sizes[i]) < 0) return -1;
    }
    return 0;
}

int warn_if_grid_is_small(const int64_t grid[3], atomic_bool *has_warned) {
    enum { MIN_EFFICIENT_BLOCK_COUNT = 128 };
    for (int i = 0; i < 3; i++)
        if (grid[i] < 1 || grid[i] >= MIN_EFFICIENT_BLOCK_COUNT) return 0;
    long block_count = grid[0] * grid[1] * grid[2];
    if (block_count >= MIN_EFFICIENT_BLOCK_COUNT || *has_warned) return 0;
    if (!setting_is_on(SETTING_CUDA_LOW_OCCUPANCY_WARNINGS) || setting_is_on(SETTING_DISABLE_PERFORMANCE_WARNINGS))
        return 0;
    if (issue_kernlet_warning("NumbaPerformanceWarning",
                              "Grid size %ld will likely result in GPU under-utilization due to low occupancy.",
                              block_count) < 0)
        return -1;
    *has_warned = true;
    return 0;
}

static Launcher *launcher_new(PyObject *dispatcher, const kl_launch_shape *configuration, PyObject *stream) {
    Launcher *self = PyObject_GC_New(Launcher, &launcher_type);
    if (!self) return NULL;
    self->vectorcall = launcher_call;
    self->dispatcher = (Dispatcher *)Py_NewRef(dispatcher);
    self->stream = Py_XNewRef(stream);
    self->configuration = *configuration;
    self->task_ndim = 0;
    PyObject_GC_Track(self);
    return self;
}

/* In a kl_launch_shape, 0 would mean 1. */
static int read_cluster(PyObject *object, int64_t out_sizes[3]) {
    if (object == Py_None) return 0;
    out_sizes[1] = out_sizes[2] = 1;
    if (read_dimensions(object, "cluster", out_sizes) < 0) return -1;
    if (out_sizes[0] > 0 && out_sizes[1] > 0 && out_sizes[2] > 0) return 0;
    PyErr_Format(PyExc_ValueError, "cluster must have positive sizes, got %R", object);
    return -1;
}

static PyObject *configure_launch(PyObject *dispatcher, PyObject *key) {
    Py_ssize_t count = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1;
    if (count < 2 || count > 5)
        return PyErr_Format(
            PyExc_ValueError,
            "must specify at least the griddim and blockdim, and at most a stream, a size of shared memory and a "
            "cluster too");
    kl_launch_shape configuration = {{1, 1, 1}, {1, 1, 1}};
    if (read_dimensions(PyTuple_GET_ITEM(key, 0), "griddim", configuration.grid) < 0 ||
        read_dimensions(PyTuple_GET_ITEM(key, 1), "blockdim", configuration.block) < 0)
        return NULL;
    PyObject *shared_size = count > 3 ? PyTuple_GET_ITEM(key, 3) : Py_None;
    if (shared_size != Py_None && read_size(shared_size, &configuration.shared_size) < 0) return NULL;
    if (count > 4 && read_cluster(PyTuple_GET_ITEM(key, 4), configuration.cluster) < 0) return NULL;
    if (warn_if_grid_is_small(configuration.grid, &((Dispatcher *)dispatcher)->has_warned_small_grid) < 0) return NULL;
    return (PyObject *)launcher_new(dispatcher, &configuration, count > 2 ? PyTuple_GET_ITEM(key, 2) : NULL);
}

/* Reads an integer, or a sequence of them, and returns the number of dimensions, or -1. */
static int read_shape(PyObject *object, const char *name, int64_t out_sizes[3]) {
    if (!PyTuple_Check(object) && !PyList_Check(object)) return read_size(object, out_sizes) < 0 ? -1 : 1;
    return read_dimensions(object, name, out_sizes) < 0 ? -1 : (int)PySequence_Fast_GET_SIZE(object);
}

static PyObject *configure_forall(PyObject *dispatcher, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"forall", 1, {"ntasks", "tpb", "stream", "sharedmem"}};
    PyObject *values[4];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    kl_launch_shape configuration = {{1, 1, 1}, {0, 1, 1}};
    int64_t task_counts[3] = {1, 1, 1}, *block = configuration.block;
    int task_ndim = read_shape(values[0], "ntasks", task_counts);
    int block_ndim = task_ndim > 0 && values[1] ? read_shape(values[1], "tpb", block) : 1;
    if (task_ndim < 0 || block_ndim < 0 || (values[3] && read_size(values[3], &configuration.shared_size) < 0))
        return NULL;
    if ((task_counts[0] | task_counts[1] | task_counts[2]) < 0)
        return PyErr_Format(PyExc_ValueError, "Can't create ForAll with negative task count: %R", values[0]);
    bool is_block_given = block_ndim > 1 || block[0];
    if (is_block_given && (block_ndim != task_ndim || block[0] < 1 || block[1] < 1 || block[2] < 1))
        return PyErr_Format(PyExc_ValueError, "tpb must be 0, or a positive size for each axis of ntasks %R, got %R",
                            values[0], values[1]);
    Launcher *launcher = launcher_new(dispatcher, &configuration, values[2]);
    if (!launcher) return NULL;
    launcher->task_ndim = task_ndim;
    memcpy(launcher->task_counts, task_counts, sizeof task_counts);
    return (PyObject *)launcher;
}

/* ---- The types ---- */

static PyObject *get_dimensions(PyObject *self, void *offset) {
    const int64_t *sizes = (const int64_t *)((char *)&((Launcher *)self)->configuration + (size_t)offset);
    return Py_BuildValue("lll", sizes[0], sizes[1], sizes[2]);
}

static PyObject *get_cluster(PyObject *self, void *Py_UNUSED(closure)) {
    const int64_t *sizes = ((Launcher *)self)->configuration.cluster;
    return sizes[0] ? dims_to_tuple(3, sizes) : Py_NewRef(Py_None);
}

/* A stream is valid only in its own process, so an unpickled launcher uses the default stream. */
static PyObject *launcher_reduce(PyObject *object, PyObject *Py_UNUSED(none)) {
    const Launcher *self = (Launcher *)object;
    const kl_launch_shape *configuration = &self->configuration;
    PyObject *method = PyObject_GetAttrString((PyObject *)self->dispatcher, self->task_ndim ? "forall" : "configure");
    if (self->task_ndim == 1)
        return Py_BuildValue("N(llil)", method, self->task_counts[0], configuration->block[0], 0,
                             configuration->shared_size);
    if (self->task_ndim)
        return Py_BuildValue("N(NNil)", method, dims_to_tuple(self->task_ndim, self->task_counts),
                             dims_to_tuple(configuration->block[0] ? self->task_ndim : 1, configuration->block), 0,
                             configuration->shared_size);
    return Py_BuildValue("N(NNilN)", method, dims_to_tuple(3, configuration->grid),
                         dims_to_tuple(3, configuration->block), 0, configuration->shared_size,
                         get_cluster(object, NULL));
}

static int launcher_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((Launcher *)self)->dispatcher);
    Py_VISIT(((Launcher *)self)->stream);
    return 0;
}

static void launcher_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(((Launcher *)self)->dispatcher);
    Py_XDECREF(((Launcher *)self)->stream);
    PyObject_GC_Del(self);
}

PyTypeObject launcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0) /* Only a KernelDispatcher creates instances. */
        .tp_name = "kernlet._core.Launcher",
    .tp_doc = "A kernel with its launch configuration. Call it with the kernel's arguments.",
    .tp_basicsize = sizeof(Launcher),
    .tp_flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(Launcher, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_traverse = launcher_traverse,
    .tp_dealloc = launcher_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"_launch", (PyCFunction)(void (*)(void))launch_without_extensions, METH_FASTCALL,
             "Launches without the kernel's extensions."},
            {"__reduce__", launcher_reduce, METH_NOARGS},
            {NULL},
        },
    .tp_members =
        (PyMemberDef[]){
            {"dispatcher", T_OBJECT, offsetof(Launcher, dispatcher), READONLY},
            {"stream", T_OBJECT, offsetof(Launcher, stream), READONLY},
            {"sharedmem", T_LONG, offsetof(Launcher, configuration.shared_size), READONLY},
            {NULL},
        },
    .tp_getset =
        (PyGetSetDef[]){
            {"griddim", get_dimensions, .closure = (void *)offsetof(kl_launch_shape, grid)},
            {"blockdim", get_dimensions, .closure = (void *)offsetof(kl_launch_shape, block)},
            {"cluster", get_cluster},
            {NULL},
        },
};

static PyMethodDef kernel_methods[] = {
    {"forall", FASTCALL(configure_forall),
     "forall($self, ntasks, tpb=0, stream=0, sharedmem=0)\n--\n\n"
     "Configures a launch of at least `ntasks` threads, which is a count or a shape of up to three axes. With no "
     "`tpb`, the block is chosen for occupancy."},
    {NULL},
};

PyTypeObject kernel_dispatcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0) /* The other slots are inherited. */
        .tp_name = "kernlet._core.KernelDispatcher",
    .tp_doc = "A dispatcher that launches its function on a device.",
    .tp_base = &dispatcher_type,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = configure_launch},
    .tp_call = raise_unconfigured_error,
    .tp_methods = kernel_methods,
};
