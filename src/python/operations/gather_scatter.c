#include "python/operations/gather_scatter.h"

#include "python/operations/compaction.h"
#include "python/operations/creation.h"
#include "python/operations/index_plan.h"
#include "python/operations/operation.h"
#include "python/operations/operators.h"
#include "python/resolver/dtype.h"
#include "python/runtime/element_copy.h"
#include "python/runtime/gil.h"
#include "python/runtime/indexing.h"
#include "python/runtime/status.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/iteration_space.h"
#include "python/ufunc/staging.h"
#include "python/ufunc/unsupported.h"

/* The operands of the iteration space. The flags of a scatter follow the index arrays. */
enum { BASE, DENSE, FIRST_INDEX };
enum { BLOCK_SIZE = 256, WORDS_PER_THREAD = 4, MAX_WORD_SIZE = 8 };

static OperationSlot indexing_slot = {"indexing"};

/* A copy between the elements that `plan` selects and a dense operand, which has the shape of `plan->result`. */
typedef struct IndexedCopy {
    const IndexPlan *plan;
    const char *template;
    const kl_array *dense;
    bool is_scalar;           /* `dense` is one word on the host, which is passed by value. */
    PyObject *is_overwritten; /* NULL, or a flag for each position in the index arrays. */
    int64_t word_size;
} IndexedCopy;

/* ---- The iteration space ---- */

/* Returns the largest power of two up to MAX_WORD_SIZE that divides `size`, the address and the strides. */
static int64_t get_word_size(const kl_array *layout, int64_t size) {
    uintptr_t bits = (uintptr_t)layout->data | (uintptr_t)size | MAX_WORD_SIZE;
    for (int axis = 0; axis < layout->ndim; axis++)
        bits |= layout->shape[axis] > 1 ? (uintptr_t)layout->strides[axis] : 0;
    return (int64_t)(bits & -bits);
}

/* Sets the index arrays' strides along the `plan->index_ndim` axes from `first_axis` on. */
static void set_index_operands(IterationSpace *space, const UfuncCall *call, const IndexPlan *plan, int first_axis) {
    for (int i = 0; i < plan->index_count; i++) {
        const ArrayView *view = &call->arguments[1 + i].view;
        space->data[FIRST_INDEX + i] = view->data;
        for (int axis = 0; axis < view->ndim; axis++)
            space->strides[first_axis + plan->index_ndim - view->ndim + axis][FIRST_INDEX + i] =
                view->shape[axis] == 1 ? 0 : view->strides[axis];
    }
}

static void init_space(IterationSpace *space, int operand_count, int ndim, const int64_t *shape) {
    space->operand_count = operand_count;
    space->ndim = ndim;
    memcpy(space->shape, shape, sizeof *shape * (size_t)ndim);
    memset(space->strides, 0, sizeof space->strides[0] * (size_t)ndim);
}

static void build_element_space(IterationSpace *space, const UfuncCall *call, const IndexedCopy *copy) {
    const IndexPlan *plan = copy->plan;
    int flags = FIRST_INDEX + plan->index_count;
    init_space(space, flags + (copy->is_overwritten != NULL), plan->result.ndim, plan->result.shape);
    space->data[BASE] = plan->base.data;
    space->data[DENSE] = copy->dense->data;
    for (int axis = 0; axis < space->ndim; axis++) space->strides[axis][DENSE] = copy->dense->strides[axis];
    for (int base_axis = 0, index = 0; base_axis < plan->base.ndim; base_axis++) {
        if (index < plan->index_count && plan->indexed_axes[index] == base_axis)
            index++;
        else
            space->strides[get_result_axis(plan, base_axis - index)][BASE] = plan->base.strides[base_axis];
    }
    set_index_operands(space, call, plan, plan->first_index_axis);
    if (!copy->is_overwritten) return;
    space->data[flags] = get_device_view(copy->is_overwritten)->data;
    int64_t stride = 1;
    for (int axis = plan->first_index_axis + plan->index_ndim; axis-- > plan->first_index_axis;
         stride *= space->shape[axis])
        space->strides[axis][flags] = stride;
}

