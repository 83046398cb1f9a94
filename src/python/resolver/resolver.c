#include "python/resolver/resolver.h"

#include "python/resolver/builtin_names.h"
#include "python/resolver/classes.h"
#include "python/resolver/code.h"
#include "python/resolver/constant_info.h"
#include "python/resolver/dtype.h"
#include "python/resolver/object_casts.h"
#include "python/resolver/scope.h"
#include "python/resolver/type_object.h"
#include "python/resolver/value.h"
#include "python/support/errors.h"
#include "python/support/settings.h"

static PyObject *get_retained_objects(ObjectResolver *resolver) {
    return ((PythonResolver *)resolver)->retained_objects;
}

#define SCOPE(resolver, arena) (&(ReferenceScope){arena, get_retained_objects(resolver)})

static ConstantInfo *resolver_describe(ObjectResolver *resolver, Arena *arena, Object *object) {
    return describe_object(SCOPE(resolver, arena), as_python_object(object));
}

static const CodeInfo *resolver_get_code(ObjectResolver *resolver, Arena *arena, Object *function_or_code) {
    PyObject *object = as_python_object(function_or_code);
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *function = PyFunction_Check(object) ? scope_adopt(scope, Py_NewRef(object)) : NULL;
    if (function) object = PyFunction_GET_CODE(function);
    if (!PyCode_Check(object))
        scope_reject(scope, "only a Python function can be compiled, not a %s", Py_TYPE(object)->tp_name);
    CodeInfo *code = read_code(scope, object);
    if (function)
        code->constant_parameters = (uint64_t)scope_read_integer(
            scope, scope_adopt(scope, PyObject_CallOneArg(scope_import(scope, "kernlet.special", "read_constant_mask"),
                                                          function)));
    return code;
}

static PyObject *find_mapping_item(ReferenceScope *scope, PyObject *mapping, const char *key) {
    return scope_try_adopt(scope, PyMapping_GetItemString(mapping, key), PyExc_KeyError);
}

static Object *resolver_get_global(ObjectResolver *resolver, Arena *arena, Object *function, const char *name) {
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *object = find_mapping_item(scope, PyFunction_GET_GLOBALS(as_python_object(function)), name);
    return as_compiler_object(
        object ? object
               : find_mapping_item(scope, scope_get_attr(scope, as_python_object(function), "__builtins__"), name));
}

static Object *resolver_get_cell(ObjectResolver *resolver, Arena *arena, Object *function, int index) {
    PyObject *contents = PyCell_Get(PyTuple_GET_ITEM(PyFunction_GET_CLOSURE(as_python_object(function)), index));
    return contents ? as_compiler_object(scope_adopt(SCOPE(resolver, arena), contents)) : NULL;
}

static Object *resolver_get_default_value(ObjectResolver *resolver, Arena *arena, Object *object,
                                          const char *parameter) {
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *function = as_python_object(object), *defaults = PyFunction_GET_DEFAULTS(function);
    PyCodeObject *code_object = (PyCodeObject *)PyFunction_GET_CODE(function);
    for (Py_ssize_t from_end = 1;
         defaults && from_end <= PyTuple_GET_SIZE(defaults) && from_end <= code_object->co_argcount; from_end++) {
        const char *name = scope_read_string(
            scope, PyTuple_GET_ITEM(code_object->co_localsplusnames, code_object->co_argcount - from_end), NULL);
        if (!strcmp(name, parameter))
            return as_compiler_object(scope_adopt(scope, PySequence_GetItem(defaults, -from_end)));
    }
    PyObject *keyword_defaults = PyFunction_GET_KW_DEFAULTS(function);
    return keyword_defaults ? as_compiler_object(find_mapping_item(scope, keyword_defaults, parameter)) : NULL;
}

static Object *resolver_import_module(ObjectResolver *resolver, Arena *arena, const char *module) {
    return as_compiler_object(
        scope_try_adopt(SCOPE(resolver, arena), PyImport_ImportModule(module), PyExc_ImportError));
}

static Object *resolver_get_attribute(ObjectResolver *resolver, Arena *arena, Object *object, const char *name) {
    return as_compiler_object(scope_find_attr(SCOPE(resolver, arena), as_python_object(object), name));
}

/* Returns NULL if the compiler synthesised `info` and no Python object corresponds to it. */
static PyObject *constant_to_object(ReferenceScope *scope, const ConstantInfo *info) {
    if (info->object) return as_python_object(info->object);
    switch (info->kind) {
    case CONSTANT_VALUE: return make_value(scope, info->type, info->components);
    case CONSTANT_STRING: return scope_adopt(scope, PyUnicode_FromStringAndSize(info->bytes, (Py_ssize_t)info->size));
    case CONSTANT_TYPE: return scope_adopt(scope, type_to_object(info->type));
    case CONSTANT_BUILTIN: return find_builtin_object(scope, info->name);
    default: return NULL;
    }
}

