#include "python/runtime/reshape.h"

#include "python/runtime/allocation.h"
#include "python/runtime/array.h"
#include "python/runtime/array_order.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/status.h"
#include "python/support/arguments.h"
#include "python/support/conversions.h"

static PyObject *create_reshaped_view(DeviceArray *self, int ndim, const int64_t *shape, kl_order order,
                                      PyObject *stream_object) {
    kl_array layout;
    view_to_layout(&self->view, &layout);
    kl_status status = kl_array_reshape(&layout, ndim, shape, order);
    if (!status) return array_create_view(self, &layout, self->view.dtype, 0, stream_object);
    if (kl_status_code(status) != KL_UNSUPPORTED) return raise_status(status);
    kl_status_free(status);
    return PyErr_Format(PyExc_NotImplementedError, "operation requires copying: no view of this array has that shape");
}

/* Replaces a negative extent in `shape` by the one that makes the total `size` elements. */
static int infer_length(int64_t size, int ndim, int64_t *shape) {
    int unknown_axis = -1;
    int64_t known_size = 1;
    for (int i = 0; i < ndim; i++) {
        if (shape[i] < 0 && unknown_axis >= 0) {
            PyErr_SetString(PyExc_ValueError, "can only specify one unknown dimension");
            return -1;
        }
        if (shape[i] < 0) {
            unknown_axis = i;
        } else if (__builtin_mul_overflow(known_size, shape[i], &known_size)) {
            known_size = INT64_MAX;
        }
    }
    if (unknown_axis < 0) return 0;
    if (known_size == 0 || size % known_size != 0) {
        PyErr_SetString(PyExc_ValueError, "cannot infer valid shape for unknown dimension");
        return -1;
    }
    shape[unknown_axis] = size / known_size;
    return 0;
}

/* Parses integers that are passed either as one sequence or as separate arguments. */
static int dims_from_arguments(PyObject *const *args, Py_ssize_t nargs, const char *name, int64_t *out_values) {
    if (nargs == 1) return dims_from_object(args[0], name, out_values);
    PyObject *tuple = PyTuple_New(nargs);
    if (!tuple) return -1;
    for (Py_ssize_t i = 0; i < nargs; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(args[i]));
    int count = dims_from_object(tuple, name, out_values);
    Py_DECREF(tuple);
    return count;
}

PyObject *array_reshape(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec keywords = {"reshape", 0, {"order"}};
    PyObject *order_object;
    kl_order order;
    int64_t shape[KL_MAX_DIMS];
    if (match_arguments(&keywords, args + nargs, 0, kwnames, &order_object) < 0) return NULL;
    int ndim = order_from_object(order_object, &self->view, &order) < 0
                   ? -1
                   : dims_from_arguments(args, nargs, "shape", shape);
    if (ndim < 0 || infer_length(self->view.size, ndim, shape) < 0) return NULL;
    return create_reshaped_view(self, ndim, shape, order, NULL);
}

PyObject *array_ravel(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"ravel", 0, {"order", "stream"}};
    PyObject *values[2];
    kl_order order;
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    if (order_from_object(values[0], &self->view, &order) < 0) return NULL;
    if (!(self->view.flags & (order == KL_ORDER_C ? VIEW_C_CONTIGUOUS : VIEW_F_CONTIGUOUS)))
        return PyErr_Format(PyExc_NotImplementedError, "ravel on non-contiguous array");
    return create_reshaped_view(self, 1, &self->view.size, order, values[1]);
}

/* Converts negative `axes` to non-negative ones. Returns their bit mask, or -1 if one is out of range or repeated. */
static int64_t normalise_axes(int count, int64_t *axes, int ndim) {
    int64_t axis_mask = 0;
    for (int i = 0; i < count; i++) {
        if (axes[i] < 0) axes[i] += ndim;
        if (axes[i] < 0 || axes[i] >= ndim || (axis_mask >> axes[i] & 1)) return -1;
        axis_mask |= (int64_t)1 << axes[i];
    }
    return axis_mask;
}

PyObject *array_squeeze(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"squeeze", 0, {"axis", "stream"}};
    PyObject *values[2];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    bool squeezes_all = !values[0] || values[0] == Py_None;
    int64_t axes[KL_MAX_DIMS];
    int count = squeezes_all ? 0 : dims_from_object(values[0], "axis", axes);
    if (count < 0) return NULL;
    int64_t axis_mask = normalise_axes(count, axes, self->view.ndim);
    if (axis_mask < 0) return PyErr_Format(PyExc_ValueError, "invalid axes list %R", values[0]);
    kl_array layout;
    view_to_layout(&self->view, &layout);
    for (int axis = layout.ndim - 1; axis >= 0; axis--) {
        if (squeezes_all ? layout.shape[axis] != 1 : !(axis_mask >> axis & 1)) continue;
        if (layout.shape[axis] != 1)
            return PyErr_Format(PyExc_ValueError,
                                "cannot select an axis to squeeze out which has size not equal to one");
        if (check_status(kl_array_index(&layout, axis, 0)) < 0) return NULL;
    }
    return array_create_view(self, &layout, self->view.dtype, 0, values[1]);
}

