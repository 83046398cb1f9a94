#include "python/resolver/classes.h"

#include "base/text.h"
#include "python/resolver/scope.h"
#include "python/resolver/value.h"

/* Types last as long as the process, so this keeps their classes as long. Named tuples of one name and one list of
 * fields are one type, which leads to the latest such class, unless their classes define attributes of their own. */
static PyObject *class_table;

int init_class_table(void) { return (class_table = PyDict_New()) ? 0 : -1; }

static PyObject *make_class_key(ReferenceScope *scope, const Type *type) {
    if (type->identity) return scope_adopt(scope, PyLong_FromUnsignedLongLong(type->identity));
    Text key = {scope->arena};
    text_add(&key, type->tag);
    for (int i = 0; i < type->member_count; i++) text_format(&key, " %s", type->members[i].name);
    return scope_adopt(scope, PyUnicode_FromString(text_string(&key)));
}

static const Type *intern_class_type(ReferenceScope *scope, const Type *prototype, PyObject *class) {
    const Type *type = type_intern(scope->arena, prototype);
    PyObject *key = make_class_key(scope, type);
    scope_check(scope, PyDict_SetItem(class_table, key, class));
    return type;
}

PyObject *get_type_class(ReferenceScope *scope, const Type *type) {
    PyObject *key = make_class_key(scope, type);
    return scope_adopt(scope, PyObject_GetItem(class_table, key));
}

static const char *get_class_name(ReferenceScope *scope, PyObject *class) {
    return scope_read_string(scope, scope_get_attr(scope, class, "__name__"), NULL);
}

/* ---- Attributes that users define ---- */

static bool has_prefix(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

/* Whether the entry `name` of a class's dictionary is bookkeeping, or comes from Python's own library. */
static bool is_generated_attribute(ReferenceScope *scope, const char *name, PyObject *value) {
    if (PyObject_TypeCheck(value, &PyStaticMethod_Type) || PyObject_TypeCheck(value, &PyClassMethod_Type))
        value = scope_get_attr(scope, value, "__func__");
    if (!PyFunction_Check(value))
        return (name[0] == '_' && !PyObject_HasAttrString(value, "py_func") &&
                !PyObject_TypeCheck(value, &PyProperty_Type)) ||
               strstr(Py_TYPE(value)->tp_name, "_tuplegetter") || Py_IS_TYPE(value, &PyMethodDescr_Type);
    PyObject *module = PyDict_GetItemString(PyFunction_GET_GLOBALS(value), "__name__");
    const char *module_name = module ? scope_read_string(scope, module, NULL) : "";
    return !strcmp(module_name, "collections") || !strcmp(module_name, "enum") || !strcmp(module_name, "typing") ||
           has_prefix(module_name, "namedtuple_") || has_prefix(name, "__annotate");
}

/* The first attribute of the user's that `matches` accepts, in the order of the MRO. */
static PyObject *search_mro(ReferenceScope *scope, PyObject *class,
                            bool (*matches)(const char *name, const char *pattern), const char *pattern,
                            const char **out_name) {
    PyObject *bases = scope_get_attr(scope, class, "__mro__");
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(bases); i++) {
        PyObject *base = PyTuple_GET_ITEM(bases, i);
        if (!PyType_HasFeature((PyTypeObject *)base, Py_TPFLAGS_HEAPTYPE)) continue;
        if (!strcmp(scope_read_string(scope, scope_get_attr(scope, base, "__module__"), NULL), "enum")) continue;
        PyObject *items = scope_adopt(scope, PyMapping_Items(scope_get_attr(scope, base, "__dict__")));
        for (Py_ssize_t k = 0; k < PyList_GET_SIZE(items); k++) {
            PyObject *item = PyList_GET_ITEM(items, k), *value = PyTuple_GET_ITEM(item, 1);
            *out_name = scope_read_string(scope, PyTuple_GET_ITEM(item, 0), NULL);
            if (matches(*out_name, pattern) && !is_generated_attribute(scope, *out_name, value)) return value;
        }
    }
    return NULL;
}

static bool is_equal_name(const char *name, const char *pattern) { return !strcmp(name, pattern); }

PyObject *find_user_attribute(ReferenceScope *scope, PyObject *class, const char *name) {
    return search_mro(scope, class, is_equal_name, name, &name);
}

static bool is_operator_name(const char *name, const char *allowed_names) {
    return has_prefix(name, "__") && !strstr(allowed_names, name);
}

void reject_overridden_operators(ReferenceScope *scope, PyObject *value) {
    PyObject *class = (PyObject *)Py_TYPE(value);
    if (!PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_HEAPTYPE)) return;
    const char *name, *allowed_names = "__new__ __init__ __repr__ __str__ __format__ __hash__ __reduce__ __reduce_ex__ "
                                       "__getnewargs__ __getstate__ __setstate__ __copy__ __deepcopy__";
    if (search_mro(scope, class, is_operator_name, allowed_names, &name))
        scope_reject(scope, "%s defines %s, which a kernel would ignore\nConvert the value, or use a named tuple.",
                     get_class_name(scope, class), name);
}

/* ---- Types ---- */

const Type *read_enum_type(ReferenceScope *scope, PyObject *class) {
    if (!PyType_Check(class) || Py_IS_TYPE(class, &PyType_Type)) return NULL;
    if (!PyType_IsSubtype((PyTypeObject *)class, (PyTypeObject *)scope_import(scope, "enum", "Enum"))) return NULL;
    Type prototype = {TYPE_ENUM, .tag = get_class_name(scope, class), .identity = (uintptr_t) class,
                      .integral = PyType_IsSubtype((PyTypeObject *)class, &PyLong_Type)};
    PyObject *members = scope_adopt(scope, PyMapping_Values(scope_get_attr(scope, class, "__members__")));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(members); i++) {
        const Type *type = read_value(scope, scope_get_attr(scope, PyList_GET_ITEM(members, i), "value")).type;
        if (!type->size || type->kind == TYPE_RECORD)
            scope_reject(scope, "the values of the enum %s are neither numbers nor tuples of them", prototype.tag);
        if (prototype.element && type != prototype.element)
            scope_reject(scope, "the enum %s has values of two types, %s and %s", prototype.tag,
                         prototype.element->name, type->name);
        prototype.element = type;
    }
    if (!prototype.element) scope_reject(scope, "the enum %s has no members", prototype.tag);
    return intern_class_type(scope, &prototype, class);
}

const Type *read_named_tuple_type(ReferenceScope *scope, PyObject *class, int count, const Type *const *member_types) {
    if (!PyType_Check(class) || class == (PyObject *)&PyTuple_Type ||
        !PyType_IsSubtype((PyTypeObject *)class, &PyTuple_Type))
        return NULL;
    PyObject *fields = scope_find_attr(scope, class, "_fields");
    if (!fields || !PyTuple_Check(fields) || (member_types && PyTuple_GET_SIZE(fields) != count)) return NULL;
    count = (int)PyTuple_GET_SIZE(fields);
    Member *members = NEW_ARRAY(scope->arena, Member, count);
    for (int i = 0; i < count; i++)
        members[i] = (Member){scope_read_string(scope, PyTuple_GET_ITEM(fields, i), NULL),
                              member_types ? member_types[i] : type_none};
    Type prototype = {TYPE_TUPLE, .members = members, .member_count = count, .tag = get_class_name(scope, class)};
    const char *name;
    if (search_mro(scope, class, has_prefix, "", &name)) prototype.identity = (uintptr_t) class;
    return intern_class_type(scope, &prototype, class);
}
