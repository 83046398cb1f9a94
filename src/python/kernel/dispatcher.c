#include "python/kernel/dispatcher.h"

#include "base/text.h"
#include "compiler/ir/bits.h"
#include "python/resolver/classes.h"
#include "python/resolver/scope.h"
#include "python/resolver/type_object.h"
#include "python/resolver/value.h"
#include "python/runtime/operands.h"
#include "python/runtime/startup.h"

#include <math.h>
#include <structmember.h>

/* ---- Matching a cache entry ---- */

/* `a` and `b` are of the same class. */
static bool numpy_numbers_are_identical(PyObject *a, PyObject *b) {
    char first[sizeof(npy_clongdouble)] = {0}, second[sizeof first] = {0};
    PyArray_ScalarAsCtype(a, first);
    PyArray_ScalarAsCtype(b, second);
    return !memcmp(first, second, sizeof first);
}

static bool constants_are_equal(PyObject *a, PyObject *b);

static bool fields_are_equal(const ClassLayout *layout, PyObject *a, PyObject *b) {
    bool is_equal = true;
    for (int i = 0; is_equal && i < layout->prototype->member_count; i++) {
        PyObject *x = get_instance_field(layout, a, i), *y = x ? get_instance_field(layout, b, i) : NULL;
        if (!y) PyErr_Clear(); /* Typing reports the missing field. */
        is_equal = y && constants_are_equal(x, y);
        Py_XDECREF(x);
        Py_XDECREF(y);
    }
    return is_equal;
}

/* Compares two compile-time constants. Only strings, numbers, dtypes, and tuples and frozen dataclasses of them are
 * compared by value, because another class may define __eq__ arbitrarily. */
static bool constants_are_equal(PyObject *a, PyObject *b) {
    if (a == b) return true;
    if (!a || !b || Py_TYPE(a) != Py_TYPE(b)) return false;
    if (PyFloat_CheckExact(a))
        return !memcmp(&((PyFloatObject *)a)->ob_fval, &((PyFloatObject *)b)->ob_fval, sizeof(double));
    if (PyComplex_CheckExact(a))
        return !memcmp(&((PyComplexObject *)a)->cval, &((PyComplexObject *)b)->cval, sizeof(Py_complex));
    if (PyArray_IsScalar(a, Number)) return numpy_numbers_are_identical(a, b);
    if (PyUnicode_CheckExact(a) || PyBytes_CheckExact(a) || PyLong_CheckExact(a) || PyArray_DescrCheck(a))
        return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
    const ClassLayout *layout = PyTuple_Check(a) ? NULL : try_get_cached_layout(Py_TYPE(a));
    if (layout) return fields_are_equal(layout, a, b);
    if (!PyTuple_Check(a) || PyTuple_GET_SIZE(a) != PyTuple_GET_SIZE(b)) return false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(a); i++)
        if (!constants_are_equal(PyTuple_GET_ITEM(a, i), PyTuple_GET_ITEM(b, i))) return false;
    return true;
}

static inline bool entry_matches(const DispatchEntry *entry, const MarshalledArguments *arguments) {
    return entry->key_length == arguments->key_length &&
           !memcmp(entry->key, arguments->key, (size_t)entry->key_length * sizeof *entry->key) &&
           (!entry->constants || constants_are_equal(entry->constants, arguments->constants));
}

/* ---- Overload resolution ---- */

typedef struct OverloadResolution {
    Dispatcher *dispatcher;
    const MarshalledArguments *arguments;
    int count;
    const Type *const *types;
    DispatchEntry *entry;
    PyObject *candidates;
    const DispatchEntry *signed_entry; /* NULL, or the entry whose `unsigned_entries` will hold the new one. */
    int unsigned_index;
} OverloadResolution;

static const char *format_types(Arena *arena, const Type *const *types, int count) {
    Text text = {arena};
    for (int i = 0; i < count; i++) text_format(&text, "%s%s", i ? ", " : "", types[i]->name);
    return text_get_string(&text);
}

static const Signature *get_candidate_signature(const OverloadResolution *self, int index) {
    return &((Overload *)PyTuple_GET_ITEM(self->candidates, index))->program->signature;
}

