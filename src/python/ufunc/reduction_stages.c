#include "python/ufunc/reduction_stages.h"

#include "base/stride.h"
#include "python/runtime/layout.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/call.h"
#include "python/ufunc/iteration_space.h"
#include "python/ufunc/kernel_cache.h"
#include "python/ufunc/launch.h"
#include "python/ufunc/loops.h"

enum { VECTOR_SIZE = 16, VECTORS_PER_THREAD = 4 };

typedef struct ReductionStage {
    const char *template;
    int width, block_size;
    int group_size;     /* The number of threads that reduce one chunk together. */
    int rows_per_group; /* The number of adjacent rows that a group reduces at once. */
    UfuncAccess access;
    int64_t chunk_length, chunk_count;
} ReductionStage;

static int64_t max_int64(int64_t a, int64_t b) { return b > a ? b : a; }

/* Whether adjacent rows are closer in memory than adjacent elements of one row. */
static bool has_interleaved_rows(const RowReduction *reduction, const IterationSpace *rows) {
    int last = rows->ndim - 1;
    return rows->shape[last] > 1 &&
           get_stride_magnitude(rows->strides[last][INPUT]) < get_stride_magnitude(reduction->stride);
}

static ReductionStage plan_for_host(const UfuncCall *call, const RowReduction *reduction, const IterationSpace *rows) {
    enum { CHUNK_LENGTH = 4096, ROWS_PER_THREAD = 1024 };
    int64_t length = call->loop->order == ORDER_ANY ? CHUNK_LENGTH : reduction->length;
    int64_t chunk_count = divide_round_up(reduction->length, length);
    if (has_interleaved_rows(reduction, rows))
        return (ReductionStage){"host_columns",  ROWS_PER_THREAD, 1,      1,
                                ROWS_PER_THREAD, ACCESS_ELEMENT,  length, chunk_count};
    return (ReductionStage){
        "sequential_chunks", 1, choose_host_block_size(space_get_size(rows)), 1, 1, ACCESS_ELEMENT, length,
        chunk_count};
}

static int get_vector_width(const RowReduction *reduction) {
    return (int)max_int64(1, VECTOR_SIZE / PyDataType_ELSIZE(reduction->input.dtype));
}

/* Whether the input is contiguous and vector-aligned along `axis` of `rows`, or along each row if `axis` is -1. */
static bool can_load_vectors(const RowReduction *reduction, const IterationSpace *rows, int axis) {
    uintptr_t address_bits = (uintptr_t)rows->data[INPUT] | (axis < 0 ? 0 : (uintptr_t)reduction->stride);
    for (int other = 0; other < rows->ndim; other++)
        address_bits |= other == axis ? 0 : (uintptr_t)rows->strides[other][INPUT];
    int64_t stride = axis < 0 ? reduction->stride : rows->strides[axis][INPUT];
    return stride == PyDataType_ELSIZE(reduction->input.dtype) && address_bits % VECTOR_SIZE == 0;
}

/* The chunks are chosen before the alignment test, so that results do not depend on the array's alignment. */
static ReductionStage plan_thread_per_chunk(const RowReduction *reduction, const IterationSpace *rows) {
    enum { TARGET_THREAD_COUNT = 1 << 17, MIN_VECTORISED_THREADS = 1 << 15, MIN_CHUNK_LENGTH = 64 };
    int width = get_vector_width(reduction), last = rows->ndim - 1;
    int64_t length = reduction->length, row_count = space_get_size(rows);
    int64_t chunk_length =
        max_int64(MIN_CHUNK_LENGTH, divide_round_up(length, divide_round_up(TARGET_THREAD_COUNT * width, row_count)));
    int64_t chunk_count = divide_round_up(length, chunk_length);
    if (rows->shape[last] % width || chunk_count * row_count / width < MIN_VECTORISED_THREADS ||
        !can_load_vectors(reduction, rows, last))
        width = 1;
    return (ReductionStage){"thread_chunks", width, 128, 1, width, ACCESS_ELEMENT, chunk_length, chunk_count};
}

/* A group is a whole block for a long row. Otherwise it is the part of a warp that gives each thread about
 * VECTORS_PER_THREAD vectors. */
static ReductionStage plan_group_per_chunk(const RowReduction *reduction, const IterationSpace *rows) {
    enum {
        BLOCK_SIZE = 256,
        WARP_SIZE = 32,
        TARGET_BLOCK_COUNT = 4096,
        MIN_ROWS_FOR_WARPS = 1024,
        MIN_VECTORS_PER_THREAD = 16
    };
    int width = get_vector_width(reduction), group_size = 2;
    int64_t vector_count = reduction->length / width,
            row_count = space_get_size(rows); /* The last chunk takes the remainder. */
    while (group_size < WARP_SIZE && group_size * VECTORS_PER_THREAD < vector_count) group_size *= 2;
    if (vector_count >= (row_count < MIN_ROWS_FOR_WARPS ? WARP_SIZE : BLOCK_SIZE) * VECTORS_PER_THREAD)
        group_size = BLOCK_SIZE;
    int64_t chunk_vector_count = vector_count;
    if (group_size == BLOCK_SIZE)
        chunk_vector_count =
            BLOCK_SIZE *
            max_int64(MIN_VECTORS_PER_THREAD,
                      divide_round_up(vector_count, BLOCK_SIZE * divide_round_up(TARGET_BLOCK_COUNT, row_count)));
    UfuncAccess access = can_load_vectors(reduction, rows, -1) ? ACCESS_VECTOR : ACCESS_ELEMENT;
    return (ReductionStage){"group_chunks",
                            width,
                            BLOCK_SIZE,
                            group_size,
                            1,
                            access,
                            chunk_vector_count * width,
                            divide_round_up(vector_count, chunk_vector_count)};
}

