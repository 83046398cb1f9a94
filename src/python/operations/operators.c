#include "python/operations/operators.h"

#include "python/operations/operation.h"
#include "python/operations/reductions.h"
#include "python/runtime/array.h"
#include "python/runtime/compare.h"
#include "python/support/calls.h"
#include "python/support/shared_reference.h"
#include "python/ufunc/overrides.h"
#include "python/ufunc/unsupported.h"

/* ---- Operands ---- */

/* In increasing order of precedence. */
typedef enum OperandKind {
    OPERAND_DEVICE,   /* A kernel can take it, perhaps after a copy. */
    OPERAND_HOST,     /* Only NumPy can interpret it, or it is on another device. */
    OPERAND_OVERRIDE, /* It has its own `__array_ufunc__`. */
    OPERAND_OPT_OUT,  /* Its `__array_ufunc__` is None. */
} OperandKind;

/* Returns an OperandKind, or -1. `*device` is that of the device arrays so far, or NULL. */
static int classify_operand(PyObject *object, kl_device **device) {
    if (is_device_array(object)) {
        if (!*device) *device = array_get_device((DeviceArray *)object);
        return *device == array_get_device((DeviceArray *)object) ? OPERAND_DEVICE : OPERAND_HOST;
    }
    PyObject *override;
    int found = find_override(object, &override);
    if (found < 0) return -1;
    if (found) {
        OperandKind kind = override == Py_None ? OPERAND_OPT_OUT : OPERAND_OVERRIDE;
        Py_DECREF(override);
        return kind;
    }
    bool is_data = PyFloat_Check(object) || PyLong_Check(object) || PyArray_CheckExact(object) ||
                   PyArray_IsAnyScalar(object) || PyList_Check(object) || PyTuple_Check(object) ||
                   PyRange_Check(object) || has_cuda_array_interface(object);
    return is_data ? OPERAND_DEVICE : OPERAND_HOST;
}

/* Returns the highest OperandKind of `inputs` and of `out`, which is NULL, an array or a tuple of them; or -1. */
static int classify_operands(PyObject *const *inputs, Py_ssize_t count, PyObject *out) {
    bool is_tuple = out && PyTuple_Check(out);
    Py_ssize_t output_count = is_tuple ? PyTuple_GET_SIZE(out) : out != NULL;
    kl_device *device = NULL;
    int highest_kind = OPERAND_DEVICE;
    for (Py_ssize_t i = 0; i < count + output_count; i++) {
        PyObject *object = i < count ? inputs[i] : is_tuple ? PyTuple_GET_ITEM(out, i - count) : out;
        int kind = i >= count && object == Py_None ? OPERAND_DEVICE : classify_operand(object, &device);
        if (kind < 0) return -1;
        if (i >= count && kind == OPERAND_DEVICE && PyArray_Check(object)) kind = OPERAND_HOST;
        if (kind > highest_kind) highest_kind = kind;
    }
    return highest_kind;
}

/* NumPy compares an integer of any size, where other ufuncs raise OverflowError too. */
static bool catch_unsupported_or_overflow(void) {
    if (!PyErr_ExceptionMatches(PyExc_OverflowError)) return catch_unsupported();
    PyErr_Clear();
    return true;
}

PyObject *select_elementwise(PyObject *const *inputs, PyObject *out, PyObject *stream) {
    static OperationSlot slot = {"where"};
    int kind = classify_operands(inputs, 3, out);
    if (kind != OPERAND_DEVICE) return kind < 0 ? NULL : raise_unsupported();
    return apply_elementwise(get_operation(&slot), inputs, out, NULL, stream);
}

/* ---- Operators ---- */

