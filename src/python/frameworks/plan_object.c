#include "python/frameworks/plan_object.h"

#include "jit/operator_plan.h"
#include "python/frameworks/xla_handler.h"
#include "python/kernel/dispatcher.h"
#include "python/kernel/jit_bridge.h"
#include "python/kernel/overload_methods.h"
#include "python/resolver/scope.h"
#include "python/runtime/layout.h"
#include "python/runtime/startup.h"
#include "python/runtime/status.h"
#include "python/support/conversions.h"

/* Python may request these as well as an ArrayRole. The kernel's accesses decide which role each becomes. */
enum {
    ROLE_COPY_IF_WRITTEN = ROLE_UNUSED + 1, /* Or else ROLE_OPERAND. */
    ROLE_ZEROED_IF_USED,                    /* Or else ROLE_UNUSED. */
};

typedef struct OperatorPlanObject {
    PyObject ob_base;
    Overload *overload;
    Arena arena;
    OperatorPlan plan;
} OperatorPlanObject;

/* ---- Accesses ---- */

enum { ACCESS_READS = 1, ACCESS_WRITES = 2 };
enum { ANALYSIS_CAPABILITY = 90 };

/* Returns the ACCESS_ bits of each component, or NULL. They are those of the generic specialisation, so they hold on
 * any device. It has every raise site too, so their classes are registered here, with the GIL held. */
static const uint8_t *get_component_accesses(Overload *overload) {
    if (overload->component_accesses) return overload->component_accesses;
    CompiledKernel *kernel;
    CompileRequest request = {.capability = ANALYSIS_CAPABILITY};
    if (CALL_JIT(compiled_kernel_create(&overload->function.options, &request, &kernel)) < 0) return NULL;
    const Specialisation *specialisation = kernel->specialisation;
    int count = overload->program->component_count;
    uint8_t *accesses = NULL;
    if (register_raised_classes(specialisation) == 0 && !(accesses = malloc((size_t)count + 1))) PyErr_NoMemory();
    for (int i = 0; accesses && i < count; i++)
        accesses[i] = specialisation->may_read[i] * ACCESS_READS | specialisation->may_write[i] * ACCESS_WRITES;
    free_kernel_without_gil(kernel);
    if (!accesses) return NULL;
    if (!atomic_compare_exchange_strong(&overload->component_accesses, &(uint8_t *){NULL}, accesses)) free(accesses);
    return overload->component_accesses;
}

static ArrayRole resolve_role(long requested_role, int accesses) {
    if (requested_role == ROLE_COPY_IF_WRITTEN) return accesses & ACCESS_WRITES ? ROLE_COPY : ROLE_OPERAND;
    if (requested_role == ROLE_ZEROED_IF_USED) return accesses ? ROLE_ZEROED : ROLE_UNUSED;
    return (ArrayRole)requested_role;
}

/* ---- Creating a plan ---- */

/* Returns a NumPy array that is typed like the array that `spec`, a shape and a dtype, describes. It has no memory. */
static PyObject *create_placeholder(PyObject *spec) {
    static _Alignas(256) char unused_data;
    PyObject *shape_object;
    PyArray_Descr *dtype;
    int64_t shape[KL_MAX_DIMS];
    if (!PyArg_Parse(spec, "(OO!)", &shape_object, &PyArrayDescr_Type, &dtype)) return NULL;
    int ndim = dims_from_object(shape_object, "shape", shape);
    if (ndim < 0 || check_dtype(dtype) < 0) return NULL;
    Py_INCREF(dtype);
    return PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, NULL, &unused_data, NPY_ARRAY_CARRAY, NULL);
}

/* Returns a tuple like `arguments`, with a placeholder wherever the item of `roles` is not None. */
static PyObject *substitute_placeholders(PyObject *arguments, PyObject *roles) {
    Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    if (PyTuple_GET_SIZE(roles) != count) return PyErr_Format(PyExc_ValueError, "expected %zd roles", count);
    PyObject *values = PyTuple_New(count);
    for (Py_ssize_t i = 0; values && i < count; i++) {
        PyObject *argument = PyTuple_GET_ITEM(arguments, i);
        PyObject *value = PyTuple_GET_ITEM(roles, i) == Py_None ? Py_NewRef(argument) : create_placeholder(argument);
        if (value) PyTuple_SET_ITEM(values, i, value);
        if (!value) Py_CLEAR(values);
    }
    return values;
}

typedef struct PlanCreation {
    OperatorPlanObject *object;
    PyObject *roles;
    const DispatchEntry *entry;
    MarshalledArguments arguments;
} PlanCreation;

static _Noreturn void throw_argument_error(const PlanCreation *creation, PyObject *class, int argument_index,
                                           const char *problem) {
    PyErr_Format(class, "argument '%s' of %s %s", get_parameter_name(creation->entry, argument_index),
                 creation->entry->overload->program->name, problem);
    throw_python_error(&creation->object->arena);
}

