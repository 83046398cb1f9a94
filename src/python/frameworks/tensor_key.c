#include "python/frameworks/tensor_key.h"

#include "python/runtime/dlpack_dtype.h"
#include "python/runtime/torch_tensor.h"

typedef struct TensorKey { /* It has no padding before `shape`. */
    DLDevice device;
    kl_item_type dtype;
    int32_t ndim;
    int64_t shape[KL_MAX_DIMS];
} TensorKey;

/* Whether `tensor` is dense, is on the CPU or a GPU, and has its values in its memory. May leave an exception set. */
static bool try_describe_tensor(PyObject *tensor, const Producer *producer, TensorKey *out_key) {
    DLTensor layout;
    if (!producer->describe || producer->describe(tensor, &layout) < 0) return false;
    if (!layout.data || layout.ndim > KL_MAX_DIMS) return false;
    if (layout.device.device_type != kDLCPU && layout.device.device_type != kDLCUDA) return false;
    out_key->device = layout.device;
    out_key->dtype = layout.dtype;
    out_key->ndim = layout.ndim;
    for (int axis = 0; axis < layout.ndim; axis++) out_key->shape[axis] = layout.shape[axis];
    PyArray_Descr *dtype = dtype_from_item_type(layout.dtype);
    bool is_valid = dtype && check_torch_tensor(tensor, dtype) == 0;
    Py_XDECREF(dtype);
    return is_valid;
}

/* Returns a new reference. It is NULL with no exception set for a tensor that needs torch's dispatcher. */
static PyObject *make_item_key(PyObject *value, PyObject *plain_types, PyObject *make_value_key) {
    if (value == Py_None || PyLong_CheckExact(value)) return Py_NewRef(value);
    if (PyFloat_CheckExact(value))
        return PyBytes_FromStringAndSize((const char *)&((PyFloatObject *)value)->ob_fval, sizeof(double));
    Producer producer;
    if (find_producer(value, &producer) < 0) return NULL;
    if (producer.library != LIBRARY_TORCH) return PyObject_CallOneArg(make_value_key, value);
    TensorKey key;
    if (PySequence_Contains(plain_types, (PyObject *)Py_TYPE(value)) > 0 && try_describe_tensor(value, &producer, &key))
        return PyBytes_FromStringAndSize((const char *)&key, (char *)(key.shape + key.ndim) - (char *)&key);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    return NULL;
}

static PyObject *make_tensor_key(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyTuple_Check(args[0])) return PyErr_Format(PyExc_TypeError, "expected 3 arguments");
    PyObject *key = PyTuple_New(PyTuple_GET_SIZE(args[0]));
    for (Py_ssize_t i = 0; key && i < PyTuple_GET_SIZE(key); i++) {
        PyObject *item = make_item_key(PyTuple_GET_ITEM(args[0], i), args[1], args[2]);
        if (item) PyTuple_SET_ITEM(key, i, item);
        if (!item) Py_CLEAR(key);
    }
    return key || PyErr_Occurred() ? key : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"make_tensor_key", (PyCFunction)(void (*)(void))make_tensor_key, METH_FASTCALL,
     "make_tensor_key($module, values, plain_types, make_value_key, /)\n--\n\n"
     "A key for the devices, dtypes and shapes of the tensors in the tuple `values`, and for its other items. It is "
     "None if a tensor's type is not in `plain_types`, or if a kernel cannot read its values from its memory."},
    {NULL},
};

int add_tensor_keys(PyObject *module) { return PyModule_AddFunctions(module, functions); }
