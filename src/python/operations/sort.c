#include "python/operations/sort.h"

#include "python/operations/operation.h"
#include "python/runtime/gil.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/staging.h"

enum {
    MERGE_BLOCK_SIZE = 1024,
    MERGE_MAX_WIDTH = 4, /* Keys per thread. */
    RADIX = 256,
    RADIX_BLOCK_SIZE = 384,
};

/* Sorts each row of a C-contiguous matrix. The kernels see the keys as unsigned integers. */
typedef struct RowSort {
    UfuncCall *call;
    bool returns_indices;
    int64_t shape[2];
    PyArray_Descr *key_dtype, *result_dtype;
    const ArrayView *keys, *result;
} RowSort;

static int add_matrix(UfuncLaunch *launch, const RowSort *sort, const ArrayView *array, PyArray_Descr *dtype) {
    return launch_add_dense(launch, array, dtype, 0, 2, sort->shape);
}

/* ---- Short rows ---- */

static int merge_sort_rows(const RowSort *sort) {
    int width = sort->shape[1] <= MERGE_BLOCK_SIZE ? 1 : MERGE_MAX_WIDTH, length_bits = 0;
    while (INT64_C(1) << length_bits < sort->shape[1]) length_bits++;
    UfuncLaunch launch;
    ufunc_launch_init(&launch, "merge_sort", width, MERGE_BLOCK_SIZE);
    if (add_matrix(&launch, sort, sort->keys, sort->key_dtype) < 0 ||
        add_matrix(&launch, sort, sort->result, sort->result_dtype) < 0)
        return -1;
    ufunc_launch_add_integer(&launch, type_int32, length_bits);
    return launch_blocks(&launch, sort->call, divide_round_up(sort->shape[0], MERGE_BLOCK_SIZE * width >> length_bits));
}

/* ---- Long rows ---- */

typedef struct RadixSort {
    const RowSort *rows;
    int pass_count, width;
    int64_t tile_count; /* Of all rows. */
    /* uint32: RADIX tile counters, then the histograms (row, pass, digit), then the states (pass, tile, digit). */
    PyObject *workspace;
    PyObject *keys[2], *indices[2]; /* Pass i writes those at i % 2. */
} RadixSort;

static int64_t get_states_offset(const RadixSort *sort, int pass) {
    return RADIX * (1 + sort->rows->shape[0] * sort->pass_count + pass * sort->tile_count);
}

static int add_workspace(UfuncLaunch *launch, const RadixSort *sort, int64_t offset, int ndim, const int64_t *shape) {
    return launch_add_dense(launch, get_device_view(sort->workspace), get_builtin_dtype(NPY_UINT32), offset, ndim,
                            shape);
}

static int add_histograms(UfuncLaunch *launch, const RadixSort *sort) {
    return add_workspace(launch, sort, RADIX, 3, (int64_t[]){sort->rows->shape[0], sort->pass_count, RADIX});
}

static int count_digits(const RadixSort *sort) {
    enum { BATCH_SIZE = 16, BATCH_LENGTH = BATCH_SIZE * RADIX, TARGET_BLOCK_COUNT = 2048 };
    const RowSort *rows = sort->rows;
    int64_t chunk_length =
        BATCH_LENGTH * divide_round_up(rows->shape[0] * rows->shape[1], (int64_t)BATCH_LENGTH * TARGET_BLOCK_COUNT);
    UfuncLaunch launch;
    ufunc_launch_init(&launch, "count_digits", BATCH_SIZE, RADIX);
    if (add_matrix(&launch, rows, rows->keys, rows->key_dtype) < 0 || add_histograms(&launch, sort) < 0) return -1;
    ufunc_launch_add_integer(&launch, type_int64, chunk_length);
    return launch_blocks(&launch, rows->call, rows->shape[0] * divide_round_up(rows->shape[1], chunk_length));
}

static int run_radix_pass(const RadixSort *sort, int pass) {
    const RowSort *rows = sort->rows;
    PyArray_Descr *uint32 = get_builtin_dtype(NPY_UINT32);
    int target = pass % 2, source = !target;
    UfuncLaunch launch;
    ufunc_launch_init(&launch, "radix_pass", sort->width, RADIX_BLOCK_SIZE);
    if (add_matrix(&launch, rows, pass ? get_device_view(sort->keys[source]) : rows->keys, rows->key_dtype) < 0 ||
        add_matrix(&launch, rows, get_device_view(sort->keys[target]), rows->key_dtype) < 0)
        return -1;
    if (!rows->returns_indices)
        for (int i = 0; i < 3; i++) ufunc_launch_add_integer(&launch, type_int32, 0);
    else if (add_matrix(&launch, rows, get_device_view(sort->indices[source]), uint32) < 0 ||
             add_matrix(&launch, rows, get_device_view(sort->indices[target]), uint32) < 0 ||
             add_matrix(&launch, rows, rows->result, rows->result_dtype) < 0)
        return -1;
    if (add_workspace(&launch, sort, 0, 1, (int64_t[]){RADIX}) < 0 || add_histograms(&launch, sort) < 0 ||
        add_workspace(&launch, sort, get_states_offset(sort, pass), 2, (int64_t[]){sort->tile_count, RADIX}) < 0)
        return -1;
    ufunc_launch_add_integer(&launch, type_uint32, pass);
    return launch_blocks(&launch, rows->call, sort->tile_count);
}

