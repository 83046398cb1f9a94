#include "python/ufunc/call.h"

#include "python/resolver/value.h"
#include "python/runtime/array.h"
#include "python/runtime/array_import.h"
#include "python/runtime/array_order.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/startup.h"
#include "python/runtime/stream.h"
#include "python/runtime/transfer.h"
#include "python/support/arguments.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/loops.h"
#include "python/ufunc/overrides.h"
#include "python/ufunc/ufunc.h"

#include <numpy/arrayscalars.h>

static kl_device *get_host_device(void) {
    static _Atomic(kl_device *) cached_device;
    kl_device *device = cached_device;
    if (!device && WITHOUT_GIL(kl_device_get(KL_CPU, 0, &device)) == 0) cached_device = device;
    return device;
}

/* `device` is NULL for the default one. */
static int init_on_device(UfuncCall *call, Ufunc *ufunc, PyObject *stream, kl_device *device) {
    call->ufunc = ufunc;
    call->loop = NULL;
    consumer_init(&call->consumer, NULL, false);
    call->stream_object = stream_is_given(stream) ? Py_NewRef(stream) : NULL;
    call->dtype = NULL;
    call->has_device_argument = call->waits_for_arrays = false;
    call->argument_count = 0;
    if (ufunc->is_on_host && call->stream_object) {
        PyErr_Format(PyExc_TypeError, "%U takes no stream, because its target is not 'cuda'", ufunc->name);
        return -1;
    }
    call->device = ufunc->is_on_host ? get_host_device() : get_current_device();
    if (!call->device) return -1;
    if (ufunc->is_on_host) return 0;
    if (device) call->device = device;
    return consumer_open(&call->consumer, stream, call->device);
}

int call_init(UfuncCall *call, Ufunc *ufunc, PyObject *stream) { return init_on_device(call, ufunc, stream, NULL); }

int call_init_for_arrays(UfuncCall *call, Ufunc *ufunc, PyObject *const *operands, Py_ssize_t count, PyObject *stream) {
    kl_device *device = NULL;
    PyObject *stream_object = NULL;
    for (Py_ssize_t i = 0; i < count && !device; i++) {
        if (!operands[i] || !is_device_array(operands[i])) continue;
        device = array_get_device((DeviceArray *)operands[i]);
        stream_object = array_get_stream_object((DeviceArray *)operands[i], stream);
    }
    int result = init_on_device(call, ufunc, stream_object ? stream_object : stream, device);
    Py_XDECREF(stream_object);
    call->has_device_argument = true;
    call->waits_for_arrays = !stream_is_given(stream);
    return result;
}

PyObject *call_release(UfuncCall *call, PyObject *result) {
    result = consumer_close_with_object(&call->consumer, result);
    Py_XDECREF(call->stream_object);
    for (int i = 0; i < call->argument_count; i++) {
        Py_XDECREF(call->arguments[i].object);
        Py_XDECREF(call->arguments[i].destination);
        Py_XDECREF(call->arguments[i].view.dtype);
    }
    return result;
}

static CallArgument *append_argument(UfuncCall *call) {
    if (call->argument_count == MAX_ARGUMENTS) {
        PyErr_Format(PyExc_TypeError, "a ufunc takes at most %d inputs and outputs", MAX_ARGUMENTS);
        return NULL;
    }
    call->arguments[call->argument_count] = (CallArgument){ARGUMENT_ABSENT};
    return &call->arguments[call->argument_count++];
}

int argument_set_array(CallArgument *argument, PyObject *array) {
    if (!array) return -1;
    argument->kind = ARGUMENT_ARRAY;
    Py_XDECREF(argument->view.dtype);
    Py_XSETREF(argument->object, array);
    argument->view = get_array_view(array);
    Py_INCREF(argument->view.dtype);
    if (argument->view.ndim <= KL_MAX_DIMS) return 0;
    PyErr_Format(PyExc_ValueError, "an array may have at most %d dimensions, not %d", KL_MAX_DIMS, argument->view.ndim);
    return -1;
}

/* Returns 1 if `object` is an array on a device, 0 if not, or -1. */
static int import_device_argument(UfuncCall *call, CallArgument *argument, PyObject *object, bool is_written) {
    /* An array operation copies a mapped or managed array, so the host may modify it as soon as the call returns. */
    if (call->ufunc->is_on_host || (call->ufunc->is_array_operation && PyArray_Check(object))) return 0;
    DeviceArray *array;
    int found = array_import(object, &call->consumer, &array);
    if (found <= 0) return found;
    call->has_device_argument = true;
    if (argument_set_array(argument, (PyObject *)array) < 0) return -1;
    if (call->waits_for_arrays &&
        (consumer_add_view(&call->consumer, &argument->view) < 0 ||
         WITHOUT_GIL(kl_stream_wait_memory(call->consumer.stream, argument->view.memory)) < 0))
        return -1;
    PyObject *foreign_array = is_written ? argument->view.foreign_array : NULL;
    return foreign_array && notify_producer_of_write(foreign_array) < 0 ? -1 : 1;
}

