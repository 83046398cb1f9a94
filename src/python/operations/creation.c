#include "python/operations/creation.h"

#include "python/operations/operation.h"
#include "python/runtime/allocation.h"
#include "python/runtime/gil.h"
#include "python/runtime/startup.h"
#include "python/runtime/status.h"
#include "python/runtime/transfer.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/elementwise.h"
#include "python/ufunc/unsupported.h"

#include <math.h>

/* ---- copy and astype ---- */

static OperationSlot astype_slot = {"astype"};

static PyObject *allocate_like(UfuncCall *call, const ArrayView *view, PyArray_Descr *dtype, NPY_ORDER order) {
    bool is_fortran =
        order == NPY_FORTRANORDER ||
        (order == NPY_ANYORDER && (view->flags & (VIEW_C_CONTIGUOUS | VIEW_F_CONTIGUOUS)) == VIEW_F_CONTIGUOUS);
    kl_array layout;
    if (check_status(kl_array_init(PyDataType_ELSIZE(dtype), view->ndim, view->shape,
                                   is_fortran ? KL_ORDER_FORTRAN : KL_ORDER_C, &layout)) < 0)
        return NULL;
    if (order == NPY_KEEPORDER && !(view->flags & VIEW_C_CONTIGUOUS)) {
        memcpy(layout.strides, view->strides, sizeof(int64_t) * (size_t)view->ndim);
        make_dense(&layout, false);
    }
    return (PyObject *)array_allocate(call->consumer.stream, KL_MEMORY_DEVICE, &layout, dtype, 0, call->stream_object);
}

PyObject *copy_as_dtype(DeviceArray *array, PyArray_Descr *dtype, NPY_ORDER order, PyObject *stream_object) {
    Ufunc *operation = get_operation(&astype_slot);
    if (!operation) return NULL;
    bool converts = !is_same_dtype(dtype, array->view.dtype);
    PyObject *source = (PyObject *)array, *result = NULL;
    UfuncCall call;
    if (call_init_for_arrays(&call, operation, &source, 1, stream_object) < 0 || call_add_input(&call, source) < 0)
        return call_release(&call, NULL);
    call.dtype = dtype;
    if (!converts || select_operation(&call, &astype_slot, 0) == 0)
        result = allocate_like(&call, &array->view, dtype, order);
    if (result && (converts ? call_add_output(&call, result) < 0 || run_elementwise(&call) < 0
                            : copy_array(&call, result, source) < 0))
        Py_CLEAR(result);
    return call_release(&call, result);
}

PyObject *array_copy(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"copy", 0, {"order"}};
    PyObject *order_object;
    NPY_ORDER order = NPY_CORDER;
    if (match_arguments(&parameters, args, nargs, kwnames, &order_object) < 0) return NULL;
    return order_object && !PyArray_OrderConverter(order_object, &order)
               ? NULL
               : copy_as_dtype(self, self->view.dtype, order, NULL);
}

PyObject *array_astype(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"astype", 1, {"dtype", "order", "casting", "subok", "copy"}};
    PyObject *values[5];
    NPY_ORDER order = NPY_KEEPORDER;
    NPY_CASTING casting = NPY_UNSAFE_CASTING;
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    if (values[1] && !PyArray_OrderConverter(values[1], &order)) return NULL;
    if (values[2] && !PyArray_CastingConverter(values[2], &casting)) return decline_argument(), NULL;
    int must_copy = flag_from_object(values[4], true);
    PyArray_Descr *dtype = must_copy < 0 ? NULL : dtype_from_object(values[0]);
    if (!dtype) return NULL;
    int order_flags = order == NPY_CORDER         ? VIEW_C_CONTIGUOUS
                      : order == NPY_FORTRANORDER ? VIEW_F_CONTIGUOUS
                                                  : VIEW_C_CONTIGUOUS | VIEW_F_CONTIGUOUS;
    PyObject *result;
    if (!must_copy && is_same_dtype(dtype, self->view.dtype) &&
        (order == NPY_KEEPORDER || self->view.flags & order_flags))
        result = Py_NewRef(self);
    else if (casting == NPY_UNSAFE_CASTING || PyArray_CanCastTypeTo(self->view.dtype, dtype, casting))
        result = copy_as_dtype(self, dtype, order, NULL);
    else
        result = raise_unsupported();
    Py_DECREF(dtype);
    return result;
}

/* ---- zeros, ones and full ---- */

