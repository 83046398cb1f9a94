#include "python/resolver/value.h"
#include "python/runtime/ml_dtypes.h"

#include "compiler/program/constant_info.h"
#include "python/resolver/classes.h"
#include "python/resolver/dtype.h"
#include "python/resolver/scope.h"
#include "python/runtime/array.h"
#include "python/runtime/array_import.h"
#include "python/runtime/layout.h"

enum { MAX_NESTING = 64 };

typedef struct ValueFlattener {
    ReferenceScope *scope;
    FlattenedValue result;
    int depth;
} ValueFlattener;

static void add_component(ValueFlattener *flattener, uint64_t bits) {
    PUSH(flattener->scope->arena, flattener->result.components, bits);
}

/* The components of a number, datetime or timedelta are contiguous at `bytes`. Signed ones are sign-extended. */
static const Type *add_scalar(ValueFlattener *flattener, const Type *type, const void *bytes) {
    for (int i = 0; i < type->component_count; i++) {
        int size = get_scalar_size(type->component_types[i]), unused_bits = 64 - 8 * size;
        uint64_t bits = 0;
        memcpy(&bits, (const char *)bytes + (size_t)i * size, size);
        add_component(flattener, scalar_is_signed(type->component_types[i])
                                     ? (uint64_t)((int64_t)(bits << unused_bits) >> unused_bits)
                                     : bits);
    }
    return type;
}

static const Type *add_integer(ValueFlattener *flattener, PyObject *value) {
    int overflow;
    int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow) return add_scalar(flattener, type_int64, &integer);
    uint64_t unsigned_integer = PyLong_AsUnsignedLongLong(value);
    if (!PyErr_Occurred()) return add_scalar(flattener, type_uint64, &unsigned_integer);
    PyErr_Clear();
    scope_reject(flattener->scope, "an integer is too large for 64 bits\nWrite it as a float.");
}

static const Type *add_view(ValueFlattener *flattener, PyObject *object, const ArrayView *view, bool is_on_host) {
    const Type *type = read_dtype(flattener->scope, (PyObject *)view->dtype);
    if (view->flags & VIEW_RECORD && type->kind == TYPE_FLOAT)
        scope_reject(flattener->scope, OPAQUE_SCALAR_MESSAGE, type->name);
    if (!(view->flags & VIEW_RECORD)) {
        uint64_t address_bits = (uintptr_t)view->data;
        for (int i = 0; i < view->ndim; i++) address_bits |= view->shape[i] > 1 ? (uint64_t)view->strides[i] : 0;
        Type prototype = {.element = type,
                          .is_readonly = view->flags & VIEW_READ_ONLY,
                          .is_unaligned = view->size && address_bits % type->alignment};
        const char *layout = view->flags & VIEW_C_CONTIGUOUS ? "C" : view->flags & VIEW_F_CONTIGUOUS ? "F" : "A";
        type = get_view_type(flattener->scope->arena, &prototype, view->ndim, *layout);
    }
    ArrayComponent component = {object, type, flattener->result.components.count};
    if (is_on_host)
        PUSH(flattener->scope->arena, flattener->result.host_arrays, component);
    else
        PUSH(flattener->scope->arena, flattener->result.device_arrays, component);
    add_component(flattener, (uintptr_t)view->data);
    for (int i = 0; i < view->ndim; i++) add_component(flattener, (uint64_t)view->shape[i]);
    for (int i = 0; i < view->ndim; i++) add_component(flattener, (uint64_t)view->strides[i]);
    return type;
}

static const Type *add_host_array(ValueFlattener *flattener, PyObject *object, PyArrayObject *array, int flags) {
    flags |= (PyArray_IS_C_CONTIGUOUS(array) ? VIEW_C_CONTIGUOUS : 0) |
             (PyArray_IS_F_CONTIGUOUS(array) ? VIEW_F_CONTIGUOUS : 0) |
             (PyArray_ISWRITEABLE(array) ? 0 : VIEW_READ_ONLY);
    ArrayView view = {PyArray_DATA(array),
                      NULL,
                      PyArray_DESCR(array),
                      PyArray_NDIM(array),
                      flags,
                      PyArray_SIZE(array),
                      PyArray_SHAPE(array),
                      PyArray_STRIDES(array)};
    return add_view(flattener, object, &view, true);
}

static const Type *add_numpy_scalar(ValueFlattener *flattener, PyObject *value) {
    PyArrayObject *array = (PyArrayObject *)scope_adopt(flattener->scope, PyArray_FromScalar(value, NULL));
    const Type *type = read_dtype(flattener->scope, (PyObject *)PyArray_DESCR(array));
    if (type->kind == TYPE_RECORD || type->kind == TYPE_CHARS)
        return add_host_array(flattener, value, array, VIEW_RECORD);
    return add_scalar(flattener, type, PyArray_DATA(array));
}

/* Returns NULL if `value` is not an array on a device. */
static const DeviceArray *import_device_array(ReferenceScope *scope, PyObject *value) {
    if (PyModule_Check(value) || PyType_Check(value)) return NULL; /* An array class would pass the attribute tests. */
    DeviceArray *array;
    return scope_check(scope, array_import(value, NULL, &array)) ? (DeviceArray *)scope_adopt(scope, (PyObject *)array)
                                                                 : NULL;
}

bool is_masked_array(PyObject *value) {
    for (PyTypeObject *class = Py_TYPE(value); class && class != &PyArray_Type; class = class->tp_base)
        if (!strcmp(class->tp_name, "MaskedArray")) return true;
    return false;
}

static const Type *add_value(ValueFlattener *flattener, PyObject *value);

