/* Calling an njit function, or the kernel of a ufunc that targets the host. The call is synchronous, releases the GIL,
 * and uses NumPy's memory in place. */
#include "compiler/ir/bits.h"
#include "python/kernel/binding.h"
#include "python/kernel/dispatcher.h"
#include "python/kernel/jit_bridge.h"
#include "python/resolver/dtype.h"
#include "python/resolver/value.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/support/errors.h"

/* ---- Results ---- */

static bool contains_address(const Type *type) {
    for (int i = 0; i < type->component_count; i++)
        if (type->component_types[i] == SCALAR_PTR) return true;
    return false;
}

/* Returns the array argument whose memory contains `address`, or NULL. */
static PyArrayObject *find_owner_array(const MarshalledArguments *arguments, const char *address) {
    for (int i = 0; i < arguments->array_count; i++) {
        if (!PyArray_Check(arguments->arrays[i].object)) continue;
        PyArrayObject *array = (PyArrayObject *)arguments->arrays[i].object;
        const char *low = PyArray_BYTES(array), *high = low;
        for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
            npy_intp last_offset = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
            *(last_offset < 0 ? &low : &high) += last_offset;
        }
        if (PyArray_SIZE(array) && low <= address && address < high + PyArray_ITEMSIZE(array)) return array;
    }
    return NULL;
}

static PyObject *create_result_view(const MarshalledArguments *arguments, const Type *type,
                                    const uint64_t *components) {
    bool is_array = type->kind == TYPE_ARRAY, is_empty = false;
    const npy_intp *shape = (const npy_intp *)components + 1;
    for (int axis = 0; axis < type->ndim; axis++) is_empty |= shape[axis] == 0;
    PyArrayObject *owner = find_owner_array(arguments, (const char *)components[0]);
    if (!owner && !is_empty)
        return raise_kernlet_error("UnsupportedError",
                                   "an njit function can return only views of its arguments, and this %s is not one",
                                   type->name);
    PyArray_Descr *dtype = dtype_from_type(is_array ? type->element : type);
    if (!dtype) return NULL;
    if (is_empty) return PyArray_Empty(type->ndim, shape, dtype, 0);
    int flags = type->is_readonly ? 0 : PyArray_FLAGS(owner) & NPY_ARRAY_WRITEABLE;
    PyObject *view = PyArray_NewFromDescr(&PyArray_Type, dtype, type->ndim, shape, shape + type->ndim,
                                          (void *)components[0], flags, NULL);
    if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(owner)) < 0) Py_CLEAR(view);
    return is_array ? view : PyArray_Return((PyArrayObject *)view);
}

static PyObject *create_result(const MarshalledArguments *arguments, const Type *type, const uint64_t *components) {
    if (type == type_none) Py_RETURN_NONE;
    if (type == type_int64) return PyLong_FromLongLong((long long)components[0]);
    if (type == type_float64) return PyFloat_FromDouble(bits_to_real(SCALAR_F64, components[0]));
    if (!contains_address(type)) return value_from_components(type, components);
    if (type->kind == TYPE_STRING) return PyUnicode_FromString((const char *)components[0]);
    if (type->kind == TYPE_ARRAY || type->kind == TYPE_RECORD) return create_result_view(arguments, type, components);
    if (type->kind == TYPE_OPTIONAL)
        return components[0] & 1 ? create_result(arguments, type->element, components + 1) : Py_NewRef(Py_None);
    if (!type_is_tuple_or_dataclass(type)) return value_from_components(type, components); /* It raises an error. */
    PyObject *tuple = PyTuple_New(type->member_count);
    for (int i = 0; tuple && i < type->member_count; i++) {
        PyObject *item = create_result(arguments, type->members[i].type, components + type->members[i].first_component);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        if (!item) Py_CLEAR(tuple);
    }
    if (tuple) Py_SETREF(tuple, create_aggregate(type, tuple));
    return tuple;
}

/* ---- Calling ---- */

static const CompiledKernel *load_host_function(Overload *overload) {
    const KernelList *kernels = overload->function.kernel_lists;
    const CompiledKernel *function = kernels ? kernel_list_try_get_first(kernels) : NULL;
    if (function) return function;
    kl_device *device = overload_get_device(overload);
    return device ? overload_load_first_kernel(overload, device) : NULL;
}