static Object *resolver_get_item(ObjectResolver *resolver, Arena *arena, Object *object, const ConstantInfo *key) {
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *index = constant_to_object(scope, key),
             *missing_item_errors = scope_adopt(scope, PyTuple_Pack(2, PyExc_LookupError, PyExc_TypeError));
    return index ? as_compiler_object(
                       scope_try_adopt(scope, PyObject_GetItem(as_python_object(object), index), missing_item_errors))
                 : NULL;
}

/* Returns (keyword, type, constant value, type that the constant denotes), with None for each missing item. */
static PyObject *describe_argument(ReferenceScope *scope, const OverloadArgument *argument) {
    const ConstantInfo *info = argument->constant_info;
    PyObject *constant = info ? constant_to_object(scope, info) : NULL;
    PyObject *named_type =
        info && info->kind == CONSTANT_TYPE ? scope_adopt(scope, type_to_object(info->type)) : Py_None;
    return scope_adopt(scope,
                       Py_BuildValue("zOOO", argument->keyword, scope_adopt(scope, type_to_object(argument->type)),
                                     constant ? constant : Py_None, named_type));
}

static Object *resolver_resolve_overload(ObjectResolver *resolver, Arena *arena, const ConstantInfo *callee, int count,
                                         const OverloadArgument *arguments) {
    if (!find_loaded_module("kernlet.overloads") && !find_loaded_module("numba.core.typing.templates")) return NULL;
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *key = callee->name[0] == '.' ? scope_adopt(scope, PyUnicode_FromString(callee->name))
                                           : constant_to_object(scope, callee);
    if (!key) return NULL;
    PyObject *candidates =
        scope_adopt(scope, PyObject_CallOneArg(scope_import(scope, "kernlet.overloads", "find_candidates"), key));
    if (!scope_check(scope, PyObject_IsTrue(candidates))) return NULL;
    if (count < 0) return as_compiler_object(candidates);
    PyObject *descriptions = scope_adopt(scope, PyList_New(0));
    for (int i = 0; i < count; i++)
        scope_check(scope, PyList_Append(descriptions, describe_argument(scope, &arguments[i])));
    PyObject *function =
        scope_adopt(scope, PyObject_CallFunctionObjArgs(scope_import(scope, "kernlet.overloads", "resolve_overload"),
                                                        candidates, descriptions, NULL));
    if (PyUnicode_Check(function)) scope_reject(scope, "%s", scope_read_string(scope, function, NULL));
    return function == Py_None ? NULL : as_compiler_object(function);
}

static Object *resolver_get_class(ObjectResolver *resolver, Arena *arena, const Type *type) {
    return as_compiler_object(get_type_class(SCOPE(resolver, arena), type));
}

/* Whether a constructor of `class` has the string `name`, as in object.__setattr__(self, "name", value). An instance
 * may then hide the class attribute of that name, and only its fields are passed to a kernel. */
static bool may_be_set_by_constructor(ReferenceScope *scope, PyObject *class, const char *name) {
    static const char *const constructors[] = {"__init__", "__post_init__"};
    PyObject *string = scope_adopt(scope, PyUnicode_FromString(name));
    for (int i = 0; i < COUNT_OF(constructors); i++) {
        PyObject *function = find_user_attribute(scope, class, constructors[i]);
        if (!function || !PyFunction_Check(function)) continue;
        PyObject *constants = ((PyCodeObject *)PyFunction_GET_CODE(function))->co_consts;
        if (scope_check(scope, PySequence_Contains(constants, string))) return true;
    }
    return false;
}

static Object *resolver_get_class_attribute(ObjectResolver *resolver, Arena *arena, const Type *type, const char *name,
                                            AttributeKind *out_kind) {
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *value = find_user_attribute(scope, get_type_class(scope, type), name);
    *out_kind = ATTRIBUTE_PLAIN;
    if (!value) return NULL;
    PyObject *cached_property = scope_import(scope, "functools", "cached_property");
    const struct {
        PyTypeObject *class;
        AttributeKind kind;
        const char *function_name;
    } descriptors[] = {{&PyProperty_Type, ATTRIBUTE_PROPERTY, "fget"},
                       {(PyTypeObject *)cached_property, ATTRIBUTE_PROPERTY, "func"},
                       {&PyStaticMethod_Type, ATTRIBUTE_STATIC_METHOD, "__func__"},
                       {&PyClassMethod_Type, ATTRIBUTE_CLASS_METHOD, "__func__"}};
    for (int i = 0; i < COUNT_OF(descriptors); i++) {
        if (!PyObject_TypeCheck(value, descriptors[i].class)) continue;
        *out_kind = descriptors[i].kind;
        return as_compiler_object(scope_get_attr(scope, value, descriptors[i].function_name));
    }
    bool may_be_hidden =
        type->kind == TYPE_DATACLASS && may_be_set_by_constructor(scope, get_type_class(scope, type), name);
    return may_be_hidden ? NULL : as_compiler_object(value);
}