/* `layout` is that of the instance whose fields are in `tuple`, or NULL for a plain tuple. */
static const Type *add_tuple(ValueFlattener *flattener, PyObject *tuple, const ClassLayout *layout) {
    if (++flattener->depth > MAX_NESTING)
        scope_reject(flattener->scope, "tuples may nest at most %d deep", MAX_NESTING);
    LIST(const Type *) types = {0};
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple) && i <= MAX_COMPONENTS; i++) {
        const Type *type = add_value(flattener, PyTuple_GET_ITEM(tuple, i));
        PUSH(flattener->scope->arena, types, type);
    }
    flattener->depth--;
    if (layout && types.count == layout->prototype->member_count)
        return replace_member_types(flattener->scope->arena, layout->prototype, types.items);
    reject_overridden_operators(flattener->scope, tuple);
    return get_tuple_type(flattener->scope->arena, types.count, types.items);
}

static const Type *add_value(ValueFlattener *flattener, PyObject *value) {
    if (value == Py_None) return type_none;
    if (PyBool_Check(value)) return add_scalar(flattener, type_bool, &(bool){value == Py_True});
    const Type *type = read_enum_type(flattener->scope, (PyObject *)Py_TYPE(value));
    if (type) {
        add_value(flattener, scope_get_attr(flattener->scope, value, "value"));
        return type;
    }
    if (PyLong_Check(value) || PyFloat_Check(value) || PyComplex_Check(value))
        reject_overridden_operators(flattener->scope, value);
    if (PyLong_Check(value)) return add_integer(flattener, value);
    if (PyFloat_Check(value)) return add_scalar(flattener, type_float64, &(double){PyFloat_AS_DOUBLE(value)});
    if (PyComplex_Check(value))
        return add_scalar(flattener, type_complex128,
                          (double[]){PyComplex_RealAsDouble(value), PyComplex_ImagAsDouble(value)});
    if (PyArray_IsScalar(value, Generic)) return add_numpy_scalar(flattener, value);
    const ClassLayout *layout = read_instance_layout(flattener->scope, value);
    if (layout) return add_tuple(flattener, read_instance_fields(flattener->scope, layout, value), layout);
    if (PyTuple_Check(value)) return add_tuple(flattener, value, NULL);
    const DeviceArray *array = import_device_array(flattener->scope, value);
    if (array) return add_view(flattener, value, &array->view, false);
    if (is_masked_array(value))
        scope_reject(flattener->scope, "kernels would ignore a masked array's mask\nPass its .filled() or its .data.");
    if (PyArray_Check(value)) return add_host_array(flattener, value, (PyArrayObject *)value, 0);
    add_component(flattener, 0);
    return type_static;
}

FlattenedValue read_value(ReferenceScope *scope, PyObject *value) {
    ValueFlattener flattener = {scope};
    flattener.result.type = add_value(&flattener, value);
    return flattener.result;
}

static const Type *read_value_type(ReferenceScope *scope, PyObject *value) { return read_value(scope, value).type; }
const Type *type_from_value(PyObject *value) { return scope_run_for_type(read_value_type, value); }

/* ---- From components to values ---- */

/* As in Numba, a number becomes a Python scalar, and a datetime or timedelta becomes a NumPy scalar. */
static PyObject *make_scalar(ReferenceScope *scope, const Type *type, const uint64_t *components) {
    uint64_t bytes[2] = {0};
    for (int i = 0, size = get_scalar_size(type->component_types[0]); i < type->component_count; i++)
        memcpy((char *)bytes + (size_t)i * size, &components[i], size);
    PyObject *scalar = scope_adopt(
        scope, PyArray_Scalar(bytes, (PyArray_Descr *)scope_adopt(scope, (PyObject *)dtype_from_type(type)), NULL));
    return type_is_number(type) ? scope_adopt(scope, PyObject_CallMethod(scalar, "item", NULL)) : scalar;
}

PyObject *make_value(ReferenceScope *scope, const Type *type, const uint64_t *components) {
    if (type->kind == TYPE_NONE || (type->kind == TYPE_OPTIONAL && !(components[0] & 1))) return Py_None;
    if (type->kind == TYPE_OPTIONAL) return make_value(scope, type->element, components + 1);
    if (type->kind == TYPE_ENUM)
        return scope_adopt(
            scope, PyObject_CallOneArg(get_type_class(scope, type), make_value(scope, type->element, components)));
    if (type_is_exact_integer(type)) type = components[1] & 1 ? type_int64 : type_uint64;
    if (type->kind >= TYPE_BOOL && type->kind <= TYPE_TIMEDELTA) return make_scalar(scope, type, components);
    if (!type_is_tuple_or_dataclass(type) && type->kind != TYPE_VECTOR)
        scope_reject(scope, "%s cannot be returned to Python", type->name);
    PyObject *items = scope_adopt(scope, PyTuple_New(type->member_count));
    for (int i = 0; i < type->member_count; i++)
        PyTuple_SET_ITEM(
            items, i,
            Py_NewRef(make_value(scope, type->members[i].type, components + type->members[i].first_component)));
    return scope_adopt(scope, create_aggregate(type, items));
}

PyObject *create_aggregate(const Type *type, PyObject *members) {
    if (type_is_list(type)) return PySequence_List(members);
    return type_is_class_instance(type) ? create_instance(type, members) : Py_NewRef(members);
}

static PyObject *make_constant_value(ReferenceScope *scope, const void *argument) {
    const ConstantInfo *info = argument;
    return make_value(scope, info->type, info->components);
}

PyObject *value_from_components(const Type *type, const uint64_t *components) {
    return scope_run_for_object(make_constant_value,
                                &(ConstantInfo){CONSTANT_VALUE, .type = type, .components = components});
}
