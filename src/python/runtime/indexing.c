#include "python/runtime/indexing.h"

#include "python/runtime/allocation.h"
#include "python/runtime/array.h"
#include "python/runtime/array_order.h"
#include "python/runtime/element_copy.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/startup.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/runtime/transfer.h"
#include "python/support/arguments.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"

AdvancedIndexing advanced_indexing;

typedef struct IndexResult {
    kl_array layout;
    PyArray_Descr *dtype; /* Borrowed from the array's dtype. */
    bool is_element;      /* The result is a scalar or a record, not an array. */
} IndexResult;

static int add_axis(kl_array *layout, int64_t length, int64_t stride) {
    if (layout->ndim == KL_MAX_DIMS) {
        PyErr_Format(PyExc_IndexError, "the result would have more than %d dimensions", KL_MAX_DIMS);
        return -1;
    }
    layout->shape[layout->ndim] = length;
    layout->strides[layout->ndim++] = stride;
    return 0;
}

static void advance_data(kl_array *layout, int64_t bytes) { layout->data = (void *)((intptr_t)layout->data + bytes); }

static int apply_slice(kl_array *layout, PyObject *slice, int64_t length, int64_t stride) {
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0) return -1;
    Py_ssize_t count = PySlice_AdjustIndices(length, &start, &stop, step);
    if (count > 0) advance_data(layout, start * stride);
    return add_axis(layout, count,
                    count > 1 ? stride * step : stride); /* With one element, `stride * step` could overflow. */
}

static int apply_integer(kl_array *layout, PyObject *key, const ArrayView *view, int axis) {
    if (!PyIndex_Check(key) || PyBool_Check(key) || (PyArray_Check(key) && !PyArray_IsZeroDim(key))) {
        PyErr_Format(PyExc_TypeError,
                     "a device array is indexed by integers, slices, None, ..., integer arrays and masks, not by %s",
                     Py_TYPE(key)->tp_name);
        return -1;
    }
    Py_ssize_t index = PyNumber_AsSsize_t(key, PyExc_IndexError), length = view->shape[axis];
    if (index == -1 && PyErr_Occurred()) return -1;
    if (index < -length || index >= length) {
        PyErr_Format(PyExc_IndexError, "index %zd is out of bounds for axis %d with size %zd", index, axis, length);
        return -1;
    }
    advance_data(layout, (index < 0 ? index + length : index) * view->strides[axis]);
    return 0;
}

/* Returns the number of axes that the explicit or implied trailing ellipsis covers; negative on error. */
static Py_ssize_t count_ellipsis_axes(const ArrayView *view, PyObject *const *keys, Py_ssize_t count,
                                      bool *out_has_ellipsis) {
    Py_ssize_t indexed_count = 0, ellipsis_count = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        ellipsis_count += keys[i] == Py_Ellipsis;
        indexed_count += keys[i] != Py_Ellipsis && keys[i] != Py_None;
    }
    *out_has_ellipsis = ellipsis_count > 0;
    if (ellipsis_count > 1) {
        PyErr_SetString(PyExc_IndexError, "an index can only have a single ellipsis ('...')");
        return -1;
    }
    if (indexed_count > view->ndim)
        PyErr_Format(PyExc_IndexError, "too many indices: %zd for an array of %d dimensions", indexed_count,
                     view->ndim);
    return view->ndim - indexed_count;
}

static int copy_axes(kl_array *layout, const ArrayView *view, int first, int end) {
    for (int axis = first; axis < end; axis++)
        if (add_axis(layout, view->shape[axis], view->strides[axis]) < 0) return -1;
    return 0;
}

