#include "python/support/conversions.h"

int address_converter(PyObject *object, void *out_address) {
    PyObject *integer = PyNumber_Index(object);
    if (!integer) return 0;
    size_t value = PyLong_AsSize_t(integer);
    Py_DECREF(integer);
    if (value == (size_t)-1 && PyErr_Occurred()) {
        PyErr_Format(PyExc_ValueError, "%R is not an address", object);
        return 0;
    }
    *(void **)out_address = (void *)value;
    return 1;
}

static int dim_from_object(PyObject *object, const char *name, int64_t *out_value) {
    if (!PyIndex_Check(object)) {
        PyErr_Format(PyExc_TypeError, "%s must be an integer or a sequence of integers, and %R is neither", name,
                     object);
        return -1;
    }
    *out_value = PyNumber_AsSsize_t(object, PyExc_ValueError);
    return *out_value == -1 && PyErr_Occurred() ? -1 : 0;
}

int dims_from_object(PyObject *object, const char *name, int64_t *out_values) {
    bool is_sequence = PyTuple_CheckExact(object) ||
                       (!PyLong_CheckExact(object) && PySequence_Check(object) && !PyArray_IsZeroDim(object) &&
                        !PyBytes_Check(object) && !PyUnicode_Check(object));
    if (!is_sequence) return dim_from_object(object, name, out_values) < 0 ? -1 : 1;
    PyObject *tuple = PySequence_Tuple(object);
    if (!tuple) return -1;
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    if (count > KL_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "%s has %zd dimensions, and the limit is %d", name, count, KL_MAX_DIMS);
        count = -1;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        if (dim_from_object(PyTuple_GET_ITEM(tuple, i), name, &out_values[i]) < 0) count = -1;
    Py_DECREF(tuple);
    return (int)count;
}

PyObject *dims_to_tuple(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (item) {
            PyTuple_SET_ITEM(tuple, i, item);
        } else {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

int flag_from_object(PyObject *object, bool default_value) { return object ? PyObject_IsTrue(object) : default_value; }