/* Adds an axis for the `size` bytes of each element from `offset` on. It merges with any contiguous axes before it, and
 * is then divided into the largest words that are aligned. Returns their size. */
static int64_t split_into_words(IterationSpace *space, const IndexPlan *plan, int64_t offset, int64_t size) {
    space_collapse_axes(space);
    if (space->ndim == KL_MAX_DIMS)
        return PyErr_Format(PyExc_IndexError, "the result may have at most %d axes longer than 1", KL_MAX_DIMS - 1), -1;
    memset(space->strides[space->ndim], 0, sizeof space->strides[0]);
    space->strides[space->ndim][BASE] = space->strides[space->ndim][DENSE] = 1;
    space->shape[space->ndim++] = size;
    space->data[BASE] += offset;
    space->data[DENSE] += offset;
    space_collapse_axes(space);

    int last = space->ndim - 1;
    for (int i = 0; i < space->operand_count; i++)
        if (space->strides[last][i] != (i < FIRST_INDEX)) return 1;
    uintptr_t bits = (uintptr_t)space->data[BASE] | (uintptr_t)space->data[DENSE] | (uintptr_t)space->shape[last];
    for (int axis = 0; axis < last; axis++)
        bits |= (uintptr_t)(space->strides[axis][BASE] | space->strides[axis][DENSE]);
    for (int i = 0; i < plan->index_count; i++)
        if (plan->base.shape[plan->indexed_axes[i]] > 1) bits |= (uintptr_t)plan->base.strides[plan->indexed_axes[i]];
    bits |= MAX_WORD_SIZE;
    int64_t word_size = (int64_t)(bits & -bits);
    space->shape[last] /= word_size;
    space->strides[last][BASE] = space->strides[last][DENSE] = word_size;
    space_collapse_axes(space);
    return word_size;
}

/* ---- Launches ---- */

/* The indexed axes are the core dimensions of this operand. */
static int add_base(UfuncLaunch *launch, const IterationSpace *space, const IndexPlan *plan, int64_t word_size) {
    int64_t shape[MAX_INDEX_ARRAYS], strides[MAX_INDEX_ARRAYS];
    for (int i = 0; i < plan->index_count; i++) {
        shape[i] = plan->base.shape[plan->indexed_axes[i]];
        strides[i] = shape[i] > 1 ? plan->base.strides[plan->indexed_axes[i]] : word_size;
    }
    ArrayView base = {NULL, plan->base.memory, get_unsigned_dtype(word_size), plan->index_count, 0, 0, shape, strides};
    return ufunc_launch_add_operand(launch, &base, space, BASE, ACCESS_ELEMENT, plan->index_count, false);
}

static int add_index_arrays(UfuncLaunch *launch, const UfuncCall *call, const IterationSpace *space, int count) {
    for (int i = 0; i < count; i++)
        if (ufunc_launch_add_operand(launch, &call->arguments[1 + i].view, space, FIRST_INDEX + i, ACCESS_ELEMENT, 0,
                                     false) < 0)
            return -1;
    return 0;
}

static int add_dense(UfuncLaunch *launch, const IterationSpace *space, const IndexedCopy *copy) {
    ArrayView dense = {NULL, copy->dense->memory, get_unsigned_dtype(copy->word_size)};
    if (!copy->is_scalar) return ufunc_launch_add_operand(launch, &dense, space, DENSE, ACCESS_ELEMENT, 0, false);
    int64_t word = 0;
    memcpy(&word, copy->dense->data, (size_t)copy->word_size);
    ufunc_launch_add_integer(launch, type_from_dtype(dense.dtype), word);
    return 0;
}

