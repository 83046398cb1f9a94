/* A call needs its marshalled arguments to find its tuner, but a config's values to marshal them. So it resolves the
 * config that ran last, and resolves again only if the tuner then chooses another.
 *
 * A plan is the (tuner, Launcher) for one config and one set of sizes. The Python subclass creates each plan, since
 * that calls the user's grid function. */
#include "python/kernel/tuned_kernel.h"

#include "jit/config_tuner.h"
#include "python/kernel/binding.h"
#include "python/kernel/launcher.h"
#include "python/runtime/gil.h"
#include "python/support/arguments.h"
#include "python/support/conversions.h"
#include "python/support/errors.h"
#include "python/support/shared_reference.h"

typedef struct TunedKernel {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    Dispatcher *dispatcher;
    PyObject *names;        /* A tuple of the parameters that the configs set. */
    PyObject *values;       /* A tuple of their values for each config, in a tuple. */
    uint64_t key_mask;      /* A bit for each parameter whose value a plan depends on. */
    PyObject *plans;        /* A dictionary. */
    _Atomic int last_index; /* The config that ran last. */
    atomic_bool is_last_final;
} TunedKernel;

typedef struct TunedCall {
    TunedKernel *self;
    PyObject *stream, *const *args, *kwnames;
    Py_ssize_t count;
    PyObject *tuner_capsule; /* Owned. NULL until `choice` is set. */
    ConfigChoice choice;
    bool is_rejected[MAX_CONFIGS];
} TunedCall;

/* ATTEMPT_FAILED and ATTEMPT_REJECTED leave an exception set. After the last two, nothing has been queued. */
typedef enum AttemptResult {
    ATTEMPT_FAILED = -1,
    ATTEMPT_LAUNCHED,
    ATTEMPT_REJECTED,
    ATTEMPT_REDIRECTED
} AttemptResult;

static const char CAPSULE_NAME[] = "kernlet.ConfigTuner";

static ConfigTuner *get_tuner(PyObject *capsule) { return PyCapsule_GetPointer(capsule, CAPSULE_NAME); }

/* ---- Plans ---- */

/* Returns the extents of all the arrays, after `header_count` words that the caller fills in. */
static PyObject *pack_extents(const MarshalledArguments *arguments, int header_count) {
    int word_count = header_count;
    for (int i = 0; i < arguments->array_count; i++) word_count += arguments->arrays[i].view->ndim;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)sizeof(int64_t) * word_count);
    if (!bytes) return NULL;
    int64_t *words = (int64_t *)PyBytes_AS_STRING(bytes) + header_count;
    for (int i = 0; i < arguments->array_count; i++)
        for (int axis = 0; axis < arguments->arrays[i].view->ndim; axis++)
            *words++ = arguments->arrays[i].view->shape[axis];
    return bytes;
}

/* Returns a tuple of the packed extents and the scalars that the plan depends on. */
static PyObject *make_plan_key(const TunedKernel *self, const KernelCall *call, int index, PyObject *bound) {
    const uint64_t header[] = {(uint64_t)index, (uintptr_t)call->entry, (uintptr_t)call->operands.device};
    uint64_t scalar_mask = self->key_mask & (get_parameter_bit(PyTuple_GET_SIZE(bound)) - 1);
    for (int i = 0; i < call->arguments.array_count; i++)
        scalar_mask &= ~get_parameter_bit(call->arguments.arrays[i].argument_index);
    PyObject *extents = pack_extents(&call->arguments, COUNT_OF(header));
    PyObject *key = extents ? PyTuple_New(1 + __builtin_popcountll(scalar_mask)) : NULL;
    if (!key) {
        Py_XDECREF(extents);
        return NULL;
    }
    memcpy(PyBytes_AS_STRING(extents), header, sizeof header);
    PyTuple_SET_ITEM(key, 0, extents);
    for (int i = 1; scalar_mask; scalar_mask &= scalar_mask - 1, i++)
        PyTuple_SET_ITEM(key, i, Py_NewRef(PyTuple_GET_ITEM(bound, __builtin_ctzll(scalar_mask))));
    return key;
}