/* Without indices, `result` is the buffer of keys that the last pass writes. */
static int allocate_buffers(RadixSort *sort, PyObject *result) {
    const RowSort *rows = sort->rows;
    PyArray_Descr *uint32 = get_builtin_dtype(NPY_UINT32);
    for (int i = 0; i < 2; i++) {
        bool is_result = !rows->returns_indices && (sort->pass_count == 1 || i == (sort->pass_count - 1) % 2);
        sort->keys[i] =
            is_result ? Py_NewRef(result) : allocate_ufunc_array(rows->call, rows->key_dtype, 2, rows->shape);
        if (!sort->keys[i] ||
            (rows->returns_indices && !(sort->indices[i] = allocate_ufunc_array(rows->call, uint32, 2, rows->shape))))
            return -1;
    }
    return (sort->workspace = allocate_zeros(rows->call, uint32, get_states_offset(sort, sort->pass_count))) ? 0 : -1;
}

static int radix_sort_rows(const RowSort *rows, PyObject *result) {
    RadixSort sort = {rows, (int)PyDataType_ELSIZE(rows->key_dtype)};
    sort.width = sort.pass_count == 8 ? 11 : 16;
    sort.tile_count = rows->shape[0] * divide_round_up(rows->shape[1], (int64_t)RADIX_BLOCK_SIZE * sort.width);
    int status = allocate_buffers(&sort, result) < 0 ? -1 : count_digits(&sort);
    for (int pass = 0; pass < sort.pass_count && status == 0; pass++) status = run_radix_pass(&sort, pass);
    for (int i = 0; i < 2; i++) {
        Py_XDECREF(sort.keys[i]);
        Py_XDECREF(sort.indices[i]);
    }
    Py_XDECREF(sort.workspace);
    return status;
}

/* ---- Axes ---- */

/* Returns a new array of `shape` with the elements of `array`, as a stack of `row_count` by `column_count` matrices,
 * with each matrix transposed. */
static PyObject *transpose_matrices(UfuncCall *call, const ArrayView *array, int64_t row_count, int64_t column_count) {
    PyObject *result = allocate_ufunc_array(call, array->dtype, array->ndim, array->shape);
    if (!result) return NULL;
    int64_t size = PyDataType_ELSIZE(array->dtype), matrix_size = row_count * column_count;
    kl_array source = {.memory = array->memory,
                       .data = array->data,
                       .item_size = size,
                       .ndim = 3,
                       .shape = {array->size / matrix_size, column_count, row_count},
                       .strides = {matrix_size * size, size, column_count * size}};
    kl_array target = source;
    target.memory = get_device_view(result)->memory;
    target.data = get_device_view(result)->data;
    target.strides[1] = row_count * size;
    target.strides[2] = size;
    if (WITHOUT_GIL(kl_copy(call->consumer.stream, &target, &source, KL_COPY_QUEUE)) < 0) Py_CLEAR(result);
    return result;
}

static PyObject *sort_argument(UfuncCall *call, PyObject *axis, bool returns_indices) {
    CallArgument *argument = call->arguments;
    const ArrayView *keys = &argument->view;
    AxisSplit split;
    if (split_at_axis(keys, axis, &split) < 0) return NULL;
    if (split.length > INT32_MAX)
        return PyErr_Format(PyExc_ValueError, "a sorted axis may have at most %d elements, not %lld", INT32_MAX,
                            (long long)split.length);
    bool is_transposed = split.inner > 1 && keys->size;
    if (stage_input(call, 0, NULL, true) < 0 ||
        (is_transposed && argument_set_array(argument, transpose_matrices(call, keys, split.length, split.inner)) < 0))
        return NULL;
    PyArray_Descr *key_dtype = get_unsigned_dtype(PyDataType_ELSIZE(keys->dtype)), *intp = get_builtin_dtype(NPY_INTP);
    PyObject *result =
        allocate_ufunc_array(call, returns_indices ? intp : keys->dtype, axis == Py_None ? 1 : keys->ndim,
                             axis == Py_None ? &keys->size : keys->shape);
    if (!result || !keys->size) return result;
    RowSort sort = {call,
                    returns_indices,
                    {split.outer * split.inner, split.length},
                    key_dtype,
                    returns_indices ? intp : key_dtype,
                    keys,
                    get_device_view(result)};
    bool is_short = split.length <= (int64_t)MERGE_BLOCK_SIZE * MERGE_MAX_WIDTH;
    if ((is_short ? merge_sort_rows(&sort) : radix_sort_rows(&sort, result)) < 0) Py_CLEAR(result);
    if (result && is_transposed) Py_SETREF(result, transpose_matrices(call, sort.result, split.inner, split.length));
    return result;
}

/* Every sort is stable, which is valid for each `kind`. */
static PyObject *sort_array(OperationSlot *slot, bool returns_indices, DeviceArray *array, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"sort", 0, {"axis", "kind", "order", "stable"}};
    PyObject *values[4], *operand = (PyObject *)array, *result = NULL;
    NPY_SORTKIND kind;
    Ufunc *operation = get_operation(slot);
    if (!operation || match_numpy_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    if (is_argument_given(values[2]) || (is_argument_given(values[1]) && !PyArray_SortkindConverter(values[1], &kind)))
        return decline_argument(), NULL;
    UfuncCall call;
    if (call_init_for_arrays(&call, operation, &operand, 1, NULL) == 0 && call_add_input(&call, operand) == 0 &&
        select_operation(&call, slot, 0) == 0)
        result = sort_argument(&call, values[0], returns_indices);
    return call_release(&call, result);
}

PyObject *array_sorted(DeviceArray *self, FASTCALL_PARAMETERS) {
    static OperationSlot slot = {"sort"};
    return sort_array(&slot, false, self, args, nargs, kwnames);
}

PyObject *array_argsort(DeviceArray *self, FASTCALL_PARAMETERS) {
    static OperationSlot slot = {"argsort"};
    return sort_array(&slot, true, self, args, nargs, kwnames);
}
