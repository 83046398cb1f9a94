#include "python/support/arguments.h"

static int match_keyword(const ParameterSpec *spec, PyObject *name, PyObject *value, PyObject **values) {
    for (int i = 0; spec->names[i]; i++) {
        if (PyUnicode_CompareWithASCIIString(name, spec->names[i]) != 0) continue;
        if (values[i]) {
            PyErr_Format(PyExc_TypeError, "%s() got multiple values for argument %R", spec->function_name, name);
            return -1;
        }
        values[i] = value;
        return 0;
    }
    PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R", spec->function_name, name);
    return -1;
}

int match_arguments(const ParameterSpec *spec, FASTCALL_PARAMETERS, PyObject **out_values) {
    int count = 0;
    for (; spec->names[count]; count++) out_values[count] = count < nargs ? args[count] : NULL;
    if (nargs > count) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d arguments (%zd given)", spec->function_name, count, nargs);
        return -1;
    }
    for (Py_ssize_t i = 0; kwnames && i < PyTuple_GET_SIZE(kwnames); i++)
        if (match_keyword(spec, PyTuple_GET_ITEM(kwnames, i), args[nargs + i], out_values) < 0) return -1;
    for (int i = 0; i < spec->required_count; i++) {
        if (out_values[i]) continue;
        PyErr_Format(PyExc_TypeError, "%s() missing required argument '%s'", spec->function_name, spec->names[i]);
        return -1;
    }
    return 0;
}
