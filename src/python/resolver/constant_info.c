#include "python/resolver/constant_info.h"

#include "compiler/ir/bits.h"
#include "python/resolver/builtin_names.h"
#include "python/resolver/classes.h"
#include "python/resolver/object_casts.h"
#include "python/resolver/scope.h"
#include "python/resolver/signature_object.h"
#include "python/resolver/type_object.h"
#include "python/resolver/value.h"

static bool is_subclass_of(PyObject *object, PyObject *base) {
    return PyType_Check(object) && PyType_IsSubtype((PyTypeObject *)object, (PyTypeObject *)base);
}

static const char *get_display_name(ReferenceScope *scope, PyObject *object) {
    bool has_name = PyModule_Check(object) || PyCallable_Check(object);
    PyObject *name = has_name ? scope_find_attr(scope, object, "__name__") : NULL;
    return name ? scope_read_string(scope, name, NULL)
                : arena_format(scope->arena, "%s object", Py_TYPE(object)->tp_name);
}

/* Whether `object` or its class is defined in `package`. A bound method counts as its instance. */
static bool is_defined_in(ReferenceScope *scope, PyObject *object, const char *package) {
    PyObject *instance = scope_find_attr(scope, object, "__self__");
    if (instance && instance != Py_None && !PyModule_Check(instance)) object = instance;
    PyObject *module = scope_find_attr(scope, object, "__module__");
    if (!module) module = scope_get_attr(scope, (PyObject *)Py_TYPE(object), "__module__");
    const char *name = scope_read_string(scope, module, NULL);
    size_t length = strlen(package);
    return !strncmp(name, package, length) && (!name[length] || name[length] == '.');
}

static const char *get_call_hint(ReferenceScope *scope, PyObject *object) {
    if (!PyCallable_Check(object)) return NULL;
    PyObject *own_hint = PyFunction_Check(object) ? scope_find_attr(scope, object, "_kernel_hint") : NULL;
    PyObject *import_hook = find_loaded_module("kernlet.import_hook.paths");
    if (!own_hint && import_hook)
        own_hint = scope_adopt(scope, PyObject_CallMethod(import_hook, "describe_extension", "(O)", object));
    if (own_hint && own_hint != Py_None) return scope_read_string(scope, own_hint, NULL);
    if (is_defined_in(scope, object, "random") || is_defined_in(scope, object, "numpy.random"))
        return "Its generator's state is on the host. Pass in cuda.random.create_xoroshiro128p_states(thread_count, "
               "seed), and call cuda.random.xoroshiro128p_uniform_float32(states, cuda.grid(1)).";
    if (is_defined_in(scope, object, "kernlet"))
        return "It belongs to the host interface. Call it before or after the launch.";
    if (PyType_Check(object) && scope_find_attr(scope, object, "__dataclass_params__"))
        return "A dataclass in a kernel must be immutable: declare it with @dataclass(frozen=True).";
    if (Py_IS_TYPE(object, &PyWrapperDescr_Type) && !strcmp(get_display_name(scope, object), "__setattr__"))
        return "A kernel cannot change a field. Make it a property, or compute it in a class method.";
    if (!strcmp(Py_TYPE(object)->tp_name, "_Intrinsic"))
        return "It generates LLVM, and Kernlet generates CUDA C. Write it with @kernlet.extending.cuda_c.";
    PyObject *module = scope_find_attr(scope, object, "__module__");
    if (module && !strncmp(scope_read_string(scope, module, NULL), "numpy", strlen("numpy")))
        return "Kernels have only some of NumPy's functions. Write it as a loop, or call it on the host and pass the "
               "result in.";
    return PyFunction_Check(object) ? "If it is a function of your own, decorate it with @cuda.jit."
                                    : "Call it on the host and pass the result in, or write it as a device function.";
}

static void set_items(ReferenceScope *scope, ConstantInfo *info, PyObject *iterable) {
    PyObject *items = scope_adopt(scope, PySequence_Tuple(iterable));
    info->item_count = (int)PyTuple_GET_SIZE(items);
    info->items = (Object **)PySequence_Fast_ITEMS(items);
}

/* Each `describe_*` function fills in `info` and returns true if `object` is of its kind. */
static bool describe_string(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    if (!PyUnicode_Check(object)) return false;
    info->kind = CONSTANT_STRING;
    info->bytes = scope_read_string(scope, object, &info->size);
    return true;
}