/* Hashes the sizes in `key`, which is hashable. */
static uint64_t hash_workload(PyObject *key, const MarshalledArguments *arguments) {
    uint64_t hash = 0;
    for (int i = 0; i < arguments->array_count; i++) hash = hash * 31 + (uint64_t)arguments->arrays[i].view->size;
    for (Py_ssize_t i = 1; i < PyTuple_GET_SIZE(key); i++)
        hash = hash * 31 + (uint64_t)PyObject_Hash(PyTuple_GET_ITEM(key, i));
    return hash;
}

/* Returns a list with the (argument index, shape, dtype) of each array. */
static PyObject *describe_arrays(const MarshalledArguments *arguments) {
    PyObject *list = PyList_New(arguments->array_count);
    for (int i = 0; list && i < arguments->array_count; i++) {
        const MarshalledArray *array = &arguments->arrays[i];
        PyObject *item = Py_BuildValue("iNO", array->argument_index,
                                       dims_to_tuple(array->view->ndim, array->view->shape), array->view->dtype);
        PyList_SET_ITEM(list, i, item);
        if (!item) Py_CLEAR(list);
    }
    return list;
}

static PyObject *create_plan(TunedKernel *self, const KernelCall *call, int index, PyObject *bound) {
    PyObject *plan =
        PyObject_CallMethod((PyObject *)self, "_create_plan", "iNON", index, PyLong_FromVoidPtr(call->operands.device),
                            bound, describe_arrays(&call->arguments));
    PyObject *capsule, *launcher;
    ConfigTuner *tuner =
        plan && PyArg_ParseTuple(plan, "OO!", &capsule, &launcher_type, &launcher) ? get_tuner(capsule) : NULL;
    if (!tuner) {
        Py_XDECREF(plan);
        return NULL;
    }
    PyThreadState *thread_state = PyEval_SaveThread();
    config_tuner_add_program(tuner, index, &call->entry->overload->function.options);
    PyEval_RestoreThread(thread_state);
    return plan;
}

/* Returns a new reference. */
static PyObject *get_plan(TunedKernel *self, const KernelCall *call, int index, PyObject *bound, PyObject *key) {
    enum { MAX_PLANS = 4096 };
    PyObject *plan = get_dict_item(self->plans, key);
    if (plan || PyErr_Occurred() || !(plan = create_plan(self, call, index, bound))) return plan;
    if (PyDict_Size(self->plans) >= MAX_PLANS) PyDict_Clear(self->plans);
    if (PyDict_SetItem(self->plans, key, plan) < 0) Py_CLEAR(plan);
    return plan;
}

/* ---- Launching ---- */

static PyObject *bind_config(const TunedCall *tuned, int index, uint64_t *out_constant_mask) {
    const TunedKernel *self = tuned->self;
    PyObject *config = PyTuple_GET_ITEM(self->values, index);
    Py_ssize_t given_count = tuned->kwnames ? PyTuple_GET_SIZE(tuned->kwnames) : 0;
    PyObject *values[given_count + PyTuple_GET_SIZE(config) + 1];
    for (Py_ssize_t i = 0; i < given_count; i++) values[i] = tuned->args[tuned->count + i];
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(config); i++) values[given_count + i] = PyTuple_GET_ITEM(config, i);
    PyObject *names = given_count ? PySequence_Concat(tuned->kwnames, self->names) : Py_NewRef(self->names);
    if (!names) return NULL;
    PyObject *bound = bind_arguments(self->dispatcher, tuned->args, tuned->count, (KeywordArguments){names, values},
                                     out_constant_mask);
    Py_DECREF(names);
    return bound;
}

static void choose_config(TunedCall *tuned, const KernelCall *call, PyObject *capsule, PyObject *key) {
    ConfigTuner *tuner = get_tuner(capsule);
    tuned->tuner_capsule = Py_NewRef(capsule);
    tuned->choice = (ConfigChoice){config_tuner_get_winner(tuner), .is_final = true};
    if (tuned->choice.index >= 0) return;
    uint64_t workload = hash_workload(key, &call->arguments);
    PyThreadState *thread_state = PyEval_SaveThread();
    tuned->choice = config_tuner_choose(tuner, call->consumer.stream, workload);
    PyEval_RestoreThread(thread_state);
}

