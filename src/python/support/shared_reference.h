/* Access to references that one thread may replace while another reads them. Only free-threaded CPython locks here. */
#pragma once

#include "python/support/python_api.h"

#if PY_VERSION_HEX < 0x030d0000
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

/* Returns a new reference to `*field`, a member of the Python object `owner`, or NULL if that is NULL. */
static inline PyObject *load_shared_reference(const void *owner, PyObject *const *field) {
    (void)owner;
    PyObject *value;
    Py_BEGIN_CRITICAL_SECTION((PyObject *)owner);
    value = Py_XNewRef(*field);
    Py_END_CRITICAL_SECTION();
    return value;
}

/* `value` is borrowed, and may be NULL. */
static inline void store_shared_reference(void *owner, PyObject **field, PyObject *value) {
    (void)owner;
    PyObject *old;
    Py_BEGIN_CRITICAL_SECTION((PyObject *)owner);
    old = *field;
    *field = Py_XNewRef(value);
    Py_END_CRITICAL_SECTION();
    Py_XDECREF(old);
}

/* Returns a new reference to `dictionary[key]`, or NULL if it is absent. `key` is a str, bytes or an int. */
static inline PyObject *get_dict_item(PyObject *dictionary, PyObject *key) {
#if PY_VERSION_HEX >= 0x030d0000
    PyObject *value;
    PyDict_GetItemRef(dictionary, key, &value);
    return value;
#else
    return Py_XNewRef(PyDict_GetItemWithError(dictionary, key));
#endif
}
