#include "python/runtime/transfer.h"

#include "python/runtime/allocation.h"
#include "python/runtime/array.h"
#include "python/runtime/array_import.h"
#include "python/runtime/array_order.h"
#include "python/runtime/element_copy.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/mapped_array.h"
#include "python/runtime/stream.h"
#include "python/support/arguments.h"
#include "python/support/conversions.h"

static void describe_device_operand(DeviceArray *array, ArrayCopyOperand *out_operand) {
    view_to_layout(&array->view, &out_operand->layout);
    out_operand->dtype = array->view.dtype;
    out_operand->flags = array->view.flags;
    out_operand->owner = (PyObject *)array;
}

/* Converts a scalar or a sequence to `dtype` as NumPy's assignment does, so an integer out of range raises. */
static PyObject *convert_to_host_array(PyObject *object, PyArray_Descr *dtype) {
    Py_XINCREF(dtype);
    if (!dtype || !PyArray_IsAnyScalar(object))
        return PyArray_FromAny(object, dtype, 0, 0, dtype ? NPY_ARRAY_FORCECAST : 0, NULL);
    PyArrayObject *array = (PyArrayObject *)PyArray_Zeros(0, NULL, dtype, 0);
    if (array && PyArray_Pack(PyArray_DESCR(array), PyArray_DATA(array), object) < 0) Py_CLEAR(array);
    return (PyObject *)array;
}

int describe_copy_operand(PyObject *object, PyArray_Descr *dtype, ConsumerStream *consumer,
                          ArrayCopyOperand *out_operand) {
    DeviceArray *array;
    int found = describe_host_array(object, &out_operand->layout, &out_operand->dtype, &out_operand->flags);
    if (found > 0) out_operand->owner = Py_NewRef(object);
    if (found == 0 && (found = array_import(object, consumer, &array)) > 0) describe_device_operand(array, out_operand);
    if (found != 0) return found < 0 ? -1 : 0;
    out_operand->owner = convert_to_host_array(object, dtype);
    if (out_operand->owner &&
        describe_host_array(out_operand->owner, &out_operand->layout, &out_operand->dtype, &out_operand->flags) < 0)
        Py_CLEAR(out_operand->owner);
    return out_operand->owner ? 0 : -1;
}

static bool is_host_accessible(const kl_array *layout) {
    return !layout->memory || kl_memory_describe(layout->memory)->host_address;
}

/* Without a stream, a copy that involves host-accessible memory must complete before it returns. A device-to-device
 * copy never waits. */
static kl_copy_mode choose_copy_mode(const kl_array *target, const kl_array *source, bool has_stream) {
    bool must_wait =
        !has_stream && (is_host_accessible(target) || is_host_accessible(source)) && !kl_graph_is_recording();
    return must_wait ? KL_COPY_WAIT : KL_COPY_QUEUE;
}

static int copy_operands(kl_stream *stream, ArrayCopyOperand *target, ArrayCopyOperand *source, bool has_stream) {
    return copy_into_array(stream, &target->layout, &source->layout, target->dtype, target->owner,
                           choose_copy_mode(&target->layout, &source->layout, has_stream));
}

PyObject *download_elements(kl_stream *stream, kl_array *source, PyArray_Descr *dtype) {
    kl_array target = *source;
    target.memory = target.data = NULL;
    make_dense(&target, false);
    PyObject *host = create_host_array(&PyArray_Type, &target, dtype);
    if (!host) return NULL;
    target.data = PyArray_DATA((PyArrayObject *)host);
    if (WITHOUT_GIL(kl_copy(stream, &target, source, KL_COPY_WAIT)) < 0) Py_CLEAR(host);
    return host;
}

PyObject *array_download(const DeviceArray *array, kl_stream *stream) {
    kl_array source;
    view_to_layout(&array->view, &source);
    return download_elements(stream, &source, array->view.dtype);
}

DeviceArray *copy_to_new_array(kl_stream *stream, kl_array *source, PyArray_Descr *dtype, int flags,
                               PyObject *stream_object) {
    kl_array target = *source;
    make_dense(&target, true);
    DeviceArray *array = array_allocate(stream, KL_MEMORY_DEVICE, &target, dtype, flags, stream_object);
    if (!array) return NULL;
    kl_copy_mode mode = choose_copy_mode(&target, source, stream_is_given(stream_object));
    if (WITHOUT_GIL(copy_elements(stream, &target, source, mode)) < 0) Py_CLEAR(array);
    return array;
}