static void add_planned_array(PlanCreation *creation, int array_index, const uint8_t *accesses) {
    OperatorPlanObject *self = creation->object;
    const MarshalledArray *marshalled = &creation->arguments.arrays[array_index];
    int argument_index = marshalled->argument_index;
    PyObject *requested_role = PyTuple_GET_ITEM(creation->roles, argument_index);
    if (!PyLong_Check(requested_role))
        throw_argument_error(creation, PyExc_TypeError, argument_index,
                             "contains an array: pass each array as an argument of its own");
    int component = creation->entry->conversion.array_components[array_index];
    ArrayRole role = resolve_role(PyLong_AsLong(requested_role), accesses[component]);
    if (role == ROLE_OPERAND && accesses[component] & ACCESS_WRITES)
        throw_argument_error(creation, PyExc_ValueError, argument_index,
                             "is written by the kernel, so it must be in the operator's `outputs` or `updates`");
    PyArrayObject *placeholder = (PyArrayObject *)marshalled->object;
    PlannedArray array = {role,
                          argument_index,
                          component,
                          PyArray_NDIM(placeholder),
                          PyArray_SIZE(placeholder),
                          (size_t)PyArray_NBYTES(placeholder),
                          (size_t)PyDataType_ALIGNMENT(PyArray_DESCR(placeholder))};
    PUSH(&self->arena, self->plan.arrays, array);
    self->plan.operand_count += role_has_operand(role);
    self->plan.result_count += role_has_result(role);
}

static void build_plan(void *plan_creation) {
    PlanCreation *creation = plan_creation;
    OperatorPlanObject *self = creation->object;
    self->overload = (Overload *)Py_NewRef(creation->entry->overload);
    self->plan.function = &self->overload->function;
    const Program *program = self->overload->program;
    if (program->captures.count) {
        PyErr_Format(PyExc_ValueError,
                     "%s uses a global array that is on a device, or is over 4 KiB: make that an argument",
                     program->name);
        throw_python_error(&self->arena);
    }
    if (self->overload->module_callbacks || program->uses_tiles) {
        PyErr_Format(PyExc_ValueError, "%s %s, so it cannot be an operator", program->name,
                     program->uses_tiles ? "uses tiles" : "links code that has callbacks");
        throw_python_error(&self->arena);
    }
    const uint8_t *accesses = get_component_accesses(self->overload);
    if (!accesses) throw_python_error(&self->arena);
    const ArgumentConversion *conversion = &creation->entry->conversion;
    self->plan.components.count = conversion->components.count;
    self->plan.components.items = NEW_ARRAY(&self->arena, uint64_t, conversion->components.count);
    apply_argument_conversion(conversion, creation->arguments.components, self->plan.components.items);
    for (int i = 0; i < creation->arguments.array_count; i++) add_planned_array(creation, i, accesses);
}

static PyObject *operator_plan_new(PyTypeObject *class, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *kernel, *arguments, *roles;
    kl_launch_shape configuration = {0};
    int64_t *grid = configuration.grid, *block = configuration.block;
    int defers_exceptions;
    if (!PyArg_ParseTuple(args, "O!((lll)(lll)l)O!O!p", &kernel_dispatcher_type, &kernel, &grid[0], &grid[1], &grid[2],
                          &block[0], &block[1], &block[2], &configuration.shared_size, &PyTuple_Type, &arguments,
                          &PyTuple_Type, &roles, &defers_exceptions))
        return NULL;
    PyObject *values = substitute_placeholders(arguments, roles);
    OperatorPlanObject *self = values ? (OperatorPlanObject *)class->tp_alloc(class, 0) : NULL;
    if (self) {
        self->plan = (OperatorPlan){.configuration = configuration, .defers_exceptions = defers_exceptions};
        PlanCreation creation = {self, roles};
        creation.entry = dispatcher_resolve((Dispatcher *)kernel, &creation.arguments, NULL,
                                            PySequence_Fast_ITEMS(values), PyTuple_GET_SIZE(values), 0);
        if (!creation.entry || arena_try_or_raise(&self->arena, build_plan, &creation) < 0) Py_CLEAR(self);
        release_marshalled_arguments(&creation.arguments);
    }
    Py_XDECREF(values);
    return (PyObject *)self;
}

/* ---- Methods ---- */

static kl_status execute_plan(const OperatorPlan *plan, int gpu_ordinal, uintptr_t handle, void *const *addresses) {
    PlanExecution execution;
    kl_status status = gpu_ordinal < 0 ? plan_execution_begin(&execution, plan, KL_CPU, 0, 0)
                                       : plan_execution_begin(&execution, plan, KL_CUDA, gpu_ordinal, handle);
    if (!status) status = plan_execution_queue(&execution, addresses, addresses + plan->operand_count);
    return plan_execution_finish(&execution, status);
}

