#include "python/ufunc/iteration_space.h"

#include "base/collapse_axes.h"
#include "base/stride.h"
#include "python/runtime/layout.h"
#include "python/ufunc/call.h"

static int get_loop_ndim(const UfuncCall *call, int index) {
    return call->arguments[index].view.ndim - (call->ufunc->core ? call->ufunc->core->ndim[index] : 0);
}

static int raise_broadcast_error(const IterationSpace *space, const UfuncCall *call, int index) {
    PyObject *description = call_describe_argument(call, index);
    PyObject *shape = description ? PyArray_IntTupleFromIntp(space->ndim, space->shape) : NULL;
    if (shape)
        PyErr_Format(PyExc_ValueError, "%U: failed to broadcast %U with the arguments before it, which loop over %R",
                     call->ufunc->name, description, shape);
    Py_XDECREF(shape);
    Py_XDECREF(description);
    return -1;
}

int space_broadcast(IterationSpace *space, const UfuncCall *call) {
    space->ndim = 0;
    for (int i = 0; i < call->argument_count; i++) {
        int ndim = get_loop_ndim(call, i), added_ndim = ndim - space->ndim;
        const int64_t *shape = call->arguments[i].view.shape;
        for (int from_end = 1; from_end <= ndim && from_end <= space->ndim; from_end++) {
            int64_t argument_extent = shape[ndim - from_end], space_extent = space->shape[space->ndim - from_end];
            if (argument_extent != space_extent && argument_extent != 1 && space_extent != 1)
                return raise_broadcast_error(space, call, i);
        }
        if (added_ndim > 0) {
            for (int axis = ndim - 1; axis >= 0; axis--)
                space->shape[axis] = axis < added_ndim ? 1 : space->shape[axis - added_ndim];
            space->ndim = ndim;
        }
        for (int axis = 0; axis < ndim; axis++)
            if (shape[axis] != 1) space->shape[space->ndim - ndim + axis] = shape[axis];
        /* An output may omit the inputs' leading axes of extent 1. */
        bool is_output = i >= call->ufunc->input_count && call->arguments[i].kind == ARGUMENT_ARRAY;
        while (is_output && space->ndim > ndim && space->shape[0] == 1)
            memmove(space->shape, space->shape + 1, sizeof(int64_t) * (size_t)--space->ndim);
    }
    return 0;
}

void space_set_operands(IterationSpace *space, const UfuncCall *call) {
    space->operand_count = call->argument_count;
    for (int i = 0; i < call->argument_count; i++) {
        const ArrayView *view = &call->arguments[i].view;
        space->data[i] = view->data;
        for (int axis = 0, argument_axis = get_loop_ndim(call, i) - space->ndim; axis < space->ndim;
             axis++, argument_axis++)
            space->strides[axis][i] =
                argument_axis >= 0 && view->shape[argument_axis] != 1 ? view->strides[argument_axis] : 0;
    }
}

int64_t space_get_size(const IterationSpace *space) { return PyArray_MultiplyList(space->shape, space->ndim); }

static void swap_int64(int64_t *a, int64_t *b) {
    int64_t saved = *a;
    *a = *b;
    *b = saved;
}

void space_swap_axes(IterationSpace *space, int axis, int other_axis) {
    swap_int64(&space->shape[axis], &space->shape[other_axis]);
    for (int i = 0; i < space->operand_count; i++) swap_int64(&space->strides[axis][i], &space->strides[other_axis][i]);
}

void space_sort_axes(IterationSpace *space, int operand) {
    for (int next = 1; next < space->ndim; next++)
        for (int axis = next; axis && get_stride_magnitude(space->strides[axis - 1][operand]) <
                                          get_stride_magnitude(space->strides[axis][operand]);
             axis--)
            space_swap_axes(space, axis - 1, axis);
}

void space_collapse_axes(IterationSpace *space) {
    space->ndim =
        collapse_axes(space->ndim, space->shape, space->operand_count, (int64_t *)space->strides, MAX_ARGUMENTS);
    if (space->ndim) return;
    memset(space->strides[0], 0, sizeof(int64_t) * (size_t)space->operand_count);
    space->shape[space->ndim++] = 1;
}

int space_run_chunks(UfuncCall *call, IterationSpace *space, ChunkRunner run, void *context) {
    enum { MAX_CHUNK_SIZE = 1 << 30, SPLIT_ALIGNMENT = 256 };
    int64_t size = space_get_size(space);
    if (size <= MAX_CHUNK_SIZE) return size ? run(call, space, context) : 0;

    int axis = 0;
    while (space->shape[axis] == 1) axis++;
    int64_t split = space->shape[axis] / 2;
    if (split > SPLIT_ALIGNMENT) split -= split % SPLIT_ALIGNMENT; /* Keeps the second half aligned. */
    IterationSpace *second_half = PyMem_Malloc(sizeof *second_half);
    if (!second_half) return PyErr_NoMemory(), -1;
    *second_half = *space;
    space->shape[axis] = split;
    second_half->shape[axis] -= split;
    for (int i = 0; i < second_half->operand_count; i++)
        if (second_half->strides[axis][i]) second_half->data[i] += split * second_half->strides[axis][i];
    int result =
        space_run_chunks(call, space, run, context) < 0 ? -1 : space_run_chunks(call, second_half, run, context);
    PyMem_Free(second_half);
    return result;
}