PyObject *array_split(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"split", 1, {"section", "stream"}};
    PyObject *values[2];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    Py_ssize_t section = PyNumber_AsSsize_t(values[0], NULL);
    if (section == -1 && PyErr_Occurred()) return NULL;
    if (self->view.ndim != 1) return PyErr_Format(PyExc_ValueError, "only support 1d array");
    if (section < 1) return PyErr_Format(PyExc_ValueError, "a section must have at least one element");
    PyObject *sections = PyList_New(0);
    for (int64_t start = 0, count; sections && start < self->view.size; start += count) {
        kl_array layout;
        view_to_layout(&self->view, &layout);
        count = Py_MIN(section, self->view.size - start);
        int result = check_status(kl_array_slice(&layout, 0, start, count, 1));
        PyObject *view = result < 0 ? NULL : array_create_view(self, &layout, self->view.dtype, 0, values[1]);
        if (!view || PyList_Append(sections, view) < 0) Py_CLEAR(sections);
        Py_XDECREF(view);
    }
    if (sections) Py_SETREF(sections, PyObject_GetIter(sections));
    return sections;
}

/* Numba's transpose is a copy, and programs use it to get contiguous columns. */
static PyObject *copy_transposed(DeviceArray *self, const int *axes) {
    kl_array source, target;
    view_to_layout(&self->view, &source);
    if (check_status(kl_array_transpose(&source, axes)) < 0) return NULL;
    ConsumerStream consumer;
    kl_stream *stream = open_stream_for_read(&consumer, self, NULL) < 0 ? NULL : consumer.stream;
    PyObject *stream_object = array_get_stream_object(self, NULL);
    DeviceArray *copy =
        stream ? array_create_empty(self->view.dtype, source.ndim, source.shape, stream, stream_object) : NULL;
    Py_XDECREF(stream_object);
    if (copy) view_to_layout(&copy->view, &target);
    if (copy && WITHOUT_GIL(kl_copy(stream, &target, &source, KL_COPY_QUEUE)) < 0) Py_CLEAR(copy);
    return consumer_close_with_object(&consumer, (PyObject *)copy);
}

PyObject *array_transpose(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"transpose", 0, {"axes"}};
    PyObject *axes_object;
    if (match_arguments(&parameters, args, nargs, kwnames, &axes_object) < 0) return NULL;
    int ndim = self->view.ndim, axes[KL_MAX_DIMS];
    if (!axes_object || axes_object == Py_None) return ndim < 2 ? Py_NewRef(self) : copy_transposed(self, NULL);
    int64_t values[KL_MAX_DIMS];
    int count = dims_from_object(axes_object, "axes", values);
    if (count < 0) return NULL;
    if (count != ndim || normalise_axes(count, values, ndim) < 0)
        return PyErr_Format(PyExc_ValueError, "invalid axes list %R", axes_object);
    bool is_identity = true;
    for (int i = 0; i < ndim; i++) {
        axes[i] = (int)values[i];
        is_identity &= axes[i] == i;
    }
    return is_identity ? Py_NewRef(self) : copy_transposed(self, axes);
}

static int resize_items(kl_array *layout, int64_t item_size) {
    if (item_size == layout->item_size) return 0;
    int last = layout->ndim - 1;
    if (last < 0 ||
        (layout->strides[last] != layout->item_size && layout->shape[last] != 1 && kl_array_count(layout))) {
        PyErr_SetString(PyExc_ValueError, "To change to a dtype of a different size, the last axis must be contiguous");
        return -1;
    }
    int64_t bytes = layout->shape[last] * layout->item_size;
    if (item_size == 0 || bytes % item_size != 0) {
        PyErr_SetString(PyExc_ValueError, "When changing to a larger dtype, its size must be a divisor of the total "
                                          "size in bytes of the last axis of the array.");
        return -1;
    }
    layout->shape[last] = bytes / item_size;
    layout->strides[last] = layout->item_size = item_size;
    return 0;
}

PyObject *array_view_as_dtype(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"view", 1, {"dtype"}};
    PyObject *value;
    PyArray_Descr *dtype;
    if (match_arguments(&parameters, args, nargs, kwnames, &value) < 0 || !PyArray_DescrConverter(value, &dtype))
        return NULL;
    kl_array layout;
    view_to_layout(&self->view, &layout);
    bool is_valid = check_dtype(dtype) == 0 && resize_items(&layout, PyDataType_ELSIZE(dtype)) == 0;
    PyObject *view = is_valid ? array_create_view(self, &layout, dtype, 0, NULL) : NULL;
    Py_DECREF(dtype);
    return view;
}