/* As in Numba, an `object` that is already on a device is not copied. */
static PyObject *upload_object(PyObject *object, kl_stream *stream, PyObject *stream_object, bool should_copy) {
    if (is_device_array(object)) return Py_NewRef(object);
    ArrayCopyOperand source;
    ConsumerStream consumer;
    consumer_init(&consumer, kl_stream_retain(stream), stream_is_given(stream_object));
    int described = describe_copy_operand(object, NULL, &consumer, &source);
    if (!consumer_close_with_object(&consumer, described < 0 ? NULL : source.owner)) return NULL;
    if (source.layout.memory) return source.owner;
    int flags = source.flags & VIEW_RECORD;
    if (!should_copy) make_dense(&source.layout, true);
    DeviceArray *array =
        should_copy ? copy_to_new_array(stream, &source.layout, source.dtype, flags, stream_object)
                    : array_allocate(stream, KL_MEMORY_DEVICE, &source.layout, source.dtype, flags, stream_object);
    Py_DECREF(source.owner);
    return (PyObject *)array;
}

DeviceArray *array_upload(PyObject *host, kl_stream *stream, PyObject *stream_object) {
    return (DeviceArray *)upload_object(host, stream, stream_object, true);
}

static void drop_unit_axes(kl_array *layout) {
    int kept_count = 0;
    for (int i = 0; i < layout->ndim; i++) {
        if (layout->shape[i] == 1) continue;
        layout->shape[kept_count] = layout->shape[i];
        layout->strides[kept_count++] = layout->strides[i];
    }
    layout->ndim = kept_count;
}

static bool shapes_match_ignoring_unit_axes(const kl_array *a, const kl_array *b) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a->ndim && a->shape[i] == 1) i++;
        while (j < b->ndim && b->shape[j] == 1) j++;
        if (i == a->ndim || j == b->ndim) return i == a->ndim && j == b->ndim;
        if (a->shape[i] != b->shape[j]) return false;
    }
}

/* Checks that the dtypes and shapes match, and drops the axes of length 1, in which Numba allows them to differ. */
static int match_operands(ArrayCopyOperand *self_operand, ArrayCopyOperand *other_operand) {
    if (self_operand->dtype != other_operand->dtype && !PyArray_EquivTypes(self_operand->dtype, other_operand->dtype)) {
        PyErr_Format(PyExc_TypeError, "incompatible dtype: %S vs. %S", self_operand->dtype, other_operand->dtype);
        return -1;
    }
    if (!shapes_match_ignoring_unit_axes(&self_operand->layout, &other_operand->layout)) {
        PyObject *self_shape = dims_to_tuple(self_operand->layout.ndim, self_operand->layout.shape);
        PyObject *other_shape =
            self_shape ? dims_to_tuple(other_operand->layout.ndim, other_operand->layout.shape) : NULL;
        if (other_shape) PyErr_Format(PyExc_ValueError, "incompatible shape: %R vs. %R", self_shape, other_shape);
        Py_XDECREF(self_shape);
        Py_XDECREF(other_shape);
        return -1;
    }
    drop_unit_axes(&self_operand->layout);
    drop_unit_axes(&other_operand->layout);
    return 0;
}

static int copy_from_object(DeviceArray *self, PyObject *object, PyObject *stream_object) {
    ArrayCopyOperand self_operand, other_operand;
    ConsumerStream consumer;
    int result = open_stream_for_write(&consumer, self, stream_object);
    if (result == 0) result = describe_copy_operand(object, NULL, &consumer, &other_operand);
    if (result == 0) {
        describe_device_operand(self, &self_operand);
        result = match_operands(&self_operand, &other_operand);
        if (result == 0) result = copy_operands(consumer.stream, &self_operand, &other_operand, consumer.is_named);
        Py_DECREF(other_operand.owner);
    }
    return consumer_close(&consumer, result);
}

