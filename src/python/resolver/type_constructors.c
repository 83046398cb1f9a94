#include "python/resolver/type_constructors.h"

#include "compiler/program/signature.h"
#include "python/resolver/classes.h"
#include "python/resolver/dtype.h"
#include "python/resolver/scope.h"
#include "python/resolver/signature_object.h"
#include "python/resolver/type_object.h"
#include "python/resolver/value.h"

/* In this file, `arguments` is the tuple of positional arguments of the Python call. */
static void parse_arguments(ReferenceScope *scope, PyObject *arguments, const char *format, ...) {
    va_list targets;
    va_start(targets, format);
    int parsed = PyArg_VaParse(arguments, format, targets);
    va_end(targets);
    if (!parsed) throw_python_error(scope->arena);
}

static PyObject *parse_single_argument(ReferenceScope *scope, PyObject *arguments) {
    PyObject *argument;
    parse_arguments(scope, arguments, "O", &argument);
    return argument;
}

static const Type *convert_to_type(ReferenceScope *scope, PyObject *arguments) {
    return read_type(scope, parse_single_argument(scope, arguments));
}
static const Type *make_value_type(ReferenceScope *scope, PyObject *arguments) {
    return read_value(scope, parse_single_argument(scope, arguments)).type;
}
static const Type *make_optional_type(ReferenceScope *scope, PyObject *arguments) {
    return get_optional_type(scope->arena, convert_to_type(scope, arguments));
}
static const Type *make_pointer_type(ReferenceScope *scope, PyObject *arguments) {
    return get_pointer_type(scope->arena, convert_to_type(scope, arguments));
}

static const Type *make_enum_member_type(ReferenceScope *scope, PyObject *arguments) {
    const Type *type = read_enum_type(scope, parse_single_argument(scope, arguments));
    if (!type) scope_reject(scope, "expected a subclass of enum.Enum");
    return type;
}

static const Type *make_array_type(ReferenceScope *scope, PyObject *arguments) {
    PyObject *element;
    int ndim, readonly, aligned;
    const char *layout;
    parse_arguments(scope, arguments, "Oispp", &element, &ndim, &layout, &readonly, &aligned);
    return get_checked_array_type(scope->arena, read_type(scope, element), ndim, layout, readonly, aligned);
}

static const Type *make_sliced_type(ReferenceScope *scope, PyObject *arguments) {
    PyObject *element, *slices;
    parse_arguments(scope, arguments, "OO!", &element, &PyTuple_Type, &slices);
    LIST(bool) unit_steps = {0};
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(slices); i++) {
        PyObject *slice = PyTuple_GET_ITEM(slices, i);
        if (!PySlice_Check(slice)) scope_reject(scope, "an array type is written with slices, as in float32[:, ::1]");
        PyObject *step = scope_get_attr(scope, slice, "step");
        PUSH(scope->arena, unit_steps, step != Py_None && scope_read_integer(scope, step) == 1);
    }
    return get_sliced_array_type(scope->arena, read_type(scope, element), unit_steps.count, unit_steps.items);
}

static const Type *make_tuple_type(ReferenceScope *scope, PyObject *arguments) {
    PyObject *items, *class;
    parse_arguments(scope, arguments, "OO", &items, &class);
    Signature types = read_type_sequence(scope, items);
    if (class == (PyObject *)&PyTuple_Type)
        return get_tuple_type(scope->arena, types.parameter_count, types.parameters);
    const ClassLayout *layout = read_class_layout(scope, class);
    if (!layout || layout->prototype->member_count != types.parameter_count)
        scope_reject(scope, "expected a named tuple class or a frozen dataclass with %d fields", types.parameter_count);
    return replace_member_types(scope->arena, layout->prototype, types.parameters);
}

static const Type *make_vector_type(ReferenceScope *scope, PyObject *arguments) {
    PyObject *object;
    int count;
    parse_arguments(scope, arguments, "Oi", &object, &count);
    const Type *element = read_type(scope, object);
    if (count < 1 || count > 4 || !type_is_real(element))
        scope_reject(scope, "a vector holds from 1 to 4 real numbers");
    return get_vector_type(scope->arena, element, count);
}

static PyObject *type_to_object_or_null(const Type *type) { return type ? type_to_object(type) : NULL; }

/* The name in Python, and the function that implements it. */
#define CONSTRUCTORS(X) \
    X(as_type, convert_to_type) \
    X(value_type, make_value_type) \
    X(optional_type, make_optional_type) \
    X(pointer_type, make_pointer_type) \
    X(enum_member_type, make_enum_member_type) \
    X(array_type, make_array_type) \
    X(sliced_type, make_sliced_type) \
    X(tuple_type, make_tuple_type) \
    X(vector_type, make_vector_type)
#define AS_FUNCTION(name, function) \
    static PyObject *call_##name(PyObject *Py_UNUSED(module), PyObject *arguments) { \
        return type_to_object_or_null(scope_run_for_type(function, arguments)); \
    }
#define AS_METHOD(name, function) {#name, call_##name, METH_VARARGS, "A type constructor for kernlet.types."},
CONSTRUCTORS(AS_FUNCTION)

static PyObject *call_as_dtype(PyObject *Py_UNUSED(module), PyObject *object) {
    const Type *type = type_from_object(object);
    return type ? (PyObject *)dtype_from_type(type) : NULL;
}

static PyObject *call_as_signature(PyObject *Py_UNUSED(module), PyObject *object) {
    Signature signature;
    return signature_from_object(object, &signature) < 0 ? NULL : signature_to_object(&signature);
}

static PyObject *copy_type_object(ReferenceScope *scope, const void *arguments) {
    PyObject *object, *class;
    parse_arguments(scope, (PyObject *)arguments, "OO", &object, &class);
    return create_type_object(scope, class, read_type(scope, object));
}

static PyObject *call_copy_type(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return scope_run_for_object(copy_type_object, arguments);
}

static PyMethodDef functions[] = {
    CONSTRUCTORS(AS_METHOD){"as_dtype", call_as_dtype, METH_O, "The NumPy dtype of a type."},
    {"as_signature", call_as_signature, METH_O, "A Signature from a string, a tuple of types, or Numba's."},
    {"copy_type", call_copy_type, METH_VARARGS, "Creates an instance of a given class that represents the same type."},
    {0},
};

int add_type_constructors(PyObject *module) { return PyModule_AddFunctions(module, functions); }