/* Subtracts the number of nested items of `object` from `*budget`, until that is negative. A cycle exhausts it. */
static void count_nested_items(ReferenceScope *scope, PyObject *object, int depth, int *budget) {
    enum { MAX_DEPTH = 32 };
    const ClassLayout *layout = read_instance_layout(scope, object);
    if (!layout && !PyList_CheckExact(object) && !PyTuple_Check(object)) return;
    PyObject *items =
        layout ? read_instance_fields(scope, layout, object) : scope_adopt(scope, PySequence_Tuple(object));
    if (depth > MAX_DEPTH || PyTuple_GET_SIZE(items) > *budget) *budget = -1;
    for (Py_ssize_t i = 0; *budget >= 0 && i < PyTuple_GET_SIZE(items); i++) {
        --*budget;
        count_nested_items(scope, PyTuple_GET_ITEM(items, i), depth + 1, budget);
    }
}

/* A list that is too large for a tuple, or that contains itself, remains an object whose index must be constant. */
static bool describe_list(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    if (!PyList_CheckExact(object)) return false;
    int budget = MAX_COMPONENTS / 4;
    count_nested_items(scope, object, 0, &budget);
    if (budget < 0) return false;
    info->kind = CONSTANT_LIST;
    set_items(scope, info, object);
    return true;
}

/* CPython compiles `x in {1, 2}` with a constant frozenset. */
static bool describe_sequence(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    if (PySlice_Check(object)) {
        PySliceObject *slice = (PySliceObject *)object;
        info->kind = CONSTANT_SLICE;
        set_items(scope, info, scope_adopt(scope, PyTuple_Pack(3, slice->start, slice->stop, slice->step)));
        return true;
    }
    const ClassLayout *layout = read_instance_layout(scope, object);
    if (!(layout || PyTuple_Check(object) || PyFrozenSet_CheckExact(object)) ||
        read_enum_type(scope, (PyObject *)Py_TYPE(object)))
        return false;
    info->kind = CONSTANT_TUPLE;
    info->type = layout ? layout->prototype : NULL;
    if (!layout) reject_overridden_operators(scope, object);
    set_items(scope, info, layout ? read_instance_fields(scope, layout, object) : object);
    return true;
}

static bool describe_builtin(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    const char *name = find_builtin_name(scope, object);
    if (!name) return false;
    info->kind = CONSTANT_BUILTIN;
    info->name = name;
    if (object == (PyObject *)&PyBool_Type) info->type = type_bool;
    if (object == (PyObject *)&PyLong_Type) info->type = type_int64;
    if (object == (PyObject *)&PyFloat_Type) info->type = type_float64;
    if (object == (PyObject *)&PyComplex_Type) info->type = type_complex128;
    return true;
}

static bool describe_type(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    bool is_numpy = PyArray_DescrCheck(object) || is_numpy_scalar_class(object);
    info->type = is_numpy ? read_type(scope, object) : try_read_type_object(scope, object);
    if (!info->type) return false;
    info->kind = CONSTANT_TYPE;
    info->is_type_object = !is_numpy;
    info->name = info->type->name;
    return true;
}

static bool is_attribute_true(ReferenceScope *scope, PyObject *object, const char *name) {
    return scope_check(scope, PyObject_IsTrue(scope_get_attr(scope, object, name)));
}

static void describe_named_tuple_fields(ReferenceScope *scope, PyObject *class, int count, FieldInfo *fields) {
    PyObject *defaults = scope_find_attr(scope, scope_get_attr(scope, class, "__new__"), "__defaults__");
    Py_ssize_t default_count = defaults && PyTuple_Check(defaults) ? PyTuple_GET_SIZE(defaults) : 0;
    for (Py_ssize_t from_end = 1; from_end <= default_count && from_end <= count; from_end++)
        fields[count - from_end].default_value =
            as_compiler_object(PyTuple_GET_ITEM(defaults, default_count - from_end));
}

