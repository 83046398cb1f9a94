/* Array layouts and views. Nothing here accesses memory or a device. */
#include "base/status.h"

#include <inttypes.h>

static kl_status make_overflow_error(void) {
    return status_new(KL_INVALID_ARGUMENT, "array is too big: its size overflows 63 bits");
}

static kl_status check_shape(int64_t item_size, int ndim, const int64_t *shape, int64_t *out_count) {
    if (ndim < 0 || ndim > KL_MAX_DIMS)
        return status_new(KL_INVALID_ARGUMENT, "an array has at most %d dimensions, not %d", KL_MAX_DIMS, ndim);
    if (item_size < 0) return status_new(KL_INVALID_ARGUMENT, "an item's size cannot be %" PRId64, item_size);
    int64_t size = item_size ? item_size : 1;
    *out_count = 1;
    for (int i = 0; i < ndim; i++) {
        if (shape[i] < 0) return status_new(KL_INVALID_ARGUMENT, "negative dimensions are not allowed");
        if (shape[i] && __builtin_mul_overflow(size, shape[i], &size)) return make_overflow_error();
        *out_count *= shape[i];
    }
    return NULL;
}

/* Returns the axis at position `rank` in `order`, where rank 0 varies fastest. */
static int get_axis_by_rank(int rank, int ndim, kl_order order) { return order == KL_ORDER_C ? ndim - 1 - rank : rank; }

kl_status kl_array_init(int64_t item_size, int ndim, const int64_t *shape, kl_order order, kl_array *out_array) {
    int64_t count, stride = item_size;
    TRY(check_shape(item_size, ndim, shape, &count));
    out_array->memory = out_array->data = NULL;
    out_array->item_size = item_size;
    out_array->ndim = ndim;
    for (int rank = 0; rank < ndim; rank++) {
        int axis = get_axis_by_rank(rank, ndim, order);
        out_array->shape[axis] = shape[axis];
        out_array->strides[axis] = stride;
        if (shape[axis]) stride *= shape[axis];
    }
    return NULL;
}

kl_status kl_array_create(kl_stream *stream, kl_memory_kind kind, int64_t item_size, int ndim, const int64_t *shape,
                          kl_array *out_array) {
    out_array->memory = NULL;
    TRY(kl_array_init(item_size, ndim, shape, KL_ORDER_C, out_array));
    TRY(kl_allocate(stream, kind, (size_t)(kl_array_count(out_array) * item_size), &out_array->memory));
    out_array->data = kl_memory_describe(out_array->memory)->address;
    return NULL;
}

int64_t kl_array_count(const kl_array *array) {
    int64_t count = 1;
    for (int i = 0; i < array->ndim; i++) count *= array->shape[i];
    return count;
}

bool kl_array_is_contiguous(const kl_array *array, kl_order order) {
    int64_t expected = array->item_size;
    bool is_contiguous = true;
    for (int rank = 0; rank < array->ndim; rank++) {
        int axis = get_axis_by_rank(rank, array->ndim, order);
        if (array->shape[axis] == 0) return true;
        is_contiguous &= array->shape[axis] == 1 || array->strides[axis] == expected;
        expected *= array->shape[axis];
    }
    return is_contiguous;
}

kl_status kl_array_extent(const kl_array *array, int64_t *out_low, int64_t *out_high) {
    *out_low = *out_high = 0;
    int64_t count, low = 0, high = array->item_size, span;
    TRY(check_shape(array->item_size, array->ndim, array->shape, &count));
    if (!count || !array->item_size) return NULL;
    for (int i = 0; i < array->ndim; i++) {
        int64_t last_offset, *end = array->strides[i] < 0 ? &low : &high;
        if (__builtin_mul_overflow(array->shape[i] - 1, array->strides[i], &last_offset) ||
            __builtin_add_overflow(*end, last_offset, end))
            return make_overflow_error();
    }
    if (__builtin_sub_overflow(high, low, &span)) return make_overflow_error();
    *out_low = low;
    *out_high = high;
    return NULL;
}

static kl_status check_axis(const kl_array *array, int axis) {
    if (axis >= 0 && axis < array->ndim) return NULL;
    return status_new(KL_INVALID_ARGUMENT, "axis %d is out of bounds for an array of dimension %d", axis, array->ndim);
}

static kl_status check_index(const kl_array *array, int axis, int64_t index) {
    if (index >= 0 && index < array->shape[axis]) return NULL;
    return status_new(KL_INVALID_ARGUMENT, "index %" PRId64 " is out of bounds for axis %d with size %" PRId64, index,
                      axis, array->shape[axis]);
}

