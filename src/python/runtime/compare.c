#include "python/runtime/compare.h"

#include "python/runtime/array.h"
#include "python/runtime/array_import.h"
#include "python/runtime/array_order.h"
#include "python/runtime/transfer.h"

static PyObject *copy_to_host(PyObject *array) { return array_copy_to_host((DeviceArray *)array, NULL, 0, NULL); }

static bool is_array_like(PyObject *object) {
    return PyArray_Check(object) || PyArray_IsAnyScalar(object) || PyList_Check(object) || PyTuple_Check(object) ||
           PyRange_Check(object);
}

/* Returns `other` as a value that NumPy can compare with `self`, or NotImplemented if it is not data. */
static PyObject *convert_operand(const DeviceArray *self, PyObject *other) {
    bool is_string = PyUnicode_Check(other) || PyBytes_Check(other);
    if (is_string && !PyDataType_ISSTRING(self->view.dtype)) Py_RETURN_NOTIMPLEMENTED;
    if (is_array_like(other)) return Py_NewRef(other);
    if (other == Py_None || PyType_Check(other)) Py_RETURN_NOTIMPLEMENTED;
    if (is_device_array(other)) return copy_to_host(other);
    ConsumerStream consumer;
    DeviceArray *imported;
    int found = open_stream_for_read(&consumer, self, NULL) < 0 ? -1 : array_import(other, &consumer, &imported);
    PyObject *host = found > 0    ? array_download(imported, consumer.stream)
                     : found == 0 ? Py_NewRef(Py_NotImplemented)
                                  : NULL;
    if (found > 0) Py_DECREF(imported);
    return consumer_close_with_object(&consumer, host);
}

PyObject *array_compare(PyObject *self, PyObject *other, int operation) {
    if (operation != Py_EQ && operation != Py_NE) Py_RETURN_NOTIMPLEMENTED;
    PyObject *right = convert_operand((DeviceArray *)self, other);
    if (!right || right == Py_NotImplemented) return right;
    PyObject *left = copy_to_host(self);
    PyObject *result = left ? PyObject_RichCompare(left, right, operation) : NULL;
    Py_XDECREF(left);
    Py_DECREF(right);
    return result;
}

int array_contains(PyObject *self, PyObject *value) {
    PyObject *equal = PyObject_RichCompare(self, value, Py_EQ);
    if (equal && (PyArray_Check(equal) || is_device_array(equal)))
        Py_SETREF(equal, PyObject_CallMethod(equal, "any", NULL));
    int result = equal ? PyObject_IsTrue(equal) : -1;
    Py_XDECREF(equal);
    return result;
}
