#include "python/resolver/scope.h"

#include "python/runtime/status.h"

void throw_python_error(Arena *arena) {
    arena_throw(arena, status_new(KL_CALLBACK_FAILED, "Python code raised an exception"));
}

static int raise_if_failed(kl_status status) {
    if (!status) return 0;
    if (kl_status_code(status) == KL_CALLBACK_FAILED && PyErr_Occurred())
        kl_status_free(status);
    else
        raise_status(status);
    return -1;
}

int arena_try_or_raise(Arena *arena, void (*body)(void *context), void *context) {
    return raise_if_failed(arena_try(arena, body, context));
}

int scope_check(ReferenceScope *scope, int result) {
    if (result < 0) throw_python_error(scope->arena);
    return result;
}

PyObject *scope_adopt(ReferenceScope *scope, PyObject *object) {
    if (!object) throw_python_error(scope->arena);
    int result = PyList_Append(scope->references, object);
    Py_DECREF(object);
    scope_check(scope, result);
    return object;
}

PyObject *scope_try_adopt(ReferenceScope *scope, PyObject *object, PyObject *exception) {
    if (object || !PyErr_ExceptionMatches(exception)) return scope_adopt(scope, object);
    PyErr_Clear();
    return NULL;
}

PyObject *find_loaded_module(const char *name) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
    return module == Py_None ? NULL : module;
}

PyObject *scope_import(ReferenceScope *scope, const char *module_name, const char *name) {
    return scope_get_attr(scope, scope_adopt(scope, PyImport_ImportModule(module_name)), name);
}

int64_t scope_read_integer(ReferenceScope *scope, PyObject *object) {
    int64_t integer = PyLong_AsLongLong(object);
    if (integer == -1 && PyErr_Occurred()) throw_python_error(scope->arena);
    return integer;
}

const char *scope_read_string(ReferenceScope *scope, PyObject *object, size_t *out_size) {
    if (!PyUnicode_Check(object)) object = scope_adopt(scope, PyObject_Str(object));
    const char *bytes = PyUnicode_DATA(object);
    size_t size = (size_t)PyUnicode_GET_LENGTH(object);
    if (!PyUnicode_IS_ASCII(object)) {
        PyObject *encoded = scope_adopt(scope, PyUnicode_AsEncodedString(object, "utf-8", "backslashreplace"));
        bytes = PyBytes_AS_STRING(encoded);
        size = (size_t)PyBytes_GET_SIZE(encoded);
    }
    if (out_size) *out_size = size;
    return arena_copy(scope->arena, bytes, size);
}

void scope_reject(ReferenceScope *scope, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const char *message = arena_vformat(scope->arena, format, values);
    va_end(values);
    arena_throw(scope->arena, status_new(KL_TYPING_ERROR, "%s", message));
}

/* ---- Entering a scope ---- */

typedef struct ScopeCall {
    ReferenceScope scope;
    void (*body)(ReferenceScope *scope, void *context);
    void *context;
} ScopeCall;

static void run_scope_call(void *context) {
    ScopeCall *call = context;
    if (!call->scope.references) throw_python_error(call->scope.arena);
    call->body(&call->scope, call->context);
}

kl_status scope_try(Arena *arena, void (*body)(ReferenceScope *scope, void *context), void *context) {
    ScopeCall call = {{arena, PyList_New(0)}, body, context};
    kl_status status = arena_try(arena, run_scope_call, &call);
    Py_XDECREF(call.scope.references);
    return status;
}

int scope_run(void (*body)(ReferenceScope *scope, void *context), void *context) {
    Arena arena = {0};
    kl_status status = scope_try(&arena, body, context);
    arena_free(&arena);
    return raise_if_failed(status);
}

typedef struct ScopeTypeCall {
    const Type *(*function)(ReferenceScope *scope, PyObject *object);
    PyObject *object;
    const Type *result;
} ScopeTypeCall;

static void call_for_type(ReferenceScope *scope, void *context) {
    ScopeTypeCall *call = context;
    call->result = call->function(scope, call->object);
}

const Type *scope_run_for_type(const Type *(*function)(ReferenceScope *scope, PyObject *object), PyObject *object) {
    ScopeTypeCall call = {function, object};
    scope_run(call_for_type, &call);
    return call.result;
}

typedef struct ScopeObjectCall {
    PyObject *(*function)(ReferenceScope *scope, const void *argument);
    const void *argument;
    PyObject *result;
} ScopeObjectCall;

static void call_for_object(ReferenceScope *scope, void *context) {
    ScopeObjectCall *call = context;
    call->result = Py_NewRef(call->function(scope, call->argument));
}

PyObject *scope_run_for_object(PyObject *(*function)(ReferenceScope *scope, const void *argument),
                               const void *argument) {
    ScopeObjectCall call = {function, argument};
    scope_run(call_for_object, &call);
    return call.result;
}
