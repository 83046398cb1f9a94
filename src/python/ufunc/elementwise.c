#include "python/ufunc/elementwise.h"

#include "base/stride.h"
#include "python/ufunc/call.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/iteration_space.h"
#include "python/ufunc/kernel_cache.h"
#include "python/ufunc/launch.h"
#include "python/ufunc/staging.h"
#include "python/ufunc/ufunc.h"

enum {
    BLOCK_SIZE = 256,
    VECTOR_SIZE = 16,        /* In bytes: the widest load or store that a thread can issue. */
    ELEMENTS_PER_THREAD = 4, /* Without vector loads, this many loads in flight saturate the memory. */
    TILE_SIZE = 32,
    MAX_TILE_ELEMENT_BYTES = 32, /* The sum of the tiled inputs' item sizes: it keeps tiles within 48 KiB. */
    HOST_CHUNK_LENGTH = 16384,   /* Enough elements to amortise scheduling on a core. */
};

typedef struct ElementwiseSchedule {
    const char *template;
    int width, block_size, indices_per_block;
    int64_t elements_per_index[2]; /* Along the last axis, and along the one before it. */
    UfuncAccess access[MAX_ARGUMENTS];
} ElementwiseSchedule;

static void init_schedule(ElementwiseSchedule *schedule, const IterationSpace *space, const char *template, int width) {
    schedule->template = template;
    schedule->width = width;
    schedule->block_size = schedule->indices_per_block = BLOCK_SIZE;
    schedule->elements_per_index[0] = schedule->elements_per_index[1] = 1;
    for (int i = 0; i < space->operand_count; i++) schedule->access[i] = ACCESS_ELEMENT;
}

/* Returns the item size of argument `index`, or 0 for a record or string dtype. */
static int64_t get_numeric_size(const UfuncCall *call, int index) {
    PyArray_Descr *dtype = call->arguments[index].view.dtype;
    return PyDataType_ISFLEXIBLE(dtype) ? 0 : PyDataType_ELSIZE(dtype);
}

static bool try_vector_schedule(ElementwiseSchedule *schedule, const UfuncCall *call, const IterationSpace *space) {
    const int64_t *inner_strides = space->strides[space->ndim - 1];
    int64_t max_size = 0;
    for (int i = 0; i < space->operand_count; i++) {
        if (inner_strides[i] ? inner_strides[i] != get_numeric_size(call, i) : i >= call->ufunc->input_count)
            return false;
        if (inner_strides[i] > max_size) max_size = inner_strides[i];
    }
    if (!max_size || max_size > VECTOR_SIZE) return false;
    init_schedule(schedule, space, "vectorised", (int)(VECTOR_SIZE / max_size));
    schedule->elements_per_index[0] = schedule->width;
    for (int i = 0; i < space->operand_count; i++) {
        if (!inner_strides[i]) continue;
        uintptr_t address_bits = (uintptr_t)space->data[i];
        for (int axis = 0; axis < space->ndim - 1; axis++) address_bits |= (uintptr_t)space->strides[axis][i];
        if (address_bits & (uintptr_t)(inner_strides[i] * schedule->width - 1)) return false;
        schedule->access[i] = ACCESS_VECTOR;
    }
    return true;
}

/* Whether the stride of `operand` along `axis` is non-zero, and smaller than along the last axis. */
static bool has_smaller_stride(const IterationSpace *space, int operand, int axis) {
    int64_t stride = get_stride_magnitude(space->strides[axis][operand]);
    return stride && stride < get_stride_magnitude(space->strides[space->ndim - 1][operand]);
}

/* Returns an axis other than the last (the output's innermost) along which some input is contiguous, or -1. */
static int find_transposed_axis(const UfuncCall *call, const IterationSpace *space) {
    if (space->shape[space->ndim - 1] < TILE_SIZE / 2) return -1;
    for (int i = 0; i < call->ufunc->input_count; i++)
        for (int axis = 0; axis < space->ndim - 1; axis++)
            if (get_stride_magnitude(space->strides[axis][i]) == get_numeric_size(call, i) &&
                has_smaller_stride(space, i, axis) && space->shape[axis] >= TILE_SIZE / 2)
                return axis;
    return -1;
}

