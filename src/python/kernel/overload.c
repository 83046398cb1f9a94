/* The type kernlet._core.Overload. Constructing one runs the compiler's front end. */
#include "compiler/backward_program.h"
#include "python/kernel/dispatcher.h"
#include "python/kernel/jit_bridge.h"
#include "python/kernel/lookups.h"
#include "python/kernel/overload_methods.h"
#include "python/resolver/object_casts.h"
#include "python/resolver/resolver.h"
#include "python/resolver/scope.h"
#include "python/resolver/signature_object.h"
#include "python/support/settings.h"

/* ---- Self-references ---- */

/* A function that is typed inside its decorator may call itself before its name is bound. This resolver then resolves
 * the name to the dispatcher. */
typedef struct SelfReferenceResolver {
    RecordingResolver recording;
    ObjectResolver inner;
    Object *function, *dispatcher;
    const char *name;
} SelfReferenceResolver;

static Object *get_global_or_self(ObjectResolver *resolver, Arena *arena, Object *function, const char *name) {
    SelfReferenceResolver *self = (SelfReferenceResolver *)resolver;
    Object *value = self->inner.get_global(resolver, arena, function, name);
    return !value && function == self->function && !strcmp(name, self->name) ? self->dispatcher : value;
}

static Object *get_cell_or_self(ObjectResolver *resolver, Arena *arena, Object *function, int index) {
    SelfReferenceResolver *self = (SelfReferenceResolver *)resolver;
    Object *value = self->inner.get_cell(resolver, arena, function, index);
    if (value || function != self->function) return value;
    PyObject *names = PyCode_GetFreevars((PyCodeObject *)PyFunction_GET_CODE(as_python_object(function)));
    const char *name = names ? PyUnicode_AsUTF8(PyTuple_GET_ITEM(names, index)) : NULL;
    if (name && !strcmp(name, self->name)) value = self->dispatcher;
    Py_XDECREF(names);
    if (!name) throw_python_error(arena);
    return value;
}

/* ---- Typing ---- */

typedef struct OverloadTyping {
    Arena arena;
    Overload *overload;
    PyObject *dispatcher, *constants;
    ProgramRequest request;
    int has_python_errors; /* Division by zero raises. */
} OverloadTyping;

/* See mark_numpy_scalars in marshal.h. */
static bool is_numpy_marker(const OverloadTyping *typing, Py_ssize_t index) {
    return index < PyTuple_GET_SIZE(typing->constants) && type_is_number(typing->request.signature.parameters[index]) &&
           PyTuple_GET_ITEM(typing->constants, index) != Py_None;
}

static Object *const *read_constants(OverloadTyping *typing) {
    Py_ssize_t count = PyTuple_GET_SIZE(typing->constants);
    if (count != typing->request.signature.parameter_count) return NULL;
    Object **constants = NEW_ARRAY(&typing->arena, Object *, count);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *constant = PyTuple_GET_ITEM(typing->constants, i);
        constants[i] = constant == Py_None || is_numpy_marker(typing, i) ? NULL : as_compiler_object(constant);
    }
    return constants;
}

/* No parameter is a weakly typed Python number if the signature is declared, or if the caller is not Python. */
static const bool *find_python_numbers(OverloadTyping *typing, bool is_declared) {
    const ProgramRequest *request = &typing->request;
    bool is_called_from_python = request->convention == CONVENTION_KERNEL || request->convention == CONVENTION_HOST;
    bool *is_python_number = NEW_ARRAY(&typing->arena, bool, request->signature.parameter_count);
    for (int i = 0; is_called_from_python && !is_declared && i < request->signature.parameter_count; i++) {
        const Type *type = request->signature.parameters[i];
        is_python_number[i] = !is_numpy_marker(typing, i) && (type == type_bool || type == type_int64 ||
                                                              type == type_float64 || type == type_complex128);
    }
    return is_python_number;
}

static void apply_boundscheck_setting(FunctionOptions *options) {
    PyObject *setting = get_setting_value(SETTING_BOUNDSCHECK);
    if (setting != Py_None)
        options->boundscheck = setting_is_on(SETTING_BOUNDSCHECK) ? BOUNDS_CHECK_ON : BOUNDS_CHECK_OFF;
    Py_DECREF(setting);
}

/* `description` is the `_gradient` of a BackwardDispatcher. */
static kl_status build_gradient_program(OverloadTyping *typing, ObjectResolver *resolver, PyObject *description) {
    Arena *arena = &typing->arena;
    Gradient gradient = {0};
    PyObject *indices, *names;
    if (!PyArg_ParseTuple(description, "iO!O!l", &gradient.input_count, &PyTuple_Type, &indices, &PyTuple_Type, &names,
                          &gradient.tape_size))
        throw_python_error(arena);
    int count = (int)PyTuple_GET_SIZE(indices), *arguments = NEW_ARRAY(arena, int, count);
    const char **gradient_names = NEW_ARRAY(arena, const char *, count);
    for (int i = 0; i < count; i++) {
        arguments[i] = (int)PyLong_AsLong(PyTuple_GET_ITEM(indices, i));
        gradient_names[i] = PyUnicode_AsUTF8(PyTuple_GET_ITEM(names, i));
        if (!gradient_names[i]) throw_python_error(arena);
        if (arguments[i] >= typing->request.signature.parameter_count - count)
            return status_new(KL_TYPING_ERROR, "the signature has no type for `%s`", gradient_names[i]);
    }
    gradient.output_count = count - gradient.input_count;
    gradient.arguments = arguments;
    return build_backward_program(resolver, &typing->request, &gradient, gradient_names, &typing->overload->program);
}