static ReductionStage plan_for_device(const RowReduction *reduction, const IterationSpace *rows) {
    enum { MIN_ROWS = 32, MIN_ELEMENTS = 1 << 22 };
    int64_t row_count = space_get_size(rows);
    bool fills_warps = row_count >= MIN_ROWS || row_count * reduction->length >= MIN_ELEMENTS;
    bool is_short = reduction->length < VECTORS_PER_THREAD * get_vector_width(reduction);
    if (is_short || (fills_warps && has_interleaved_rows(reduction, rows)))
        return plan_thread_per_chunk(reduction, rows);
    return plan_group_per_chunk(reduction, rows);
}

/* For a function that is not commutative: each thread folds consecutive elements. */
static ReductionStage plan_ordered(const RowReduction *reduction, ReductionOrder order) {
    enum { CHUNK_LENGTH = 64, BLOCK_SIZE = 128 };
    int64_t length = order == ORDER_ASSOCIATIVE ? CHUNK_LENGTH : reduction->length;
    return (ReductionStage){
        "sequential_chunks", 1, BLOCK_SIZE, 1, 1, ACCESS_ELEMENT, length, divide_round_up(reduction->length, length)};
}

/* The kernel's iteration space and its output have the axes (chunk, rows...). The input has (rows..., element). */
static int launch_stage(UfuncCall *call, const RowReduction *reduction, const IterationSpace *rows,
                        const ReductionStage *stage) {
    int ndim = rows->ndim + 1;
    int64_t input_shape[KL_MAX_DIMS + 1], input_strides[KL_MAX_DIMS + 1], shape[KL_MAX_DIMS + 1],
        strides[KL_MAX_DIMS + 1];
    for (int axis = 0; axis < rows->ndim; axis++) {
        input_shape[axis] = shape[axis + 1] = rows->shape[axis];
        input_strides[axis] = rows->strides[axis][INPUT];
        strides[axis + 1] = rows->strides[axis][OUTPUT];
    }
    input_shape[rows->ndim] = reduction->length;
    input_strides[rows->ndim] = reduction->stride;
    shape[0] = stage->chunk_count;
    strides[0] = space_get_size(rows) * PyDataType_ELSIZE(reduction->output.dtype);
    ArrayView input = {rows->data[INPUT], reduction->input.memory, reduction->input.dtype, ndim, 0, 0, input_shape,
                       input_strides};
    ArrayView output = {
        rows->data[OUTPUT], reduction->output.memory, reduction->output.dtype, ndim, 0, 0, shape, strides};

    UfuncLaunch launch;
    ufunc_launch_init(&launch, stage->template, stage->width, stage->block_size);
    launch.plan.group_size = stage->group_size;
    if (ufunc_launch_add_array(&launch, &input, 0, stage->access) < 0 ||
        ufunc_launch_add_array(&launch, &output, 0, ACCESS_ELEMENT) < 0)
        return -1;
    ufunc_launch_add_integer(&launch, type_int64, stage->chunk_length);
    ufunc_launch_add_integer(&launch, type_int64, reduction->divisor);
    if (reduction->initial && ufunc_launch_add_value(&launch, reduction->initial, reduction->dtype) < 0) return -1;
    shape[ndim - 1] = divide_round_up(shape[ndim - 1], stage->rows_per_group);
    return ufunc_launch_submit(&launch, call, ndim, shape, stage->block_size / stage->group_size);
}

/* Makes `operand` a C-contiguous array at `data`. */
static void set_dense_operand(IterationSpace *rows, int operand, char *data, int64_t item_size) {
    rows->data[operand] = data;
    for (int axis = rows->ndim - 1; axis >= 0; item_size *= rows->shape[axis--])
        rows->strides[axis][operand] = item_size;
}

int reduce_rows(UfuncCall *call, IterationSpace *rows, void *context) {
    const RowReduction *reduction = context;
    ReductionOrder order = call->loop->order;
    ReductionStage stage = call->ufunc->is_on_host ? plan_for_host(call, reduction, rows)
                           : order == ORDER_ANY    ? plan_for_device(reduction, rows)
                                                   : plan_ordered(reduction, order);
    if (stage.chunk_count == 1) return launch_stage(call, reduction, rows, &stage);

    int64_t item_size = PyDataType_ELSIZE(reduction->dtype), chunk_stride = space_get_size(rows) * item_size;
    PyObject *array =
        allocate_ufunc_array(call, reduction->dtype, 1, (int64_t[]){stage.chunk_count * space_get_size(rows)});
    if (!array) return -1;
    ArrayView partial = get_array_view(array);
    RowReduction first_stage = *reduction,
                 later_stages = {reduction->dtype,  NULL, stage.chunk_count, chunk_stride, partial, reduction->output,
                                 reduction->divisor};
    first_stage.output = partial;
    first_stage.divisor = 0;
    IterationSpace partial_rows = *rows;
    set_dense_operand(&partial_rows, OUTPUT, partial.data, item_size);
    set_dense_operand(rows, INPUT, partial.data, item_size);
    int result =
        launch_stage(call, &first_stage, &partial_rows, &stage) < 0 ? -1 : reduce_rows(call, rows, &later_stages);
    Py_DECREF(array);
    return result;
}