/* The message lists the candidates that match as well as `best`, or all of them if `best` is NULL. */
static _Noreturn void throw_resolution_error(const OverloadResolution *self, const char *problem,
                                             const ArgumentConversion *conversions, const ArgumentConversion *best) {
    Arena *arena = &self->entry->arena;
    Text text = {arena};
    for (int i = 0; i < PyTuple_GET_SIZE(self->candidates); i++) {
        const Signature *signature = get_candidate_signature(self, i);
        if (best && (!conversions[i].is_viable || compare_argument_conversions(&conversions[i], best))) continue;
        text_format(&text, "\n    (%s)", format_types(arena, signature->parameters, signature->parameter_count));
    }
    PyErr_Format(PyExc_TypeError, "%s for argument type(s) %s\n%R takes:%s", problem,
                 format_types(arena, self->types, self->count), self->dispatcher, text_get_string(&text));
    throw_python_error(arena);
}

static void choose_candidate(OverloadResolution *self) {
    DispatchEntry *entry = self->entry;
    int count = (int)PyTuple_GET_SIZE(self->candidates), best_index = -1;
    ArgumentConversion *conversions = NEW_ARRAY(&entry->arena, ArgumentConversion, count);
    bool is_ambiguous = false;
    for (int i = 0; i < count; i++) {
        conversions[i] = plan_argument_conversion(&entry->arena, self->arguments, self->types, self->count,
                                                  get_candidate_signature(self, i));
        if (!conversions[i].is_viable) continue;
        int order = best_index < 0 ? -1 : compare_argument_conversions(&conversions[i], &conversions[best_index]);
        if (order <= 0) is_ambiguous = order == 0;
        if (order < 0) best_index = i;
    }
    if (best_index < 0) throw_resolution_error(self, "No matching definition", conversions, NULL);
    if (is_ambiguous) throw_resolution_error(self, "Ambiguous overloading", conversions, &conversions[best_index]);
    entry->conversion = conversions[best_index];
    entry->overload = (Overload *)Py_NewRef(PyTuple_GET_ITEM(self->candidates, best_index));
}

static PyObject *create_type_tuple(int count, const Type *const *types) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *type = type_to_object(types[i]);
        if (type) PyTuple_SET_ITEM(tuple, i, type);
        if (!type) Py_CLEAR(tuple);
    }
    return tuple;
}

static bool is_overload(PyObject *object) { return PyObject_TypeCheck(object, &overload_type); }

/* Replaces the entry's overload by one whose integer arrays have the signedness of the arguments. If there is a
 * `signed_entry`, the parameter at `unsigned_index` becomes unsigned too. */
static void derive_overload(OverloadResolution *self) {
    DispatchEntry *entry = self->entry;
    const Signature *declared = &entry->overload->program->signature;
    const Type **types = NEW_ARRAY(&entry->arena, const Type *, self->count);
    for (int i = 0; i < self->count; i++) {
        types[i] = match_signedness(&entry->arena, self->types[i], declared->parameters[i]);
        if (self->signed_entry && i == self->unsigned_index)
            types[i] = get_scalar_value_type(get_integer_scalar((int)types[i]->size, false));
    }
    PyObject *derived = PyObject_CallMethod((PyObject *)self->dispatcher, "_derive_overload", "ON", entry->overload,
                                            create_type_tuple(self->count, types));
    if (derived && !is_overload(derived)) {
        PyErr_SetString(PyExc_TypeError, "_derive_overload must return an overload");
        Py_CLEAR(derived);
    }
    if (!derived) throw_python_error(&entry->arena);
    Py_SETREF(entry->overload, (Overload *)derived);
    entry->conversion = plan_argument_conversion(&entry->arena, self->arguments, self->types, self->count,
                                                 &entry->overload->program->signature);
}