static int select_by_position(const ArrayView *view, PyObject *const *keys, Py_ssize_t count,
                              IndexResult *out_selection) {
    bool has_ellipsis;
    Py_ssize_t ellipsis_axis_count = count_ellipsis_axes(view, keys, count, &has_ellipsis);
    if (ellipsis_axis_count < 0) return -1;
    kl_array *layout = &out_selection->layout;
    layout->memory = view->memory;
    layout->data = view->data;
    layout->item_size = PyDataType_ELSIZE(view->dtype);
    layout->ndim = 0;
    int axis = 0, result = 0;
    for (Py_ssize_t i = 0; i < count && result == 0; i++) {
        if (keys[i] == Py_None) {
            result = add_axis(layout, 1, 0);
        } else if (keys[i] == Py_Ellipsis) {
            result = copy_axes(layout, view, axis, axis + (int)ellipsis_axis_count);
            axis += (int)ellipsis_axis_count;
        } else {
            result = PySlice_Check(keys[i]) ? apply_slice(layout, keys[i], view->shape[axis], view->strides[axis])
                                            : apply_integer(layout, keys[i], view, axis);
            axis++;
        }
    }
    if (result < 0 || copy_axes(layout, view, axis, view->ndim) < 0) return -1;
    out_selection->dtype = view->dtype;
    out_selection->is_element = layout->ndim == 0 && !has_ellipsis;
    return 0;
}

int select_layout(const ArrayView *view, PyObject *const *keys, Py_ssize_t count, kl_array *out_layout) {
    IndexResult selection;
    if (select_by_position(view, keys, count, &selection) < 0) return -1;
    *out_layout = selection.layout;
    return 0;
}

/* Appends the axes of a subarray field to the layout. */
static int expand_subarray(IndexResult *selection) {
    for (PyArray_ArrayDescr *inner; (inner = PyDataType_SUBARRAY(selection->dtype));) {
        kl_array field;
        selection->dtype = inner->base;
        if (layout_from_objects(inner->shape, NULL, inner->base, KL_ORDER_C, &field) < 0) return -1;
        for (int i = 0; i < field.ndim; i++)
            if (add_axis(&selection->layout, field.shape[i], field.strides[i]) < 0) return -1;
    }
    selection->layout.item_size = PyDataType_ELSIZE(selection->dtype);
    return 0;
}

static int select_field(const ArrayView *view, PyObject *name, IndexResult *out_selection) {
    PyObject *field = PyDataType_HASFIELDS(view->dtype) ? PyDict_GetItem(PyDataType_FIELDS(view->dtype), name) : NULL;
    if (!field) {
        PyErr_Format(PyExc_KeyError, "%S has no field %R", view->dtype, name);
        return -1;
    }
    view_to_layout(view, &out_selection->layout);
    advance_data(&out_selection->layout, PyLong_AsSsize_t(PyTuple_GET_ITEM(field, 1)));
    out_selection->dtype = (PyArray_Descr *)PyTuple_GET_ITEM(field, 0);
    if (expand_subarray(out_selection) < 0) return -1;
    out_selection->is_element = (view->flags & VIEW_RECORD) && out_selection->layout.ndim == 0;
    return 0;
}

static int select_elements(const ArrayView *view, PyObject *key, IndexResult *out_selection) {
    if (PyUnicode_Check(key)) return select_field(view, key, out_selection);
    if (PyTuple_Check(key))
        return select_by_position(view, &PyTuple_GET_ITEM(key, 0), PyTuple_GET_SIZE(key), out_selection);
    if (!(view->flags & VIEW_RECORD) || !PyIndex_Check(key) || !PyDataType_HASFIELDS(view->dtype))
        return select_by_position(view, &key, 1, out_selection);
    PyObject *name = PyObject_GetItem(PyDataType_NAMES(view->dtype), key);
    int result = name ? select_field(view, name, out_selection) : -1;
    Py_XDECREF(name);
    return result;
}

/* If `*key` is or contains an integer array or a mask, sets `*out_keys` to its items and returns their count. Otherwise
 * returns 0. */
static Py_ssize_t get_advanced_keys(const DeviceArray *array, PyObject *const *key, PyObject *const **out_keys) {
    Py_ssize_t count = PyTuple_Check(*key) ? PyTuple_GET_SIZE(*key) : 1;
    *out_keys = PyTuple_Check(*key) ? &PyTuple_GET_ITEM(*key, 0) : key;
    for (Py_ssize_t i = 0; i < count && !(array->view.flags & VIEW_RECORD); i++) {
        PyObject *item = (*out_keys)[i];
        if (!PyLong_CheckExact(item) && !PySlice_Check(item) && advanced_indexing.is_index_array(item)) return count;
    }
    return 0;
}

/* ---- Reading ---- */

