#include "python/ufunc/ufunc.h"

#include "python/support/arguments.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/elementwise.h"
#include "python/ufunc/gufunc.h"
#include "python/ufunc/kernel_cache.h"
#include "python/ufunc/loops.h"
#include "python/ufunc/overrides.h"
#include "python/ufunc/reduce.h"
#include "python/ufunc/unsupported.h"

#include <stddef.h>

static PyObject *ufunc_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    return type->tp_alloc(type, 0);
}

static int ufunc_init(Ufunc *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {
        "name",      "parameters",      "identity",           "on_host", "reorderable", "is_full_reduction",
        "signature", "writable_inputs", "is_array_operation", NULL};
    PyObject *name, *parameters, *identity;
    int is_on_host, is_reorderable, reduces_whole_array = false, is_array_operation = false;
    const char *signature = NULL;
    unsigned writable_inputs = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "UO!Opp|pzIp", names, &name, &PyTuple_Type, &parameters, &identity,
                                     &is_on_host, &is_reorderable, &reduces_whole_array, &signature, &writable_inputs,
                                     &is_array_operation))
        return -1;
    if (self->name) return PyErr_SetString(PyExc_TypeError, "a ufunc cannot be initialised twice"), -1;
    if (signature && !(self->core = core_signature_parse(signature))) return -1;
    self->name = Py_NewRef(name);
    self->parameter_names = Py_NewRef(parameters);
    self->identity = Py_NewRef(identity);
    self->input_count = self->core ? self->core->input_count : (int)PyTuple_GET_SIZE(parameters);
    self->is_on_host = is_on_host;
    self->is_reorderable = is_reorderable;
    self->is_array_operation = is_array_operation;
    self->writable_inputs = writable_inputs;
    self->vectorcall = self->core ? gufunc_call : reduces_whole_array ? reduction_call : elementwise_call;
    return 0;
}

static int ufunc_traverse(Ufunc *self, visitproc visit, void *arg) {
    Py_VISIT(self->identity);
    for (const UfuncLoop *loop = self->loops; loop; loop = loop->next) {
        Py_VISIT(loop->object);
        int result = kernel_cache_traverse(loop->kernel_cache, visit, arg);
        if (result) return result;
    }
    return 0;
}

static int ufunc_clear(Ufunc *self) {
    for (UfuncLoop *loop; (loop = self->loops);) {
        self->loops = loop->next;
        loop_free(loop);
    }
    return 0;
}

static void ufunc_dealloc(Ufunc *self) {
    PyObject_GC_UnTrack(self);
    ufunc_clear(self);
    Py_XDECREF(self->name);
    Py_XDECREF(self->parameter_names);
    Py_XDECREF(self->identity);
    PyMem_Free(self->core);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *ufunc_declare_loop(Ufunc *self, PyObject *loop) {
    if (!loop_add(self, loop)) return NULL;
    self->has_declared_loops = true;
    Py_RETURN_NONE;
}

static PyObject *ufunc_get_core_ndims(Ufunc *self, void *Py_UNUSED(closure)) {
    npy_intp ndims[MAX_ARGUMENTS];
    int count = self->core ? self->core->argument_count : 0;
    for (int i = 0; i < count; i++) ndims[i] = self->core->ndim[i];
    return PyArray_IntTupleFromIntp(count, ndims);
}

static PyObject *ufunc_get_nin(Ufunc *self, void *Py_UNUSED(closure)) { return PyLong_FromLong(self->input_count); }

static PyMethodDef ufunc_methods[] = {
    {"reduce", FASTCALL(ufunc_reduce),
     "reduce($self, array, *, axis=0, out=None, keepdims=False, initial=None, stream=0)\n--\n\n"
     "Combines the elements along `axis`: an integer, a tuple of them, or None for all."},
    {"_declare", (PyCFunction)ufunc_declare_loop, METH_O,
     "Adds a declared loop. Calls then no longer infer new loops."},
    {NULL},
};

static PyGetSetDef ufunc_getset[] = {
    {"nin", (getter)ufunc_get_nin, NULL, "The number of inputs."},
    {"_core_ndims", (getter)ufunc_get_core_ndims, NULL, "The number of core dimensions of each argument of a gufunc."},
    {NULL},
};

static PyTypeObject ufunc_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet._core.Ufunc",
    .tp_doc = "Selects a loop, broadcasts and launches.",
    .tp_basicsize = sizeof(Ufunc),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Ufunc, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = ufunc_new,
    .tp_init = (initproc)ufunc_init,
    .tp_traverse = (traverseproc)ufunc_traverse,
    .tp_clear = (inquiry)ufunc_clear,
    .tp_dealloc = (destructor)ufunc_dealloc,
    .tp_methods = ufunc_methods,
    .tp_getset = ufunc_getset,
};

int add_ufuncs(PyObject *module) {
    if (PyModule_AddIntMacro(module, ORDER_ANY) < 0 || PyModule_AddIntMacro(module, ORDER_ASSOCIATIVE) < 0 ||
        PyModule_AddIntMacro(module, ORDER_SEQUENTIAL) < 0)
        return -1;
    if (add_overrides(module) < 0 || init_unsupported_error() < 0) return -1;
    return PyModule_AddType(module, &ufunc_type);
}
