#include "python/operations/reductions.h"

#include "python/operations/operation.h"
#include "python/support/conversions.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/reduce.h"
#include "python/ufunc/unsupported.h"

typedef struct ReductionArguments {
    PyObject *axis, *dtype, *out, *keepdims, *initial; /* Any may be NULL. A NULL `axis` means all axes. */
    int64_t ddof;                                      /* Subtracted from the element count that divides a mean. */
    bool returns_index;
} ReductionArguments;

/* NumPy computes the reduction of an empty array, for its identities, errors and warnings. */
static int parse_options(const ArrayView *view, const ReductionArguments *arguments, ReductionOptions *out_options) {
    *out_options = (ReductionOptions){.out = arguments->out, .initial = arguments->initial, .divisor = 1};
    int keeps_dims = flag_from_object(arguments->keepdims, false);
    PyObject *axis = arguments->axis ? arguments->axis : Py_None;
    PyObject *out = is_argument_given(arguments->out) ? arguments->out : NULL;
    if (keeps_dims < 0 || parse_axes(axis, view->ndim, &out_options->axis_mask) < 0 || !view->size ||
        (out && !is_device_array(out)))
        return decline_argument();
    if (arguments->returns_index &&
        (PyTuple_Check(axis) || (out && !is_same_dtype(get_device_view(out)->dtype, get_builtin_dtype(NPY_INTP)))))
        return decline_argument();
    for (int i = 0; i < view->ndim; i++) out_options->divisor *= out_options->axis_mask >> i & 1 ? view->shape[i] : 1;
    out_options->divisor -= arguments->ddof;
    out_options->keeps_dims = keeps_dims;
    out_options->needs_c_order = arguments->returns_index && __builtin_popcountll(out_options->axis_mask) > 1;
    return out_options->divisor > 0 ? 0 : decline_argument();
}

static PyObject *reduce_array(Ufunc *operation, DeviceArray *array, const ReductionArguments *arguments) {
    ReductionOptions options;
    PyArray_Descr *dtype;
    if (!operation || parse_options(&array->view, arguments, &options) < 0 || parse_dtype(arguments->dtype, &dtype) < 0)
        return NULL;
    PyObject *operands[] = {arguments->out, (PyObject *)array}, *result = NULL;
    UfuncCall call;
    if (call_init_for_arrays(&call, operation, operands, 2, NULL) == 0 && call_add_input(&call, operands[1]) == 0) {
        call.dtype = arguments->returns_index ? get_unsigned_dtype(array->view.size <= UINT32_MAX ? 4 : 8) : dtype;
        result = reduce_axes(&call, &options);
    }
    Py_XDECREF(dtype);
    return call_release(&call, result);
}

/* Matches `parameters`, each of which has the name of a member of ReductionArguments or is "ddof". */
static int parse_arguments(const ParameterSpec *parameters, FASTCALL_PARAMETERS, ReductionArguments *out_arguments) {
    PyObject *values[Py_ARRAY_LENGTH(parameters->names)], *ddof = NULL;
    if (match_numpy_arguments(parameters, args, nargs, kwnames, values) < 0) return -1;
    *out_arguments = (ReductionArguments){0};
    for (int i = 0; parameters->names[i]; i++) {
        const char *name = parameters->names[i];
        if (!values[i]) continue;
        if (!strcmp(name, "axis")) out_arguments->axis = values[i];
        if (!strcmp(name, "dtype")) out_arguments->dtype = values[i];
        if (!strcmp(name, "out")) out_arguments->out = values[i];
        if (!strcmp(name, "keepdims")) out_arguments->keepdims = values[i];
        if (!strcmp(name, "initial")) out_arguments->initial = values[i];
        if (!strcmp(name, "ddof")) ddof = values[i];
    }
    out_arguments->ddof = ddof ? PyNumber_AsSsize_t(ddof, PyExc_OverflowError) : 0;
    return out_arguments->ddof < 0 ? decline_argument() : 0;
}