static void describe_dataclass_fields(ReferenceScope *scope, PyObject *class, ConstantInfo *info, FieldInfo *fields) {
    /* A class that was pickled by value has its own copy of MISSING. */
    PyTypeObject *missing_type = Py_TYPE(scope_import(scope, "dataclasses", "MISSING"));
    PyObject *declared = scope_get_attr(scope, class, "__dataclass_fields__");
    int parameter_count = 1; /* Including `self`. */
    for (int i = 0; i < info->type->member_count; i++) {
        PyObject *field = scope_adopt(scope, PyMapping_GetItemString(declared, info->type->members[i].name));
        PyObject *value = scope_get_attr(scope, field, "default");
        PyObject *factory = scope_get_attr(scope, field, "default_factory");
        fields[i] = (FieldInfo){Py_IS_TYPE(value, missing_type) ? NULL : as_compiler_object(value),
                                Py_IS_TYPE(factory, missing_type) ? NULL : as_compiler_object(factory),
                                is_attribute_true(scope, field, "kw_only"), !is_attribute_true(scope, field, "init")};
        parameter_count += !fields[i].is_excluded_from_init;
    }
    PyObject *init = scope_get_attr(scope, class, "__init__");
    const PyCodeObject *code = PyFunction_Check(init) ? (PyCodeObject *)PyFunction_GET_CODE(init) : NULL;
    if (!code || code->co_argcount + code->co_kwonlyargcount != parameter_count ||
        !is_attribute_true(scope, scope_get_attr(scope, class, "__dataclass_params__"), "init"))
        info->hint = "It has an InitVar or init=False. Use a class method instead, or create the instance on the host.";
}

static bool describe_class(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    const ClassLayout *layout = read_class_layout(scope, object);
    if (is_subclass_of(object, PyExc_BaseException)) {
        info->kind = CONSTANT_EXCEPTION;
    } else if ((info->type = read_enum_type(scope, object))) {
        info->kind = CONSTANT_ENUM;
    } else if (layout) {
        FieldInfo *fields = NEW_ARRAY(scope->arena, FieldInfo, layout->prototype->member_count);
        info->kind = CONSTANT_CLASS;
        info->type = layout->prototype;
        info->fields = fields;
        if (info->type->kind == TYPE_TUPLE)
            describe_named_tuple_fields(scope, object, info->type->member_count, fields);
        else
            describe_dataclass_fields(scope, object, info, fields);
    }
    return info->kind != CONSTANT_OTHER;
}

/* ---- Functions ---- */

/* Returns NULL if the option is absent or None. */
static PyObject *get_option(PyObject *options, const char *name) {
    PyObject *value = PyDict_GetItemString(options, name);
    return value == Py_None ? NULL : value;
}

static bool option_is_on(ReferenceScope *scope, PyObject *options, const char *name) {
    PyObject *value = get_option(options, name);
    return value && scope_check(scope, PyObject_IsTrue(value));
}

/* Numba's `inline` option applies only to Numba IR, so "never", its default, does not forbid inlining here. */
static void read_options(ReferenceScope *scope, PyObject *options, ConstantInfo *info) {
    info->options.fastmath = option_is_on(scope, options, "fastmath");
    info->options.debug = option_is_on(scope, options, "debug");
    info->options.parallel = option_is_on(scope, options, "parallel");
    info->options.disables_fma = option_is_on(scope, options, "unfused");
    info->options.numpy_promotion = option_is_on(scope, options, "numpy_promotion");
    if (get_option(options, "boundscheck"))
        info->options.boundscheck = option_is_on(scope, options, "boundscheck") ? BOUNDS_CHECK_ON : BOUNDS_CHECK_OFF;
    PyObject *inlining = get_option(options, "inline");
    bool is_always_inlined =
        inlining == Py_True || (inlining && !strcmp(scope_read_string(scope, inlining, NULL), "always"));
    if (is_always_inlined || option_is_on(scope, options, "forceinline")) info->inlining = INLINE_ALWAYS;
}

/* Numba's dispatcher sets `_can_compile` to False when it is given explicit signatures. */
static PyObject *get_declared_signatures(ReferenceScope *scope, PyObject *dispatcher) {
    PyObject *declared = scope_find_attr(scope, dispatcher, "declared_signatures");
    if (!declared && scope_find_attr(scope, dispatcher, "_can_compile") == Py_False)
        declared = scope_find_attr(scope, dispatcher, "nopython_signatures");
    return scope_adopt(scope, declared && declared != Py_None ? PySequence_Tuple(declared) : PyTuple_New(0));
}

