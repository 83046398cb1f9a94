#include "python/runtime/layout.h"

#include "base/stride.h"
#include "python/runtime/status.h"
#include "python/support/conversions.h"

#include <numpy/arrayscalars.h>

int check_dtype(PyArray_Descr *dtype) {
    if (!PyDataType_REFCHK(dtype)) return 0;
    PyErr_Format(PyExc_TypeError, "a device cannot hold an array of %R, whose items refer to Python objects", dtype);
    return -1;
}

int order_from_object(PyObject *object, const ArrayView *reference_view, kl_order *out_order) {
    bool is_letter = object && PyUnicode_Check(object) && PyUnicode_GET_LENGTH(object) == 1;
    Py_UCS4 letter = is_letter ? PyUnicode_READ_CHAR(object, 0) : 0;
    if (letter == 'A' && reference_view)
        letter = (reference_view->flags & (VIEW_C_CONTIGUOUS | VIEW_F_CONTIGUOUS)) == VIEW_F_CONTIGUOUS ? 'F' : 'C';
    *out_order = letter == 'F' ? KL_ORDER_FORTRAN : KL_ORDER_C;
    if (!object || letter == 'C' || letter == 'F') return 0;
    PyErr_Format(PyExc_ValueError, "order must be %s, not %R", reference_view ? "'C', 'F' or 'A'" : "'C' or 'F'",
                 object);
    return -1;
}

int layout_from_objects(PyObject *shape, PyObject *strides, PyArray_Descr *dtype, kl_order order,
                        kl_array *out_layout) {
    int64_t values[KL_MAX_DIMS], low, high;
    int ndim = check_dtype(dtype) < 0 ? -1 : dims_from_object(shape, "shape", values);
    if (ndim < 0 || check_status(kl_array_init(PyDataType_ELSIZE(dtype), ndim, values, order, out_layout)) < 0)
        return -1;
    int count = strides && strides != Py_None ? dims_from_object(strides, "strides", values) : 0;
    if (count <= 0) return count;
    if (count != ndim) {
        PyErr_Format(PyExc_ValueError, "strides %R do not match shape %R", strides, shape);
        return -1;
    }
    memcpy(out_layout->strides, values, sizeof(int64_t) * (size_t)ndim);
    return check_status(kl_array_extent(out_layout, &low, &high));
}

void make_dense(kl_array *layout, bool keep_broadcast) {
    if (kl_array_is_contiguous(layout, KL_ORDER_C) || kl_array_is_contiguous(layout, KL_ORDER_FORTRAN)) return;
    int axes[KL_MAX_DIMS]; /* Innermost first. Ties keep C order, and broadcast axes go outermost. */
    uint64_t keys[KL_MAX_DIMS];
    for (int count = 0; count < layout->ndim; count++) {
        int axis = layout->ndim - 1 - count, index = count;
        keys[axis] = layout->strides[axis] ? (uint64_t)get_stride_magnitude(layout->strides[axis]) : UINT64_MAX;
        for (; index > 0 && keys[axes[index - 1]] > keys[axis]; index--) axes[index] = axes[index - 1];
        axes[index] = axis;
    }
    int64_t stride = layout->item_size;
    for (int i = 0; i < layout->ndim; i++) {
        if (keep_broadcast && layout->strides[axes[i]] == 0) continue;
        layout->strides[axes[i]] = stride;
        stride *= layout->shape[axes[i]];
    }
}

void view_from_layout(ArrayView *view, const kl_array *layout) {
    view->data = layout->data;
    view->memory = layout->memory;
    view->ndim = layout->ndim;
    view->size = 1;
    for (int i = 0; i < layout->ndim; i++) {
        view->shape[i] = layout->shape[i];
        view->strides[i] = layout->strides[i];
        view->size =
            (int64_t)((uint64_t)view->size * (uint64_t)layout->shape[i]); /* Can wrap only if a later extent is 0. */
    }
    bool is_c_contiguous = kl_array_is_contiguous(layout, KL_ORDER_C);
    if (is_c_contiguous) view->flags |= VIEW_C_CONTIGUOUS;
    if (layout->ndim < 2 ? is_c_contiguous : kl_array_is_contiguous(layout, KL_ORDER_FORTRAN))
        view->flags |= VIEW_F_CONTIGUOUS;
}

void view_to_layout(const ArrayView *view, kl_array *out_layout) {
    out_layout->memory = view->memory;
    out_layout->data = view->data;
    out_layout->item_size = PyDataType_ELSIZE(view->dtype);
    out_layout->ndim = view->ndim;
    for (int i = 0; i < view->ndim; i++) {
        out_layout->shape[i] = view->shape[i];
        out_layout->strides[i] = view->strides[i];
    }
}

int describe_host_array(PyObject *object, kl_array *out_layout, PyArray_Descr **out_dtype, int *out_flags) {
    ArrayView view;
    int numpy_flags;
    if (PyArray_Check(object)) {
        PyArrayObject *array = (PyArrayObject *)object;
        view = (ArrayView){PyArray_BYTES(array), .dtype = PyArray_DESCR(array), .ndim = PyArray_NDIM(array),
                           .shape = PyArray_DIMS(array), .strides = PyArray_STRIDES(array)};
        numpy_flags = PyArray_FLAGS(array);
    } else if (PyArray_IsScalar(object, Void)) {
        PyVoidScalarObject *record = (PyVoidScalarObject *)object;
        view = (ArrayView){record->obval, .dtype = (PyArray_Descr *)record->descr, .flags = VIEW_RECORD};
        numpy_flags = record->base ? record->flags : NPY_ARRAY_WRITEABLE;
    } else {
        return 0;
    }
    if (view.ndim > KL_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "the array has %d dimensions, and the limit is %d", view.ndim, KL_MAX_DIMS);
        return -1;
    }
    view_to_layout(&view, out_layout);
    *out_dtype = view.dtype;
    *out_flags = view.flags | (numpy_flags & NPY_ARRAY_WRITEABLE ? 0 : VIEW_READ_ONLY);
    return check_dtype(view.dtype) < 0 ? -1 : 1;
}

PyObject *create_host_array(PyTypeObject *type, const kl_array *layout, PyArray_Descr *dtype) {
    return PyArray_NewFromDescr(type, (PyArray_Descr *)Py_NewRef(dtype), layout->ndim, layout->shape,
                                kl_array_count(layout) ? layout->strides : NULL, layout->data,
                                layout->data ? NPY_ARRAY_WRITEABLE : 0, NULL);
}
