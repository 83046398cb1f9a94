#include "python/operations/scan.h"

#include "python/operations/operation.h"
#include "python/ufunc/loops.h"
#include "python/ufunc/staging.h"
#include "python/ufunc/unsupported.h"

enum { SOURCE, TARGET };      /* The call's arguments. */
enum { ACCUMULATOR, RESULT }; /* The loop's dtypes. */
enum {
    BLOCK_SIZE = 256,
    WARP_SIZE = 32,
    SHORT_ROW_WIDTH = 7, /* Elements per thread. Every width is odd, to avoid bank conflicts. */
    MIN_SEQUENTIAL_ROWS = 1024,
};

/* Adds the source and the target, each with the axes (outer, inner, length). */
static int add_rows(UfuncLaunch *launch, const UfuncCall *call, const AxisSplit *split) {
    for (int index = SOURCE; index <= TARGET; index++) {
        const ArrayView *view = &call->arguments[index].view;
        int64_t size = PyDataType_ELSIZE(view->dtype), shape[] = {split->outer, split->inner, split->length};
        int64_t strides[] = {split->length * split->inner * size, size, split->inner * size};
        ArrayView rows = {view->data, view->memory, view->dtype, 3, 0, 0, shape, strides};
        if (ufunc_launch_add_array(launch, &rows, 0, ACCESS_ELEMENT) < 0) return -1;
    }
    return 0;
}

static int scan_sequentially(UfuncCall *call, const AxisSplit *split) {
    enum { THREAD_COUNT = 64, BATCH_SIZE = 16 };
    UfuncLaunch launch;
    ufunc_launch_init(&launch, "scan_sequential", BATCH_SIZE, THREAD_COUNT);
    if (add_rows(&launch, call, split) < 0) return -1;
    return launch_blocks(&launch, call, divide_round_up(split->outer * split->inner, THREAD_COUNT));
}

static int scan_tiles(UfuncCall *call, const AxisSplit *split) {
    int64_t size = PyDataType_ELSIZE(call->loop->dtypes[ACCUMULATOR]), row_count = split->outer * split->inner;
    int block_size = split->length <= (int64_t)WARP_SIZE * SHORT_ROW_WIDTH ? WARP_SIZE : BLOCK_SIZE;
    int width = split->length <= (int64_t)BLOCK_SIZE * SHORT_ROW_WIDTH || size > 8 ? SHORT_ROW_WIDTH
                : size == 8                                                        ? 15
                                                                                   : 23;
    int64_t tile_count = divide_round_up(split->length, (int64_t)block_size * width);
    UfuncLaunch launch;
    ufunc_launch_init(&launch, tile_count > 1 ? "scan_chained" : "scan_tile", width, block_size);
    if (add_rows(&launch, call, split) < 0) return -1;
    if (tile_count == 1) return launch_blocks(&launch, call, row_count);

    enum { COUNTER_LENGTH = 16 }; /* The tile counter has a cache line of its own. */
    PyArray_Descr *uint64 = get_builtin_dtype(NPY_UINT64);
    int64_t slot_shape[] = {row_count, tile_count + tile_count / (BLOCK_SIZE - 1) + 1, divide_round_up(size, 4)};
    PyObject *workspace = allocate_zeros(call, uint64, COUNTER_LENGTH + PyArray_MultiplyList(slot_shape, 3));
    if (!workspace) return -1;
    bool has_failed =
        launch_add_dense(&launch, get_device_view(workspace), uint64, 0, 1, (int64_t[]){1}) < 0 ||
        launch_add_dense(&launch, get_device_view(workspace), uint64, COUNTER_LENGTH, 3, slot_shape) < 0 ||
        launch_blocks(&launch, call, row_count * tile_count) < 0;
    Py_DECREF(workspace);
    return has_failed ? -1 : 0;
}

static PyObject *scan_argument(UfuncCall *call, OperationSlot *slot, PyObject *axis, PyObject *out) {
    const ArrayView *source = &call->arguments[SOURCE].view;
    AxisSplit split;
    if (split_at_axis(source, axis, &split) < 0 || select_operation(call, slot, SOURCE) < 0 ||
        call_add_output(call, out) < 0 || stage_input(call, SOURCE, NULL, true) < 0 ||
        stage_output(call, TARGET, call->loop->dtypes[RESULT], 'C', axis == Py_None ? 1 : source->ndim,
                     axis == Py_None ? &source->size : source->shape) < 0 ||
        copy_overlapping_inputs(call, 1) < 0)
        return NULL;
    bool is_sequential =
        split.length <= WARP_SIZE || (split.inner >= WARP_SIZE && split.outer * split.inner >= MIN_SEQUENTIAL_ROWS);
    if (source->size && (is_sequential ? scan_sequentially : scan_tiles)(call, &split) < 0) return NULL;
    return call_get_result(call, TARGET);
}

PyObject *array_cumsum(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"cumsum", 0, {"axis", "dtype", "out"}};
    static OperationSlot slot = {"cumsum"};
    PyObject *values[3], *result = NULL;
    PyArray_Descr *dtype;
    Ufunc *operation = get_operation(&slot);
    if (!operation || match_numpy_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    if (is_argument_given(values[2]) && !is_device_array(values[2])) return raise_unsupported();
    if (parse_dtype(values[1], &dtype) < 0) return NULL;
    PyObject *operands[] = {values[2], (PyObject *)self};
    UfuncCall call;
    if (call_init_for_arrays(&call, operation, operands, 2, NULL) == 0 && call_add_input(&call, operands[1]) == 0) {
        call.dtype = dtype;
        result = scan_argument(&call, &slot, values[0] ? values[0] : Py_None, values[2]);
    }
    Py_XDECREF(dtype);
    return call_release(&call, result);
}