static bool describe_function(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    if (PyFunction_Check(object) || PyType_Check(object) || PyModule_Check(object)) return false;
    PyObject *function = scope_find_attr(scope, object, "py_func");
    PyObject *options = function && PyFunction_Check(function) ? scope_find_attr(scope, object, "targetoptions") : NULL;
    if (!options || !PyDict_Check(options)) return false;
    info->kind = CONSTANT_FUNCTION;
    info->name = get_display_name(scope, function);
    info->function = as_compiler_object(function);
    read_options(scope, options, info);
    PyObject *declared = get_declared_signatures(scope, object);
    info->signature_count = (int)PyTuple_GET_SIZE(declared);
    Signature *signatures = NEW_ARRAY(scope->arena, Signature, info->signature_count);
    for (int i = 0; i < info->signature_count; i++)
        signatures[i] = read_signature(scope, PyTuple_GET_ITEM(declared, i));
    info->signatures = signatures;
    return true;
}

static bool describe_external(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    PyObject *module = find_loaded_module("kernlet.extending");
    if (!module || !is_subclass_of((PyObject *)Py_TYPE(object), scope_get_attr(scope, module, "ExternalFunction")))
        return false;
    ExternalFunction *external = NEW(scope->arena, ExternalFunction);
    info->kind = CONSTANT_EXTERNAL;
    info->external = external;
    info->name = external->name = scope_read_string(scope, scope_get_attr(scope, object, "name"), NULL);
    external->signature = read_signature(scope, scope_get_attr(scope, object, "sig"));
    external->convention = strcmp(scope_read_string(scope, scope_get_attr(scope, object, "abi"), NULL), "c")
                               ? CONVENTION_NUMBA
                               : CONVENTION_C;
    PyObject *body = scope_get_attr(scope, object, "body"),
             *parameters = scope_get_attr(scope, object, "parameter_names");
    if (body == Py_None) return true;
    external->body = scope_read_string(scope, body, NULL);
    const char **names = NEW_ARRAY(scope->arena, const char *, external->signature.parameter_count);
    for (int i = 0; i < external->signature.parameter_count; i++)
        names[i] = scope_read_string(scope, scope_adopt(scope, PySequence_GetItem(parameters, i)), NULL);
    external->parameter_names = names;
    return true;
}

/* ---- Data ---- */

/* As in Numba, a kernel gets a read-only, contiguous copy of a global array, taken at compile time. */
static void copy_host_data(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    int order = info->type->layout == 'F' ? NPY_ARRAY_F_CONTIGUOUS : NPY_ARRAY_C_CONTIGUOUS;
    PyArrayObject *array =
        (PyArrayObject *)scope_adopt(scope, PyArray_FromAny(object, NULL, 0, 0, order | NPY_ARRAY_ENSUREARRAY, NULL));
    info->kind = CONSTANT_HOST_DATA;
    info->size = (size_t)PyArray_NBYTES(array);
    info->bytes = arena_copy(scope->arena, PyArray_DATA(array), info->size);
    if (info->type->kind != TYPE_ARRAY) return;
    FlattenedValue copy = read_value(scope, (PyObject *)array);
    info->components = copy.components.items;
    info->type = get_view_type(scope->arena, &(Type){.element = copy.type->element, .is_readonly = true},
                               copy.type->ndim, copy.type->layout);
}

/* An int outside the 64-bit range. Its components are its low 128 bits, in two words, and the nearest float64. */
static bool describe_large_integer(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    if (!PyLong_CheckExact(object)) return false;
    PyObject *high_word = scope_adopt(scope, PyNumber_Rshift(object, scope_adopt(scope, PyLong_FromLong(64))));
    int overflow;
    PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow || !scope_check(scope, PyObject_IsTrue(high_word))) return false;
    PyObject *approximation = scope_try_adopt(scope, PyNumber_Float(object), PyExc_OverflowError);
    if (!approximation) return false;
    uint64_t components[] = {PyLong_AsUnsignedLongLongMask(object), PyLong_AsUnsignedLongLongMask(high_word),
                             real_to_bits(SCALAR_F64, PyFloat_AS_DOUBLE(approximation))};
    info->kind = CONSTANT_VALUE;
    info->type = get_large_integer_type(scope->arena);
    info->components = arena_copy(scope->arena, components, sizeof components);
    return true;
}