static void resolve_entry(void *resolution) {
    OverloadResolution *self = resolution;
    DispatchEntry *entry = self->entry;
    const MarshalledArguments *arguments = self->arguments;
    entry->key_length = arguments->key_length;
    entry->key = arena_copy(&entry->arena, arguments->key, (size_t)arguments->key_length * sizeof *entry->key);
    entry->constants = Py_XNewRef(arguments->constants);
    self->types = decode_argument_types(&entry->arena, arguments, self->count);
    if (self->signed_entry) {
        entry->unsigned_index = self->unsigned_index;
        entry->overload = (Overload *)Py_NewRef(self->signed_entry->overload);
        derive_overload(self);
        return;
    }
    self->candidates =
        PyObject_CallMethod((PyObject *)self->dispatcher, "_find_candidates", "NO",
                            create_type_tuple(self->count, self->types), entry->constants ? entry->constants : Py_None);
    if (!self->candidates) throw_python_error(&entry->arena);
    bool is_valid = PyTuple_Check(self->candidates);
    for (Py_ssize_t i = 0; is_valid && i < PyTuple_GET_SIZE(self->candidates); i++)
        is_valid = is_overload(PyTuple_GET_ITEM(self->candidates, i));
    if (!is_valid)
        arena_throw(&entry->arena, status_new(KL_INTERNAL_ERROR, "_find_candidates must return a tuple of overloads"));
    choose_candidate(self);
    if (entry->conversion.signedness_differs) derive_overload(self);
}

static void dispatch_entry_free(DispatchEntry *entry) {
    Py_XDECREF(entry->overload);
    Py_XDECREF(entry->constants);
    arena_free(&entry->arena);
    PyMem_Free(entry);
}

static DispatchEntry *add_entry(OverloadResolution resolution, _Atomic(DispatchEntry *) *bucket) {
    Dispatcher *self = resolution.dispatcher;
    DispatchEntry *entry = resolution.entry = PyMem_Calloc(1, sizeof *entry);
    if (!entry) return (DispatchEntry *)PyErr_NoMemory();
    int result = arena_try_or_raise(&entry->arena, resolve_entry, &resolution);
    Py_XDECREF(resolution.candidates);
    if (result < 0) {
        dispatch_entry_free(entry);
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&self->owned_entries, &entry->next_owned, entry)) continue;
    while (!atomic_compare_exchange_weak(bucket, &entry->next, entry)) continue;
    return entry;
}

static DispatchEntry *find_or_add_entry(Dispatcher *self, const MarshalledArguments *arguments, int count) {
    uint64_t hash = hash_bytes(arguments->key, (size_t)arguments->key_length * sizeof *arguments->key);
    _Atomic(DispatchEntry *) *bucket = &self->buckets[hash % DISPATCH_BUCKET_COUNT];
    DispatchEntry *entry = *bucket;
    while (entry && !entry_matches(entry, arguments)) entry = entry->next;
    if (!entry) entry = add_entry((OverloadResolution){self, arguments, count}, bucket);
    atomic_store_explicit(&self->last_used_entry, entry, memory_order_release);
    return entry;
}

static void raise_conversion_error(const DispatchEntry *entry, const NarrowingCheck *check,
                                   const uint64_t *components) {
    PyObject *value = value_from_components(get_scalar_value_type(check->from), &components[check->source]);
    if (!value) return;
    double real = scalar_is_float(check->from) ? bits_to_real(check->from, components[check->source]) : 0;
    PyErr_Format(real == trunc(real) ? PyExc_OverflowError : PyExc_TypeError,
                 "argument '%s' of %s: the signature declares %s, which cannot represent %R",
                 get_parameter_name(entry, check->argument_index), entry->overload->program->name,
                 get_scalar_value_type(check->to)->name, value);
    Py_DECREF(value);
}

/* Programs pass masks and hashes such as 0xFFFFFFFF for an int32 or int64 parameter. */
static bool fits_unsigned_parameter(const DispatchEntry *entry, const NarrowingCheck *check,
                                    const uint64_t *components) {
    const Type *parameter = entry->overload->program->signature.parameters[check->argument_index];
    if (parameter == type_int64) return check->from == SCALAR_U64;
    return parameter == type_int32 && scalar_is_integer(check->from) && components[check->source] <= UINT32_MAX;
}

