#include "python/operations/methods.h"

#include "python/operations/compaction.h"
#include "python/operations/creation.h"
#include "python/operations/operation.h"
#include "python/operations/operators.h"
#include "python/operations/reductions.h"
#include "python/operations/scan.h"
#include "python/operations/sort.h"
#include "python/runtime/array.h"
#include "python/runtime/transfer.h"
#include "python/support/calls.h"

#include "python/ufunc/unsupported.h"

typedef PyObject *(*ArrayMethod)(DeviceArray *self, FASTCALL_PARAMETERS);

#define RETURNS "\n--\n\n"
#define SUM_PARAMETERS "($self, /, axis=None, dtype=None, out=None, keepdims=False, initial=None)" RETURNS
#define MAX_PARAMETERS "($self, /, axis=None, out=None, keepdims=False, initial=None)" RETURNS
#define ANY_PARAMETERS "($self, /, axis=None, out=None, keepdims=False)" RETURNS
#define VAR_PARAMETERS "($self, /, axis=None, dtype=None, out=None, ddof=0, keepdims=False)" RETURNS

/* The methods that are also NumPy functions of the same name and parameters. `array_<name>` implements each. */
#define FUNCTION_METHODS(X) \
    X(sum, SUM_PARAMETERS "The sum along `axis`.") \
    X(prod, SUM_PARAMETERS "The product along `axis`.") \
    X(min, MAX_PARAMETERS "The minimum along `axis`.") \
    X(max, MAX_PARAMETERS "The maximum along `axis`.") \
    X(any, ANY_PARAMETERS "Whether any element along `axis` is true.") \
    X(all, ANY_PARAMETERS "Whether every element along `axis` is true.") \
    X(argmin, ANY_PARAMETERS "The first index of the minimum along `axis`.") \
    X(argmax, ANY_PARAMETERS "The first index of the maximum along `axis`.") \
    X(mean, "($self, /, axis=None, dtype=None, out=None, keepdims=False)" RETURNS "The mean along `axis`.") \
    X(var, VAR_PARAMETERS "The variance along `axis`.") \
    X(std, VAR_PARAMETERS "The standard deviation along `axis`.") \
    X(cumsum, "($self, /, axis=None, dtype=None, out=None)" RETURNS "The cumulative sums along `axis`.") \
    X(argsort, \
      "($self, /, axis=-1, kind=None, order=None, stable=None)" RETURNS "The indices of a stable sort along `axis`.") \
    X(nonzero, "($self, /)" RETURNS "The indices of the non-zero elements: a device array for each axis.")
#define OTHER_METHODS(X) \
    X(copy, "($self, /, order='C')" RETURNS "A copy on the same device.") \
    X(astype, \
      "($self, /, dtype, order='K', casting='unsafe', subok=True, copy=True)" RETURNS "A copy converted to `dtype`.") \
    X(item, "($self, /, *args)" RETURNS "One element, as a Python scalar.") \
    X(tolist, "($self, /)" RETURNS "The elements, as nested lists of Python scalars.")

/* ---- Methods ---- */

static PyObject *call_method_on_host(const char *name, DeviceArray *self, FASTCALL_PARAMETERS) {
    PyObject *name_object = PyUnicode_FromString(name);
    PyObject *function = name_object ? get_host_fallback(name_object, (PyObject *)self) : NULL;
    PyObject *result = function ? PyObject_Vectorcall(function, args, (size_t)nargs, kwnames) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(name_object);
    return result;
}

static PyObject *call_host_copy_method(const char *name, DeviceArray *self, FASTCALL_PARAMETERS) {
    PyObject *host = array_copy_to_host(self, NULL, 0, NULL),
             *method = host ? PyObject_GetAttrString(host, name) : NULL;
    PyObject *result = method ? PyObject_Vectorcall(method, args, (size_t)nargs, kwnames) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(host);
    return result;
}

static PyObject *array_item(DeviceArray *self, FASTCALL_PARAMETERS) {
    return call_host_copy_method("item", self, args, nargs, kwnames);
}

static PyObject *array_tolist(DeviceArray *self, FASTCALL_PARAMETERS) {
    return call_host_copy_method("tolist", self, args, nargs, kwnames);
}

#define DEFINE_METHOD(name, doc) \
    static PyObject *call_##name(DeviceArray *self, FASTCALL_PARAMETERS) { \
        PyObject *result = array_##name(self, args, nargs, kwnames); \
        return result || !catch_unsupported() ? result : call_method_on_host(#name, self, args, nargs, kwnames); \
    }
FUNCTION_METHODS(DEFINE_METHOD)
OTHER_METHODS(DEFINE_METHOD)

static PyObject *sort_in_place(DeviceArray *self, FASTCALL_PARAMETERS) {
    PyObject *sorted = array_sorted(self, args, nargs, kwnames);
    if (!sorted && catch_unsupported()) sorted = call_method_on_host("sort", self, args, nargs, kwnames);
    PyObject *result = sorted ? array_copy_to_device(self, &sorted, 1, NULL) : NULL;
    Py_XDECREF(sorted);
    return result;
}

/* ---- __array_function__ ---- */

