#include "python/operations/index_plan.h"

#include "python/operations/compaction.h"
#include "python/operations/operation.h"
#include "python/runtime/indexing.h"
#include "python/support/conversions.h"
#include "python/ufunc/iteration_space.h"
#include "python/ufunc/overrides.h"
#include "python/ufunc/staging.h"

enum { MAX_BASIC_KEYS = 2 * KL_MAX_DIMS + 1, NOT_A_MASK = -1 };

/* The key with a full slice in place of each index array, or None in place of a 0-d mask. */
typedef struct BasicKey {
    int count;
    PyObject *full_slice;
    PyObject *items[MAX_BASIC_KEYS];
    bool is_index_array[MAX_BASIC_KEYS];
    int64_t mask_extents[MAX_BASIC_KEYS]; /* The extent that a mask requires of that axis, or NOT_A_MASK. */
} BasicKey;

/* Another library's 0-d array is an integer if it has `__index__`, as NumPy's is. */
static bool is_foreign_index_array(PyObject *key) {
    if (!has_cuda_array_interface(key)) return false;
    if (!PyIndex_Check(key) || PyObject_Length(key) >= 0) return true;
    PyErr_Clear();
    return false;
}

bool is_index_array(PyObject *key) {
    if (key == Py_None || key == Py_Ellipsis || PyUnicode_Check(key) || PyArray_IsScalar(key, Generic)) return false;
    if (PyArray_Check(key)) return !PyArray_IsZeroDim(key);
    return is_device_array(key) || PyList_Check(key) || PyTuple_Check(key) || PyRange_Check(key) ||
           is_foreign_index_array(key);
}

/* ---- From keys to index arrays ---- */

static int append_key(BasicKey *key, PyObject *item, bool is_array, int64_t mask_extent) {
    if (key->count == MAX_BASIC_KEYS) return PyErr_SetString(PyExc_IndexError, "too many indices"), -1;
    key->items[key->count] = item;
    key->is_index_array[key->count] = is_array;
    key->mask_extents[key->count++] = mask_extent;
    return 0;
}

static int add_index_argument(UfuncCall *call, PyObject *object) {
    if (call->argument_count <= MAX_INDEX_ARRAYS) return call_add_input(call, object);
    PyErr_Format(PyExc_IndexError, "a key may have at most %d index arrays", MAX_INDEX_ARRAYS);
    return -1;
}

/* Replaces the call's last argument, a mask, by the indices of its true elements. */
static int expand_mask(UfuncCall *call, BasicKey *key) {
    int index = call->argument_count - 1;
    const ArrayView *mask = &call->arguments[index].view;
    if (!mask->ndim && append_key(key, Py_None, true, NOT_A_MASK) < 0) return -1;
    for (int axis = 0; axis < mask->ndim; axis++)
        if (append_key(key, key->full_slice, true, mask->shape[axis]) < 0) return -1;
    PyObject *indices = find_nonzero(call, index);
    if (!indices) return -1;
    int result = argument_set_array(&call->arguments[index], Py_NewRef(PyTuple_GET_ITEM(indices, 0)));
    for (Py_ssize_t i = 1; i < PyTuple_GET_SIZE(indices) && result == 0; i++)
        result = add_index_argument(call, PyTuple_GET_ITEM(indices, i));
    Py_DECREF(indices);
    return result;
}

static int add_index_array(UfuncCall *call, PyObject *object, BasicKey *key, IndexPlan *plan) {
    if (add_index_argument(call, object) < 0) return -1;
    CallArgument *argument = &call->arguments[call->argument_count - 1];
    if (PyDataType_ISBOOL(argument->view.dtype)) return expand_mask(call, key);
    bool is_empty_sequence = !argument->view.size && !argument->view.memory && !PyArray_Check(object);
    if ((!PyDataType_ISINTEGER(argument->view.dtype) || !PyDataType_ISNOTSWAPPED(argument->view.dtype)) &&
        !is_empty_sequence) {
        PyErr_Format(PyExc_IndexError, "an index array must have integers or booleans, not %S", argument->view.dtype);
        return -1;
    }
    plan->may_repeat = true;
    int flags = NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST;
    if (!argument->view.memory &&
        argument_set_array(argument, PyArray_FROM_OTF(argument->object, NPY_INT64, flags)) < 0)
        return -1;
    return append_key(key, key->full_slice, true, NOT_A_MASK);
}

/* ---- Axes ---- */

static int check_host_indices(const ArrayView *indices, int axis, int64_t extent) {
    for (int64_t i = 0; i < indices->size && !indices->memory; i++) {
        long long index = ((const int64_t *)indices->data)[i];
        if (index >= -extent && index < extent) continue;
        PyErr_Format(PyExc_IndexError, "index %lld is out of bounds for axis %d with size %lld", index, axis,
                     (long long)extent);
        return -1;
    }
    return 0;
}

