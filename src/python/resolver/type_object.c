#include "python/resolver/type_object.h"

#include "compiler/program/signature.h"
#include "python/resolver/classes.h"
#include "python/resolver/dtype.h"
#include "python/resolver/scope.h"

typedef struct TypeObject {
    PyObject ob_base;
    const Type *type;
} TypeObject;

static PyTypeObject type_base;
static PyObject *type_objects; /* Maps the address of each Type to its object. */

static bool is_homogeneous(const Type *type) {
    for (int i = 1; i < type->member_count; i++)
        if (type->members[i].type != type->members[0].type) return false;
    return type->member_count > 0;
}

static const char *get_class_name(const Type *type) {
    switch (type->kind) {
    case TYPE_NONE: return "NoneType";
    case TYPE_BOOL: return "Boolean";
    case TYPE_INTEGER: return "Integer";
    case TYPE_FLOAT: return "Float";
    case TYPE_COMPLEX: return "Complex";
    case TYPE_DATETIME: return "NPDatetime";
    case TYPE_TIMEDELTA: return "NPTimedelta";
    case TYPE_ENUM: return type->is_int_enum ? "IntEnumMember" : "EnumMember";
    case TYPE_VECTOR: return "VectorType";
    case TYPE_TUPLE:
        if (type_is_named_tuple(type)) return is_homogeneous(type) ? "NamedUniTuple" : "NamedTuple";
        return is_homogeneous(type) ? "UniTuple" : "Tuple";
    case TYPE_DATACLASS: return "Dataclass";
    case TYPE_OPTIONAL: return "Optional";
    case TYPE_ARRAY: return type->shape ? "NestedArray" : "Array";
    case TYPE_RECORD: return "Record";
    case TYPE_CHARS: return type->element == type_uint8 ? "CharSeq" : "UnicodeCharSeq";
    case TYPE_POINTER: return type->element ? "CPointer" : "RawPointer";
    case TYPE_STRING: return "UnicodeType";
    default: return "Opaque";
    }
}

/* Returns a tuple with (name, type, offset) for each member. */
static PyObject *make_member_tuple(ReferenceScope *scope, const Type *type) {
    PyObject *members = scope_adopt(scope, PyTuple_New(type->member_count));
    for (int i = 0; i < type->member_count; i++) {
        const TypeMember *member = &type->members[i];
        PyObject *entry = scope_adopt(scope, Py_BuildValue("zOn", member->name, intern_type_object(scope, member->type),
                                                           (Py_ssize_t)member->offset));
        PyTuple_SET_ITEM(members, i, Py_NewRef(entry));
    }
    return members;
}

static PyObject *to_python_bool(bool condition) { return condition ? Py_True : Py_False; }

/* Returns a new reference, which the scope has not adopted. */
static PyObject *make_attribute_dict(ReferenceScope *scope, const Type *type) {
    PyObject *element = type->element ? intern_type_object(scope, type->element) : Py_None;
    Py_ssize_t size = (Py_ssize_t)type->size;
    switch (type->kind) {
    case TYPE_INTEGER:
        return Py_BuildValue("{sn sO}", "bitwidth", 8 * size, "signed",
                             to_python_bool(scalar_is_signed(type->scalar_type)));
    case TYPE_FLOAT: return Py_BuildValue("{sn}", "bitwidth", 8 * size);
    case TYPE_COMPLEX: return Py_BuildValue("{sn sO}", "bitwidth", 8 * size, "underlying_float", element);
    case TYPE_DATETIME:
    case TYPE_TIMEDELTA: return Py_BuildValue("{ss}", "unit", type->tag);
    case TYPE_ENUM: return Py_BuildValue("{sO sO}", "dtype", element, "instance_class", get_type_class(scope, type));
    case TYPE_VECTOR: return Py_BuildValue("{sO si}", "base_type", element, "num_elements", type->member_count);
    case TYPE_TUPLE:
    case TYPE_DATACLASS: {
        PyObject *class = type_is_class_instance(type) ? get_type_class(scope, type) : NULL;
        return Py_BuildValue("{sO sO}", "_members", make_member_tuple(scope, type), "instance_class",
                             class ? class : (PyObject *)&PyTuple_Type);
    }
    case TYPE_OPTIONAL: return Py_BuildValue("{sO}", "type", element);
    case TYPE_ARRAY:
        return Py_BuildValue("{sO si sC sO sO sO}", "dtype", element, "ndim", type->ndim, "layout", type->layout,
                             "mutable", to_python_bool(!type->is_readonly), "aligned",
                             to_python_bool(!type->is_unaligned), "shape",
                             type->shape ? make_subarray_shape(scope, type) : Py_None);
    case TYPE_RECORD:
        return Py_BuildValue("{sO sn sO}", "_members", make_member_tuple(scope, type), "size", size, "aligned",
                             to_python_bool(!type->is_unaligned));
    case TYPE_CHARS: return Py_BuildValue("{sn}", "count", size / (Py_ssize_t)type->element->size);
    case TYPE_POINTER: return Py_BuildValue("{sO}", "dtype", element);
    default: return PyDict_New();
    }
}

