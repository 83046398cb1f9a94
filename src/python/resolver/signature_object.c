#include "python/resolver/signature_object.h"

#include "compiler/program/signature.h"
#include "python/resolver/scope.h"
#include "python/resolver/type_object.h"

/* Maps the bytes of each array of parameter types to the one copy of it, which is never freed. */
static PyObject *interned_parameters;

Signature read_type_sequence(ReferenceScope *scope, PyObject *sequence) {
    PyObject *items = scope_adopt(scope, PySequence_Tuple(sequence));
    int count = (int)PyTuple_GET_SIZE(items);
    const Type **types = NEW_ARRAY(scope->arena, const Type *, count);
    for (int i = 0; i < count; i++) types[i] = read_type(scope, PyTuple_GET_ITEM(items, i));
    return (Signature){NULL, count, types};
}

Signature read_signature(ReferenceScope *scope, PyObject *object) {
    if (PyUnicode_Check(object)) return parse_signature(scope->arena, read_type_string(scope, object));
    if (PyTuple_Check(object) || PyList_Check(object)) return read_type_sequence(scope, object);
    PyObject *result = scope_find_attr(scope, object, "return_type");
    if (!result) {
        PyErr_Format(PyExc_TypeError,
                     "invalid signature: %R (type: '%s'). Expected a signature, a tuple of types or a string of either",
                     object, Py_TYPE(object)->tp_name);
        throw_python_error(scope->arena);
    }
    Signature signature = read_type_sequence(scope, scope_get_attr(scope, object, "args"));
    signature.result = result == Py_None ? NULL : read_type(scope, result);
    return signature;
}

typedef struct SignatureCall {
    PyObject *object;
    Signature *out_signature;
} SignatureCall;

/* Equal parameter lists share one copy in `interned_parameters`. */
static void read_interned_signature(ReferenceScope *scope, void *context) {
    SignatureCall *call = context;
    Signature signature = read_signature(scope, call->object);
    PyObject *copy =
        scope_adopt(scope, PyBytes_FromStringAndSize((const char *)signature.parameters,
                                                     signature.parameter_count * (Py_ssize_t)sizeof(Type *)));
    copy = scope_adopt(scope, Py_XNewRef(PyDict_SetDefault(interned_parameters, copy, copy)));
    signature.parameters = (const Type *const *)(void *)PyBytes_AS_STRING(copy);
    *call->out_signature = signature;
}

int signature_from_object(PyObject *object, Signature *out_signature) {
    return scope_run(read_interned_signature, &(SignatureCall){object, out_signature});
}

static PyObject *make_signature(ReferenceScope *scope, const void *argument) {
    const Signature *signature = argument;
    PyObject *types = scope_adopt(scope, PyTuple_New(signature->parameter_count));
    for (int i = 0; i < signature->parameter_count; i++)
        PyTuple_SET_ITEM(types, i, Py_NewRef(intern_type_object(scope, signature->parameters[i])));
    PyObject *result = signature->result ? intern_type_object(scope, signature->result) : Py_None;
    return scope_adopt(
        scope, PyObject_CallFunctionObjArgs(scope_import(scope, "kernlet.types", "Signature"), result, types, NULL));
}

PyObject *signature_to_object(const Signature *signature) { return scope_run_for_object(make_signature, signature); }

int init_signature_objects(void) { return interned_parameters || (interned_parameters = PyDict_New()) ? 0 : -1; }