/* Its type is that of NumPy's strings, unless padding would hide a zero at its end, or it is a long table, whose length
 * would be slow to compute. */
static bool describe_bytes(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    enum { MAX_PADDED_LENGTH = 64 };
    size_t length = (size_t)PyBytes_GET_SIZE(object);
    if (length > INT32_MAX) return false;
    info->kind = CONSTANT_HOST_DATA;
    info->size = length ? length : 1;
    info->bytes = arena_copy(scope->arena, PyBytes_AS_STRING(object), info->size);
    info->components = NEW(scope->arena, uint64_t);
    info->type = length > MAX_PADDED_LENGTH || (length && !PyBytes_AS_STRING(object)[length - 1])
                     ? get_unpadded_chars_type(scope->arena, type_uint8, (int)length)
                     : type_intern(scope->arena, &(Type){TYPE_CHARS, type_uint8, .size = info->size});
    return true;
}

static bool describe_data(ReferenceScope *scope, PyObject *object, ConstantInfo *info) {
    if (describe_large_integer(scope, object, info)) return true;
    info->is_numpy_scalar = PyArray_IsScalar(object, Generic);
    if (PyBytes_CheckExact(object)) return describe_bytes(scope, object, info);
    FlattenedValue value = read_value(scope, object);
    if (value.type == type_static) return false;
    if (value.host_arrays.count || value.device_arrays.count) value.components.items[0] = 0;
    info->kind = value.device_arrays.count ? CONSTANT_DEVICE_ARRAY : CONSTANT_VALUE;
    info->type = value.type;
    info->components = value.components.items;
    if (value.host_arrays.count) copy_host_data(scope, object, info);
    return true;
}

typedef struct DescribeContext {
    ReferenceScope *scope;
    ConstantInfo *info;
} DescribeContext;

static void classify_object(void *context) {
    ReferenceScope *scope = ((DescribeContext *)context)->scope;
    ConstantInfo *info = ((DescribeContext *)context)->info;
    PyObject *object = as_python_object(info->object);
    info->name = get_display_name(scope, object);
    if (object == Py_Ellipsis) info->kind = CONSTANT_ELLIPSIS;
    if (object == Py_Ellipsis || PyModule_Check(object)) return;
    bool (*const describers[])(ReferenceScope *, PyObject *, ConstantInfo *) = {
        describe_string, describe_list, describe_sequence, describe_type,    describe_builtin,
        describe_class,  describe_data, describe_external, describe_function};
    for (int i = 0; i < COUNT_OF(describers); i++)
        if (describers[i](scope, object, info)) return;
    info->hint = get_call_hint(scope, object);
    if (PyFunction_Check(object)) info->function = as_compiler_object(object);
}

/* Frees `status`, and returns a suffix for the object's display name: the first line of a typing error, or "" if
 * inspecting the object raised TypeError or LookupError. Rethrows any other `status`. */
static const char *consume_rejection(ReferenceScope *scope, kl_status status) {
    char reason[200];
    const char *message = kl_status_message(status);
    snprintf(reason, sizeof reason, " (%.*s)", (int)strcspn(message, "\n"), message);
    bool is_lookup_failure =
        PyErr_Occurred() && (PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_LookupError));
    if (!is_lookup_failure && kl_status_code(status) != KL_TYPING_ERROR) arena_throw(scope->arena, status);
    kl_status_free(status);
    PyErr_Clear();
    return is_lookup_failure ? "" : arena_strdup(scope->arena, reason);
}

ConstantInfo *describe_object(ReferenceScope *scope, PyObject *object) {
    ConstantInfo *info = NEW(scope->arena, ConstantInfo);
    *info = (ConstantInfo){CONSTANT_OTHER, as_compiler_object(scope_adopt(scope, Py_NewRef(object))),
                           Py_TYPE(object)->tp_name};
    kl_status status = arena_try(scope->arena, classify_object, &(DescribeContext){scope, info});
    if (status)
        *info = (ConstantInfo){CONSTANT_OTHER, info->object,
                               arena_format(scope->arena, "%s%s", info->name, consume_rejection(scope, status))};
    return info;
}
