#include "python/ufunc/reduce.h"

#include "python/runtime/array.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/support/arguments.h"
#include "python/support/conversions.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/call.h"
#include "python/ufunc/iteration_space.h"
#include "python/ufunc/loops.h"
#include "python/ufunc/overrides.h"
#include "python/ufunc/reduction_stages.h"
#include "python/ufunc/scalars.h"
#include "python/ufunc/staging.h"
#include "python/ufunc/ufunc.h"

/* Sets `space` to the axes of `input` that are in `axis_mask`. */
static void select_axes(IterationSpace *space, const ArrayView *input, uint64_t axis_mask) {
    space->operand_count = 2;
    space->ndim = 0;
    space->data[INPUT] = input->data;
    for (int axis = 0; axis < input->ndim; axis++)
        if (axis_mask >> axis & 1) {
            space->shape[space->ndim] = input->shape[axis];
            space->strides[space->ndim][OUTPUT] = 0;
            space->strides[space->ndim++][INPUT] = input->strides[axis];
        }
}

/* Selects a loop of type (T, T) -> T, because it combines both input elements and partial results. The loop of an
 * array operation has a fourth dtype, which is that of the result. */
static int choose_loop(UfuncCall *call) {
    if (call->ufunc->is_array_operation) return (call->loop = loop_select(call, call->arguments, 1)) ? 0 : -1;
    CallArgument pair[2] = {call->arguments[INPUT], call->arguments[INPUT]};
    for (int attempt = 0; attempt < 3; attempt++) {
        UfuncLoop *loop = call->loop = loop_select(call, pair, 2);
        if (!loop) return -1;
        PyArray_Descr *result = loop->dtypes[2];
        if (loop->argument_count != 3 || PyDataType_ISFLEXIBLE(result)) break;
        if (is_same_dtype(result, loop->dtypes[0]) && is_same_dtype(result, loop->dtypes[1])) return 0;
        if (!PyArray_CanCastTypeTo(pair[0].view.dtype, result, NPY_SAFE_CASTING)) break;
        pair[0].view.dtype = pair[1].view.dtype = result;
    }
    PyErr_Format(PyExc_TypeError,
                 "%U cannot reduce an array of %S: it must take two numbers of one type, and return that type",
                 call->ufunc->name, call->arguments[INPUT].view.dtype);
    return -1;
}

/* As in NumPy, a host ufunc reduces sequentially unless it is declared reorderable. That is too slow a default on a
 * device, so there Python tests the function for associativity and commutativity. */
static int resolve_reduction_order(UfuncCall *call) {
    UfuncLoop *loop = call->loop;
    if (loop->order != ORDER_UNKNOWN) return 0;
    if (call->ufunc->is_reorderable || call->ufunc->is_on_host) {
        loop->order = call->ufunc->is_reorderable ? ORDER_ANY : ORDER_SEQUENTIAL;
        return 0;
    }
    PyObject *order_object =
        PyObject_CallMethod((PyObject *)call->ufunc, "_find_reduction_order", "O", loop->dtypes[2]);
    long order = order_object ? PyLong_AsLong(order_object) : -1;
    Py_XDECREF(order_object);
    if (order < 0) return -1;
    loop->order = (ReductionOrder)order;
    return 0;
}

static bool reduces_whole_array(const UfuncCall *call) { return call->ufunc->vectorcall == reduction_call; }

static PyArray_Descr *get_result_dtype(const UfuncCall *call) {
    return call->loop->dtypes[call->loop->argument_count - 1];
}

static int init_reduction(UfuncCall *call, RowReduction *reduction, PyObject *initial, bool needs_c_order) {
    if (call->arguments[INPUT].kind != ARGUMENT_ARRAY &&
        stage_input(call, INPUT, call->arguments[INPUT].view.dtype, false) < 0)
        return -1;
    if (choose_loop(call) < 0 || resolve_reduction_order(call) < 0) return -1;
    *reduction = (RowReduction){call->loop->dtypes[2], initial == Py_None ? NULL : initial};
    /* If the order matters, a whole-array reduction visits the elements in C order. */
    needs_c_order |= reduces_whole_array(call) && call->loop->order != ORDER_ANY;
    return stage_input(call, INPUT, NULL, needs_c_order);
}