static AttemptResult launch_plan(TunedCall *tuned, KernelCall *call, int index, PyObject *plan) {
    const ConfigChoice *choice = &tuned->choice;
    if (choice->index != index && !tuned->is_rejected[choice->index]) return ATTEMPT_REDIRECTED;
    if (choice->index == index) {
        call->launch.is_trial = choice->is_trial;
        call->launch.timing_events = choice->timing_events;
    }
    if (launch_resolved_call((Launcher *)PyTuple_GET_ITEM(plan, 1), call) == 0) return ATTEMPT_LAUNCHED;
    return call->launch.is_rejected ? ATTEMPT_REJECTED : ATTEMPT_FAILED;
}

static AttemptResult attempt_config(TunedCall *tuned, int index) {
    TunedKernel *self = tuned->self;
    uint64_t constant_mask;
    PyObject *bound = bind_config(tuned, index, &constant_mask), *key = NULL, *plan = NULL;
    KernelCall call;
    if (!bound || open_kernel_call(&call, tuned->stream) < 0) {
        Py_XDECREF(bound);
        return ATTEMPT_FAILED;
    }
    call.entry = dispatcher_resolve(self->dispatcher, &call.arguments, &call.operands, PySequence_Fast_ITEMS(bound),
                                    PyTuple_GET_SIZE(bound), constant_mask);
    AttemptResult result = !call.entry && PyErr_ExceptionMatches(PyExc_Exception) ? ATTEMPT_REJECTED : ATTEMPT_FAILED;
    if (call.entry && (key = make_plan_key(self, &call, index, bound)) &&
        (plan = get_plan(self, &call, index, bound, key))) {
        if (!tuned->tuner_capsule) choose_config(tuned, &call, PyTuple_GET_ITEM(plan, 0), key);
        result = launch_plan(tuned, &call, index, plan);
    }
    bool has_error = result == ATTEMPT_FAILED || result == ATTEMPT_REJECTED;
    if (close_kernel_call(&call, -has_error) < 0 && !has_error) result = ATTEMPT_FAILED;
    Py_XDECREF(plan);
    Py_XDECREF(key);
    Py_DECREF(bound);
    return result;
}

/* Launches the tuner's choice, or else the first config that is not rejected. Returns its index, or -1. `out_errors`
 * gets the exception of each rejected config. */
static int launch_any_config(TunedCall *tuned, PyObject **out_errors) {
    int config_count = (int)PyTuple_GET_SIZE(tuned->self->values);
    for (int index = tuned->self->last_index;;) {
        switch (attempt_config(tuned, index)) {
        case ATTEMPT_FAILED: return -1;
        case ATTEMPT_LAUNCHED: return index;
        case ATTEMPT_REDIRECTED: index = tuned->choice.index; break;
        case ATTEMPT_REJECTED:
            tuned->is_rejected[index] = true;
            out_errors[index] = take_exception();
            for (index = 0; index < config_count && tuned->is_rejected[index];) index++;
            if (index < config_count) break;
            restore_exception(Py_NewRef(out_errors[0]));
            return -1;
        }
    }
}

static PyObject *launch_tuned_kernel(TunedKernel *self, PyObject *stream, PyObject *const *args, Py_ssize_t count,
                                     PyObject *kwnames) {
    if (!self->plans) return PyErr_Format(PyExc_TypeError, "the tuned kernel is not initialised");
    TunedCall tuned = {self, stream, args, kwnames, count};
    PyObject *errors[MAX_CONFIGS];
    int index = launch_any_config(&tuned, errors), result = index < 0 ? -1 : 0;
    const ConfigChoice *choice = &tuned.choice;
    if (choice->is_trial)
        config_tuner_end_trial(get_tuner(tuned.tuner_capsule), index < 0                ? TRIAL_ABANDONED
                                                               : index == choice->index ? TRIAL_LAUNCHED
                                                                                        : TRIAL_REJECTED);
    if (index >= 0) {
        atomic_store_explicit(&self->last_index, index, memory_order_relaxed);
        atomic_store_explicit(&self->is_last_final, choice->is_final, memory_order_relaxed);
    }
    if (index >= 0 && index != choice->index) {
        PyObject *none =
            PyObject_CallMethod((PyObject *)self, "_warn_rejected", "iO", choice->index, errors[choice->index]);
        result = none ? 0 : -1;
        Py_XDECREF(none);
    }
    for (int i = 0; i < PyTuple_GET_SIZE(self->values); i++)
        if (tuned.is_rejected[i]) Py_DECREF(errors[i]);
    Py_XDECREF(tuned.tuner_capsule);
    return result_to_none(result);
}

