#include "python/operations/compaction.h"

#include "python/operations/operation.h"
#include "python/runtime/allocation.h"
#include "python/runtime/gil.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/staging.h"
#include "python/ufunc/unsupported.h"

enum {
    BLOCK_SIZE = 256,
    WIDTH = 16, /* Elements per thread in a tile. */
    TILE_LENGTH = BLOCK_SIZE * WIDTH,
    MAX_CHUNK_COUNT = 2048,
};

static OperationSlot nonzero_slot = {"nonzero"};

typedef struct Compaction {
    UfuncCall *call;
    const ArrayView *mask, *values;
    int64_t chunk_length, chunk_count; /* A block processes one chunk of the mask. */
    ArrayView counts;                  /* An int64 for each chunk, in pinned memory. */
    int64_t *host_counts;
} Compaction;

static int init_launch(UfuncLaunch *launch, const Compaction *compaction, const char *template) {
    const ArrayView *mask = compaction->mask;
    ufunc_launch_init(launch, template, WIDTH, BLOCK_SIZE);
    if (launch_add_dense(launch, mask, mask->dtype, 0, 1, &mask->size) < 0) return -1;
    ufunc_launch_add_integer(launch, type_int64, compaction->chunk_length);
    return launch_add_dense(launch, &compaction->counts, get_builtin_dtype(NPY_INT64), 0, 1, &compaction->chunk_count);
}

/* Sets each of `counts` to the number of selected elements up to the end of its chunk. */
static int count_selected(const Compaction *compaction) {
    UfuncLaunch launch;
    if (init_launch(&launch, compaction, "count_selected") < 0 ||
        launch_blocks(&launch, compaction->call, compaction->chunk_count) < 0 ||
        WITHOUT_GIL(kl_stream_synchronize(compaction->call->consumer.stream)) < 0)
        return -1;
    for (int64_t i = 1; i < compaction->chunk_count; i++) compaction->host_counts[i] += compaction->host_counts[i - 1];
    return 0;
}

static PyObject *write_selected(const Compaction *compaction, int64_t capacity) {
    const ArrayView *values = compaction->values;
    PyArray_Descr *dtype = values ? values->dtype : get_builtin_dtype(NPY_INTP);
    PyArray_Descr *word_dtype = values ? get_unsigned_dtype(PyDataType_ELSIZE(dtype)) : dtype;
    PyObject *result = allocate_ufunc_array(compaction->call, dtype, 1, &capacity);
    if (!result || !capacity) return result;
    UfuncLaunch launch;
    int status = init_launch(&launch, compaction, "write_selected");
    if (status == 0) status = launch_add_dense(&launch, get_device_view(result), word_dtype, 0, 1, &capacity);
    if (status == 0 && values) status = launch_add_dense(&launch, values, word_dtype, 0, 1, &values->size);
    if (status == 0 && !values) ufunc_launch_add_integer(&launch, type_int32, 0);
    if (status < 0 || launch_blocks(&launch, compaction->call, compaction->chunk_count) < 0) Py_CLEAR(result);
    return result;
}

/* One launch writes to an array with room for every element, and counts them. The result is a view of that array. */
static PyObject *compact_one_chunk(const Compaction *compaction) {
    DeviceArray *buffer = (DeviceArray *)write_selected(compaction, compaction->mask->size);
    if (!buffer || !buffer->view.size) return (PyObject *)buffer;
    PyObject *result = NULL;
    if (WITHOUT_GIL(kl_stream_synchronize(compaction->call->consumer.stream)) == 0) {
        kl_array layout;
        view_to_layout(&buffer->view, &layout);
        layout.shape[0] = compaction->host_counts[0];
        result = array_create_view(buffer, &layout, buffer->view.dtype, 0, NULL);
    }
    Py_DECREF(buffer);
    return result;
}

PyObject *compact_elements(UfuncCall *call, int mask_index, const ArrayView *values) {
    if (select_operation(call, &nonzero_slot, mask_index) < 0 || stage_input(call, mask_index, NULL, true) < 0)
        return NULL;
    Compaction compaction = {call, &call->arguments[mask_index].view, values};
    int64_t size = compaction.mask->size ? compaction.mask->size : 1;
    compaction.chunk_length = TILE_LENGTH * divide_round_up(size, (int64_t)TILE_LENGTH * MAX_CHUNK_COUNT);
    compaction.chunk_count = divide_round_up(size, compaction.chunk_length);
    kl_memory *memory =
        allocate_memory(call->consumer.stream, KL_MEMORY_PINNED, sizeof(int64_t) * (size_t)compaction.chunk_count);
    if (!memory) return NULL;
    compaction.counts = (ArrayView){kl_memory_describe(memory)->address, memory};
    compaction.host_counts = kl_memory_describe(memory)->host_address;
    PyObject *result = NULL;
    if (compaction.chunk_count == 1)
        result = compact_one_chunk(&compaction);
    else if (count_selected(&compaction) == 0)
        result = write_selected(&compaction, compaction.host_counts[compaction.chunk_count - 1]);
    kl_memory_release(memory);
    return result;
}

/* Returns `flat_indices // stride % extent`. */
static PyObject *unravel_indices(UfuncCall *call, const ArrayView *flat_indices, int64_t stride, int64_t extent) {
    enum { INDICES_PER_THREAD = 4 };
    PyObject *result = allocate_ufunc_array(call, flat_indices->dtype, 1, flat_indices->shape);
    if (!result || !flat_indices->size) return result;
    UfuncLaunch launch;
    ufunc_launch_init(&launch, "unravel", INDICES_PER_THREAD, BLOCK_SIZE);
    ufunc_launch_add_integer(&launch, type_uint64, stride);
    ufunc_launch_add_integer(&launch, type_uint64, extent);
    if (ufunc_launch_add_array(&launch, flat_indices, 0, ACCESS_ELEMENT) < 0 ||
        ufunc_launch_add_array(&launch, get_device_view(result), 0, ACCESS_ELEMENT) < 0 ||
        launch_blocks(&launch, call, divide_round_up(flat_indices->size, (int64_t)BLOCK_SIZE * INDICES_PER_THREAD)) < 0)
        Py_CLEAR(result);
    return result;
}

PyObject *find_nonzero(UfuncCall *call, int mask_index) {
    PyObject *flat_indices = compact_elements(call, mask_index, NULL);
    const ArrayView *mask = &call->arguments[mask_index].view;
    if (!flat_indices || mask->ndim <= 1) return flat_indices ? Py_BuildValue("(N)", flat_indices) : NULL;
    PyObject *result = PyTuple_New(mask->ndim);
    int64_t stride = 1;
    for (int axis = mask->ndim - 1; result && axis >= 0; stride *= mask->shape[axis--]) {
        PyObject *indices = unravel_indices(call, get_device_view(flat_indices), stride, mask->shape[axis]);
        if (indices) PyTuple_SET_ITEM(result, axis, indices);
        if (!indices) Py_CLEAR(result);
    }
    Py_DECREF(flat_indices);
    return result;
}

PyObject *array_nonzero(DeviceArray *self, PyObject *const *Py_UNUSED(args), Py_ssize_t nargs, PyObject *kwnames) {
    if (nargs || kwnames || !self->view.ndim) return raise_unsupported();
    Ufunc *operation = get_operation(&nonzero_slot);
    if (!operation) return NULL;
    PyObject *operand = (PyObject *)self, *result = NULL;
    UfuncCall call;
    if (call_init_for_arrays(&call, operation, &operand, 1, NULL) == 0 && call_add_input(&call, operand) == 0)
        result = find_nonzero(&call, 0);
    return call_release(&call, result);
}