/* Calls NumPy's ufunc of the same name as the operation: directly if `is_overridden` is set, or else on the host. */
static PyObject *call_numpy_ufunc(OperationSlot *slot, PyObject *const *inputs, int count, PyObject *out,
                                  bool is_overridden) {
    PyObject *function = import_attribute("numpy", slot->name);
    if (function && !is_overridden) Py_SETREF(function, get_host_fallback(function, NULL));
    PyObject *arguments[] = {inputs[0], count > 1 ? inputs[1] : out, out};
    PyObject *result = function ? PyObject_Vectorcall(function, arguments, (size_t)count + (out != NULL), NULL) : NULL;
    Py_XDECREF(function);
    return result;
}

static PyObject *apply_operator(OperationSlot *slot, PyObject *const *inputs, int count, PyObject *out) {
    int kind = classify_operands(inputs, count, NULL);
    if (kind < 0) return NULL;
    /* An in-place operator never defers, since Python would then bind the name to a new array. */
    if (!out && (kind == OPERAND_OPT_OUT || kind == OPERAND_HOST) &&
        !(is_device_array(inputs[0]) && is_device_array(inputs[count - 1])))
        Py_RETURN_NOTIMPLEMENTED;
    if (kind == OPERAND_DEVICE) {
        PyObject *result = apply_elementwise(get_operation(slot), inputs, out, NULL, NULL);
        if (result || !catch_unsupported_or_overflow()) return result;
    }
    return call_numpy_ufunc(slot, inputs, count, out, kind >= OPERAND_OVERRIDE);
}

#define UNARY_OPERATOR(name) \
    static PyObject *apply_##name(PyObject *self) { \
        static OperationSlot slot = {#name}; \
        return apply_operator(&slot, &self, 1, NULL); \
    }
#define BINARY_OPERATOR(name) \
    static OperationSlot name##_slot = {#name}; \
    static PyObject *apply_##name(PyObject *left, PyObject *right) { \
        return apply_operator(&name##_slot, (PyObject *[]){left, right}, 2, NULL); \
    }
#define ASSIGNING_OPERATOR(name) \
    BINARY_OPERATOR(name) \
    static PyObject *apply_##name##_in_place(PyObject *left, PyObject *right) { \
        return apply_operator(&name##_slot, (PyObject *[]){left, right}, 2, left); \
    }

UNARY_OPERATOR(negative)
UNARY_OPERATOR(positive)
UNARY_OPERATOR(absolute)
UNARY_OPERATOR(invert)
BINARY_OPERATOR(divmod)
ASSIGNING_OPERATOR(add)
ASSIGNING_OPERATOR(subtract)
ASSIGNING_OPERATOR(multiply)
ASSIGNING_OPERATOR(divide)
ASSIGNING_OPERATOR(floor_divide)
ASSIGNING_OPERATOR(remainder)
ASSIGNING_OPERATOR(left_shift)
ASSIGNING_OPERATOR(right_shift)
ASSIGNING_OPERATOR(bitwise_and)
ASSIGNING_OPERATOR(bitwise_or)
ASSIGNING_OPERATOR(bitwise_xor)

/* As in NumPy, the exponents 2, 0.5 and -1 select the faster ufuncs for them. */
static PyObject *raise_to_power(PyObject *base, PyObject *exponent, PyObject *modulus, PyObject *out) {
    static OperationSlot power = {"power"}, square = {"square"}, root = {"sqrt"}, reciprocal = {"reciprocal"};
    if (modulus != Py_None) Py_RETURN_NOTIMPLEMENTED;
    int type = is_device_array(base) ? get_device_view(base)->dtype->type_num : NPY_NOTYPE, overflow;
    bool is_inexact = PyTypeNum_ISFLOAT(type) || PyTypeNum_ISCOMPLEX(type);
    long integer = PyLong_CheckExact(exponent) ? PyLong_AsLongAndOverflow(exponent, &overflow) : 0;
    if (integer == 2 && PyTypeNum_ISNUMBER(type)) return apply_operator(&square, &base, 1, out);
    if (integer == -1 && !overflow && is_inexact) return apply_operator(&reciprocal, &base, 1, out);
    if (is_inexact && PyFloat_CheckExact(exponent) && PyFloat_AS_DOUBLE(exponent) == 0.5)
        return apply_operator(&root, &base, 1, out);
    return apply_operator(&power, (PyObject *[]){base, exponent}, 2, out);
}

