/* The methods and attributes of kernlet._core.Overload. Hold the GIL. */
#pragma once

#include "python/kernel/overload.h"

extern PyMethodDef overload_methods[];    /* inspect.c */
extern PyGetSetDef overload_attributes[]; /* inspect.c */

PyObject *overload_set_compile_options(PyObject *self, PyObject *args, PyObject *keywords); /* compile_options.c */
PyObject *overload_export_specialisation(PyObject *self, PyObject *args);                   /* export.c */
PyObject *overload_export_variants(PyObject *self, PyObject *args);

/* Steals the reference to `item`. If `item` is NULL or appending fails, it releases `*list` and sets it to NULL. */
static inline void append_item(PyObject **list, PyObject *item) {
    if (*list && (!item || PyList_Append(*list, item) < 0)) Py_CLEAR(*list);
    Py_XDECREF(item);
}