static int launch_chunk(UfuncCall *call, IterationSpace *space, void *context) {
    const IndexedCopy *copy = context;
    UfuncLaunch launch;
    ufunc_launch_init(&launch, copy->template, WORDS_PER_THREAD, BLOCK_SIZE);
    if (add_base(&launch, space, copy->plan, copy->word_size) < 0 || add_dense(&launch, space, copy) < 0 ||
        add_index_arrays(&launch, call, space, copy->plan->index_count) < 0)
        return -1;
    if (copy->is_overwritten) {
        ArrayView flags = {NULL, get_device_view(copy->is_overwritten)->memory, get_builtin_dtype(NPY_UINT8)};
        if (ufunc_launch_add_operand(&launch, &flags, space, space->operand_count - 1, ACCESS_ELEMENT, 0, false) < 0)
            return -1;
    }
    return ufunc_launch_submit(&launch, call, space->ndim, space->shape, BLOCK_SIZE * WORDS_PER_THREAD);
}

/* Copies `size` bytes of each element, from `offset` on. */
static int copy_indexed_bytes(UfuncCall *call, IndexedCopy *copy, int64_t offset, int64_t size) {
    IterationSpace space;
    build_element_space(&space, call, copy);
    copy->word_size = split_into_words(&space, copy->plan, offset, size);
    return copy->word_size < 0 ? -1 : space_run_chunks(call, &space, launch_chunk, copy);
}

/* ---- Repeated indices ---- */

/* As in NumPy, the last of the values for one element is the one that stays. Returns a flag for each position in the
 * index arrays, in C order, which is set if a later position has the same indices. A hash table follows the flags. */
static PyObject *find_overwritten(UfuncCall *call, const IndexPlan *plan) {
    enum { MAX_POSITION_COUNT = 1 << 30 };
    IterationSpace space;
    init_space(&space, FIRST_INDEX + plan->index_count, plan->index_ndim, plan->result.shape + plan->first_index_axis);
    space.data[BASE] = plan->base.data;
    set_index_operands(&space, call, plan, 0);
    space_collapse_axes(&space);
    int64_t count = space_get_size(&space), element_count = 1, table_size = 2;
    if (count > MAX_POSITION_COUNT)
        return PyErr_Format(PyExc_IndexError, "an assignment may have at most %d indices, not %lld", MAX_POSITION_COUNT,
                            (long long)count);
    for (int i = 0; i < plan->index_count; i++) element_count *= plan->base.shape[plan->indexed_axes[i]];
    while (table_size < 2 * count) table_size *= 2;
    if (element_count <= 2 * table_size) table_size = element_count; /* Then it is addressed directly. */

    PyArray_Descr *uint32 = get_builtin_dtype(NPY_UINT32);
    int64_t table_offset = 4 * divide_round_up(count, 16);
    PyObject *workspace = allocate_zeros(call, uint32, table_offset + table_size);
    if (!workspace) return NULL;
    UfuncLaunch launch;
    ufunc_launch_init(&launch, "find_overwritten", 1, BLOCK_SIZE);
    if (add_base(&launch, &space, plan, 1) < 0 ||
        launch_add_dense(&launch, get_device_view(workspace), uint32, table_offset, 1, &table_size) < 0 ||
        add_index_arrays(&launch, call, &space, plan->index_count) < 0 ||
        launch_add_dense(&launch, get_device_view(workspace), get_builtin_dtype(NPY_UINT8), 0, 1, &count) < 0 ||
        ufunc_launch_submit(&launch, call, space.ndim, space.shape, BLOCK_SIZE) < 0)
        Py_CLEAR(workspace);
    return workspace;
}

/* Whether the order of the writes can matter. */
static bool may_conflict(const IndexPlan *plan, const kl_array *values) {
    for (int axis = plan->first_index_axis; axis < plan->first_index_axis + plan->index_ndim; axis++)
        if (plan->may_repeat && values->shape[axis] > 1 && values->strides[axis]) return true;
    return false;
}

/* ---- Reading ---- */

/* Whether the key is one mask with the shape of `array`. */
static bool is_full_mask(const DeviceArray *array, PyObject *const *keys, Py_ssize_t count) {
    if (count != 1 || !(is_device_array(keys[0]) || PyArray_CheckExact(keys[0]))) return false;
    ArrayView mask = get_array_view(keys[0]);
    return PyDataType_ISBOOL(mask.dtype) && mask.ndim == array->view.ndim &&
           PyArray_CompareLists(mask.shape, array->view.shape, mask.ndim);
}