typedef struct NumpyFunction {
    const char *name;
    ArrayMethod method;
    PyObject *object;
} NumpyFunction;

#define AS_FUNCTION(name, doc) {#name, array_##name},
static NumpyFunction numpy_functions[] = {{"where", array_nonzero},
                                          {"sort", array_sorted},
                                          {"amin", array_min},
                                          {"amax", array_max},
                                          FUNCTION_METHODS(AS_FUNCTION)};

/* Calls `method` on the first of `args`, a tuple, with the others and the dictionary `keywords`. */
static PyObject *call_with_keywords(ArrayMethod method, PyObject *args, PyObject *keywords) {
    PyObject *values[8], *name, *value;
    Py_ssize_t count = PyTuple_GET_SIZE(args), keyword_count = PyDict_GET_SIZE(keywords);
    if (!count || !is_device_array(PyTuple_GET_ITEM(args, 0)) ||
        count + keyword_count > (Py_ssize_t)Py_ARRAY_LENGTH(values))
        return raise_unsupported();
    PyObject *names = keyword_count ? PyTuple_New(keyword_count) : NULL;
    if (keyword_count && !names) return NULL;
    for (Py_ssize_t i = 0; i < count; i++) values[i] = PyTuple_GET_ITEM(args, i);
    for (Py_ssize_t position = 0, i = 0; i < keyword_count && PyDict_Next(keywords, &position, &name, &value); i++) {
        PyTuple_SET_ITEM(names, i, Py_NewRef(name));
        values[count + i] = value;
    }
    PyObject *result = method((DeviceArray *)values[0], values + 1, count - 1, names);
    Py_XDECREF(names);
    return result;
}

static bool has_foreign_type(PyObject *types) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); i++) {
        PyObject *type = PyTuple_GET_ITEM(types, i);
        if (!PyType_Check(type) || (!PyType_IsSubtype((PyTypeObject *)type, &device_array_type) &&
                                    !PyType_IsSubtype((PyTypeObject *)type, &PyArray_Type)))
            return true;
    }
    return false;
}

/* Any other function runs NumPy's own implementation, as it does for a type that has no `__array_function__`. */
static PyObject *call_numpy_implementation(PyObject *function, PyObject *args, PyObject *keywords) {
    if (!PyObject_HasAttrString(function, "_implementation")) Py_RETURN_NOTIMPLEMENTED; /* It was called with `like`. */
    PyObject *implementation = PyObject_GetAttrString(function, "_implementation");
    PyObject *result = implementation ? PyObject_Call(implementation, args, keywords) : NULL;
    Py_XDECREF(implementation);
    return result;
}

static PyObject *array_apply_function(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 4 || !PyTuple_Check(arguments[1]) || !PyTuple_Check(arguments[2]) || !PyDict_Check(arguments[3]))
        return PyErr_Format(PyExc_TypeError, "__array_function__ takes a function, two tuples and a dictionary");
    PyObject *function = arguments[0], *args = arguments[2], *keywords = arguments[3];
    if (has_foreign_type(arguments[1])) Py_RETURN_NOTIMPLEMENTED;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(numpy_functions); i++) {
        if (numpy_functions[i].object != function) continue;
        bool is_selection = i == 0 && PyTuple_GET_SIZE(args) == 3 && !PyDict_GET_SIZE(keywords);
        PyObject *result = is_selection ? select_elementwise(&PyTuple_GET_ITEM(args, 0), NULL, NULL)
                                        : call_with_keywords(numpy_functions[i].method, args, keywords);
        if (result || !catch_unsupported()) return result;
        PyObject *fallback = get_host_fallback(function, self);
        result = fallback ? PyObject_Call(fallback, args, keywords) : NULL;
        Py_XDECREF(fallback);
        return result;
    }
    return call_numpy_implementation(function, args, keywords);
}

#define AS_METHOD(name, doc) {#name, FASTCALL(call_##name), #name doc},
static PyMethodDef methods[] = {{"sort", FASTCALL(sort_in_place),
                                 "sort($self, /, axis=-1, kind=None, order=None, stable=None)" RETURNS
                                 "Sorts in place along `axis`, stably."},
                                {"__array_ufunc__", FASTCALL(array_apply_ufunc), "Runs a NumPy ufunc on the device."},
                                {"__array_function__", (PyCFunction)(void (*)(void))array_apply_function, METH_FASTCALL,
                                 "Runs a NumPy function: on the device if Kernlet implements it."},
                                FUNCTION_METHODS(AS_METHOD) OTHER_METHODS(AS_METHOD)};

int init_methods(void) {
    for (size_t i = 0; i < Py_ARRAY_LENGTH(numpy_functions); i++)
        if (!(numpy_functions[i].object = import_attribute("numpy", numpy_functions[i].name))) return -1;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(methods); i++) {
        PyObject *descriptor = PyDescr_NewMethod(&device_array_type, &methods[i]);
        int result = descriptor ? PyDict_SetItemString(device_array_type.tp_dict, methods[i].ml_name, descriptor) : -1;
        Py_XDECREF(descriptor);
        if (result < 0) return -1;
    }
    PyType_Modified(&device_array_type);
    return 0;
}