static int set_scalar_argument(CallArgument *argument, CallArgumentKind kind, PyObject *object, PyArray_Descr *dtype) {
    argument->kind = kind;
    argument->object = Py_NewRef(object);
    argument->view.dtype = dtype;
    return dtype ? 0 : -1;
}

/* Returns NPY_NOTYPE unless `object` is a Python number. */
static int get_literal_type(PyObject *object) {
    if (PyBool_Check(object)) return NPY_BOOL;
    if (PyFloat_Check(object)) return NPY_FLOAT64;
    if (PyComplex_Check(object)) return NPY_COMPLEX128;
    if (!PyLong_Check(object)) return NPY_NOTYPE;
    int overflow;
    PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow > 0 ? NPY_UINT64 : NPY_INT64;
}

int call_add_input(UfuncCall *call, PyObject *object) {
    CallArgument *argument = append_argument(call);
    if (!argument) return -1;
    if (!is_exact_device_array(object)) {
        if (PyArray_IsScalar(object, Generic) && !PyArray_IsScalar(object, Flexible))
            return set_scalar_argument(argument, ARGUMENT_SCALAR, object, PyArray_DescrFromScalar(object));
        int type = get_literal_type(object);
        if (type != NPY_NOTYPE)
            return set_scalar_argument(argument, ARGUMENT_LITERAL, object, PyArray_DescrFromType(type));
    }
    /* NumPy's scalars pass themselves to `__array_ufunc__` as 0-d arrays in a comparison. A value needs no copy. */
    if (call->ufunc->is_array_operation && PyArray_CheckExact(object) && !PyArray_NDIM((PyArrayObject *)object) &&
        PyArray_ISNUMBER((PyArrayObject *)object)) {
        PyObject *scalar = PyArray_Return((PyArrayObject *)Py_NewRef(object));
        int result =
            scalar ? set_scalar_argument(argument, ARGUMENT_SCALAR, scalar, PyArray_DescrFromScalar(scalar)) : -1;
        Py_XDECREF(scalar);
        return result;
    }
    bool is_writable = call->ufunc->writable_inputs >> (call->argument_count - 1) & 1;
    int found = import_device_argument(call, argument, object, is_writable);
    if (found) return found < 0 ? -1 : 0;
    if (is_masked_array(object)) {
        PyErr_Format(PyExc_TypeError, "%U would ignore a masked array's mask: pass its .filled() or its .data",
                     call->ufunc->name);
        return -1;
    }
    /* PyArray_CheckFromAny would copy a misaligned or byte-swapped array, and writes to the copy would be lost. */
    if (is_writable && PyArray_Check(object)) return argument_set_array(argument, Py_NewRef(object));
    int requirements = NPY_ARRAY_ALIGNED | NPY_ARRAY_NOTSWAPPED | NPY_ARRAY_ENSUREARRAY;
    return argument_set_array(argument, PyArray_CheckFromAny(object, NULL, 0, 0, requirements, NULL));
}

static int raise_read_only_error(const UfuncCall *call) {
    PyObject *description = call_describe_argument(call, call->argument_count - 1);
    if (description) PyErr_Format(PyExc_ValueError, "%U: %U is read-only", call->ufunc->name, description);
    Py_XDECREF(description);
    return -1;
}

int call_add_output(UfuncCall *call, PyObject *object) {
    CallArgument *argument = append_argument(call);
    if (!argument) return -1;
    if (!object || object == Py_None) return 0;
    int found = import_device_argument(call, argument, object, true);
    if (found < 0) return -1;
    if (!found && !PyArray_Check(object)) {
        PyErr_Format(PyExc_TypeError, "%U: an output must be %s array, not %s", call->ufunc->name,
                     call->ufunc->is_on_host ? "a NumPy" : "a NumPy or device", Py_TYPE(object)->tp_name);
        return -1;
    }
    if (!found && argument_set_array(argument, Py_NewRef(object)) < 0) return -1;
    return argument->view.flags & VIEW_READ_ONLY ? raise_read_only_error(call) : 0;
}

static int raise_argument_count_error(const Ufunc *ufunc, Py_ssize_t given_count, int total_count) {
    int input_count = ufunc->input_count;
    PyErr_Format(PyExc_TypeError,
                 "The %s accepts %d positional argument%s (its inputs) or %d positional arguments (with its outputs). "
                 "Got %zd positional argument%s.",
                 ufunc->core ? "gufunc" : "ufunc", input_count, input_count == 1 ? "" : "s", total_count, given_count,
                 given_count == 1 ? "" : "s");
    return -1;
}