static int reject_read_only_writes(const DispatchEntry *entry, const MarshalledArguments *arguments,
                                   const bool *written) {
    for (int i = 0; i < arguments->array_count; i++) {
        if (!(arguments->arrays[i].flags & VIEW_READ_ONLY) || !written[entry->conversion.array_components[i]]) continue;
        PyErr_Format(PyExc_ValueError, "the function writes to '%s', which is read-only",
                     get_parameter_name(entry, arguments->arrays[i].argument_index));
        return -1;
    }
    return 0;
}

static int get_capture_addresses(const Program *program, uint64_t *out_components) {
    EACH (capture, program->captures) {
        out_components[capture_index] = (uintptr_t)capture.constant_info->bytes;
        if (capture.constant_info->kind != CONSTANT_DEVICE_ARRAY) continue;
        raise_kernlet_error("TypingError", "%s runs on the host, so it cannot use a device array", program->name);
        return -1;
    }
    return 0;
}

int overload_run_on_host(Overload *overload, kl_device *device, const uint64_t *components, unsigned grid_size,
                         unsigned block_size) {
    const Program *program = overload->program;
    uint64_t all_components[program->component_count + program->captures.count];
    memcpy(all_components, components, sizeof *components * (size_t)program->component_count);
    if (get_capture_addresses(program, all_components + program->component_count) < 0) return -1;
    KernelList *kernels = overload_get_kernels(overload, device);
    if (!kernels) return -1;
    LaunchValues launch_values = {all_components, {grid_size, 1, 1}, {block_size, 1, 1}};
    CompiledKernel *kernel = kernel_list_try_find(kernels, &launch_values);
    if (!kernel && CALL_JIT(kernel_list_find(kernels, &launch_values, &kernel)) < 0) return -1;
    return WITHOUT_GIL(run_kernel_on_host(kernel, &launch_values));
}

static PyObject *call_resolved_function(const DispatchEntry *entry, const MarshalledArguments *arguments) {
    const Program *program = entry->overload->program;
    const CompiledKernel *function = load_host_function(entry->overload);
    if (!function || reject_read_only_writes(entry, arguments, function->specialisation->may_write) < 0) return NULL;
    uint64_t components[program->component_count + program->captures.count + 1],
        results[program->signature.result->component_count + 1];
    apply_argument_conversion(&entry->conversion, arguments->components, components);
    if (get_capture_addresses(program, components + program->component_count) < 0 ||
        WITHOUT_GIL(call_host_function(function, components, results)) < 0)
        return NULL;
    return create_result(arguments, program->signature.result, results);
}

static PyObject *bind_host_arguments(const Dispatcher *dispatcher, PyObject *args, PyObject *keywords,
                                     uint64_t *out_constant_mask) {
    PyObject *names = keywords ? PySequence_Tuple(keywords) : PyTuple_New(0);
    PyObject *values = !names ? NULL : keywords ? PyDict_Values(keywords) : PyTuple_New(0);
    PyObject *bound = values
                          ? bind_arguments(dispatcher, PySequence_Fast_ITEMS(args), PyTuple_GET_SIZE(args),
                                           (KeywordArguments){names, PySequence_Fast_ITEMS(values)}, out_constant_mask)
                          : NULL;
    Py_XDECREF(values);
    Py_XDECREF(names);
    return bound;
}

static PyObject *host_dispatcher_call(PyObject *object, PyObject *args, PyObject *keywords) {
    Dispatcher *self = (Dispatcher *)object;
    uint64_t constant_mask = 0;
    bool needs_binding = (keywords && PyDict_GET_SIZE(keywords)) || has_bindable_count(self, PyTuple_GET_SIZE(args));
    PyObject *positional = needs_binding ? bind_host_arguments(self, args, keywords, &constant_mask) : Py_NewRef(args);
    if (!positional) return NULL;
    MarshalledArguments arguments;
    const DispatchEntry *entry = dispatcher_resolve(self, &arguments, NULL, PySequence_Fast_ITEMS(positional),
                                                    PyTuple_GET_SIZE(positional), constant_mask);
    PyObject *result = entry ? call_resolved_function(entry, &arguments) : NULL;
    release_marshalled_arguments(&arguments);
    Py_DECREF(positional);
    return result;
}

PyTypeObject host_dispatcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0) /* The other slots are inherited. */
        .tp_name = "kernlet._core.HostDispatcher",
    .tp_doc = "A dispatcher that calls its function on the host.",
    .tp_base = &dispatcher_type,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_call = host_dispatcher_call,
};
