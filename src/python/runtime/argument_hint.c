#include "python/runtime/argument_hint.h"

#include <structmember.h>

static int hint_init(ArgumentHint *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *value;
    if (!PyArg_ParseTuple(args, "Opp", &value, &self->copies_in, &self->copies_back)) return -1;
    if (self->value) {
        PyErr_SetString(PyExc_TypeError, "a hint cannot be initialised twice");
        return -1;
    }
    self->value = Py_NewRef(value);
    return 0;
}

static int hint_traverse(ArgumentHint *self, visitproc visit, void *arg) {
    Py_VISIT(self->value);
    return 0;
}

static void hint_dealloc(ArgumentHint *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->value);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef hint_members[] = {{"value", T_OBJECT_EX, offsetof(ArgumentHint, value), READONLY, "The argument."},
                                     {NULL}};

static PyTypeObject hint_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet._core.ArgHint",
    .tp_doc = "ArgHint(value, copy_in, copy_back, /)\n--\n\nA kernel's argument, and the directions in which a host "
              "array is copied.",
    .tp_basicsize = sizeof(ArgumentHint),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)hint_init,
    .tp_traverse = (traverseproc)hint_traverse,
    .tp_dealloc = (destructor)hint_dealloc,
    .tp_members = hint_members,
};

int add_argument_hints(PyObject *module) { return PyModule_AddType(module, &hint_type); }

const ArgumentHint *try_get_hint(PyObject *object) {
    return PyObject_TypeCheck(object, &hint_type) && ((ArgumentHint *)object)->value ? (ArgumentHint *)object : NULL;
}

PyObject *unwrap_hint(PyObject *object) { return try_get_hint(object) ? try_get_hint(object)->value : object; }