/* The caller must pass all the outputs or none. If none, appends absent outputs up to `total_count` arguments. */
static int complete_outputs(UfuncCall *call, Py_ssize_t positional_count, int total_count) {
    int input_count = call->ufunc->input_count;
    if (call->argument_count == input_count) {
        while (call->argument_count < total_count) call_add_output(call, NULL);
    } else if (call->argument_count != total_count) {
        if (positional_count > input_count)
            return raise_argument_count_error(call->ufunc, positional_count, total_count);
        PyErr_Format(PyExc_ValueError, "%U has %d output(s), but 'out' has %d", call->ufunc->name,
                     total_count - input_count, call->argument_count - input_count);
        return -1;
    }
    return 0;
}

static int add_arguments(UfuncCall *call, PyObject *const *args, Py_ssize_t nargs, PyObject *out) {
    const Ufunc *ufunc = call->ufunc;
    if (nargs < ufunc->input_count)
        return raise_argument_count_error(ufunc, nargs,
                                          ufunc->core ? ufunc->core->argument_count : ufunc->input_count + 1);
    if (out && nargs > ufunc->input_count) {
        PyErr_SetString(PyExc_ValueError, "cannot specify argument 'out' as both positional and keyword");
        return -1;
    }
    for (Py_ssize_t i = 0; i < nargs; i++)
        if ((i < ufunc->input_count ? call_add_input : call_add_output)(call, args[i]) < 0) return -1;
    if (!out) return 0;
    if (!PyTuple_Check(out)) return call_add_output(call, out);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(out); i++)
        if (call_add_output(call, PyTuple_GET_ITEM(out, i)) < 0) return -1;
    return 0;
}

static int choose_loop(UfuncCall *call, Py_ssize_t nargs) {
    const Ufunc *ufunc = call->ufunc;
    if (ufunc->core && complete_outputs(call, nargs, ufunc->core->argument_count) < 0) return -1;
    /* A gufunc's function returns nothing, so without declared signatures the output types come from the arguments. */
    call->loop = loop_select(call, call->arguments,
                             ufunc->core && !ufunc->has_declared_loops ? call->argument_count : ufunc->input_count);
    return call->loop ? complete_outputs(call, nargs, call->loop->argument_count) : -1;
}

PyObject *call_get_result(UfuncCall *call, int index) {
    const CallArgument *output = &call->arguments[index];
    if (output->destination)
        return copy_array(call, output->destination, output->object) < 0 ? NULL : Py_NewRef(output->destination);
    if (output->kind != ARGUMENT_ABSENT || call->has_device_argument) return Py_NewRef(output->object);
    PyObject *array = call->ufunc->is_on_host ? Py_NewRef(output->object)
                                              : array_download((DeviceArray *)output->object, call->consumer.stream);
    return array ? PyArray_Return((PyArrayObject *)array) : NULL;
}

static PyObject *collect_results(UfuncCall *call) {
    int first_output = call->ufunc->input_count, output_count = call->argument_count - first_output;
    if (output_count == 0) Py_RETURN_NONE;
    if (output_count == 1) return call_get_result(call, first_output);
    PyObject *results = PyTuple_New(output_count);
    for (int i = 0; results && i < output_count; i++) {
        PyObject *result = call_get_result(call, first_output + i);
        if (result) PyTuple_SET_ITEM(results, i, result);
        if (!result) Py_CLEAR(results);
    }
    return results;
}

PyObject *call_run(UfuncCall *call, PyObject *const *args, Py_ssize_t nargs, PyObject *out,
                   int (*run)(UfuncCall *call)) {
    if (add_arguments(call, args, nargs, out) < 0 || choose_loop(call, nargs) < 0 || run(call) < 0) return NULL;
    return collect_results(call);
}

PyObject *call_ufunc(Ufunc *ufunc, FASTCALL_PARAMETERS, int (*run)(UfuncCall *call)) {
    int is_overridden = has_overriding_argument(args, nargs, kwnames);
    if (is_overridden) return is_overridden < 0 ? NULL : call_override(ufunc, "_override_call", args, nargs, kwnames);
    static const ParameterSpec parameters = {"a ufunc", 0, {"out", "stream"}};
    PyObject *keywords[2] = {NULL};
    if (kwnames && match_arguments(&parameters, args + nargs, 0, kwnames, keywords) < 0) return NULL;
    PyObject *out = keywords[0] == Py_None ? NULL : keywords[0], *results = NULL;
    UfuncCall call;
    if (call_init(&call, ufunc, keywords[1]) == 0) results = call_run(&call, args, nargs, out, run);
    return call_release(&call, results);
}

PyObject *call_describe_argument(const UfuncCall *call, int index) {
    const ArrayView *view = &call->arguments[index].view;
    PyObject *names = call->ufunc->parameter_names;
    PyObject *shape = PyArray_IntTupleFromIntp(view->ndim, view->shape);
    if (!shape) return NULL;
    PyObject *text = index < PyTuple_GET_SIZE(names)
                         ? PyUnicode_FromFormat("%R (%S, shape %R)", PyTuple_GET_ITEM(names, index), view->dtype, shape)
                         : PyUnicode_FromFormat("'out' (%S, shape %R)", view->dtype, shape);
    Py_DECREF(shape);
    return text;
}