static const ParameterSpec sum_parameters = {"sum", 0, {"axis", "dtype", "out", "keepdims", "initial"}},
                           max_parameters = {"max", 0, {"axis", "out", "keepdims", "initial"}},
                           any_parameters = {"any", 0, {"axis", "out", "keepdims"}},
                           mean_parameters = {"mean", 0, {"axis", "dtype", "out", "keepdims"}},
                           var_parameters = {"var", 0, {"axis", "dtype", "out", "ddof", "keepdims"}};

#define REDUCTION(method, operation_name, parameters, is_index) \
    PyObject *array_##method(DeviceArray *self, FASTCALL_PARAMETERS) { \
        static OperationSlot slot = {operation_name}; \
        ReductionArguments arguments; \
        if (parse_arguments(&(parameters), args, nargs, kwnames, &arguments) < 0) return NULL; \
        arguments.returns_index = is_index; \
        return reduce_array(get_operation(&slot), self, &arguments); \
    }

REDUCTION(sum, "add.reduce", sum_parameters, false)
REDUCTION(prod, "multiply.reduce", sum_parameters, false)
REDUCTION(min, "minimum.reduce", max_parameters, false)
REDUCTION(max, "maximum.reduce", max_parameters, false)
REDUCTION(any, "logical_or.reduce", any_parameters, false)
REDUCTION(all, "logical_and.reduce", any_parameters, false)
REDUCTION(argmin, "argmin", any_parameters, true)
REDUCTION(argmax, "argmax", any_parameters, true)
REDUCTION(mean, "mean", mean_parameters, false)

/* Takes two passes, as NumPy does. The operation of `slot` reduces the squared deviations from the mean. */
static PyObject *reduce_deviations(OperationSlot *slot, DeviceArray *array, FASTCALL_PARAMETERS) {
    static OperationSlot mean_slot = {"mean"}, deviation_slot = {"squared_deviation"};
    ReductionArguments arguments;
    if (parse_arguments(&var_parameters, args, nargs, kwnames, &arguments) < 0) return NULL;
    PyObject *mean = reduce_array(get_operation(&mean_slot), array,
                                  &(ReductionArguments){arguments.axis, arguments.dtype, .keepdims = Py_True});
    PyObject *inputs[] = {(PyObject *)array, mean};
    PyObject *deviations = mean ? apply_elementwise(get_operation(&deviation_slot), inputs, NULL, NULL, NULL) : NULL;
    PyObject *result = deviations ? reduce_array(get_operation(slot), (DeviceArray *)deviations, &arguments) : NULL;
    Py_XDECREF(deviations);
    Py_XDECREF(mean);
    return result;
}

PyObject *array_var(DeviceArray *self, FASTCALL_PARAMETERS) {
    static OperationSlot slot = {"mean"};
    return reduce_deviations(&slot, self, args, nargs, kwnames);
}

PyObject *array_std(DeviceArray *self, FASTCALL_PARAMETERS) {
    static OperationSlot slot = {"root_mean"};
    return reduce_deviations(&slot, self, args, nargs, kwnames);
}

PyObject *reduce_by_ufunc(Ufunc *operation, DeviceArray *array, FASTCALL_PARAMETERS) {
    ReductionArguments arguments;
    if (parse_arguments(&sum_parameters, args, nargs, kwnames, &arguments) < 0) return NULL;
    if (arguments.out && PyTuple_Check(arguments.out) && PyTuple_GET_SIZE(arguments.out) == 1)
        arguments.out = PyTuple_GET_ITEM(arguments.out, 0);
    PyObject *axis = arguments.axis = arguments.axis ? Py_NewRef(arguments.axis) : PyLong_FromLong(0);
    PyObject *result = axis ? reduce_array(operation, array, &arguments) : NULL;
    Py_XDECREF(axis);
    return result;
}