/* Whether a copy from `array` into `host` is only queued: it has a stream of its own, and `host` is pinned. */
static bool is_download_queued(const DeviceArray *array, const kl_array *host) {
    kl_memory *pinned_memory = array_has_stream(array) ? kl_memory_find(host->data, 1) : NULL;
    kl_memory_release(pinned_memory);
    return pinned_memory != NULL;
}

static PyObject *copy_into_host_array(DeviceArray *self, PyObject *host, PyObject *stream_object) {
    ArrayCopyOperand self_operand, other_operand;
    int found = describe_host_array(host, &other_operand.layout, &other_operand.dtype, &other_operand.flags);
    if (found == 0) PyErr_Format(PyExc_TypeError, "copy_to_host needs a NumPy array, not %s", Py_TYPE(host)->tp_name);
    if (found <= 0) return NULL;
    if (other_operand.flags & VIEW_READ_ONLY) return PyErr_Format(PyExc_ValueError, "the host array is read-only");
    other_operand.owner = host; /* Borrowed. */
    describe_device_operand(self, &self_operand);
    if (match_operands(&self_operand, &other_operand) < 0) return NULL;
    ConsumerStream consumer;
    bool has_stream = stream_is_given(stream_object) || is_download_queued(self, &other_operand.layout);
    int result = (has_stream ? open_stream_for_read : open_stream_for_host_read)(&consumer, self, stream_object);
    if (result == 0) result = copy_operands(consumer.stream, &other_operand, &self_operand, has_stream);
    return consumer_close(&consumer, result) < 0 ? NULL : Py_NewRef(host);
}

PyObject *array_copy_to_host(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"copy_to_host", 0, {"ary", "stream"}};
    PyObject *values[2];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    if (values[0] && values[0] != Py_None) return copy_into_host_array(self, values[0], values[1]);
    ConsumerStream consumer;
    int result = open_stream_for_host_read(&consumer, self, values[1]);
    return consumer_close_with_object(&consumer, result < 0 ? NULL : array_download(self, consumer.stream));
}

PyObject *array_copy_to_device(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"copy_to_device", 1, {"ary", "stream"}};
    PyObject *values[2];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    return result_to_none(copy_from_object(self, values[0], values[1]));
}

PyObject *array_to_numpy(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"__array__", 0, {"dtype", "copy"}};
    PyObject *values[2];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    if (values[1] == Py_False)
        return PyErr_Format(PyExc_ValueError,
                            "`copy=False` is not supported: a device array's data is not on the host");
    PyObject *host = array_copy_to_host(self, NULL, 0, NULL);
    if (host && values[0] && values[0] != Py_None)
        Py_SETREF(host, PyObject_CallMethod(host, "__array__", "(O)", values[0]));
    return host;
}

static PyObject *to_device(PyObject *Py_UNUSED(self), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"to_device", 1, {"obj", "stream", "copy", "to"}};
    PyObject *values[4];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    PyObject *object = values[0], *stream_object = values[1], *target = values[3];
    int should_copy = flag_from_object(values[2], true);
    if (should_copy < 0) return NULL;
    if (target && target != Py_None) {
        if (!should_copy) return Py_NewRef(target);
        PyObject *result =
            PyObject_CallMethod(target, "copy_to_device", "OO", object, stream_object ? stream_object : Py_None);
        Py_XDECREF(result);
        return result ? Py_NewRef(target) : NULL;
    }
    if (!PyArray_CheckExact(object) && is_mapped_array(object)) return Py_NewRef(object);
    kl_stream *stream = resolve_stream(stream_object);
    PyObject *array = stream ? upload_object(object, stream, stream_object, should_copy) : NULL;
    kl_stream_release(stream);
    return array;
}

static PyMethodDef functions[] = {
    {"to_device", FASTCALL(to_device),
     "to_device($module, /, obj, stream=0, copy=True, to=None)\n--\n\n"
     "Copies a host array, or any object that NumPy can convert, to a new array on the current device, or into "
     "`to`.\n\n"
     "An array that is on a device already is returned as a view. With copy=False the memory is only allocated."},
    {NULL},
};

int add_transfers(PyObject *module) { return PyModule_AddFunctions(module, functions); }
