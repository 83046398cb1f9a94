#include "python/kernel/binding.h"

#include "python/support/errors.h"
#include "python/support/shared_reference.h"

static PyObject *get_code_parameter(const PyCodeObject *code, Py_ssize_t index) {
    return PyTuple_GET_ITEM(code->co_localsplusnames, index);
}

/* Returns the index of the parameter that takes the keyword `name`, or -1. Both names are usually interned. */
static int find_keyword_parameter(const PyCodeObject *code, PyObject *name) {
    int named_count = code->co_argcount + code->co_kwonlyargcount;
    for (int i = code->co_posonlyargcount; i < named_count; i++)
        if (get_code_parameter(code, i) == name) return i;
    for (int i = code->co_posonlyargcount; i < named_count && PyUnicode_Check(name); i++)
        if (PyUnicode_Compare(get_code_parameter(code, i), name) == 0) return i;
    return -1;
}

/* Stores `value` in the tuple `slots`, and returns its index, or -1. */
static int bind_keyword(const PyCodeObject *code, PyObject *slots, PyObject *name, PyObject *value) {
    int index = find_keyword_parameter(code, name);
    if (index < 0) {
        PyErr_Format(PyExc_TypeError, "%U() got an unexpected keyword argument %R", code->co_name, name);
    } else if (index >= code->co_argcount && (code->co_flags & CO_VARARGS)) {
        raise_kernlet_error("UnsupportedError", "%s() has *arguments, so Python cannot pass its keyword-only ones",
                            PyUnicode_AsUTF8(code->co_name));
    } else if (PyTuple_GET_ITEM(slots, index)) {
        PyErr_Format(PyExc_TypeError, "%U() got multiple values for argument %R", code->co_name, name);
    } else {
        PyTuple_SET_ITEM(slots, index, Py_NewRef(value));
        return index;
    }
    return -1;
}

/* Returns a new reference, and raises TypeError if the parameter has no default. */
static PyObject *get_parameter_default(PyObject *function, const PyCodeObject *code, Py_ssize_t index) {
    PyObject *defaults = PyFunction_GET_DEFAULTS(function), *keyword_defaults = PyFunction_GET_KW_DEFAULTS(function);
    PyObject *name = get_code_parameter(code, index), *value = NULL;
    Py_ssize_t default_index = index - code->co_argcount + (defaults ? PyTuple_GET_SIZE(defaults) : 0);
    if (index < code->co_argcount && default_index >= 0) value = Py_NewRef(PyTuple_GET_ITEM(defaults, default_index));
    if (index >= code->co_argcount && keyword_defaults) value = get_dict_item(keyword_defaults, name);
    return value ? value : PyErr_Format(PyExc_TypeError, "%U() is missing its argument %R", code->co_name, name);
}

PyObject *bind_arguments(const Dispatcher *dispatcher, PyObject *const *args, Py_ssize_t positional_count,
                         KeywordArguments keywords, uint64_t *out_constant_mask) {
    *out_constant_mask = 0;
    PyObject *function = dispatcher->function;
    if (!function || !PyFunction_Check(function))
        return PyErr_Format(PyExc_TypeError, "the dispatcher has no function");
    const PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(function);
    bool has_star = code->co_flags & CO_VARARGS;
    if (positional_count > code->co_argcount && !has_star)
        return PyErr_Format(PyExc_TypeError, "%U() takes %d positional arguments, but got %zd", code->co_name,
                            code->co_argcount, positional_count);
    Py_ssize_t slot_count = Py_MAX(positional_count, code->co_argcount + (has_star ? 0 : code->co_kwonlyargcount));
    Py_ssize_t bound_count = Py_MAX(positional_count, dispatcher->min_argument_count);
    PyObject *slots = PyTuple_New(slot_count), *bound = NULL;
    if (!slots) return NULL;
    for (Py_ssize_t i = 0; i < positional_count; i++) PyTuple_SET_ITEM(slots, i, Py_NewRef(args[i]));
    for (Py_ssize_t i = 0; keywords.names && i < PyTuple_GET_SIZE(keywords.names); i++) {
        int index = bind_keyword(code, slots, PyTuple_GET_ITEM(keywords.names, i), keywords.values[i]);
        if (index < 0) goto done;
        bound_count = Py_MAX(bound_count, index + 1);
    }
    for (Py_ssize_t i = positional_count; i < slot_count; i++) {
        if (PyTuple_GET_ITEM(slots, i)) continue;
        PyObject *value = get_parameter_default(function, code, i);
        if (!value) goto done;
        PyTuple_SET_ITEM(slots, i, value);
        if (!dispatcher->min_argument_count) *out_constant_mask |= get_parameter_bit(i);
    }
    bound = PyTuple_GetSlice(slots, 0, bound_count);
done:
    Py_DECREF(slots);
    return bound;
}
