#include "python/runtime/operands.h"

#include "python/runtime/argument_hint.h"
#include "python/runtime/array.h"
#include "python/runtime/array_import.h"
#include "python/runtime/element_copy.h"
#include "python/runtime/foreign_array.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/mapped_array.h"
#include "python/runtime/staging.h"
#include "python/runtime/status.h"
#include "python/support/errors.h"
#include "python/support/settings.h"

/* Steals `dtype`, `owner` and `layout->memory`, even on failure. */
static ArrayOperand *append_operand(Operands *operands, const kl_array *layout, PyArray_Descr *dtype, int flags,
                                    PyObject *owner) {
    ArrayOperand *operand =
        operands->count < INLINE_OPERANDS ? &operands->inline_operands[operands->count] : PyMem_New(ArrayOperand, 1);
    if (!operand) {
        kl_memory_release(layout->memory);
        Py_DECREF(dtype);
        Py_DECREF(owner);
        return (ArrayOperand *)PyErr_NoMemory();
    }
    memset(operand, 0, offsetof(ArrayOperand, dims));
    operand->view =
        (ArrayView){.dtype = dtype, .flags = flags, .shape = operand->dims, .strides = operand->dims + layout->ndim};
    view_from_layout(&operand->view, layout);
    operand->owner = owner;
    operand->memory = layout->memory;
    *(operands->last ? &operands->last->next : &operands->first) = operand;
    operands->last = operand;
    operands->count++;
    return operand;
}

static int raise_device_mismatch_error(const kl_device *array_device, const kl_device *launch_device) {
    const kl_device_info *array_info = kl_device_describe(array_device),
                         *launch_info = kl_device_describe(launch_device);
    PyErr_Format(PyExc_ValueError, "an array is on device %d (%s), and the kernel would run on device %d (%s)",
                 array_info->ordinal, array_info->name, launch_info->ordinal, launch_info->name);
    return -1;
}

static int add_foreign_array(Operands *operands, PyObject *object, bool *out_is_on_host) {
    ForeignArray foreign;
    int found = describe_foreign_array(object, operands->consumer, &foreign);
    if (found <= 0) return found;
    foreign.layout.memory = NULL;
    int result = 0;
    if (foreign.device && foreign.device != operands->device && foreign.kind == KL_MEMORY_DEVICE)
        result = raise_device_mismatch_error(foreign.device, operands->device);
    else if (foreign.device && !foreign.reuse_stream)
        result = wrap_foreign_memory(object, &foreign);
    if (result < 0) {
        foreign_array_release(&foreign);
        return -1;
    }
    ArrayOperand *operand =
        append_operand(operands, &foreign.layout, foreign.dtype, foreign.read_only ? VIEW_READ_ONLY : 0, foreign.owner);
    if (!operand) return -1;
    *out_is_on_host = !foreign.device;
    if (foreign.producer.get_current_stream) operand->view.foreign_array = object;
    return 1;
}

static int add_numpy_array(Operands *operands, PyObject *object, bool *out_is_on_host) {
    kl_array layout;
    PyArray_Descr *dtype;
    int flags, found = describe_host_array(object, &layout, &dtype, &flags);
    if (found <= 0) return found;
    *out_is_on_host = !PyObject_TypeCheck(object, &device_base_type) || !translate_mapped_layout(&layout);
    return append_operand(operands, &layout, (PyArray_Descr *)Py_NewRef(dtype), flags, Py_NewRef(object)) ? 1 : -1;
}

int operands_add(Operands *operands, PyObject *object, const ArrayView **out_view) {
    bool is_foreign = try_get_cached_producer(object);
    const ArgumentHint *hint = is_foreign ? NULL : try_get_hint(object);
    if (hint) object = hint->value;
    if (!is_foreign && is_device_array(object)) {
        *out_view = &((DeviceArray *)object)->view;
        return 1;
    }
    bool is_on_host = false;
    int found = is_foreign ? 0 : add_numpy_array(operands, object, &is_on_host);
    if (found == 0) found = add_foreign_array(operands, object, &is_on_host);
    if (found <= 0) return found;
    ArrayOperand *operand = operands->last;
    *out_view = &operand->view;
    if (!is_on_host) return 1;
    operand->is_on_host = true;
    operand->copies_in = !hint || hint->copies_in;
    operand->copies_back = !hint || hint->copies_back;
    if (!operand->copies_back) { /* The kernel writes only its own copy. */
        operand->view.flags &= ~VIEW_READ_ONLY;
        operand->view.foreign_array = NULL;
    }
    operands->host_count++;
    return init_host_operand(operand) < 0 ? -1 : 1;
}

int operands_mark_written(Operands *operands, const ArrayView *view, const char *name) {
    if (view->flags & VIEW_READ_ONLY) {
        PyErr_Format(PyExc_ValueError, "the kernel writes to its argument '%s', which is a read-only array", name);
        return -1;
    }
    if (view->foreign_array && notify_producer_of_write(view->foreign_array) < 0) return -1;
    for (ArrayOperand *operand = operands->host_count ? operands->first : NULL; operand; operand = operand->next) {
        if (&operand->view != view) continue;
        operand->is_written = true;
        return operand->is_on_host ? make_field_mask(view->dtype, operand->owner, &operand->field_mask) : 0;
    }
    return 0;
}

void operands_release(Operands *operands) {
    if (operands->count == 0) return;
    PyObject *error = PyErr_Occurred() ? take_exception() : NULL; /* A producer's deleter may be Python code. */
    int index = 0;
    for (ArrayOperand *operand = operands->first, *next; operand; operand = next, index++) {
        next = operand->next;
        kl_memory_release(operand->memory);
        if (operand->field_mask) free(operand->field_mask);
        Py_DECREF(operand->view.dtype);
        Py_DECREF(operand->owner);
        if (index >= INLINE_OPERANDS) PyMem_Free(operand);
    }
    kl_memory_release(operands->packed_device);
    kl_memory_release(operands->packed_host);
    if (error) restore_exception(error);
}

int warn_implicit_copy(void) {
    if (!setting_is_on(SETTING_CUDA_WARN_ON_IMPLICIT_COPY) || setting_is_on(SETTING_DISABLE_PERFORMANCE_WARNINGS))
        return 0;
    return issue_kernlet_warning("NumbaPerformanceWarning",
                                 "Host array used in CUDA kernel will incur copy overhead to/from device.");
}