/* `value` is a scalar, or NULL for zero bytes. */
static int fill_with_scalar(kl_stream *stream, const kl_array *layout, PyArray_Descr *dtype, PyObject *value) {
    char *element = PyMem_Calloc(1, (size_t)layout->item_size);
    if (!element) return PyErr_NoMemory(), -1;
    int result = value ? PyArray_Pack(dtype, element, value) : 0;
    if (result == 0) result = WITHOUT_GIL(kl_fill(stream, layout, element));
    PyMem_Free(element);
    return result;
}

/* Steals `dtype`, and fails if it is NULL. `value` is as for fill_with_scalar, or an array to broadcast. */
static PyObject *create_filled(PyObject *shape, PyArray_Descr *dtype, PyObject *value, PyObject *order_object,
                               PyObject *stream_object) {
    kl_order order;
    kl_array layout;
    kl_device *device = dtype ? get_current_device() : NULL;
    PyObject *array = NULL;
    ConsumerStream consumer;
    consumer_init(&consumer, NULL, false);
    if (device && order_from_object(order_object, NULL, &order) == 0 &&
        layout_from_objects(shape, NULL, dtype, order, &layout) == 0 &&
        consumer_open(&consumer, stream_object, device) == 0)
        array = (PyObject *)array_allocate(consumer.stream, KL_MEMORY_DEVICE, &layout, dtype, 0, stream_object);
    if (array && (!value || PyArray_IsAnyScalar(value) ? fill_with_scalar(consumer.stream, &layout, dtype, value)
                                                       : PyObject_SetItem(array, Py_Ellipsis, value)) < 0)
        Py_CLEAR(array);
    Py_XDECREF(dtype);
    return consumer_close_with_object(&consumer, array);
}

static PyObject *create_zeros(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"zeros", 1, {"shape", "dtype", "order", "stream"}};
    PyObject *values[4];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    return create_filled(values[0], dtype_from_object(values[1]), NULL, values[2], values[3]);
}

static PyObject *create_ones(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"ones", 1, {"shape", "dtype", "order", "stream"}};
    PyObject *values[4];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    PyObject *one = PyLong_FromLong(1);
    PyObject *array = one ? create_filled(values[0], dtype_from_object(values[1]), one, values[2], values[3]) : NULL;
    Py_XDECREF(one);
    return array;
}

static PyArray_Descr *infer_dtype(PyObject *value) {
    ArrayCopyOperand operand;
    if (describe_copy_operand(value, NULL, NULL, &operand) < 0) return NULL;
    Py_INCREF(operand.dtype);
    Py_DECREF(operand.owner);
    return operand.dtype;
}

static PyObject *create_full(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"full", 2, {"shape", "fill_value", "dtype", "order", "stream"}};
    PyObject *values[5];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    PyArray_Descr *dtype = is_argument_given(values[2]) ? dtype_from_object(values[2]) : infer_dtype(values[1]);
    return create_filled(values[0], dtype, values[1], values[3], values[4]);
}

/* ---- arange ---- */

enum { START, STOP, STEP };

static int64_t get_range_length(PyObject *const bounds[3]) {
    PyObject *span = PyNumber_Subtract(bounds[STOP], bounds[START]);
    PyObject *quotient = span ? PyNumber_TrueDivide(span, bounds[STEP]) : NULL;
    double length = quotient ? PyFloat_AsDouble(quotient) : -1;
    Py_XDECREF(quotient);
    Py_XDECREF(span);
    if (PyErr_Occurred()) return -1;
    /* NumPy has special cases for a quotient that is not finite, or that underflows. */
    if (!(fabs(length) < 0x1p62) || length == 0) return decline_argument();
    return length > 0 ? (int64_t)ceil(length) : 0;
}

/* Converts as an assignment does, so a float is truncated for an integer dtype. Fails if `value` is NULL. */
static int add_range_element(UfuncLaunch *launch, PyObject *value, PyArray_Descr *dtype) {
    _Alignas(16) char bytes[16];
    PyObject *element = value && PyArray_Pack(dtype, bytes, value) == 0 ? PyArray_Scalar(bytes, dtype, NULL) : NULL;
    int result = element ? ufunc_launch_add_value(launch, element, dtype) : -1;
    Py_XDECREF(element);
    return result;
}

