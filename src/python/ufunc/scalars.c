#include "python/ufunc/scalars.h"

/* Returns the Python int that equals `value`. NumPy would truncate a fraction, and convert any integer to a bool. */
static PyObject *convert_to_integer(PyObject *value, PyArray_Descr *dtype) {
    PyObject *integer = PyNumber_Long(value);
    int is_exact = integer ? PyObject_RichCompareBool(integer, value, Py_EQ) : -1;
    if (is_exact > 0 && PyDataType_ISBOOL(dtype)) is_exact = (size_t)PyNumber_AsSsize_t(integer, NULL) <= 1;
    if (is_exact > 0) return integer;
    if (!is_exact) PyErr_Format(PyExc_TypeError, "%R is not a value of %S", value, dtype);
    Py_XDECREF(integer);
    return NULL;
}

int pack_scalar(PyObject *value, PyArray_Descr *dtype, void *out_bytes) {
    bool is_integral = PyDataType_ISINTEGER(dtype) || PyDataType_ISBOOL(dtype);
    value = is_integral ? convert_to_integer(value, dtype) : Py_NewRef(value);
    int result = value ? PyArray_Pack(dtype, out_bytes, value) : -1;
    Py_XDECREF(value);
    return result;
}

PyObject *convert_scalar_to_array(PyObject *value, PyArray_Descr *dtype) {
    PyObject *array = PyArray_Zeros(0, NULL, (PyArray_Descr *)Py_NewRef(dtype), 0);
    if (array && pack_scalar(value, dtype, PyArray_DATA((PyArrayObject *)array)) < 0) Py_CLEAR(array);
    return array;
}