static PyObject *operator_plan_run(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    const OperatorPlan *plan = &((OperatorPlanObject *)self)->plan;
    int address_count = plan->operand_count + plan->result_count;
    if (count != 2 + address_count) return PyErr_Format(PyExc_TypeError, "expected %d addresses", address_count);
    void *handle, *addresses[address_count + 1];
    long gpu_ordinal = PyLong_AsLong(args[0]);
    if (PyErr_Occurred() || !address_converter(args[1], (void *)&handle)) return NULL;
    for (int i = 0; i < address_count; i++)
        if (!address_converter(args[2 + i], (void *)&addresses[i])) return NULL;
    kl_device_kind kind;
    if (gpu_ordinal >= 0 && start_runtime(&kind) < 0) return NULL; /* Its exit handler reports deferred exceptions. */
    return result_to_none(CALL_JIT(execute_plan(plan, (int)gpu_ordinal, (uintptr_t)handle, addresses)));
}

static PyObject *operator_plan_register_with_xla(PyObject *self, PyObject *key_object) {
    int64_t key = PyLong_AsLongLong(key_object);
    if (PyErr_Occurred() || check_status(register_xla_plan(&((OperatorPlanObject *)self)->plan, &key)) < 0) return NULL;
    Py_INCREF(self); /* XLA does not say when it has freed the last executable that refers to the key. */
    return PyLong_FromLongLong(key);
}

static PyObject *list_argument_indices(const OperatorPlan *plan, bool (*includes_role)(ArrayRole)) {
    PyObject *list = PyList_New(0);
    EACH (array, plan->arrays)
        if (list && includes_role(array.role)) append_item(&list, PyLong_FromLong(array.argument_index));
    return list;
}

static PyObject *operator_plan_list_arrays(PyObject *self, PyObject *Py_UNUSED(none)) {
    const OperatorPlan *plan = &((OperatorPlanObject *)self)->plan;
    return Py_BuildValue("NN", list_argument_indices(plan, role_has_operand),
                         list_argument_indices(plan, role_has_result));
}

static int operator_plan_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((OperatorPlanObject *)self)->overload);
    return 0;
}

static void operator_plan_dealloc(PyObject *object) {
    OperatorPlanObject *self = (OperatorPlanObject *)object;
    PyObject_GC_UnTrack(self);
    arena_free(&self->arena);
    Py_XDECREF(self->overload);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject operator_plan_type = {
    PyVarObject_HEAD_INIT(NULL, 0) /* It needs no tp_clear: its cycles include an overload's `references`. */
        .tp_name = "kernlet._core.OperatorPlan",
    .tp_doc = "OperatorPlan(kernel, configuration, arguments, roles, defers_exceptions, /)\n--\n\n"
              "A launch without addresses. Where `roles` has a role, `arguments` has an array's shape and dtype.",
    .tp_basicsize = sizeof(OperatorPlanObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = operator_plan_new,
    .tp_traverse = operator_plan_traverse,
    .tp_dealloc = operator_plan_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"run", (PyCFunction)(void (*)(void))operator_plan_run, METH_FASTCALL,
             "run($self, gpu_ordinal, stream_handle, /, *addresses)\n--\n\n"
             "`addresses` are the operands', then the results'. A negative `gpu_ordinal` selects the CPU device."},
            {"register_with_xla", operator_plan_register_with_xla, METH_O,
             "Registers the plan for the life of the process, under the first free key from the given one."},
            {"list_arrays", operator_plan_list_arrays, METH_NOARGS,
             "Returns the argument indices of the operands, and those of the results."},
            {NULL},
        },
};

/* ---- The module ---- */

static PyObject *choose_forall_block(PyObject *Py_UNUSED(module), PyObject *args) {
    int64_t counts[3], block[3];
    int max_block_size;
    if (!PyArg_ParseTuple(args, "(lll)i", &counts[0], &counts[1], &counts[2], &max_block_size)) return NULL;
    choose_block_shape(counts, max_block_size, block);
    return dims_to_tuple(3, block);
}

static PyObject *get_xla_handlers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return Py_BuildValue("{sN sN}", "cpu", PyCapsule_New((void *)handle_xla_cpu_call, NULL, NULL), "CUDA",
                         PyCapsule_New((void *)handle_xla_gpu_call, NULL, NULL));
}

static PyMethodDef functions[] = {
    {"choose_block_shape", choose_forall_block, METH_VARARGS,
     "The block that forall chooses for three task counts, given the maximum block size."},
    {"get_xla_handlers", get_xla_handlers, METH_NOARGS, "A capsule with the FFI handler for each of XLA's platforms."},
    {NULL},
};

int add_operator_plans(PyObject *module) {
    if (PyModule_AddIntMacro(module, ROLE_OPERAND) < 0 || PyModule_AddIntMacro(module, ROLE_COPY) < 0 ||
        PyModule_AddIntMacro(module, ROLE_ZEROED) < 0 || PyModule_AddIntMacro(module, ROLE_UNINITIALISED) < 0 ||
        PyModule_AddIntMacro(module, ROLE_COPY_IF_WRITTEN) < 0 || PyModule_AddIntMacro(module, ROLE_ZEROED_IF_USED) < 0)
        return -1;
    return PyModule_AddType(module, &operator_plan_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