/* Returns the result of reducing an empty array, as a 0-d NumPy array. */
static PyObject *make_empty_result(const UfuncCall *call, const RowReduction *reduction) {
    if (!reduction->initial && reduces_whole_array(call)) {
        PyObject *identity = PyObject_CallMethod((PyObject *)call->ufunc, "_get_empty_result", "O", reduction->dtype);
        if (identity) Py_SETREF(identity, convert_scalar_to_array(identity, reduction->dtype));
        return identity;
    }
    PyObject *value = reduction->initial ? reduction->initial : call->ufunc->identity;
    if (value == Py_None)
        return PyErr_Format(call->ufunc->is_on_host ? PyExc_ValueError : PyExc_TypeError,
                            "Reduction on an empty array: %U has no identity, so pass 'initial'", call->ufunc->name);
    return convert_scalar_to_array(value, reduction->dtype);
}

static int fill_with_empty_result(UfuncCall *call, const RowReduction *reduction) {
    const CallArgument *output = &call->arguments[OUTPUT];
    PyObject *value = make_empty_result(call, reduction);
    PyObject *numpy = value ? PyImport_ImportModule("numpy") : NULL;
    PyObject *shape = numpy ? PyArray_IntTupleFromIntp(output->view.ndim, output->view.shape) : NULL;
    PyObject *values = shape ? PyObject_CallMethod(numpy, "broadcast_to", "ON", value, shape) : NULL;
    int result = values ? copy_array(call, output->object, values) : -1;
    Py_XDECREF(values);
    Py_XDECREF(numpy);
    Py_XDECREF(value);
    return result;
}

static int reduce_into(UfuncCall *call, RowReduction *reduction, uint64_t axis_mask, const ArrayView *output,
                       bool keeps_dims);

/* Replaces the input by its reduction along the longest axis in `axis_mask`, which is kept with extent 1. */
static int reduce_longest_axis(UfuncCall *call, const RowReduction *reduction, uint64_t axis_mask) {
    const ArrayView *input = &call->arguments[INPUT].view;
    int64_t shape[KL_MAX_DIMS];
    int longest_axis = __builtin_ctzll(axis_mask);
    for (int axis = 0; axis < input->ndim; axis++) {
        shape[axis] = input->shape[axis];
        if (axis_mask >> axis & 1 && shape[axis] > input->shape[longest_axis]) longest_axis = axis;
    }
    shape[longest_axis] = 1;
    PyObject *partial = allocate_ufunc_array(call, reduction->dtype, input->ndim, shape);
    if (!partial) return -1;
    ArrayView output = get_array_view(partial);
    if (reduce_into(call, &(RowReduction){reduction->dtype}, UINT64_C(1) << longest_axis, &output, true) < 0)
        Py_CLEAR(partial);
    return argument_set_array(&call->arguments[INPUT], partial);
}

/* Sets the row's `length` and `stride`, first reducing one axis at a time until those in `axis_mask` collapse to
 * one. */
static int collapse_to_rows(UfuncCall *call, RowReduction *reduction, uint64_t axis_mask) {
    const ArrayView *input = &call->arguments[INPUT].view;
    IterationSpace row;
    for (;;) {
        select_axes(&row, input, axis_mask);
        space_sort_axes(&row, INPUT);
        space_collapse_axes(&row);
        if (row.ndim == 1) break;
        if (reduce_longest_axis(call, reduction, axis_mask) < 0) return -1;
    }
    reduction->length = row.shape[0];
    reduction->stride = row.strides[0][INPUT];
    reduction->input = *input;
    return 0;
}

/* `output` has the axes that are not in `axis_mask`, and also the reduced ones if `keeps_dims` is set. */
static int reduce_into(UfuncCall *call, RowReduction *reduction, uint64_t axis_mask, const ArrayView *output,
                       bool keeps_dims) {
    if (collapse_to_rows(call, reduction, axis_mask) < 0) return -1;
    IterationSpace rows;
    select_axes(&rows, &reduction->input, ~axis_mask);
    rows.data[OUTPUT] = output->data;
    for (int axis = 0, row_axis = 0; axis < reduction->input.ndim; axis++)
        if (!(axis_mask >> axis & 1))
            rows.strides[row_axis][OUTPUT] = output->strides[keeps_dims ? axis : row_axis], row_axis++;
    reduction->output = *output;
    space_sort_axes(&rows, INPUT);
    space_collapse_axes(&rows);
    return space_run_chunks(call, &rows, reduce_rows, reduction);
}