static int raise_mask_shape_error(int axis, int64_t extent, int64_t mask_extent) {
    PyErr_Format(PyExc_IndexError, "the mask has size %lld along axis %d, where the array has size %lld",
                 (long long)mask_extent, axis, (long long)extent);
    return -1;
}

/* Sets `indexed_axes` and `first_index_axis`, and checks each index array against its axis. The index arrays' axes come
 * first in the result, unless they and the key's integers are all adjacent. */
static int locate_indexed_axes(const UfuncCall *call, const BasicKey *key, IndexPlan *plan) {
    int ellipsis_ndim = call->arguments[0].view.ndim, base_axis = 0, source_axis = 0, last_advanced = -1;
    for (int i = 0; i < key->count; i++) ellipsis_ndim -= key->items[i] != Py_None && key->items[i] != Py_Ellipsis;
    bool has_indices = PyArray_MultiplyList(plan->result.shape, plan->index_ndim) > 0;
    for (int i = 0; i < key->count; i++) {
        PyObject *item = key->items[i];
        bool is_integer = item != Py_None && item != Py_Ellipsis && !PySlice_Check(item);
        if (is_integer || key->is_index_array[i]) {
            if (last_advanced < 0) plan->first_index_axis = base_axis;
            if (last_advanced >= 0 && last_advanced != i - 1) plan->first_index_axis = 0;
            last_advanced = i;
        }
        if (key->is_index_array[i]) {
            int64_t extent = plan->base.shape[base_axis];
            if (key->mask_extents[i] != NOT_A_MASK && key->mask_extents[i] != extent)
                return raise_mask_shape_error(source_axis, extent, key->mask_extents[i]);
            if (has_indices &&
                check_host_indices(&call->arguments[1 + plan->index_count].view, source_axis, extent) < 0)
                return -1;
            plan->indexed_axes[plan->index_count++] = base_axis;
        }
        base_axis += item == Py_Ellipsis ? ellipsis_ndim : !is_integer;
        source_axis += item == Py_Ellipsis ? ellipsis_ndim : item != Py_None;
    }
    return 0;
}

/* Sets the shape of `result` to that of the index arrays. */
static int broadcast_index_arrays(const UfuncCall *call, IndexPlan *plan) {
    int ndim = 0;
    for (int i = 1; i < call->argument_count; i++) ndim = Py_MAX(ndim, call->arguments[i].view.ndim);
    plan->index_ndim = plan->result.ndim = ndim;
    for (int axis = 0; axis < ndim; axis++) plan->result.shape[axis] = 1;
    for (int i = 1; i < call->argument_count; i++) {
        const ArrayView *view = &call->arguments[i].view;
        for (int axis = 0; axis < view->ndim; axis++) {
            int64_t *extent = &plan->result.shape[ndim - view->ndim + axis];
            if (*extent == 1) *extent = view->shape[axis];
            if (view->shape[axis] == 1 || view->shape[axis] == *extent) continue;
            PyErr_Format(PyExc_IndexError,
                         "the index arrays do not broadcast: they have sizes %lld and %lld on one axis",
                         (long long)*extent, (long long)view->shape[axis]);
            return -1;
        }
    }
    return 0;
}

/* Adds the axes of `base` that no array indexes, around those of the index arrays. */
static int complete_result_shape(IndexPlan *plan) {
    kl_array *result = &plan->result;
    result->ndim = plan->base.ndim - plan->index_count + plan->index_ndim;
    if (result->ndim > KL_MAX_DIMS)
        return PyErr_Format(PyExc_IndexError, "the result would have more than %d dimensions", KL_MAX_DIMS), -1;
    memmove(result->shape + plan->first_index_axis, result->shape, sizeof(int64_t) * (size_t)plan->index_ndim);
    for (int base_axis = 0, index = 0; base_axis < plan->base.ndim; base_axis++) {
        if (index < plan->index_count && plan->indexed_axes[index] == base_axis)
            index++;
        else
            result->shape[get_result_axis(plan, base_axis - index)] = plan->base.shape[base_axis];
    }
    return 0;
}

int plan_indexing(UfuncCall *call, PyObject *const *keys, Py_ssize_t count, IndexPlan *out_plan) {
    BasicKey key = {.full_slice = PySlice_New(NULL, NULL, NULL)};
    if (!key.full_slice) return -1;
    out_plan->index_count = 0;
    out_plan->may_repeat = false;
    int result = 0;
    for (Py_ssize_t i = 0; i < count && result == 0; i++)
        result = is_index_array(keys[i]) ? add_index_array(call, keys[i], &key, out_plan)
                                         : append_key(&key, keys[i], false, NOT_A_MASK);
    if (result < 0 || select_layout(&call->arguments[0].view, key.items, key.count, &out_plan->base) < 0 ||
        broadcast_index_arrays(call, out_plan) < 0 || locate_indexed_axes(call, &key, out_plan) < 0 ||
        complete_result_shape(out_plan) < 0)
        result = -1;
    Py_DECREF(key.full_slice);
    for (int i = 1; i < call->argument_count && result == 0; i++) result = stage_input(call, i, NULL, false);
    return result;
}
