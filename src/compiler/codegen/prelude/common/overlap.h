/* Assignment between views that may share memory. `axes` holds, for each axis, its extent, the target's stride and the
 * source's. */

/* The byte offset of the element with C-order index `flat_index`. `column` is 1 for the target, and 2 for the
 * source. */
KL_INLINE i64 kl_element_offset(const i64 *axes, i32 ndim, i32 column, i64 flat_index) {
    i64 offset = 0;
    for (i32 axis = ndim - 1; axis >= 0; axis--) {
        offset += flat_index % axes[3 * axis] * axes[3 * axis + column];
        flat_index /= axes[3 * axis];
    }
    return offset;
}

/* Sorts and flips `axes` so that C order is increasing address order, for two views with equal strides. Returns the
 * lowest offset. */
KL_INLINE i64 kl_sort_axes(i64 *axes, i32 ndim) {
    i64 lowest = 0;
    for (i32 axis = 0; axis < ndim; axis++) {
        i64 extent = axes[3 * axis], stride = axes[3 * axis + 1];
        if (stride < 0) {
            lowest += (extent - 1) * stride;
            stride = -stride;
        }
        i32 index = axis;
        for (; index > 0 && axes[3 * index - 2] < stride; index--) {
            axes[3 * index] = axes[3 * index - 3];
            axes[3 * index + 1] = axes[3 * index - 2];
        }
        axes[3 * index] = extent;
        axes[3 * index + 1] = stride;
    }
    return lowest;
}

/* Views with equal strides are copied in the direction that reads each byte before it is overwritten. Others are copied
 * through a temporary on the heap; returns false if that allocation fails. */
KL_OUT_OF_LINE bool kl_move_overlapping(char *target, char *source, char *layout, i32 ndim, i64 item_size) {
    i64 *axes = (i64 *)layout, count = 1;
    bool has_equal_strides = true;
    for (i32 axis = 0; axis < ndim; axis++) {
        count *= axes[3 * axis];
        has_equal_strides &= axes[3 * axis] == 1 || axes[3 * axis + 1] == axes[3 * axis + 2];
    }
    if (!count) return true;
    if (has_equal_strides) {
        i64 lowest = kl_sort_axes(axes, ndim);
        bool is_forward = target < source;
        for (i64 i = 0; i < count; i++) {
            i64 offset = lowest + kl_element_offset(axes, ndim, 1, is_forward ? i : count - 1 - i);
            for (i64 j = 0; j < item_size; j++) {
                i64 index = offset + (is_forward ? j : item_size - 1 - j);
                target[index] = source[index];
            }
        }
        return true;
    }
    char *copy = (char *)kl_heap_allocate((u64)(count * item_size));
    if (!copy) return false;
    for (i64 i = 0; i < count * item_size; i++)
        copy[i] = source[kl_element_offset(axes, ndim, 2, i / item_size) + i % item_size];
    for (i64 i = 0; i < count * item_size; i++)
        target[kl_element_offset(axes, ndim, 1, i / item_size) + i % item_size] = copy[i];
    kl_heap_free(copy);
    return true;
}
