/* Resolves a key with integer arrays or masks by NumPy's rules for advanced indexing. */
#pragma once

#include "python/support/python_api.h"

#include "python/ufunc/call.h"

enum { MAX_INDEX_ARRAYS = MAX_ARGUMENTS - 3 };

/* The call's argument 0 is the indexed array, and argument 1 + i is index array i. A mask has become one index array
 * for each of its axes. The index arrays broadcast together, and their shape replaces the axes that they index. */
typedef struct IndexPlan {
    kl_array base; /* The indexed array after the key's integers and slices. */
    int index_count;
    int indexed_axes[MAX_INDEX_ARRAYS]; /* In `base`, in increasing order. */
    kl_array result;                    /* Only `ndim` and `shape` are set. */
    int first_index_axis, index_ndim;   /* The axes of `result` that are those of the index arrays. */
    bool may_repeat;                    /* An element of `base` may be selected more than once. */
} IndexPlan;

/* Returns the axis of `result` for the axis of `base` that is number `rank` among those that no array indexes. */
static inline int get_result_axis(const IndexPlan *plan, int rank) {
    return rank < plan->first_index_axis ? rank : rank + plan->index_ndim;
}

/* Whether an item of a key is an integer array or a mask, or a sequence that converts to one. */
bool is_index_array(PyObject *key);
/* `call` has only the indexed array. This adds the index arrays, on the device, and checks those from the host. */
int plan_indexing(UfuncCall *call, PyObject *const *keys, Py_ssize_t count, IndexPlan *out_plan);