static void build_overload_program(void *overload_typing) {
    OverloadTyping *typing = overload_typing;
    Arena *arena = &typing->arena;
    SelfReferenceResolver self_resolver = {{make_python_resolver(typing->overload->references)},
                                           .dispatcher = as_compiler_object(typing->dispatcher)};
    ObjectResolver *resolver = &self_resolver.recording.python.base;
    const ConstantInfo *info = resolver->describe_object(resolver, arena, self_resolver.dispatcher);
    if (info->kind != CONSTANT_FUNCTION)
        arena_throw(arena,
                    status_new(KL_UNSUPPORTED, "%s cannot be compiled: it is not a Python function", info->name));
    self_resolver.inner = *resolver;
    self_resolver.function = info->function;
    self_resolver.name = resolver->get_code(resolver, arena, info->function)->name;
    resolver->get_global = get_global_or_self;
    resolver->get_cell = get_cell_or_self;
    const Overload *parent = typing->overload->parent;
    start_recording_lookups(&self_resolver.recording, &typing->overload->lookups, parent ? &parent->lookups : NULL);

    ProgramRequest *request = &typing->request;
    request->function = info->function;
    request->options = info->options;
    apply_boundscheck_setting(&request->options);
    request->options.debug |= typing->has_python_errors;
    request->constants = read_constants(typing);
    request->is_python_number = find_python_numbers(typing, info->signature_count > 0);
    Object *gradient = self_resolver.inner.get_attribute(resolver, arena, self_resolver.dispatcher, "_gradient");
    kl_status status = gradient ? build_gradient_program(typing, resolver, as_python_object(gradient))
                                : build_program(resolver, request, &typing->overload->program);
    if (kl_status_code(status) == KL_TYPING_ERROR && PyObject_TypeCheck(typing->dispatcher, &dispatcher_type))
        ((Dispatcher *)typing->dispatcher)->constant_mask |= (uint64_t)kl_status_detail(status);
    arena_check(arena, status);
}

/* ---- The type ---- */

static PyObject *overload_new(PyTypeObject *class, PyObject *args, PyObject *keywords) {
    static char *names[] = {"dispatcher", "signature", "constants", "convention", "python_errors", "parent", NULL};
    OverloadTyping typing = {0};
    PyObject *signature, *parent;
    int convention;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOO!ipO", names, &typing.dispatcher, &signature, &PyTuple_Type,
                                     &typing.constants, &convention, &typing.has_python_errors, &parent))
        return NULL;
    if (parent != Py_None && !PyObject_TypeCheck(parent, &overload_type))
        return PyErr_Format(PyExc_TypeError, "parent must be an overload or None, not %R", parent);
    if (signature_from_object(signature, &typing.request.signature) < 0) return NULL;
    typing.request.convention = (CallingConvention)convention;
    Overload *self = typing.overload = (Overload *)class->tp_alloc(class, 0);
    if (!self) return NULL;
    self->references = Py_BuildValue("[OOO]", typing.dispatcher, typing.constants, parent);
    self->parent = parent == Py_None ? NULL : (Overload *)parent;
    if (!self->references || arena_try_or_raise(&typing.arena, build_overload_program, &typing) < 0) Py_CLEAR(self);
    arena_free(&typing.arena);
    if (!self) return NULL;
    jit_function_init(&self->function, self->program, self->parent ? &self->parent->function : NULL);
    self->function.options.callbacks = python_jit_callbacks;
    return (PyObject *)self;
}

static int overload_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((Overload *)self)->references);
    return 0;
}

static void overload_dealloc(PyObject *object) {
    Overload *self = (Overload *)object;
    PyObject_GC_UnTrack(self);
    for (KernelList *kernels = self->function.kernel_lists; kernels; kernels = kernels->next)
        Py_XDECREF(*get_captures_field(kernels));
    if (self->function.kernel_lists) {
        PyThreadState *thread_state = PyEval_SaveThread();
        jit_function_destroy(&self->function);
        PyEval_RestoreThread(thread_state);
    }
    if (self->program) program_free(self->program);
    free(self->component_accesses);
    arena_free(&self->arena);
    Py_XDECREF(self->references);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject overload_type = {
    PyVarObject_HEAD_INIT(NULL, 0) /* It needs no tp_clear: the collector breaks a cycle by clearing `references`. */
        .tp_name = "kernlet._core.Overload",
    .tp_doc = "A function, typed for one signature.",
    .tp_basicsize = sizeof(Overload),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = overload_new,
    .tp_traverse = overload_traverse,
    .tp_dealloc = overload_dealloc,
    .tp_methods = overload_methods,
    .tp_getset = overload_attributes,
};