/* The kernel writes directly to pinned memory, which saves a device-to-host copy. */
static PyObject *reduce_to_scalar(UfuncCall *call, RowReduction *reduction) {
    if (!call->arguments[INPUT].view.size) {
        PyObject *value = make_empty_result(call, reduction);
        return value ? PyArray_Return((PyArrayObject *)value) : NULL;
    }
    PyArray_Descr *dtype = get_result_dtype(call);
    size_t size = (size_t)PyDataType_ELSIZE(dtype);
    kl_memory *memory = kl_allocate_quick(call->consumer.stream, KL_MEMORY_PINNED, size);
    if (!memory && WITHOUT_GIL(kl_allocate(call->consumer.stream, KL_MEMORY_PINNED, size, &memory)) < 0) return NULL;
    const kl_memory_info *info = kl_memory_describe(memory);
    ArrayView output = {info->address, memory, dtype};
    PyObject *result = NULL;
    if (reduce_into(call, reduction, UINT64_MAX, &output, false) == 0 &&
        WITHOUT_GIL(kl_stream_synchronize(call->consumer.stream)) == 0)
        result = PyArray_Scalar(info->host_address, dtype, NULL);
    kl_memory_release(memory);
    return result;
}

static PyObject *reduce_to_array(UfuncCall *call, RowReduction *reduction, uint64_t axis_mask, bool keeps_dims) {
    const ArrayView *input = &call->arguments[INPUT].view, *output = &call->arguments[OUTPUT].view;
    int64_t shape[KL_MAX_DIMS];
    int ndim = 0;
    for (int axis = 0; axis < input->ndim; axis++)
        if (keeps_dims || !(axis_mask >> axis & 1)) shape[ndim++] = axis_mask >> axis & 1 ? 1 : input->shape[axis];
    if (stage_output(call, OUTPUT, get_result_dtype(call), 'v', ndim, shape) < 0 ||
        copy_overlapping_inputs(call, 1) < 0)
        return NULL;
    if (output->size && (input->size ? reduce_into(call, reduction, axis_mask, output, keeps_dims)
                                     : fill_with_empty_result(call, reduction)) < 0)
        return NULL;
    return call_get_result(call, OUTPUT);
}

int parse_axes(PyObject *axis, int ndim, uint64_t *out_axis_mask) {
    *out_axis_mask = axis == Py_None ? (UINT64_C(1) << ndim) - 1 : !axis && ndim;
    if (!axis || axis == Py_None) return 0;
    bool is_tuple = PyTuple_Check(axis);
    for (Py_ssize_t i = 0; i < (is_tuple ? PyTuple_GET_SIZE(axis) : 1); i++) {
        Py_ssize_t index = PyNumber_AsSsize_t(is_tuple ? PyTuple_GET_ITEM(axis, i) : axis, NULL);
        if (index == -1 && PyErr_Occurred()) return -1;
        uint64_t bit = index < -ndim || index >= ndim ? 0 : UINT64_C(1) << (index < 0 ? index + ndim : index);
        if (!bit || *out_axis_mask & bit) {
            PyErr_Format(PyExc_ValueError, "axis=%R does not name distinct axes of an array with %d dimensions", axis,
                         ndim);
            return -1;
        }
        *out_axis_mask |= bit;
    }
    return 0;
}

PyObject *reduce_axes(UfuncCall *call, const ReductionOptions *options) {
    RowReduction reduction;
    uint64_t axis_mask = options->axis_mask;
    if (call_add_output(call, options->out) < 0 ||
        init_reduction(call, &reduction, options->initial, options->needs_c_order) < 0)
        return NULL;
    reduction.divisor = options->divisor;
    if (call->loop->order != ORDER_ANY && __builtin_popcountll(axis_mask) > 1)
        return PyErr_Format(PyExc_ValueError,
                            "%U is not reorderable, so it can reduce only one axis: give it an identity",
                            call->ufunc->name);
    bool returns_scalar = __builtin_popcountll(axis_mask) == call->arguments[INPUT].view.ndim && !options->keeps_dims &&
                          call->arguments[OUTPUT].kind == ARGUMENT_ABSENT;
    if (returns_scalar && !call->ufunc->is_on_host) return reduce_to_scalar(call, &reduction);
    return reduce_to_array(call, &reduction, axis_mask, options->keeps_dims);
}

