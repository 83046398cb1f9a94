/* Launching an overload whose arguments are marshalled. The JIT is tried first with the GIL held, and is called without
 * the GIL only if it has to compile, load or tune. */
#include "python/kernel/jit_bridge.h"
#include "python/kernel/module_callbacks.h"
#include "python/kernel/overload.h"
#include "python/resolver/object_casts.h"
#include "python/resolver/value.h"
#include "python/runtime/array.h"
#include "python/runtime/array_import.h"
#include "python/runtime/array_order.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/staging.h"
#include "python/runtime/startup.h"
#include "python/runtime/transfer.h"
#include "python/support/shared_reference.h"

/* `status` is that of a step before the kernel is queued. Returns it. */
static kl_status note_rejection(LaunchRequest *launch, kl_status status) {
    kl_code code = kl_status_code(status);
    if (launch)
        launch->is_rejected =
            code == KL_INVALID_ARGUMENT || code == KL_TYPING_ERROR || code == KL_UNSUPPORTED || code == KL_BUILD_ERROR;
    return status;
}

/* ---- The first kernel ---- */

kl_device *overload_get_device(const Overload *overload) {
    if (overload->program->convention != CONVENTION_HOST) return get_current_device();
    kl_device *device;
    return WITHOUT_GIL(kl_device_get(KL_CPU, 0, &device)) < 0 ? NULL : device;
}

int overload_start_compilation(Overload *overload, kl_device *device, LaunchRequest *launch) {
    KernelList *kernels = overload_get_kernels(overload, device);
    if (!kernels) return -1;
    if (kernels->first) return 0;
    /* `launch->components` does not include the addresses of the captures yet. */
    if (!launch || overload->program->captures.count)
        return CALL_JIT(note_rejection(launch, kernel_list_start(kernels, NULL)));
    LaunchValues launch_values = make_launch_values(launch->components, &launch->configuration);
    return CALL_JIT(note_rejection(launch, kernel_list_start(kernels, &launch_values)));
}

CompiledKernel *overload_load_first_kernel(Overload *overload, kl_device *device) {
    KernelList *kernels = overload_get_kernels(overload, device);
    if (!kernels || (!kernel_list_try_get_first(kernels) && CALL_JIT(kernel_list_load_first(kernels)) < 0)) return NULL;
    return kernels->first;
}

int overload_suggest_block_size(Overload *overload, kl_device *device, int64_t shared_size) {
    KernelList *kernels = overload_get_kernels(overload, device);
    if (!kernels) return -1;
    const CompiledKernel *first = kernels->first;
    int block_size = first && !shared_size ? first->suggested_block_size : 0;
    if (!block_size && CALL_JIT(kernel_list_suggest_block_size(kernels, (size_t)shared_size, &block_size)) < 0)
        return -1;
    return block_size;
}

/* ---- Queuing a kernel ---- */

/* Numba raises CudaAPIError for a launch that exceeds a limit, and programs catch that. */
static kl_status convert_to_driver_error(kl_status status) {
    enum { INVALID_VALUE = 1, COOPERATIVE_TOO_LARGE = 720 };
    int64_t driver_result = kl_status_detail(status);
    if (kl_status_code(status) != KL_INVALID_ARGUMENT || !driver_result) return status;
    bool is_too_large = driver_result == COOPERATIVE_TOO_LARGE;
    kl_status error = status_new(KL_DRIVER_ERROR, "%s: %s",
                                 is_too_large ? "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE" : "CUDA_ERROR_INVALID_VALUE",
                                 kl_status_message(status));
    kl_status_free(status);
    return status_with_detail(error, is_too_large ? driver_result : INVALID_VALUE);
}

/* Needs no GIL. */
static kl_status queue_kernel(const KernelSelection *selection, LaunchRequest *launch,
                              const LaunchValues *launch_values) {
    bool has_host_arrays = launch->operands && launch->operands->host_count;
    if (has_host_arrays) TRY(operands_copy_in(launch->operands));
    kl_status status = launch_selected_kernel(selection, launch->consumer->stream, &launch->configuration,
                                              launch_values, launch->memories, launch->memory_count);
    if (status) return convert_to_driver_error(note_rejection(launch, status));
    if (has_host_arrays) TRY(operands_copy_back(launch->operands, launch->has_explicit_stream));
    if (!selection->kernel->options->program->options.debug || kl_graph_is_recording()) return NULL;
    bool is_capturing;
    TRY(kl_stream_is_capturing(launch->consumer->stream, &is_capturing));
    return is_capturing ? NULL : kl_stream_synchronize(launch->consumer->stream);
}