static PyObject *apply_power(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return raise_to_power(base, exponent, modulus, NULL);
}

static PyObject *apply_power_in_place(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return raise_to_power(base, exponent, modulus, base);
}

/* Where NumPy raises for an array of numbers, this tests the length, as Numba does. */
static int get_truth_value(PyObject *self) {
    const ArrayView *view = get_device_view(self);
    if (view->size != 1 && !PyDataType_ISBOOL(view->dtype)) return view->shape[0] > 0;
    if (view->size != 1) {
        PyErr_Format(PyExc_ValueError, "the truth value of an array of %lld booleans is ambiguous: use any() or all()",
                     (long long)view->size);
        return -1;
    }
    PyObject *item = PyObject_CallMethod(self, "item", NULL);
    int result = item ? PyObject_IsTrue(item) : -1;
    Py_XDECREF(item);
    return result;
}

PyNumberMethods array_number_methods = {
    .nb_negative = apply_negative,
    .nb_positive = apply_positive,
    .nb_absolute = apply_absolute,
    .nb_invert = apply_invert,
    .nb_bool = get_truth_value,
    .nb_divmod = apply_divmod,
    .nb_add = apply_add,
    .nb_inplace_add = apply_add_in_place,
    .nb_subtract = apply_subtract,
    .nb_inplace_subtract = apply_subtract_in_place,
    .nb_multiply = apply_multiply,
    .nb_inplace_multiply = apply_multiply_in_place,
    .nb_true_divide = apply_divide,
    .nb_inplace_true_divide = apply_divide_in_place,
    .nb_floor_divide = apply_floor_divide,
    .nb_inplace_floor_divide = apply_floor_divide_in_place,
    .nb_remainder = apply_remainder,
    .nb_inplace_remainder = apply_remainder_in_place,
    .nb_power = apply_power,
    .nb_inplace_power = apply_power_in_place,
    .nb_lshift = apply_left_shift,
    .nb_inplace_lshift = apply_left_shift_in_place,
    .nb_rshift = apply_right_shift,
    .nb_inplace_rshift = apply_right_shift_in_place,
    .nb_and = apply_bitwise_and,
    .nb_inplace_and = apply_bitwise_and_in_place,
    .nb_or = apply_bitwise_or,
    .nb_inplace_or = apply_bitwise_or_in_place,
    .nb_xor = apply_bitwise_xor,
    .nb_inplace_xor = apply_bitwise_xor_in_place,
};

PyObject *array_richcompare(PyObject *self, PyObject *other, int comparison) {
    static OperationSlot slots[] = {[Py_LT] = {"less"},      [Py_LE] = {"less_equal"}, [Py_EQ] = {"equal"},
                                    [Py_NE] = {"not_equal"}, [Py_GT] = {"greater"},    [Py_GE] = {"greater_equal"}};
    PyObject *inputs[] = {self, other};
    if (comparison != Py_EQ && comparison != Py_NE) return apply_operator(&slots[comparison], inputs, 2, NULL);
    /* Unlike their ufuncs, `==` and `!=` accept records, and dtypes that have no loop. */
    int kind = classify_operands(inputs, 2, NULL);
    if (kind < 0) return NULL;
    if (kind == OPERAND_DEVICE) {
        PyObject *result = apply_elementwise(get_operation(&slots[comparison]), inputs, NULL, NULL, NULL);
        if (result || !catch_unsupported_or_overflow()) return result;
    }
    return array_compare(self, other, comparison);
}

/* ---- __array_ufunc__ ---- */

static PyObject *operations_by_ufunc; /* Each value is (elementwise, reduction): each an operation, or None. */

