#include "python/resolver/builtin_names.h"

#include "python/resolver/builtin_rows.h"
#include "python/resolver/kernel_name.h"
#include "python/resolver/scope.h"

static PyObject *objects_by_name;            /* Maps each builtin's name to its object. */
static _Atomic(PyObject *) names_by_address; /* Maps an object's address to its name. NULL until first use. */

static void index_object(ReferenceScope *scope, PyObject *by_address, const char *name, PyObject *object) {
    if (!object) return;
    PyObject *key = scope_adopt(scope, PyUnicode_FromString(name));
    scope_check(scope, PyDict_SetItem(objects_by_name, key, object));
    if (!PyDict_SetDefault(by_address, scope_adopt(scope, PyLong_FromVoidPtr(object)), key))
        throw_python_error(scope->arena);
}

static void index_module(ReferenceScope *scope, PyObject *by_address, const char *module_name, const char *prefix) {
    PyObject *members = PyModule_GetDict(scope_adopt(scope, PyImport_ImportModule(module_name)));
    EACH_BUILTIN_ROW(row) {
        if (starts_with(row->name, prefix) && !strchr(row->name + strlen(prefix), '.'))
            index_object(scope, by_address, row->name, PyDict_GetItemString(members, row->name + strlen(prefix)));
    }
}

static void build_index(ReferenceScope *scope, void *Py_UNUSED(context)) {
    PyObject *by_address = scope_adopt(scope, PyDict_New());
    index_module(scope, by_address, "builtins", "");
    index_module(scope, by_address, "math", "math.");
    index_module(scope, by_address, "numpy", "numpy.");
    index_module(scope, by_address, "numpy.linalg", "numpy.linalg.");
    index_module(scope, by_address, "operator", "operator.");
    /* Index every operator, even with no row: in-place operators fall back to the binary ones, and users may overload
     * any. */
    PyObject *operators = scope_adopt(scope, PySequence_Tuple(scope_import(scope, "operator", "__all__")));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(operators); i++) {
        const char *name = scope_read_string(scope, PyTuple_GET_ITEM(operators, i), NULL);
        index_object(scope, by_address, arena_format(scope->arena, "operator.%s", name),
                     scope_import(scope, "operator", name));
    }
    if (!names_by_address) names_by_address = Py_NewRef(by_address);
}

static void ensure_index(ReferenceScope *scope) {
    if (!names_by_address) scope_check(scope, scope_run(build_index, NULL));
}

/* prange, literal_unroll, carray and others are Python stubs in Kernlet or Numba, matched to a row by `__name__`. */
static const char *find_stub_name(ReferenceScope *scope, PyObject *object) {
    PyObject *module =
        PyFunction_Check(object) || PyType_Check(object) ? scope_find_attr(scope, object, "__module__") : NULL;
    const char *module_name = module ? scope_read_string(scope, module, NULL) : "";
    if (!starts_with(module_name, "numba.") && !starts_with(module_name, "kernlet.")) return NULL;
    const char *name = scope_read_string(scope, scope_get_attr(scope, object, "__name__"), NULL);
    return builtin_find(name) && !PyDict_GetItemString(objects_by_name, name) ? name : NULL;
}

static bool is_cffi_from_buffer(ReferenceScope *scope, PyObject *object) {
    PyObject *cffi = PyMethod_Check(object) ? find_loaded_module("cffi") : NULL;
    return cffi &&
           PyMethod_GET_FUNCTION(object) == scope_get_attr(scope, scope_get_attr(scope, cffi, "FFI"), "from_buffer");
}

/* cmath is not indexed, because importing it would slow the first launch of every program. */
static const char *find_cmath_name(ReferenceScope *scope, PyObject *object) {
    PyObject *cmath = find_loaded_module("cmath");
    if (!cmath || PyCFunction_GET_SELF(object) != cmath) return NULL;
    const char *name = arena_format(scope->arena, "cmath.%s",
                                    scope_read_string(scope, scope_get_attr(scope, object, "__name__"), NULL));
    return builtin_find(name) ? name : NULL;
}

/* dataclasses.replace and copy.replace have no row, because a row cannot take arbitrary keywords. */
static const char *find_replace_name(ReferenceScope *scope, PyObject *object) {
    static const char *const modules[] = {"dataclasses", "copy"};
    for (int i = 0; PyFunction_Check(object) && i < COUNT_OF(modules); i++) {
        PyObject *module = find_loaded_module(modules[i]);
        if (module && scope_find_attr(scope, module, "replace") == object)
            return arena_format(scope->arena, "%s.replace", modules[i]);
    }
    return NULL;
}

const char *find_builtin_name(ReferenceScope *scope, PyObject *object) {
    const char *kernel_name = try_get_kernel_name(object);
    if (kernel_name) return kernel_name;
    if (is_cffi_from_buffer(scope, object)) return "cffi.from_buffer";
    ensure_index(scope);
    PyObject *name = PyDict_GetItem(names_by_address, scope_adopt(scope, PyLong_FromVoidPtr(object)));
    if (name) return scope_read_string(scope, name, NULL);
    if (PyCFunction_Check(object)) return find_cmath_name(scope, object);
    const char *replace_name = find_replace_name(scope, object);
    return replace_name ? replace_name : find_stub_name(scope, object);
}

PyObject *find_builtin_object(ReferenceScope *scope, const char *name) {
    if (starts_with(name, "cmath.")) return scope_import(scope, "cmath", name + strlen("cmath."));
    ensure_index(scope);
    return starts_with(name, "cuda.") ? intern_kernel_name(scope, name) : PyDict_GetItemString(objects_by_name, name);
}

int init_builtin_names(void) { return objects_by_name || (objects_by_name = PyDict_New()) ? 0 : -1; }