static bool try_tiled_schedule(ElementwiseSchedule *schedule, const UfuncCall *call, IterationSpace *space) {
    int axis = find_transposed_axis(call, space);
    if (axis < 0) return false;
    space_swap_axes(space, axis, space->ndim - 2);
    init_schedule(schedule, space, "tiled", TILE_SIZE);
    schedule->indices_per_block = 1;
    schedule->elements_per_index[0] = schedule->elements_per_index[1] = TILE_SIZE;
    int64_t remaining_bytes = MAX_TILE_ELEMENT_BYTES;
    for (int i = 0; i < call->ufunc->input_count; i++) {
        int64_t size = get_numeric_size(call, i);
        if (size && has_smaller_stride(space, i, space->ndim - 2) && (remaining_bytes -= size) >= 0)
            schedule->access[i] = ACCESS_TILE;
    }
    return true;
}

static void choose_schedule(ElementwiseSchedule *schedule, const UfuncCall *call, IterationSpace *space) {
    if (call->ufunc->is_on_host) {
        init_schedule(schedule, space, "host_chunks", HOST_CHUNK_LENGTH);
        schedule->block_size = schedule->indices_per_block =
            choose_host_block_size(PyArray_MultiplyList(space->shape, space->ndim - 1));
        schedule->elements_per_index[0] = HOST_CHUNK_LENGTH;
    } else if (!try_vector_schedule(schedule, call, space) && !try_tiled_schedule(schedule, call, space)) {
        init_schedule(schedule, space, "strided", ELEMENTS_PER_THREAD);
        schedule->indices_per_block = BLOCK_SIZE * ELEMENTS_PER_THREAD;
    }
}

static int launch_chunk(UfuncCall *call, IterationSpace *space, void *Py_UNUSED(context)) {
    ElementwiseSchedule schedule;
    choose_schedule(&schedule, call, space);
    UfuncLaunch launch;
    ufunc_launch_init(&launch, schedule.template, schedule.width, schedule.block_size);
    for (int i = 0; i < space->operand_count; i++)
        if (ufunc_launch_add_argument(&launch, call, space, i, schedule.access[i], 0) < 0) return -1;
    for (int from_end = 0; from_end < 2 && from_end < space->ndim; from_end++) {
        int64_t *extent = &space->shape[space->ndim - 1 - from_end];
        *extent = divide_round_up(*extent, schedule.elements_per_index[from_end]);
    }
    return ufunc_launch_submit(&launch, call, space->ndim, space->shape, schedule.indices_per_block);
}

static bool has_only_scalars(const UfuncCall *call) {
    for (int i = 0; i < call->argument_count; i++)
        if (call->arguments[i].kind == ARGUMENT_ARRAY) return false;
    return true;
}

int run_elementwise(UfuncCall *call) {
    int input_count = call->ufunc->input_count;
    IterationSpace space;
    if (space_broadcast(&space, call) < 0) return -1;
    if (!call->ufunc->is_on_host && !call->ufunc->is_array_operation && has_only_scalars(call))
        space.shape[space.ndim++] = 1; /* Numba returns shape (1,). */
    for (int i = input_count; i < call->argument_count; i++)
        if (stage_output(call, i, call->loop->dtypes[i], 'v', space.ndim, space.shape) < 0) return -1;
    for (int i = 0; i < input_count; i++)
        if (stage_input(call, i, NULL, false) < 0) return -1;
    if (copy_overlapping_inputs(call, input_count) < 0) return -1;
    space_set_operands(&space, call);
    space_sort_axes(&space, input_count);
    space_collapse_axes(&space);
    return space_run_chunks(call, &space, launch_chunk, NULL);
}

PyObject *elementwise_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
    return call_ufunc((Ufunc *)self, args, PyVectorcall_NARGS(nargsf), kwnames, run_elementwise);
}