kl_status kl_array_slice(kl_array *array, int axis, int64_t start, int64_t count, int64_t step) {
    TRY(check_axis(array, axis));
    int64_t last, stride;
    if (count < 0 || step == 0 || __builtin_mul_overflow(count ? count - 1 : 0, step, &last) ||
        __builtin_add_overflow(last, start, &last))
        return status_new(KL_INVALID_ARGUMENT, "a slice cannot have %" PRId64 " items, %" PRId64 " apart", count, step);
    if (count) {
        TRY(check_index(array, axis, start));
        TRY(check_index(array, axis, last));
        if (array->data) array->data = (char *)array->data + start * array->strides[axis];
        /* The product can overflow only if `count` is 1, and then the stride is never used. */
        if (!__builtin_mul_overflow(array->strides[axis], step, &stride)) array->strides[axis] = stride;
    }
    array->shape[axis] = count;
    return NULL;
}

kl_status kl_array_index(kl_array *array, int axis, int64_t index) {
    TRY(kl_array_slice(array, axis, index, 1, 1));
    array->ndim--;
    for (int i = axis; i < array->ndim; i++) {
        array->shape[i] = array->shape[i + 1];
        array->strides[i] = array->strides[i + 1];
    }
    return NULL;
}

static void set_layout(kl_array *array, int ndim, const int64_t *shape, const int64_t *strides) {
    array->ndim = ndim;
    for (int i = 0; i < ndim; i++) {
        array->shape[i] = shape[i];
        array->strides[i] = strides[i];
    }
}

kl_status kl_array_transpose(kl_array *array, const int *axes) {
    int64_t shape[KL_MAX_DIMS], strides[KL_MAX_DIMS];
    bool is_used[KL_MAX_DIMS] = {0};
    for (int i = 0; i < array->ndim; i++) {
        int axis = axes ? axes[i] : array->ndim - 1 - i;
        TRY(check_axis(array, axis));
        if (is_used[axis]) return status_new(KL_INVALID_ARGUMENT, "axis %d is repeated in the transpose", axis);
        is_used[axis] = true;
        shape[i] = array->shape[axis];
        strides[i] = array->strides[axis];
    }
    set_layout(array, array->ndim, shape, strides);
    return NULL;
}

/* Computes the strides of `view`, or returns false if there are none. It walks both shapes from the fastest axis.
 * `remaining_count` items, `stride` apart, remain of the old axes merged so far: each new extent must divide that
 * count, and another old axis can be merged only if it is contiguous with them. */
static bool compute_view_strides(const kl_array *old, kl_order order, kl_array *view) {
    int64_t remaining_count = 1, stride = old->item_size;
    int old_rank = 0;
    for (int rank = 0; rank < view->ndim; rank++) {
        int axis = get_axis_by_rank(rank, view->ndim, order);
        while (remaining_count % view->shape[axis] != 0) {
            int old_axis = get_axis_by_rank(old_rank++, old->ndim, order);
            if (old->shape[old_axis] == 1) continue;
            if (remaining_count == 1) stride = old->strides[old_axis];
            if (old->strides[old_axis] != stride * remaining_count) return false;
            remaining_count *= old->shape[old_axis];
        }
        view->strides[axis] = stride;
        stride *= view->shape[axis];
        remaining_count /= view->shape[axis];
    }
    return true;
}

kl_status kl_array_reshape(kl_array *array, int ndim, const int64_t *shape, kl_order order) {
    kl_array view;
    TRY(kl_array_init(array->item_size, ndim, shape, order, &view));
    int64_t count = kl_array_count(array);
    if (kl_array_count(&view) != count)
        return status_new(KL_INVALID_ARGUMENT,
                          "cannot reshape an array of size %" PRId64 " into a shape of size %" PRId64, count,
                          kl_array_count(&view));
    if (count && !compute_view_strides(array, order, &view))
        return status_new(KL_UNSUPPORTED, "this array's strides cannot take that shape without a copy");
    set_layout(array, ndim, view.shape, view.strides);
    return NULL;
}

kl_status kl_array_broadcast(kl_array *array, int ndim, const int64_t *shape) {
    int64_t count, strides[KL_MAX_DIMS] = {0};
    TRY(check_shape(array->item_size, ndim, shape, &count));
    for (int old_axis = 0; old_axis < array->ndim; old_axis++) {
        int axis = old_axis + ndim - array->ndim;
        int64_t new_extent = axis < 0 ? 1 : shape[axis];
        if (array->shape[old_axis] != new_extent && array->shape[old_axis] != 1)
            return status_new(KL_INVALID_ARGUMENT, "cannot broadcast axis %d from size %" PRId64 " to %" PRId64,
                              old_axis, array->shape[old_axis], new_extent);
        if (axis >= 0 && array->shape[old_axis] == new_extent) strides[axis] = array->strides[old_axis];
    }
    set_layout(array, ndim, shape, strides);
    return NULL;
}
