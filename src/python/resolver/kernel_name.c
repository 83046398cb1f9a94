#include "python/resolver/kernel_name.h"

#include "python/resolver/builtin_rows.h"
#include "python/resolver/scope.h"

typedef struct KernelName {
    PyObject ob_base;
    PyObject *name;
} KernelName;

static PyTypeObject kernel_name_type;
static PyObject *interned_names; /* Maps each qualified name to its KernelName. */

PyObject *intern_kernel_name(ReferenceScope *scope, const void *name) {
    PyObject *object = PyDict_GetItemString(interned_names, name);
    if (object) return object;
    KernelName *created = (KernelName *)scope_adopt(scope, PyType_GenericAlloc(&kernel_name_type, 0));
    created->name = Py_NewRef(scope_adopt(scope, PyUnicode_FromString(name)));
    return scope_adopt(scope, Py_XNewRef(PyDict_SetDefault(interned_names, created->name, (PyObject *)created)));
}

/* Returns a dict of the KernelName objects directly under the qualified name `parent`. */
static PyObject *collect_child_names(ReferenceScope *scope, const void *parent) {
    const char *prefix = arena_format(scope->arena, "%s.", (const char *)parent);
    size_t length = strlen(prefix);
    PyObject *children = scope_adopt(scope, PyDict_New());
    const char *previous = "";
    EACH_BUILTIN_ROW(row) {
        if (!starts_with(row->name, prefix)) continue;
        const char *name = arena_copy(scope->arena, row->name, length + strcspn(row->name + length, "."));
        if (strcmp(name, previous) != 0)
            scope_check(scope, PyDict_SetItemString(children, name + length, intern_kernel_name(scope, name)));
        previous = name;
    }
    return children;
}

static const char *get_qualified_name(PyObject *self) { return PyUnicode_AsUTF8(((KernelName *)self)->name); }

const char *try_get_kernel_name(PyObject *object) {
    return Py_IS_TYPE(object, &kernel_name_type) ? get_qualified_name(object) : NULL;
}

static PyObject *KernelName_getattro(PyObject *self, PyObject *attribute) {
    PyObject *path = PyUnicode_FromFormat("%U.%U", ((KernelName *)self)->name, attribute);
    const char *name = path ? PyUnicode_AsUTF8(path) : NULL;
    PyObject *result = NULL;
    if (name)
        result = builtin_exists(name) ? scope_run_for_object(intern_kernel_name, name)
                                      : PyObject_GenericGetAttr(self, attribute);
    Py_XDECREF(path);
    return result;
}

static PyObject *KernelName_call(PyObject *self, PyObject *Py_UNUSED(arguments), PyObject *Py_UNUSED(keywords)) {
    return PyErr_Format(PyExc_NotImplementedError, "%s cannot be called from host code: it exists only in kernels",
                        get_qualified_name(self));
}

static PyObject *KernelName_repr(PyObject *self) {
    return PyUnicode_FromFormat("<%s, for use in kernels>", get_qualified_name(self));
}

static PyObject *KernelName_get_name(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(strrchr(get_qualified_name(self), '.') + 1);
}

static PyObject *make_docstring(ReferenceScope *scope, const void *name) {
    for (const BuiltinRows *rows = builtin_find(name); rows; rows = rows->next) {
        const Builtin *row = rows->row;
        if (!row->doc) continue;
        if (!row->parameters) return scope_adopt(scope, PyUnicode_FromString(row->doc));
        return scope_adopt(scope, PyUnicode_FromFormat("%s(%s)\n\n%s", row->name, row->parameters, row->doc));
    }
    PyObject *children = scope_adopt(
        scope, PyUnicode_Join(scope_adopt(scope, PyUnicode_FromString(", ")), collect_child_names(scope, name)));
    return scope_adopt(scope, PyUnicode_FromFormat("%s, for use in kernels%s%U.", name,
                                                   PyUnicode_GET_LENGTH(children) ? ". It has " : "", children));
}

static PyObject *KernelName_get_doc(PyObject *self, void *Py_UNUSED(closure)) {
    return scope_run_for_object(make_docstring, get_qualified_name(self));
}
static PyObject *KernelName_dir(PyObject *self, PyObject *Py_UNUSED(none)) {
    return scope_run_for_object(collect_child_names, get_qualified_name(self));
}

static PyObject *KernelName_reduce(PyObject *self, PyObject *Py_UNUSED(none)) {
    return Py_BuildValue("O(O)", &kernel_name_type, ((KernelName *)self)->name);
}

static PyObject *KernelName_new(PyTypeObject *Py_UNUSED(class), PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name)) return NULL;
    if (starts_with(name, "cuda.") && builtin_exists(name)) return scope_run_for_object(intern_kernel_name, name);
    return PyErr_Format(PyExc_AttributeError, "kernels have nothing named '%s'", name);
}

static void KernelName_dealloc(PyObject *self) {
    Py_XDECREF(((KernelName *)self)->name);
    PyObject_Free(self);
}

static PyTypeObject kernel_name_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet._core.KernelName",
    .tp_basicsize = sizeof(KernelName),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = KernelName_new,
    .tp_dealloc = KernelName_dealloc,
    .tp_getattro = KernelName_getattro,
    .tp_call = KernelName_call,
    .tp_repr = KernelName_repr,
    .tp_getset = (PyGetSetDef[]){{"__name__", KernelName_get_name}, {"__doc__", KernelName_get_doc}, {0}},
    .tp_methods =
        (PyMethodDef[]){{"__dir__", KernelName_dir, METH_NOARGS}, {"__reduce__", KernelName_reduce, METH_NOARGS}, {0}},
};

static PyObject *list_kernel_names(PyObject *Py_UNUSED(module), PyObject *parent) {
    const char *name = PyUnicode_AsUTF8(parent);
    return name ? scope_run_for_object(collect_child_names, name) : NULL;
}

static PyObject *collect_rows(ReferenceScope *scope, const void *Py_UNUSED(context)) {
    PyObject *rows = scope_adopt(scope, PyList_New(0));
    EACH_BUILTIN_ROW(row) {
        PyObject *fields = scope_adopt(scope, Py_BuildValue("szz", row->name, row->parameters, row->doc));
        scope_check(scope, PyList_Append(rows, fields));
    }
    return rows;
}

static PyObject *list_builtin_rows(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return scope_run_for_object(collect_rows, NULL);
}

int add_kernel_names(PyObject *module) {
    static PyMethodDef functions[] = {
        {"kernel_names", list_kernel_names, METH_O,
         "Returns a dict of the kernel-only builtins directly under a name such as 'cuda'."},
        {"list_builtin_rows", list_builtin_rows, METH_NOARGS,
         "Returns the name, the parameters and the docstring of each row of the builtin table."},
        {0}};
    if (!interned_names && !(interned_names = PyDict_New())) return -1;
    return PyModule_AddType(module, &kernel_name_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