static const ArrayView *get_capture_view(PyObject *arrays, int index) {
    return &((DeviceArray *)PyTuple_GET_ITEM(arrays, index))->view;
}

static int declare_capture_writes(const CompiledKernel *kernel, PyObject *capture_arrays) {
    const bool *written = kernel->specialisation->may_write + kernel->options->program->component_count;
    for (int i = 0; i < PyTuple_GET_SIZE(capture_arrays); i++) {
        PyObject *foreign_array = get_capture_view(capture_arrays, i)->foreign_array;
        if (foreign_array && written[i] && notify_producer_of_write(foreign_array) < 0) return -1;
    }
    return 0;
}

static kl_status select_kernel(KernelList *kernels, const LaunchRequest *launch, const LaunchValues *launch_values,
                               KernelSelection *out_selection) {
    if (!launch->is_trial) return kernel_list_select(kernels, launch_values, launch->consumer->stream, out_selection);
    out_selection->timing_events = launch->timing_events;
    return kernel_list_find(kernels, launch_values, &out_selection->kernel);
}

/* `capture_arrays` is NULL if the kernel has no captures. */
static int select_and_queue_kernel(KernelList *kernels, LaunchRequest *launch, PyObject *capture_arrays) {
    LaunchValues launch_values = make_launch_values(launch->components, &launch->configuration);
    KernelSelection selection = {launch->is_trial ? NULL : kernel_list_try_select(kernels, &launch_values)};
    if (!selection.kernel &&
        CALL_JIT(note_rejection(launch, select_kernel(kernels, launch, &launch_values, &selection))) < 0)
        return -1;
    if (kernels->options->callbacks.load_module && set_up_module(selection.kernel) < 0) return -1;
    if (launch->declare_writes && launch->declare_writes(launch, selection.kernel->specialisation->may_write) < 0)
        return -1;
    if (capture_arrays && declare_capture_writes(selection.kernel, capture_arrays) < 0) return -1;
    return WITHOUT_GIL(queue_kernel(&selection, launch, &launch_values));
}

/* ---- Captured arrays ---- */

/* The kernel has the dtype, the shape and the strides as constants, but another library can change them in place. */
static int check_capture_layout(const Capture *capture, const DeviceArray *array) {
    const ArrayView *view = &array->view;
    const uint64_t *layout = capture->constant_info->components + 1;
    size_t shape_size = sizeof *layout * (size_t)view->ndim;
    const Type *type = type_from_value((PyObject *)array);
    if (!type) return -1;
    if (type == capture->constant_info->type && !memcmp(layout, view->shape, shape_size) &&
        !memcmp(layout + view->ndim, view->strides, shape_size))
        return 0;
    PyErr_Format(PyExc_TypeError,
                 "the dtype or the layout of a captured %s changed after the kernel was typed: call recompile()",
                 capture->constant_info->name);
    return -1;
}

/* Returns a new reference to a DeviceArray: a view of a captured device array, or a copy of captured host data. */
static PyObject *create_capture_array(const Capture *capture, ConsumerStream *consumer) {
    DeviceArray *array = NULL;
    if (capture->constant_info->kind == CONSTANT_DEVICE_ARRAY) {
        if (array_import(as_python_object(capture->object), consumer, &array) == 0)
            PyErr_Format(PyExc_TypeError, "%s is no longer a device array", capture->constant_info->name);
        if (array && check_capture_layout(capture, array) < 0) Py_CLEAR(array);
        return (PyObject *)array;
    }
    bool is_capturing;
    if (WITHOUT_GIL(kl_stream_is_capturing(consumer->stream, &is_capturing)) < 0) return NULL;
    kl_stream *stream =
        is_capturing ? kl_device_stream(kl_stream_device(consumer->stream), KL_STREAM_DEFAULT) : consumer->stream;
    npy_intp size = (npy_intp)capture->constant_info->size;
    PyObject *bytes = PyArray_SimpleNewFromData(1, &size, NPY_UINT8, (void *)capture->constant_info->bytes);
    if (bytes) array = array_upload(bytes, stream, NULL);
    Py_XDECREF(bytes);
    /* Later launches may use other streams, which are not ordered after the upload. */
    if (array && WITHOUT_GIL(kl_stream_synchronize(stream)) < 0) Py_CLEAR(array);
    return (PyObject *)array;
}