PyObject *create_type_object(ReferenceScope *scope, PyObject *class, const Type *type) {
    if (!PyType_Check(class) || !PyType_IsSubtype((PyTypeObject *)class, &type_base))
        scope_reject(scope, "expected a subclass of TypeBase");
    PyObject *object = scope_adopt(scope, PyType_GenericAlloc((PyTypeObject *)class, 0));
    ((TypeObject *)object)->type = type;
    PyObject *attributes = scope_get_attr(scope, object, "__dict__");
    scope_check(scope, PyDict_Update(attributes, scope_adopt(scope, make_attribute_dict(scope, type))));
    scope_check(scope, PyDict_SetItemString(attributes, "name", scope_adopt(scope, PyUnicode_FromString(type->name))));
    return object;
}

PyObject *intern_type_object(ReferenceScope *scope, const void *type) {
    PyObject *key = scope_adopt(scope, PyLong_FromVoidPtr((void *)type)), *object = PyDict_GetItem(type_objects, key);
    if (object) return object;
    object = create_type_object(scope, scope_import(scope, "kernlet.types", get_class_name(type)), type);
    return scope_adopt(scope, Py_XNewRef(PyDict_SetDefault(type_objects, key, object)));
}

PyObject *type_to_object(const Type *type) { return scope_run_for_object(intern_type_object, type); }

/* ---- From objects ---- */

static bool is_instance_if_loaded(ReferenceScope *scope, PyObject *object, const char *module_name,
                                  const char *class_name) {
    PyObject *module = find_loaded_module(module_name);
    return module && scope_check(scope, PyObject_IsInstance(object, scope_get_attr(scope, module, class_name)));
}

const Type *try_read_type_object(ReferenceScope *scope, PyObject *object) {
    if (PyObject_TypeCheck(object, &type_base)) return ((TypeObject *)object)->type;
    if (!is_instance_if_loaded(scope, object, "numba.core.types.abstract", "Type")) return NULL;
    return try_read_type_object(
        scope,
        scope_adopt(scope, PyObject_CallOneArg(scope_import(scope, "kernlet._jit.numba_types", "from_numba"), object)));
}

const char *read_type_string(ReferenceScope *scope, PyObject *string) {
    size_t size;
    const char *text = scope_read_string(scope, string, &size);
    if (strlen(text) != size) scope_reject(scope, "invalid signature: it contains a NUL character");
    return text;
}

bool is_numpy_scalar_class(PyObject *object) {
    return PyType_Check(object) && PyType_IsSubtype((PyTypeObject *)object, &PyGenericArrType_Type);
}

const Type *read_type(ReferenceScope *scope, PyObject *object) {
    const Type *type = try_read_type_object(scope, object);
    if (type) return type;
    if (PyUnicode_Check(object)) return parse_type(scope->arena, read_type_string(scope, object));
    if (is_numpy_scalar_class(object))
        object = scope_adopt(scope, PyObject_CallOneArg((PyObject *)&PyArrayDescr_Type, object));
    if (PyArray_DescrCheck(object)) return read_dtype(scope, object);
    PyErr_Format(PyExc_TypeError, "invalid type in signature: expected a type instance, got %R", object);
    throw_python_error(scope->arena);
}

const Type *type_from_object(PyObject *object) {
    return PyObject_TypeCheck(object, &type_base) ? ((TypeObject *)object)->type
                                                  : scope_run_for_type(read_type, object);
}

static PyTypeObject type_base = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet._core.TypeBase",
    .tp_doc = "Holds one of the compiler's types.",
    .tp_basicsize = sizeof(TypeObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
};

int add_type_objects(PyObject *module) {
    if (!type_objects && !(type_objects = PyDict_New())) return -1;
    return PyModule_AddType(module, &type_base);
}
