#include "runtime/hal/transfer.h"

#include "base/collapse_axes.h"
#include "base/stride.h"

#include <string.h>

enum { TILE_SIZE = 32 };

static int64_t get_side_stride(const TransferAxis *axis, TransferSide side) {
    return get_stride_magnitude(side == SIDE_TARGET ? axis->target_stride : axis->source_stride);
}

static void insert_sorted_axis(Transfer *transfer, TransferAxis axis, TransferSide leading) {
    int index = transfer->axis_count++;
    for (; index > 0 && get_side_stride(&transfer->axes[index - 1], leading) > get_side_stride(&axis, leading); index--)
        transfer->axes[index] = transfer->axes[index - 1];
    transfer->axes[index] = axis;
}

/* The contiguous run is passed to collapse_axes as the innermost axis, with a stride of one byte on both sides. */
static void collapse_transfer_axes(Transfer *transfer) {
    if (transfer->axis_count == 0) return;
    int64_t shape[KL_MAX_DIMS + 1], strides[KL_MAX_DIMS + 1][2];
    int ndim = 0;
    for (int i = transfer->axis_count - 1; i >= -1; i--, ndim++) {
        TransferAxis axis = i >= 0 ? transfer->axes[i] : (TransferAxis){transfer->run_size, 1, 1};
        shape[ndim] = axis.count;
        strides[ndim][0] = axis.target_stride;
        strides[ndim][1] = axis.source_stride;
    }
    ndim = collapse_axes(ndim, shape, 2, (int64_t *)strides, 2);
    if (strides[ndim - 1][0] == 1 && strides[ndim - 1][1] == 1) transfer->run_size = shape[--ndim];
    transfer->axis_count = ndim;
    for (int i = 0; i < ndim; i++)
        transfer->axes[ndim - 1 - i] = (TransferAxis){shape[i], strides[i][0], strides[i][1]};
}

void transfer_init_bytes(Transfer *transfer, void *target, const void *source, size_t size) {
    transfer->target = target;
    transfer->source = source;
    transfer->run_size = (int64_t)size;
    transfer->axis_count = 0;
}

void transfer_init(Transfer *transfer, const kl_array *target, const kl_array *source, TransferSide leading) {
    transfer_init_bytes(transfer, target->data, source->data, (size_t)target->item_size);
    for (int i = target->ndim - 1; i >= 0; i--) {
        TransferAxis axis = {target->shape[i], target->strides[i], source->strides[i]};
        if (axis.count == 1 || (!axis.target_stride && !axis.source_stride)) continue;
        if (axis.target_stride < 0 && axis.source_stride < 0) { /* Both strides are negative, so reverse the axis. */
            transfer->target += (axis.count - 1) * axis.target_stride;
            transfer->source += (axis.count - 1) * axis.source_stride;
            axis = (TransferAxis){axis.count, -axis.target_stride, -axis.source_stride};
        }
        insert_sorted_axis(transfer, axis, leading);
    }
    collapse_transfer_axes(transfer);
}

int64_t transfer_get_size(const Transfer *transfer) {
    int64_t size = transfer->run_size;
    for (int i = 0; i < transfer->axis_count; i++) size *= transfer->axes[i].count;
    return size;
}

bool transfer_is_dense(const Transfer *transfer, TransferSide side) {
    int64_t expected = transfer->run_size;
    for (int i = 0; i < transfer->axis_count; i++) {
        const TransferAxis *axis = &transfer->axes[i];
        if ((side == SIDE_TARGET ? axis->target_stride : axis->source_stride) != expected) return false;
        expected *= axis->count;
    }
    return true;
}

size_t transfer_get_struct_size(const Transfer *transfer) {
    return offsetof(Transfer, axes) + sizeof(TransferAxis) * (size_t)transfer->axis_count;
}

/* ---- Tiles ---- */

/* Returns the axis with the smallest source stride, if it is not the innermost and tiling would help. Otherwise 0. */
static int find_tiling_axis(const Transfer *transfer) {
    if (!transfer->source || transfer->axis_count < 2 || transfer->run_size >= 64) return 0;
    int best = 0;
    for (int i = 1; i < transfer->axis_count; i++) {
        int64_t stride = get_side_stride(&transfer->axes[i], SIDE_SOURCE);
        if (stride != 0 && stride < get_side_stride(&transfer->axes[best], SIDE_SOURCE)) best = i;
    }
    return transfer->axes[0].count >= TILE_SIZE && transfer_get_size(transfer) >= (1 << 20) ? best : 0;
}

/* Truncates axis `index` of `body` to a multiple of `tile_size`, and visits the remainder. */
static kl_status trim_axis(Transfer *body, int index, int64_t tile_size, kl_status (*visit)(void *, const Transfer *),
                           void *context) {
    TransferAxis *axis = &body->axes[index];
    Transfer remainder = *body;
    remainder.axes[index].count = axis->count % tile_size;
    axis->count -= remainder.axes[index].count;
    remainder.target += axis->count * axis->target_stride;
    remainder.source += axis->count * axis->source_stride;
    return remainder.axes[index].count ? visit(context, &remainder) : NULL;
}

kl_status transfer_visit_tiles(const Transfer *transfer, kl_status (*visit)(void *context, const Transfer *part),
                               void *context) {
    int tiled_axis = find_tiling_axis(transfer);
    if (!tiled_axis) return visit(context, transfer);
    Transfer body;
    memcpy(&body, transfer, transfer_get_struct_size(transfer));
    int64_t height = body.axes[tiled_axis].count < TILE_SIZE ? body.axes[tiled_axis].count : TILE_SIZE;
    TRY(trim_axis(&body, 0, TILE_SIZE, visit, context));
    TRY(trim_axis(&body, tiled_axis, height, visit, context));

    memmove(body.axes + 2, body.axes, sizeof(TransferAxis) * (size_t)body.axis_count);
    body.axis_count += 2;
    const int outer[2] = {2, tiled_axis + 2};
    const int64_t tile_size[2] = {TILE_SIZE, height};
    for (int i = 0; i < 2; i++) {
        TransferAxis full_axis = body.axes[outer[i]];
        body.axes[i] = (TransferAxis){tile_size[i], full_axis.target_stride, full_axis.source_stride};
        body.axes[outer[i]] = (TransferAxis){full_axis.count / tile_size[i], full_axis.target_stride * tile_size[i],
                                             full_axis.source_stride * tile_size[i]};
    }
    return visit(context, &body);
}