/* As in NumPy, the first two elements define the others. */
static PyObject *fill_range(UfuncCall *call, PyObject *const bounds[3]) {
    enum { BLOCK_SIZE = 256, ELEMENTS_PER_THREAD = 8 };
    int64_t length = get_range_length(bounds);
    PyObject *array = length < 0 ? NULL : allocate_ufunc_array(call, call->dtype, 1, &length);
    if (!array || !length) return array;
    PyObject *second = length > 1 ? PyNumber_Add(bounds[START], bounds[STEP]) : Py_NewRef(bounds[START]);
    UfuncLaunch launch;
    ufunc_launch_init(&launch, "arange", ELEMENTS_PER_THREAD, BLOCK_SIZE);
    if (add_range_element(&launch, second, call->dtype) < 0 ||
        add_range_element(&launch, bounds[START], call->dtype) < 0 ||
        ufunc_launch_add_array(&launch, get_device_view(array), 0, ACCESS_ELEMENT) < 0 ||
        launch_blocks(&launch, call, divide_round_up(length, (int64_t)BLOCK_SIZE * ELEMENTS_PER_THREAD)) < 0)
        Py_CLEAR(array);
    Py_XDECREF(second);
    return array;
}

/* Returns a new reference, or fails with raise_unsupported unless the bounds are real numbers. */
static PyArray_Descr *get_range_dtype(PyObject *const bounds[3], PyObject *dtype_object) {
    PyArray_Descr *dtype = PyArray_DescrFromType(NPY_INTP);
    for (int i = START; dtype && i <= STEP; i++) {
        if (!PyArray_IsAnyScalar(bounds[i])) Py_SETREF(dtype, (PyArray_Descr *)raise_unsupported());
        if (dtype) Py_SETREF(dtype, PyArray_DescrFromObject(bounds[i], dtype));
    }
    if (dtype && !PyDataType_ISINTEGER(dtype) && !PyDataType_ISFLOAT(dtype))
        Py_SETREF(dtype, (PyArray_Descr *)raise_unsupported());
    if (dtype && is_argument_given(dtype_object)) Py_SETREF(dtype, dtype_from_object(dtype_object));
    return dtype;
}

static PyObject *create_range_on_device(PyObject *const bounds[3], PyObject *dtype_object, PyObject *stream_object) {
    static OperationSlot slot = {"arange"};
    Ufunc *operation = get_operation(&slot);
    PyArray_Descr *dtype = operation ? get_range_dtype(bounds, dtype_object) : NULL;
    if (!dtype) return NULL;
    PyObject *array = NULL;
    UfuncCall call;
    if (call_init(&call, operation, stream_object) == 0) {
        call.dtype = dtype;
        if (select_operation(&call, &slot, -1) == 0) array = fill_range(&call, bounds);
    }
    Py_DECREF(dtype);
    return call_release(&call, array);
}

static PyObject *create_range(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"arange", 0, {"start", "stop", "step", "dtype", "stream"}};
    PyObject *values[5];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    bool has_start = is_argument_given(values[START]) && is_argument_given(values[STOP]);
    PyObject *stop = is_argument_given(values[STOP]) ? values[STOP] : values[START];
    if (!is_argument_given(stop)) return PyErr_Format(PyExc_TypeError, "arange() missing required argument 'stop'");
    PyObject *zero = PyLong_FromLong(0), *one = PyLong_FromLong(1); /* Small integers are preallocated. */
    PyObject *bounds[] = {has_start ? values[START] : zero, stop, is_argument_given(values[STEP]) ? values[STEP] : one};
    PyObject *array = create_range_on_device(bounds, values[3], values[4]);
    if (!array && catch_unsupported())
        array = call_python("kernlet.ufunc.host_fallback", "create_range", "(OOOOO)", bounds[START], stop, bounds[STEP],
                            values[3] ? values[3] : Py_None, values[4] ? values[4] : Py_None);
    Py_DECREF(zero);
    Py_DECREF(one);
    return array;
}

static PyMethodDef functions[] = {
    {"zeros", FASTCALL(create_zeros),
     "zeros($module, /, shape, dtype=None, order='C', stream=0)\n--\n\nA device array of zeros, of float64 by "
     "default."},
    {"ones", FASTCALL(create_ones),
     "ones($module, /, shape, dtype=None, order='C', stream=0)\n--\n\nA device array of ones, of float64 by default."},
    {"full", FASTCALL(create_full),
     "full($module, /, shape, fill_value, dtype=None, order='C', stream=0)\n--\n\n"
     "A device array filled with `fill_value`, of its dtype by default."},
    {"arange", FASTCALL(create_range),
     "arange($module, /, start=None, stop=None, step=None, dtype=None, stream=0)\n--\n\n"
     "A device array with the elements of numpy.arange."},
    {NULL},
};

int add_creation(PyObject *module) { return PyModule_AddFunctions(module, functions); }