static PyObject *get_item(DeviceArray *self, PyObject *key, PyObject *stream_object) {
    PyObject *const *keys;
    Py_ssize_t key_count = get_advanced_keys(self, &key, &keys);
    if (key_count) return advanced_indexing.get_item(self, keys, key_count, stream_object);
    IndexResult selection;
    if (select_elements(&self->view, key, &selection) < 0) return NULL;
    if (!selection.is_element || PyDataType_HASFIELDS(selection.dtype))
        return array_create_view(self, &selection.layout, selection.dtype, selection.is_element ? VIEW_RECORD : 0,
                                 stream_object);
    ConsumerStream consumer;
    PyObject *host = open_stream_for_host_read(&consumer, self, stream_object) < 0
                         ? NULL
                         : download_elements(consumer.stream, &selection.layout, selection.dtype);
    host = consumer_close_with_object(&consumer, host);
    return host ? PyArray_Return((PyArrayObject *)host) : NULL;
}

PyObject *array_subscript(DeviceArray *self, PyObject *key) { return get_item(self, key, NULL); }

PyObject *array_getitem(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"getitem", 1, {"item", "stream"}};
    PyObject *values[2];
    return match_arguments(&parameters, args, nargs, kwnames, values) < 0 ? NULL : get_item(self, values[0], values[1]);
}

/* ---- Assigning ---- */

/* Replaces `operand` by a host array of `dtype`. NumPy does the conversion, so any pair of dtypes is supported. */
static int convert_on_host(ArrayCopyOperand *operand, PyArray_Descr *dtype, kl_stream *stream) {
    PyObject *host = operand->layout.memory ? download_elements(stream, &operand->layout, operand->dtype)
                                            : Py_NewRef(operand->owner);
    PyObject *converted =
        host ? PyArray_FromAny(host, (PyArray_Descr *)Py_NewRef(dtype), 0, 0, NPY_ARRAY_FORCECAST, NULL) : NULL;
    Py_XDECREF(host);
    if (!converted) return -1;
    Py_SETREF(operand->owner, converted);
    return describe_host_array(converted, &operand->layout, &operand->dtype, &operand->flags) < 0 ? -1 : 0;
}

static bool device_can_convert(PyArray_Descr *from, PyArray_Descr *to) {
    PyArray_Descr *dtypes[] = {from, to};
    for (int i = 0; i < 2; i++) {
        int type = dtypes[i]->type_num;
        if (!PyTypeNum_ISNUMBER(type) || type == NPY_LONGDOUBLE || type == NPY_CLONGDOUBLE) return false;
        if (!PyArray_ISNBO(dtypes[i]->byteorder)) return false;
    }
    return !PyDataType_ISCOMPLEX(from) || PyDataType_ISCOMPLEX(to);
}

/* Replaces `operand` by a new device array of `dtype`. */
static int convert_on_device(ArrayCopyOperand *operand, PyArray_Descr *dtype, kl_stream *stream,
                             PyObject *stream_object) {
    PyObject *converted =
        (PyObject *)array_create_empty(dtype, operand->layout.ndim, operand->layout.shape, stream, NULL);
    if (!converted) return -1;
    PyObject *result = call_python("kernlet.ufunc.conversion", "convert_array", "(OOO)", converted, operand->owner,
                                   stream_object ? stream_object : Py_None);
    Py_XDECREF(result);
    Py_SETREF(operand->owner, converted);
    view_to_layout(&((DeviceArray *)converted)->view, &operand->layout);
    operand->dtype = dtype;
    return result ? 0 : -1;
}

int describe_assigned_value(PyObject *value, PyArray_Descr *dtype, ConsumerStream *consumer, PyObject *stream_object,
                            ArrayCopyOperand *out_operand) {
    if (describe_copy_operand(value, dtype, consumer, out_operand) < 0) return -1;
    kl_stream *stream = consumer->stream;
    if (PyArray_EquivTypes(out_operand->dtype, dtype)) return 0;
    const kl_memory *memory = out_operand->layout.memory;
    bool converts_on_device = memory && kl_memory_describe(memory)->device == get_current_device() &&
                              kl_stream_device(stream) == get_current_device() &&
                              device_can_convert(out_operand->dtype, dtype);
    if ((converts_on_device ? convert_on_device(out_operand, dtype, stream, stream_object)
                            : convert_on_host(out_operand, dtype, stream)) == 0)
        return 0;
    Py_DECREF(out_operand->owner);
    return -1;
}