static PyObject *call_tuned_kernel(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
    return launch_tuned_kernel((TunedKernel *)self, NULL, args, PyVectorcall_NARGS(nargsf), kwnames);
}

static PyObject *launch_on_stream(PyObject *self, FASTCALL_PARAMETERS) {
    if (!nargs) return PyErr_Format(PyExc_TypeError, "_launch_on_stream() needs a stream");
    return launch_tuned_kernel((TunedKernel *)self, args[0], args + 1, nargs - 1, kwnames);
}

/* ---- The type ---- */

static void free_tuner_capsule(PyObject *capsule) { config_tuner_free(get_tuner(capsule)); }

static PyObject *create_tuner(PyObject *self, PyObject *args) {
    void *device;
    const char *description;
    if (!PyArg_ParseTuple(args, "O&s", address_converter, &device, &description)) return NULL;
    ConfigTuner *tuner = config_tuner_create(device, (int)PyTuple_GET_SIZE(((TunedKernel *)self)->values), description);
    PyObject *capsule = tuner ? PyCapsule_New(tuner, CAPSULE_NAME, free_tuner_capsule) : PyErr_NoMemory();
    if (tuner && !capsule) config_tuner_free(tuner);
    return capsule;
}

static PyObject *get_final_index(PyObject *object, void *Py_UNUSED(closure)) {
    const TunedKernel *self = (TunedKernel *)object;
    return self->is_last_final ? PyLong_FromLong(self->last_index) : Py_NewRef(Py_None);
}

static int init_tuned_kernel(PyObject *object, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    TunedKernel *self = (TunedKernel *)object;
    PyObject *dispatcher, *names, *values;
    unsigned long long key_mask;
    if (!PyArg_ParseTuple(args, "O!O!O!K", &kernel_dispatcher_type, &dispatcher, &PyTuple_Type, &names, &PyTuple_Type,
                          &values, &key_mask))
        return -1;
    Py_ssize_t count = PyTuple_GET_SIZE(values);
    if (count < 1 || count > MAX_CONFIGS) {
        PyErr_Format(PyExc_ValueError, "configs must have from 1 to %d items, got %zd", MAX_CONFIGS, count);
        return -1;
    }
    self->vectorcall = call_tuned_kernel;
    Py_XSETREF(self->dispatcher, (Dispatcher *)Py_NewRef(dispatcher));
    Py_XSETREF(self->names, Py_NewRef(names));
    Py_XSETREF(self->values, Py_NewRef(values));
    self->key_mask = key_mask;
    self->last_index = 0;
    Py_XSETREF(self->plans, PyDict_New());
    return self->plans ? 0 : -1;
}

static int traverse_tuned_kernel(PyObject *object, visitproc visit, void *arg) {
    const TunedKernel *self = (TunedKernel *)object;
    Py_VISIT(self->dispatcher);
    Py_VISIT(self->values);
    Py_VISIT(self->plans);
    return 0;
}

static void dealloc_tuned_kernel(PyObject *object) {
    TunedKernel *self = (TunedKernel *)object;
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->plans);
    Py_XDECREF(self->values);
    Py_XDECREF(self->names);
    Py_XDECREF(self->dispatcher);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject tuned_kernel_type = {
    PyVarObject_HEAD_INIT(NULL, 0) /* The subclass provides _create_plan and _warn_rejected. */
        .tp_name = "kernlet._core.TunedKernel",
    .tp_doc = "TunedKernel(dispatcher, names, values, key_mask)",
    .tp_basicsize = sizeof(TunedKernel),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(TunedKernel, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = PyType_GenericNew,
    .tp_init = init_tuned_kernel,
    .tp_traverse = traverse_tuned_kernel,
    .tp_dealloc = dealloc_tuned_kernel,
    .tp_methods =
        (PyMethodDef[]){
            {"_launch_on_stream", FASTCALL(launch_on_stream), "Takes a stream, and then the kernel's arguments."},
            {"_create_tuner", create_tuner, METH_VARARGS, "Takes the device that _create_plan got, and a description."},
            {NULL},
        },
    .tp_getset = (PyGetSetDef[]){{"_final_index", get_final_index}, {NULL}},
};