/* Returns a borrowed reference, or fails with raise_unsupported. */
static Ufunc *get_ufunc_operation(PyObject *ufunc, bool is_reduction) {
    PyObject *operations = get_dict_item(operations_by_ufunc, ufunc);
    if (!operations && !PyErr_Occurred())
        operations = call_python("kernlet.ufunc.operations", "register_ufunc", "(OO)", operations_by_ufunc, ufunc);
    if (!operations) return NULL;
    PyObject *operation = PyTuple_GET_ITEM(operations, is_reduction);
    Py_DECREF(operations); /* get_operation's cache keeps each operation alive. */
    return (Ufunc *)(operation == Py_None ? raise_unsupported() : operation);
}

static PyObject *call_elementwise(PyObject *ufunc, FASTCALL_PARAMETERS) {
    static const ParameterSpec keywords = {"a ufunc", 0, {"out", "dtype"}};
    PyObject *values[2];
    PyArray_Descr *dtype;
    Ufunc *operation = get_ufunc_operation(ufunc, false);
    if (!operation || match_numpy_arguments(&keywords, args + nargs, 0, kwnames, values) < 0) return NULL;
    if (nargs != operation->input_count || (values[0] && PyTuple_Check(values[0]) && !PyTuple_GET_SIZE(values[0])))
        return raise_unsupported();
    if (parse_dtype(values[1], &dtype) < 0) return NULL;
    PyObject *result = apply_elementwise(operation, args, values[0], dtype, NULL);
    Py_XDECREF(dtype);
    return result;
}

static PyObject *call_ufunc_method(PyObject *ufunc, PyObject *method, FASTCALL_PARAMETERS) {
    if (!PyUnicode_CompareWithASCIIString(method, "__call__")) return call_elementwise(ufunc, args, nargs, kwnames);
    if (PyUnicode_CompareWithASCIIString(method, "reduce") || !is_device_array(args[0])) return raise_unsupported();
    Ufunc *operation = get_ufunc_operation(ufunc, true);
    return operation ? reduce_by_ufunc(operation, (DeviceArray *)args[0], args + 1, nargs - 1, kwnames) : NULL;
}

static PyObject *find_out_keyword(FASTCALL_PARAMETERS) {
    for (Py_ssize_t i = 0; kwnames && i < PyTuple_GET_SIZE(kwnames); i++)
        if (!PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(kwnames, i), "out")) return args[nargs + i];
    return NULL;
}

PyObject *array_apply_ufunc(PyObject *Py_UNUSED(self), FASTCALL_PARAMETERS) {
    if (nargs < 3 || !PyUnicode_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "__array_ufunc__ takes a ufunc, the name of its method, and its inputs");
    PyObject *ufunc = args[0], *method = args[1], *const *inputs = args + 2;
    Py_ssize_t input_count = nargs - 2;
    int kind = classify_operands(inputs, input_count, find_out_keyword(args, nargs, kwnames));
    if (kind < 0) return NULL;
    /* `at` would modify only the host copy. */
    if (kind >= OPERAND_OVERRIDE || (!PyUnicode_CompareWithASCIIString(method, "at") && is_device_array(inputs[0])))
        Py_RETURN_NOTIMPLEMENTED;
    if (kind == OPERAND_DEVICE) {
        PyObject *result = call_ufunc_method(ufunc, method, inputs, input_count, kwnames);
        if (result || !catch_unsupported_or_overflow()) return result;
    }
    PyObject *function = PyObject_GetAttr(ufunc, method);
    if (function) Py_SETREF(function, get_host_fallback(function, NULL));
    PyObject *result = function ? PyObject_Vectorcall(function, inputs, (size_t)input_count, kwnames) : NULL;
    Py_XDECREF(function);
    return result;
}

int init_operators(void) { return (operations_by_ufunc = PyDict_New()) ? 0 : -1; }
