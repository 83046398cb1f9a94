#include "python/runtime/handle.h"

static PyTypeObject *handle_type;

static PyObject *handle_get_value(PyObject *self, void *Py_UNUSED(closure)) { return PyNumber_Long(self); }

static PyGetSetDef handle_getset[] = {{"value", handle_get_value, NULL, "The same number, as a plain int."}, {NULL}};
static PyType_Slot handle_slots[] = {{Py_tp_getset, handle_getset}, {Py_tp_doc, "A driver's handle."}, {0}};
static PyType_Spec handle_spec = {"kernlet._core.Handle", .flags = Py_TPFLAGS_DEFAULT, .slots = handle_slots};

PyObject *create_handle(uintptr_t value) {
    return PyObject_CallFunction((PyObject *)handle_type, "K", (unsigned long long)value);
}

int add_handle_type(PyObject *module) {
    handle_type = (PyTypeObject *)PyType_FromSpecWithBases(&handle_spec, (PyObject *)&PyLong_Type);
    return handle_type ? PyModule_AddType(module, handle_type) : -1;
}