static bool has_same_elements(const ArrayView *view, const ForeignArray *foreign) {
    const kl_array *layout = &foreign->layout;
    size_t shape_size = sizeof *layout->shape * (size_t)view->ndim;
    return foreign->device && layout->data == view->data && layout->ndim == view->ndim &&
           !memcmp(layout->shape, view->shape, shape_size) && !memcmp(layout->strides, view->strides, shape_size) &&
           (foreign->dtype == view->dtype || PyArray_EquivTypes(foreign->dtype, view->dtype));
}

/* Orders `consumer` with the library of a captured array, as for an argument. Returns 1, 0 if `view` no longer
 * describes that array, or -1. */
static int revalidate_capture(const Capture *capture, const ArrayView *view, ConsumerStream *consumer) {
    if (!kl_memory_is_valid(view->memory)) return 0;
    if (!view->foreign_array) return 1;
    if (view->foreign_array != as_python_object(capture->object)) /* The kernel captured a view of it. */
        return !consumer->is_named && consumer_add_view(consumer, view) < 0 ? -1 : 1;
    ForeignArray foreign;
    int found = describe_foreign_array(view->foreign_array, consumer, &foreign);
    if (found <= 0) return found;
    bool is_unchanged = has_same_elements(view, &foreign);
    foreign_array_release(&foreign);
    return is_unchanged;
}

/* Returns a new reference to a tuple with a DeviceArray for each capture. It creates new ones after a device reset, or
 * if another library has replaced an array's memory. */
static PyObject *get_capture_arrays(Overload *overload, KernelList *kernels, ConsumerStream *consumer) {
    const Program *program = overload->program;
    PyObject *arrays = load_shared_reference(overload, get_captures_field(kernels));
    int is_valid = arrays != NULL;
    for (int i = 0; is_valid > 0 && i < program->captures.count; i++)
        is_valid = revalidate_capture(&program->captures.items[i], get_capture_view(arrays, i), consumer);
    if (is_valid < 0) Py_CLEAR(arrays);
    if (is_valid) return arrays;
    Py_XSETREF(arrays, PyTuple_New(program->captures.count));
    for (int i = 0; arrays && i < program->captures.count; i++) {
        PyObject *array = create_capture_array(&program->captures.items[i], consumer);
        if (array) PyTuple_SET_ITEM(arrays, i, array);
        if (!array) Py_CLEAR(arrays);
    }
    if (arrays) store_shared_reference(overload, get_captures_field(kernels), arrays);
    return arrays;
}

static int launch_with_captures(Overload *overload, KernelList *kernels, LaunchRequest *launch) {
    const Program *program = overload->program;
    PyObject *arrays = get_capture_arrays(overload, kernels, launch->consumer);
    if (!arrays) return -1;
    int capture_count = program->captures.count;
    uint64_t components[program->component_count + capture_count];
    kl_memory *memories[launch->memory_count + capture_count];
    for (int i = 0; i < program->component_count; i++) components[i] = launch->components[i];
    for (int i = 0; i < launch->memory_count; i++) memories[i] = launch->memories[i];
    for (int i = 0; i < capture_count; i++) {
        components[program->component_count + i] = (uintptr_t)get_capture_view(arrays, i)->data;
        memories[launch->memory_count + i] = get_capture_view(arrays, i)->memory;
    }
    LaunchRequest original = *launch;
    launch->components = components;
    launch->memories = memories;
    launch->memory_count += capture_count;
    int result = select_and_queue_kernel(kernels, launch, arrays);
    *launch = original;
    Py_DECREF(arrays);
    return result;
}

int overload_launch(Overload *overload, LaunchRequest *launch) {
    KernelList *kernels = overload_get_kernels(overload, kl_stream_device(launch->consumer->stream));
    if (!kernels) return -1;
    if (overload->program->captures.count) return launch_with_captures(overload, kernels, launch);
    return select_and_queue_kernel(kernels, launch, NULL);
}
