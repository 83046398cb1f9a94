#include "python/ufunc/overrides.h"

#include "python/runtime/array.h"
#include "python/support/calls.h"

static PyObject *override_name, *interface_name;
static PyObject *default_override; /* ndarray.__array_ufunc__ */

/* The type is asked first, because an instance's property builds a dictionary. */
bool has_cuda_array_interface(PyObject *object) {
    return PyObject_HasAttr((PyObject *)Py_TYPE(object), interface_name) || PyObject_HasAttr(object, interface_name);
}

int find_override(PyObject *object, PyObject **out_override) {
    if (is_exact_device_array(object) || PyArray_CheckExact(object) || object == Py_None ||
        PyArray_CheckAnyScalarExact(object) || PyFloat_CheckExact(object) || PyLong_CheckExact(object))
        return 0;
    int found = get_optional_attribute((PyObject *)Py_TYPE(object), override_name, out_override);
    if (found <= 0) return found;
    if (*out_override != default_override && !has_cuda_array_interface(object)) return 1;
    Py_DECREF(*out_override);
    return 0;
}

int has_overriding_argument(FASTCALL_PARAMETERS) {
    for (Py_ssize_t i = 0; i < nargs + (kwnames ? PyTuple_GET_SIZE(kwnames) : 0); i++) {
        PyObject *override = NULL;
        int found = i >= nargs && PyTuple_Check(args[i])
                        ? has_overriding_argument(&PyTuple_GET_ITEM(args[i], 0), PyTuple_GET_SIZE(args[i]), NULL)
                        : find_override(args[i], &override);
        if (found > 0) Py_XDECREF(override);
        if (found) return found;
    }
    return 0;
}

PyObject *call_override(Ufunc *ufunc, const char *method_name, FASTCALL_PARAMETERS) {
    PyObject *method = PyObject_GetAttrString((PyObject *)ufunc, method_name);
    PyObject *result = method ? PyObject_Vectorcall(method, args, (size_t)nargs, kwnames) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *overrides_ufuncs(PyObject *Py_UNUSED(module), PyObject *object) {
    int found = has_overriding_argument(&object, 1, NULL);
    return found < 0 ? NULL : PyBool_FromLong(found);
}

static PyMethodDef functions[] = {
    {"overrides_ufuncs", overrides_ufuncs, METH_O, "Whether a ufunc must call the object's __array_ufunc__."},
    {NULL},
};

int add_overrides(PyObject *module) {
    override_name = PyUnicode_InternFromString("__array_ufunc__");
    interface_name = PyUnicode_InternFromString("__cuda_array_interface__");
    if (override_name && interface_name) default_override = PyObject_GetAttr((PyObject *)&PyArray_Type, override_name);
    return default_override ? PyModule_AddFunctions(module, functions) : -1;
}