static bool has_word_elements(const ArrayView *view) {
    kl_array layout;
    view_to_layout(view, &layout);
    return get_word_size(&layout, layout.item_size) == layout.item_size;
}

static PyObject *gather_elements(UfuncCall *call, PyObject *const *keys, Py_ssize_t count) {
    IndexPlan plan;
    if (plan_indexing(call, keys, count, &plan) < 0 || select_operation(call, &indexing_slot, -1) < 0) return NULL;
    PyObject *result = allocate_ufunc_array(call, call->arguments[0].view.dtype, plan.result.ndim, plan.result.shape);
    if (!result || !get_device_view(result)->size) return result;
    kl_array target;
    view_to_layout(get_device_view(result), &target);
    if (copy_indexed_bytes(call, &(IndexedCopy){&plan, "gather", &target}, 0, target.item_size) < 0) Py_CLEAR(result);
    return result;
}

PyObject *get_indexed_elements(DeviceArray *self, PyObject *const *keys, Py_ssize_t count, PyObject *stream_object) {
    Ufunc *operation = get_operation(&indexing_slot);
    if (!operation) return NULL;
    PyObject *operand = (PyObject *)self, *result = NULL;
    UfuncCall call;
    if (call_init_for_arrays(&call, operation, &operand, 1, stream_object) < 0 || call_add_input(&call, operand) < 0)
        return call_release(&call, NULL);
    if (!is_full_mask(self, keys, count) || !(self->view.flags & VIEW_C_CONTIGUOUS) || !has_word_elements(&self->view))
        result = gather_elements(&call, keys, count);
    else if (call_add_input(&call, keys[0]) == 0)
        result = compact_elements(&call, 1, &self->view);
    return call_release(&call, result);
}

/* ---- Assigning ---- */

/* Only the bytes of a record's fields are written: its gaps may hold the other fields of a multi-field view. */
static int scatter_fields(UfuncCall *call, IndexedCopy *copy) {
    PyArray_Descr *dtype = call->arguments[0].view.dtype;
    char *mask;
    if (make_field_mask(dtype, NULL, &mask) < 0) return -1;
    int64_t size = PyDataType_ELSIZE(dtype);
    int result = mask ? 0 : copy_indexed_bytes(call, copy, 0, size);
    for (int64_t offset = 0, length; mask && result == 0 && (length = find_next_run(mask, size, &offset));
         offset += length)
        result = copy_indexed_bytes(call, copy, offset, length);
    free(mask);
    return result;
}

/* `values` has the dtype of the indexed array. */
static int scatter_values(UfuncCall *call, const IndexPlan *plan, ArrayCopyOperand *values) {
    const ArrayView *target = &call->arguments[0].view;
    kl_array *layout = &values->layout;
    bool is_scalar = !layout->memory && kl_array_count(layout) == 1 && !PyDataType_HASFIELDS(target->dtype) &&
                     get_word_size(&plan->base, layout->item_size) == layout->item_size;
    _Alignas(MAX_WORD_SIZE) char word[MAX_WORD_SIZE];
    if (is_scalar) {
        layout->data = memcpy(word, layout->data, (size_t)layout->item_size);
    } else {
        int index = call->argument_count;
        if (call_add_input(call, values->owner) < 0 || stage_input(call, index, target->dtype, false) < 0 ||
            copy_input_if_overlapping(call, index, target) < 0)
            return -1;
        view_to_layout(&call->arguments[index].view, layout);
    }
    if (check_broadcast(layout, &plan->result) < 0 ||
        check_status(kl_array_broadcast(layout, plan->result.ndim, plan->result.shape)) < 0)
        return -1;
    if (!kl_array_count(layout)) return 0;
    for (int i = 0; i < plan->index_count; i++)
        if (copy_input_if_overlapping(call, 1 + i, target) < 0) return -1;

    IndexedCopy copy = {plan, "scatter", layout, is_scalar};
    if (may_conflict(plan, layout)) {
        copy.template = "scatter_last";
        if (!(copy.is_overwritten = find_overwritten(call, plan))) return -1;
    }
    int result = scatter_fields(call, &copy);
    Py_XDECREF(copy.is_overwritten);
    return result;
}