int check_broadcast(kl_array *source, const kl_array *target) {
    int source_ndim = source->ndim;
    while (source->ndim > target->ndim && source->shape[0] == 1)
        if (check_status(kl_array_index(source, 0, 0)) < 0) return -1;
    if (source->ndim > target->ndim) {
        PyErr_Format(PyExc_ValueError, "Can't assign %d-D array to %d-D self", source_ndim, target->ndim);
        return -1;
    }
    for (int i = 0, axis = target->ndim - source->ndim; i < source->ndim; i++, axis++) {
        if (source->shape[i] == 1 || source->shape[i] == target->shape[axis]) continue;
        PyErr_Format(PyExc_ValueError, "Can't copy sequence with size %lld to array axis %d with dimension %lld",
                     (long long)source->shape[i], axis, (long long)target->shape[axis]);
        return -1;
    }
    return 0;
}

static kl_status broadcast_and_copy(kl_stream *stream, kl_array *target, kl_array *source, const char *mask) {
    TRY(kl_array_broadcast(source, target->ndim, target->shape));
    return copy_fields(stream, target, source, mask, KL_COPY_QUEUE);
}

static int assign_elements(kl_stream *stream, kl_array *target, ArrayCopyOperand *source, const char *mask,
                           PyObject *stream_object) {
    if (check_broadcast(&source->layout, target) < 0) return -1;
    bool is_on_host = !source->layout.memory;
    if (is_on_host && source->layout.ndim == 0)
        return WITHOUT_GIL(fill_fields(stream, target, source->layout.data, mask));
    if (!is_on_host || kl_array_count(&source->layout) >= kl_array_count(target))
        return WITHOUT_GIL(broadcast_and_copy(stream, target, &source->layout, mask));
    /* Upload the host values once, and broadcast them on the device. */
    DeviceArray *uploaded = copy_to_new_array(stream, &source->layout, source->dtype, 0, stream_object);
    if (!uploaded) return -1;
    view_to_layout(&uploaded->view, &source->layout);
    int result = WITHOUT_GIL(broadcast_and_copy(stream, target, &source->layout, mask));
    Py_DECREF(uploaded);
    return result;
}

static int set_item(DeviceArray *self, PyObject *key, PyObject *value, PyObject *stream_object) {
    PyObject *const *keys;
    Py_ssize_t key_count = get_advanced_keys(self, &key, &keys);
    if (key_count) return advanced_indexing.set_item(self, keys, key_count, value, stream_object);
    IndexResult selection;
    ArrayCopyOperand source;
    if (select_elements(&self->view, key, &selection) < 0) return -1;
    PyObject *effective_stream = array_get_stream_object(self, stream_object);
    bool is_queued = effective_stream;
    ConsumerStream consumer;
    int result = open_stream_for_write(&consumer, self, stream_object);
    if (result == 0) result = describe_assigned_value(value, selection.dtype, &consumer, effective_stream, &source);
    Py_XDECREF(effective_stream);
    if (result == 0) {
        char *mask;
        result = make_field_mask(selection.dtype, NULL, &mask);
        if (result == 0) result = assign_elements(consumer.stream, &selection.layout, &source, mask, stream_object);
        free(mask);
        Py_DECREF(source.owner);
    }
    is_queued |= consumer.is_named; /* It may have joined a capture. */
    result = consumer_close(&consumer, result);
    if (result < 0 || is_queued || kl_graph_is_recording()) return result;
    return synchronize_and_decref(get_default_stream(array_get_device(self)));
}

int array_assign_subscript(DeviceArray *self, PyObject *key, PyObject *value) {
    if (value) return set_item(self, key, value, NULL);
    PyErr_SetString(PyExc_ValueError, "cannot delete array elements");
    return -1;
}

PyObject *array_setitem(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"setitem", 2, {"key", "value", "stream"}};
    PyObject *values[3];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    return result_to_none(set_item(self, values[0], values[1], values[2]));
}

PyObject *array_fill(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"fill", 1, {"value", "stream"}};
    PyObject *values[2];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    return result_to_none(set_item(self, Py_Ellipsis, values[0], values[1]));
}