/* A reduction usually returns its result to the host, so it waits for the input's work as copy_to_host does. */
static int add_reduction_input(UfuncCall *call, PyObject *object) {
    if (call_add_input(call, object) < 0) return -1;
    if (!call->consumer.stream || call->stream_object || !is_device_array(object)) return 0;
    return WITHOUT_GIL(kl_stream_wait_memory(call->consumer.stream, call->arguments[INPUT].view.memory));
}

PyObject *ufunc_reduce(PyObject *self, FASTCALL_PARAMETERS) {
    /* The second positional parameter is `stream` on a device, as in Numba, and `axis` on the host, as in NumPy. */
    static const ParameterSpec parameters[] = {
        {"reduce", 1, {"array", "stream", "axis", "out", "keepdims", "initial"}},
        {"reduce", 1, {"array", "axis", "stream", "out", "keepdims", "initial"}}};
    Ufunc *ufunc = (Ufunc *)self;
    PyObject *values[6], *result = NULL;
    if (match_arguments(&parameters[ufunc->is_on_host], args, nargs, kwnames, values) < 0) return NULL;
    if (ufunc->input_count != 2 || ufunc->core)
        return PyErr_Format(PyExc_TypeError, "%U must be a binary ufunc to reduce with", ufunc->name);
    int is_overridden = has_overriding_argument(args, nargs, kwnames);
    if (is_overridden) return is_overridden < 0 ? NULL : call_override(ufunc, "_override_reduce", args, nargs, kwnames);
    int keeps_dims = flag_from_object(values[4], false);
    if (keeps_dims < 0) return NULL;
    ReductionOptions options = {.keeps_dims = keeps_dims, .out = values[3], .initial = values[5]};
    UfuncCall call;
    if (call_init(&call, ufunc, values[1 + ufunc->is_on_host]) == 0 && add_reduction_input(&call, values[0]) == 0 &&
        parse_axes(values[2 - ufunc->is_on_host], call.arguments[INPUT].view.ndim, &options.axis_mask) == 0)
        result = reduce_axes(&call, &options);
    return call_release(&call, result);
}

/* Replaces an argument by `argument[:stop]`. */
static int truncate_argument(CallArgument *argument, PyObject *stop, const char *description) {
    if (argument->view.ndim != 1) {
        PyErr_Format(PyExc_TypeError, "%s must be a 1D array, not %dD", description, argument->view.ndim);
        return -1;
    }
    PyObject *slice = stop ? PySlice_New(NULL, stop, NULL) : NULL;
    PyObject *prefix = slice ? PyObject_GetItem(argument->object, slice) : NULL;
    Py_XDECREF(slice);
    return argument_set_array(argument, prefix);
}

static PyObject *reduce_whole_array(UfuncCall *call, PyObject *size, PyObject *res, PyObject *initial) {
    CallArgument *input = &call->arguments[INPUT], *output = &call->arguments[OUTPUT];
    RowReduction reduction;
    if (size && size != Py_None && truncate_argument(input, size, "with 'size', the input") < 0) return NULL;
    if (call_add_output(call, res) < 0 || init_reduction(call, &reduction, initial, false) < 0) return NULL;
    if (output->kind == ARGUMENT_ABSENT) return reduce_to_scalar(call, &reduction);

    PyObject *one = PyLong_FromLong(1);
    int truncated = truncate_argument(output, one, "'res'");
    Py_XDECREF(one);
    if (truncated < 0 || stage_output(call, OUTPUT, reduction.dtype, 'v', 1, (int64_t[]){1}) < 0) return NULL;
    /* `res` may alias the input: it is written only after the whole input has been read. */
    if ((input->view.size ? reduce_into(call, &reduction, UINT64_MAX, &output->view, false)
                          : fill_with_empty_result(call, &reduction)) < 0)
        return NULL;
    PyObject *result = call_get_result(call, OUTPUT);
    Py_XDECREF(result);
    return result ? Py_NewRef(Py_None) : NULL;
}

PyObject *reduction_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
    static const ParameterSpec parameters = {"a reduction", 1, {"arr", "size", "res", "init", "stream"}};
    Ufunc *ufunc = (Ufunc *)self;
    PyObject *values[5], *result = NULL;
    if (match_arguments(&parameters, args, PyVectorcall_NARGS(nargsf), kwnames, values) < 0) return NULL;
    UfuncCall call;
    if (call_init(&call, ufunc, values[4]) == 0 && add_reduction_input(&call, values[0]) == 0)
        result = reduce_whole_array(&call, values[1], values[2], values[3]);
    return call_release(&call, result);
}