/* The `stream` argument for an operation that is part of `call`. */
static PyObject *get_given_stream(const UfuncCall *call) { return call->waits_for_arrays ? NULL : call->stream_object; }

/* `array[mask] = scalar` is numpy.where, which does not wait for the stream. Returns 1, 0 if that does not support the
 * dtype, or -1. */
static int fill_masked(UfuncCall *call, PyObject *mask, const ArrayCopyOperand *value) {
    PyObject *array = call->arguments[0].object,
             *scalar = PyArray_Scalar(value->layout.data, value->dtype, value->owner);
    PyObject *result =
        scalar ? select_elementwise((PyObject *[]){mask, scalar, array}, array, get_given_stream(call)) : NULL;
    Py_XDECREF(scalar);
    Py_XDECREF(result);
    return result ? 1 : catch_unsupported() ? 0 : -1;
}

static int assign_values(UfuncCall *call, PyObject *const *keys, Py_ssize_t count, ArrayCopyOperand *values) {
    const DeviceArray *array = (DeviceArray *)call->arguments[0].object;
    if (!values->layout.memory && !values->layout.ndim && PyDataType_ISNUMBER(values->dtype) &&
        is_full_mask(array, keys, count)) {
        int is_done = fill_masked(call, keys[0], values);
        if (is_done) return is_done < 0 ? -1 : 0;
    }
    IndexPlan plan;
    if (plan_indexing(call, keys, count, &plan) < 0 || select_operation(call, &indexing_slot, -1) < 0) return -1;
    return scatter_values(call, &plan, values);
}

/* Like describe_assigned_value, but a device array is converted after the work that is queued on it. */
static int describe_values(UfuncCall *call, PyObject *value, ArrayCopyOperand *out_values) {
    PyArray_Descr *dtype = call->arguments[0].view.dtype;
    PyObject *converted = NULL;
    if (is_device_array(value) && !is_same_dtype(get_device_view(value)->dtype, dtype) &&
        !(converted = copy_as_dtype((DeviceArray *)value, dtype, NPY_CORDER, get_given_stream(call))) &&
        !catch_unsupported())
        return -1;
    int result =
        describe_assigned_value(converted ? converted : value, dtype, &call->consumer, call->stream_object, out_values);
    Py_XDECREF(converted);
    return result;
}

int set_indexed_elements(DeviceArray *self, PyObject *const *keys, Py_ssize_t count, PyObject *value,
                         PyObject *stream_object) {
    if (self->view.flags & VIEW_READ_ONLY)
        return PyErr_SetString(PyExc_ValueError, "the device array is read-only"), -1;
    Ufunc *operation = get_operation(&indexing_slot);
    if (!operation) return -1;
    PyObject *operand = (PyObject *)self;
    ArrayCopyOperand values;
    UfuncCall call;
    int result = call_init_for_arrays(&call, operation, &operand, 1, stream_object);
    if (result == 0) result = call_add_output(&call, operand);
    if (result == 0) result = describe_values(&call, value, &values);
    if (result == 0) {
        result = assign_values(&call, keys, count, &values);
        Py_DECREF(values.owner);
    }
    /* An assignment with no stream appears synchronous, which only memory that the host can access could contradict. */
    if (result == 0 && !call.consumer.is_named && kl_memory_describe(self->view.memory)->host_address &&
        !kl_graph_is_recording())
        result = WITHOUT_GIL(kl_stream_synchronize(call.consumer.stream));
    PyObject *none = call_release(&call, result < 0 ? NULL : Py_NewRef(Py_None));
    Py_XDECREF(none);
    return none ? 0 : -1;
}