/* Returns `entry`, or one of its `unsigned_entries` if a value needs that. Fails if a parameter cannot hold a value. */
static const DispatchEntry *check_narrowing(Dispatcher *self, DispatchEntry *entry,
                                            const MarshalledArguments *arguments, int count) {
    for (const NarrowingCheck *failed_check;
         entry && (failed_check = find_failed_check(&entry->conversion, arguments->components));) {
        if (!fits_unsigned_parameter(entry, failed_check, arguments->components)) {
            raise_conversion_error(entry, failed_check, arguments->components);
            return NULL;
        }
        DispatchEntry *unsigned_entry = entry->unsigned_entries;
        while (unsigned_entry && unsigned_entry->unsigned_index != failed_check->argument_index)
            unsigned_entry = unsigned_entry->next;
        OverloadResolution resolution = {self, arguments, count, .signed_entry = entry,
                                         .unsigned_index = failed_check->argument_index};
        entry = unsigned_entry ? unsigned_entry : add_entry(resolution, &entry->unsigned_entries);
    }
    return entry;
}

static inline int marshal_call(const Dispatcher *self, MarshalledArguments *out_arguments, Operands *operands,
                               PyObject *const *args, Py_ssize_t count, uint64_t constant_mask) {
    if (marshal_arguments(out_arguments, operands, args, count, constant_mask) < 0) return -1;
    return self->marks_numpy_scalars ? mark_numpy_scalars(out_arguments, args, count) : 0;
}

/* Marshals the arguments again whenever typing finds that more of them must be constants. */
static __attribute__((noinline)) DispatchEntry *
find_entry_with_retries(Dispatcher *self, MarshalledArguments *arguments, PyObject *const *args, Py_ssize_t count) {
    for (;;) {
        DispatchEntry *entry = find_or_add_entry(self, arguments, (int)count);
        uint64_t constant_mask = arguments->constant_mask | self->constant_mask;
        if (entry || constant_mask == arguments->constant_mask || !PyErr_ExceptionMatches(PyExc_Exception))
            return entry;
        PyErr_Clear();
        Operands *operands = arguments->operands;
        release_marshalled_arguments(arguments);
        if (operands) operands_release(operands);
        if (operands) operands_init(operands, operands->consumer, operands->device);
        if (marshal_call(self, arguments, operands, args, count, constant_mask) < 0) return NULL;
    }
}

const DispatchEntry *dispatcher_resolve(Dispatcher *self, MarshalledArguments *out_arguments, Operands *operands,
                                        PyObject *const *args, Py_ssize_t count, uint64_t constant_mask) {
    bool was_marking = self->marks_numpy_scalars;
    if (marshal_call(self, out_arguments, operands, args, count, constant_mask | self->constant_mask) < 0) return NULL;
    DispatchEntry *entry = self->last_used_entry;
    if (!entry || !entry_matches(entry, out_arguments))
        entry = find_entry_with_retries(self, out_arguments, args, count);
    /* Typing may have found that `entry` serves only Python numbers. */
    if (entry && !was_marking && self->marks_numpy_scalars) {
        if (mark_numpy_scalars(out_arguments, args, count) < 0) return NULL;
        entry = find_entry_with_retries(self, out_arguments, args, count);
    }
    return entry && entry->conversion.checks.count ? check_narrowing(self, entry, out_arguments, (int)count) : entry;
}

const char *get_parameter_name(const DispatchEntry *entry, int argument_index) {
    return entry->overload->program->parameter_names[argument_index];
}

Overload *dispatcher_get_overload(PyObject *dispatcher, int count, const Type *const *types) {
    PyObject *overload = PyObject_CallMethod(dispatcher, "_get_overload", "(N)", create_type_tuple(count, types));
    if (!overload || is_overload(overload)) return (Overload *)overload;
    Py_DECREF(overload);
    return (Overload *)PyErr_Format(PyExc_TypeError, "%R is not a jitted function", dispatcher);
}

typedef struct ArgumentTyping {
    Arena arena;
    MarshalledArguments arguments;
    int count;
    PyObject *result;
} ArgumentTyping;