/* Distinct named tuple classes can share one type (see `class_table`), so compare their layouts and not the classes. */
static bool resolver_is_subclass(ObjectResolver *resolver, Arena *arena, const Type *type, Object *class) {
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *subclass = get_type_class(scope, type);
    if (!subclass) return false;
    PyObject *bases = scope_get_attr(scope, subclass, "__mro__");
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(bases); i++)
        if (read_class_layout(scope, PyTuple_GET_ITEM(bases, i)) == read_class_layout(scope, as_python_object(class)))
            return true;
    return false;
}

static const Type *resolver_parse_dtype(ObjectResolver *resolver, Arena *arena, const char *name) {
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *descriptor =
        scope_try_adopt(scope, PyObject_CallFunction((PyObject *)&PyArrayDescr_Type, "s", name), PyExc_Exception);
    return descriptor ? read_dtype(scope, descriptor) : NULL;
}

static const char *resolver_get_source_line(ObjectResolver *resolver, Arena *arena, const char *file, int line) {
    ReferenceScope *scope = SCOPE(resolver, arena);
    PyObject *line_object = scope_try_adopt(
        scope, PyObject_CallFunction(scope_import(scope, "linecache", "getline"), "si", file, line), PyExc_Exception);
    const char *text = line_object ? scope_read_string(scope, line_object, NULL) : "";
    return *text ? arena_copy(arena, text, strcspn(text, "\r\n")) : NULL;
}

static void resolver_warn_unassigned(ObjectResolver *resolver, Arena *arena, const char *message) {
    if (setting_is_on(SETTING_ALWAYS_WARN_UNINIT_VAR))
        scope_check(SCOPE(resolver, arena), issue_kernlet_warning("NumbaWarning", "%s", message));
}

static Object *resolver_get_constant_object(ObjectResolver *resolver, Arena *arena, const ConstantInfo *info) {
    return as_compiler_object(constant_to_object(SCOPE(resolver, arena), info));
}

/* Throws KL_TYPING_ERROR for the current exception, unless that is one such as KeyboardInterrupt. */
static _Noreturn void reject_current_exception(ReferenceScope *scope) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) throw_python_error(scope->arena);
    PyObject *class, *exception, *traceback;
    PyErr_Fetch(&class, &exception, &traceback);
    PyErr_NormalizeException(&class, &exception, &traceback);
    Py_XDECREF(class);
    Py_XDECREF(traceback);
    scope_adopt(scope, exception);
    scope_reject(scope, "%s: %s", Py_TYPE(exception)->tp_name, scope_read_string(scope, exception, NULL));
}

static Object *resolver_call_object(ObjectResolver *resolver, Arena *arena, Object *callee, int count,
                                    Object *const *arguments, int keyword_count, const char *const *keywords) {
    ReferenceScope *scope = SCOPE(resolver, arena);
    int positional_count = count - keyword_count;
    PyObject *positional = scope_adopt(scope, PyTuple_New(positional_count)), *named = scope_adopt(scope, PyDict_New());
    for (int i = 0; i < positional_count; i++)
        PyTuple_SET_ITEM(positional, i, Py_NewRef(as_python_object(arguments[i])));
    for (int i = 0; i < keyword_count; i++)
        scope_check(scope, PyDict_SetItemString(named, keywords[i], as_python_object(arguments[positional_count + i])));
    if (!callee) return as_compiler_object(positional);
    PyObject *result = PyObject_Call(as_python_object(callee), positional, named);
    if (!result) reject_current_exception(scope);
    return as_compiler_object(scope_adopt(scope, result));
}

PythonResolver make_python_resolver(PyObject *retained_objects) {
    return (PythonResolver){
        {resolver_describe, resolver_get_code, resolver_get_global, resolver_get_cell, resolver_get_default_value,
         resolver_import_module, resolver_get_attribute, resolver_get_item, resolver_resolve_overload,
         resolver_get_class, resolver_get_class_attribute, resolver_is_subclass, resolver_parse_dtype,
         resolver_get_source_line, resolver_warn_unassigned, resolver_get_constant_object, resolver_call_object},
        retained_objects};
}