static void describe_arguments(void *typing) {
    ArgumentTyping *self = typing;
    PyObject *types =
        create_type_tuple(self->count, decode_argument_types(&self->arena, &self->arguments, self->count));
    PyObject *constants = self->arguments.constants;
    self->result = constants ? Py_BuildValue("NO", types, constants) : Py_BuildValue("N()", types);
}

static PyObject *get_argument_types(PyObject *object, PyObject *const *args, Py_ssize_t count) {
    const Dispatcher *self = (Dispatcher *)object;
    kl_device *device = get_current_device();
    if (!device) return NULL;
    Operands operands;
    operands_init(&operands, &(ConsumerStream){0}, device);
    ArgumentTyping typing = {.count = (int)count};
    if (marshal_call(self, &typing.arguments, &operands, args, count, self->constant_mask) == 0)
        arena_try_or_raise(&typing.arena, describe_arguments, &typing);
    release_marshalled_arguments(&typing.arguments);
    operands_release(&operands);
    arena_free(&typing.arena);
    return typing.result;
}

/* ---- The type ---- */

static PyObject *clear_dispatch_cache(PyObject *object, PyObject *Py_UNUSED(none)) {
    Dispatcher *self = (Dispatcher *)object;
    for (int i = 0; i < DISPATCH_BUCKET_COUNT; i++) self->buckets[i] = NULL;
    self->last_used_entry = NULL;
    Py_RETURN_NONE;
}

static PyObject *dispatcher_new(PyTypeObject *class, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    Dispatcher *self = (Dispatcher *)class->tp_alloc(class, 0);
    if (self && !(self->extensions = PyList_New(0))) Py_CLEAR(self);
    return (PyObject *)self;
}

static int dispatcher_traverse(PyObject *object, visitproc visit, void *arg) {
    Dispatcher *self = (Dispatcher *)object;
    for (DispatchEntry *entry = self->owned_entries; entry; entry = entry->next_owned) {
        Py_VISIT(entry->overload);
        Py_VISIT(entry->constants);
    }
    Py_VISIT(self->function);
    Py_VISIT(self->extensions);
    return 0;
}

static void dispatcher_dealloc(PyObject *object) {
    Dispatcher *self = (Dispatcher *)object;
    PyObject_GC_UnTrack(self);
    for (DispatchEntry *entry = self->owned_entries, *next_owned; entry; entry = next_owned) {
        next_owned = entry->next_owned;
        dispatch_entry_free(entry);
    }
    Py_XDECREF(self->function);
    Py_XDECREF(self->extensions);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef dispatcher_methods[] = {
    {"_clear_dispatch_cache", clear_dispatch_cache, METH_NOARGS, "Makes later calls repeat overload resolution."},
    {"_get_argument_types", (PyCFunction)(void (*)(void))get_argument_types, METH_FASTCALL,
     "Returns the types that a launch infers for the arguments, and the compile-time constants among them."},
    {NULL},
};

static PyMemberDef dispatcher_members[] = {
    {"extensions", T_OBJECT_EX, offsetof(Dispatcher, extensions), READONLY,
     "Objects whose prepare_args method is called for each argument of a launch."},
    {"_function", T_OBJECT_EX, offsetof(Dispatcher, function)},
    {"_min_argument_count", T_PYSSIZET, offsetof(Dispatcher, min_argument_count)},
    {"_max_positional_count", T_PYSSIZET, offsetof(Dispatcher, max_positional_count)},
    {"_constant_mask", T_ULONG, offsetof(Dispatcher, constant_mask)},
    {"_marks_numpy_scalars", T_BOOL, offsetof(Dispatcher, marks_numpy_scalars), 0,
     "Whether a NumPy scalar and a Python number of the same type select different overloads."},
    {NULL},
};

PyTypeObject dispatcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0) /* It needs no tp_clear: its cycles include an overload's `references`. */
        .tp_name = "kernlet._core.Dispatcher",
    .tp_doc = "A function that is compiled for the types of its arguments.",
    .tp_basicsize = sizeof(Dispatcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = dispatcher_new,
    .tp_traverse = dispatcher_traverse,
    .tp_dealloc = dispatcher_dealloc,
    .tp_methods = dispatcher_methods,
    .tp_members = dispatcher_members,
};
