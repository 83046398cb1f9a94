/* Plans copies and fills, for any layouts and any kinds of memory.
 *
 * A device copies between any memory that it can access in one transfer. Each harder case (overlap, another device,
 * pageable memory with a different layout) is split into two simpler copies through a dense temporary array. */
#include "base/stride.h"
#include "runtime/core/device.h"
#include "runtime/core/graph.h"
#include "runtime/core/staging.h"
#include "runtime/core/timeline.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static kl_status dispatch_copy(kl_stream *stream, const kl_array *target, const kl_array *source, kl_copy_mode mode);

/* Lays out a dense array with the shape, axis order, stride signs and broadcast axes of `prototype`. Returns its size
 * in bytes. `*out_offset` is the offset of its first element. */
static size_t make_dense_layout(const kl_array *prototype, kl_array *out_array, int64_t *out_offset) {
    *out_array = *prototype;
    *out_offset = 0;
    bool is_assigned[KL_MAX_DIMS] = {0};
    int64_t size = prototype->item_size;
    for (int rank = 0; rank < prototype->ndim; rank++) {
        int axis = -1;
        for (int i = prototype->ndim - 1; i >= 0; i--)
            if (!is_assigned[i] && (axis < 0 || get_stride_magnitude(prototype->strides[i]) <
                                                    get_stride_magnitude(prototype->strides[axis])))
                axis = i;
        is_assigned[axis] = true;
        if (!prototype->strides[axis]) continue;
        bool is_reversed = prototype->strides[axis] < 0;
        out_array->strides[axis] = is_reversed ? -size : size;
        if (is_reversed) *out_offset += (prototype->shape[axis] - 1) * size;
        size *= prototype->shape[axis];
    }
    return (size_t)size;
}

static kl_status make_temporary(kl_stream *stream, const kl_array *prototype, kl_array *out_array) {
    int64_t offset;
    size_t size = make_dense_layout(prototype, out_array, &offset);
    TRY(kl_allocate(stream, KL_MEMORY_DEVICE, size, &out_array->memory));
    out_array->data = (char *)out_array->memory->info.address + offset;
    return NULL;
}

static kl_status copy_through_temporary(kl_stream *stream, const kl_array *target, const kl_array *source,
                                        const kl_array *prototype, kl_copy_mode mode) {
    kl_array temporary;
    TRY(make_temporary(stream, prototype, &temporary));
    kl_status status = dispatch_copy(stream, &temporary, source, KL_COPY_QUEUE);
    if (!status) status = dispatch_copy(stream, target, &temporary, mode);
    kl_memory_release(temporary.memory);
    return status;
}

static kl_status wait_if_requested(kl_stream *stream, kl_copy_mode mode) {
    /* Nothing runs while a graph is being recorded, so there is nothing to wait for. */
    if (mode == KL_COPY_QUEUE || graph_is_recording_on(kl_stream_device(stream))) return NULL;
    return kl_stream_synchronize(stream);
}

/* ---- Pageable memory ---- */

static kl_status copy_pageable(kl_stream *stream, const Transfer *transfer, kl_memory *memory, CopyDirection direction,
                               kl_copy_mode mode, bool *out_done) {
    kl_device *device = kl_stream_device(stream);
    *out_done = true;
    if (graph_is_recording_on(device) || (stream->kind != STREAM_LEGACY && stream_is_capturing(stream)))
        return status_new(KL_INVALID_STATE, "a copy to or from ordinary host memory cannot be recorded in a graph: use "
                                            "a pinned array, or copy before or after the recording");
    RetainedResources resources = {NULL, &memory, 1};
    TRY(submit_prepare(stream, resources));
    uint64_t sequence = direction == TO_HOST ? timeline_advance(stream) : 0;
    kl_status status =
        device->backend->copy_pageable(&device->hal, stream->handle, transfer, direction, mode, out_done);
    if (!status && !*out_done) {
        if (!transfer_is_dense(transfer, direction == TO_DEVICE ? SIDE_TARGET : SIDE_SOURCE)) return NULL;
        *out_done = true;
        TRY(fault_peek(device, staging_copy(stream, transfer, memory, direction), NULL));
        return wait_if_requested(stream, direction == TO_HOST ? KL_COPY_WAIT : mode);
    }
    if (status || direction == TO_HOST) return stream_finish_wait(stream, status, sequence);
    return submit_finish(stream, resources);
}

/* The host accesses its array in memory order, and the device does any reordering. */
static kl_status dispatch_pageable_copy(kl_stream *stream, const kl_array *target, const kl_array *source,
                                        kl_copy_mode mode) {
    CopyDirection direction = target->memory ? TO_DEVICE : TO_HOST;
    Transfer transfer;
    transfer_init(&transfer, target, source, direction == TO_DEVICE ? SIDE_SOURCE : SIDE_TARGET);
    bool is_done;
    TRY(copy_pageable(stream, &transfer, direction == TO_DEVICE ? target->memory : source->memory, direction, mode,
                      &is_done));
    return is_done ? NULL
                   : copy_through_temporary(stream, target, source, direction == TO_DEVICE ? source : target, mode);
}

/* ---- Other devices ---- */

static bool is_on_other_device(const kl_array *array, const kl_stream *stream) {
    return array->memory && !memory_is_accessible(array->memory, kl_stream_device(stream));
}

/* Runs the copy on `device`, in the order of `stream`. */
static kl_status copy_on_device(kl_device *device, kl_stream *stream, const kl_array *target, const kl_array *source) {
    kl_stream *device_stream = kl_device_stream(device, KL_STREAM_DEFAULT);
    TRY(stream_resolve(&device_stream));
    TRY(kl_stream_wait_stream(device_stream, stream));
    TRY(dispatch_copy(device_stream, target, source, KL_COPY_QUEUE));
    return kl_stream_wait_stream(stream, device_stream);
}

/* Only contiguous bytes are copied between devices: the source's device packs them, and the target's unpacks them. */
static kl_status copy_between_devices(kl_stream *stream, const kl_array *target, const kl_array *source) {
    kl_stream *source_stream = kl_device_stream(source->memory->info.device, KL_STREAM_DEFAULT);
    kl_array packed, received = {0};
    TRY(make_temporary(source_stream, source, &packed));
    kl_status status = make_temporary(stream, source, &received);
    if (status) received.memory = NULL;
    if (!status) status = copy_on_device(kl_stream_device(source_stream), stream, &packed, source);
    if (!status) {
        Transfer peer_transfer;
        transfer_init_bytes(&peer_transfer, received.memory->info.address, packed.memory->info.address,
                            packed.memory->info.size);
        status = submit_transfer(stream, &peer_transfer, received.memory, packed.memory);
    }
    if (!status) status = dispatch_copy(stream, target, &received, KL_COPY_QUEUE);
    kl_memory_release(packed.memory);
    kl_memory_release(received.memory);
    return status;
}

static kl_status dispatch_remote_copy(kl_stream *stream, const kl_array *target, const kl_array *source) {
    kl_device *local_device = kl_stream_device(stream);
    const kl_array *remote_array = is_on_other_device(target, stream) ? target : source;
    kl_device *remote_device = remote_array->memory->info.device;
    if (remote_device->backend != local_device->backend) return memory_check(remote_array->memory, local_device);
    if (remote_array == target || !target->memory || memory_is_accessible(target->memory, remote_device))
        return copy_on_device(remote_device, stream, target, source);
    Transfer transfer;
    transfer_init(&transfer, target, source, SIDE_TARGET);
    if (transfer.axis_count) return copy_between_devices(stream, target, source);
    TRY(kl_stream_wait_stream(stream, kl_device_stream(remote_device, KL_STREAM_DEFAULT)));
    TRY(submit_transfer(stream, &transfer, target->memory, source->memory));
    return kl_stream_wait_stream(kl_device_stream(remote_device, KL_STREAM_DEFAULT), stream);
}

/* ---- Dispatch ---- */

/* `target` and `source` are validated, are not empty, and do not overlap. `stream` is resolved. */
static kl_status dispatch_copy(kl_stream *stream, const kl_array *target, const kl_array *source, kl_copy_mode mode) {
    if (is_on_other_device(target, stream) || is_on_other_device(source, stream)) {
        TRY(dispatch_remote_copy(stream, target, source));
        return wait_if_requested(stream, mode);
    }
    if (!target->memory != !source->memory) return dispatch_pageable_copy(stream, target, source, mode);
    Transfer transfer;
    /* Pinned memory is read across the bus, which is slower, so iterate in its order. */
    bool is_source_leading = source->memory && source->memory->info.kind == KL_MEMORY_PINNED &&
                             target->memory->info.kind == KL_MEMORY_DEVICE;
    transfer_init(&transfer, target, source, is_source_leading ? SIDE_SOURCE : SIDE_TARGET);
    if (!target->memory) {
        TRY(device_enter_unrecorded(kl_stream_device(stream), "a copy within ordinary host memory"));
        transfer_run(&transfer);
        return NULL;
    }
    TRY(submit_transfer(stream, &transfer, target->memory, source->memory));
    return wait_if_requested(stream, mode);
}

/* A validated source or target. If a plain host array lies in Kernlet's pinned memory, `array` points to
 * `pinned_array`, which has that kl_memory. */
typedef struct CopyOperand {
    const kl_array *array;
    const char *start;
    size_t size;
    kl_array pinned_array; /* Holds a reference, if its `memory` is not NULL. */
} CopyOperand;

static kl_status init_operand(const kl_stream *stream, const kl_array *array, CopyOperand *operand) {
    int64_t low, high;
    TRY(kl_array_extent(array, &low, &high));
    operand->array = array;
    operand->size = (size_t)(high - low);
    if (array->memory) TRY(memory_check(array->memory, array->memory->info.device));
    if (!operand->size) return NULL;
    if (!array->data) return status_new(KL_INVALID_ARGUMENT, "an array that is not empty has a null address");
    operand->start = (const char *)array->data + low;
    if (array->memory) return memory_check_range(array->memory, operand->start, operand->size);

    kl_memory *found = kl_memory_find(operand->start, operand->size);
    if (!found || !memory_is_accessible(found, kl_stream_device(stream))) {
        kl_memory_release(found);
        return NULL;
    }
    operand->pinned_array = *array;
    operand->pinned_array.memory = found;
    operand->pinned_array.data = (char *)found->info.address + ((char *)array->data - (char *)found->info.host_address);
    operand->array = &operand->pinned_array;
    return NULL;
}

static kl_status check_same_shape(const kl_array *target, const kl_array *source) {
    if (target->item_size != source->item_size)
        return status_new(KL_INVALID_ARGUMENT, "cannot copy items of %" PRId64 " bytes into items of %" PRId64,
                          source->item_size, target->item_size);
    if (target->ndim != source->ndim)
        return status_new(KL_INVALID_ARGUMENT, "cannot copy an array of %d dimensions into one of %d", source->ndim,
                          target->ndim);
    for (int i = 0; i < target->ndim; i++)
        if (target->shape[i] != source->shape[i])
            return status_new(KL_INVALID_ARGUMENT, "cannot copy %" PRId64 " items along axis %d into %" PRId64,
                              source->shape[i], i, target->shape[i]);
    return NULL;
}

static kl_status copy_operands(kl_stream *stream, const CopyOperand *target, const CopyOperand *source,
                               kl_copy_mode mode) {
    TRY(check_same_shape(target->array, source->array));
    if (!target->size) return wait_if_requested(stream, target->array->memory ? mode : KL_COPY_WAIT);
    uintptr_t target_start = (uintptr_t)target->start, source_start = (uintptr_t)source->start;
    if (target_start < source_start + source->size && source_start < target_start + target->size)
        return copy_through_temporary(stream, target->array, source->array, source->array, mode);
    return dispatch_copy(stream, target->array, source->array, mode);
}

kl_status kl_copy(kl_stream *stream, const kl_array *target, const kl_array *source, kl_copy_mode mode) {
    TRY(stream_resolve(&stream));
    CopyOperand target_operand, source_operand;
    target_operand.pinned_array.memory = source_operand.pinned_array.memory = NULL;
    kl_status status = init_operand(stream, target, &target_operand);
    if (!status) status = init_operand(stream, source, &source_operand);
    if (!status) status = copy_operands(stream, &target_operand, &source_operand, mode);
    kl_memory_release(target_operand.pinned_array.memory);
    kl_memory_release(source_operand.pinned_array.memory);
    return status;
}

/* Describes `size` bytes as an array of one item. The unused axes stay uninitialised, since clearing them would cost
 * more than the rest of a small copy. */
static void init_byte_array(kl_array *array, kl_memory *memory, const void *address, size_t size) {
    array->memory = memory;
    array->data = (void *)address;
    array->item_size = (int64_t)size;
    array->ndim = 0;
}

kl_status kl_copy_bytes(kl_stream *stream, kl_memory *target_memory, void *target, kl_memory *source_memory,
                        const void *source, size_t size, kl_copy_mode mode) {
    kl_array target_array, source_array;
    init_byte_array(&target_array, target_memory, target, size);
    init_byte_array(&source_array, source_memory, source, size);
    return kl_copy(stream, &target_array, &source_array, mode);
}

/* ---- Fills ---- */

/* Whether `item_size` divides FILL_PATTERN_SIZE, and every item is aligned so that a device can store it in one
 * access. */
static bool fits_pattern(const kl_array *array) {
    uint64_t bits = (uintptr_t)array->data;
    for (int i = 0; i < array->ndim; i++) bits |= (uint64_t)array->strides[i];
    return FILL_PATTERN_SIZE % array->item_size == 0 && bits % (uint64_t)array->item_size == 0;
}

/* Copies `value` to pinned memory, which a graph can retain, then to the device, and broadcasts it from there. */
static kl_status fill_by_copying(kl_stream *stream, const kl_array *target, const void *value) {
    kl_array item;
    TRY(kl_array_create(stream, KL_MEMORY_PINNED, target->item_size, 0, NULL, &item));
    memcpy(item.memory->info.host_address, value, (size_t)item.item_size);
    kl_array device_item;
    kl_status status = kl_array_create(stream, KL_MEMORY_DEVICE, target->item_size, 0, NULL, &device_item);
    if (!status) status = dispatch_copy(stream, &device_item, &item, KL_COPY_QUEUE);
    if (!status) status = kl_array_broadcast(&device_item, target->ndim, target->shape);
    if (!status) status = dispatch_copy(stream, target, &device_item, KL_COPY_QUEUE);
    kl_memory_release(item.memory);
    kl_memory_release(device_item.memory);
    return status;
}

static kl_status fill_array(kl_stream *stream, const kl_array *target, const void *value) {
    if (!target->memory || is_on_other_device(target, stream) || !fits_pattern(target))
        return fill_by_copying(stream, target, value);
    Transfer transfer;
    transfer_init(&transfer, target, target, SIDE_TARGET);
    transfer.source = NULL;
    for (int offset = 0; offset < FILL_PATTERN_SIZE; offset += (int)target->item_size)
        memcpy(transfer.pattern + offset, value, (size_t)target->item_size);
    return submit_transfer(stream, &transfer, target->memory, NULL);
}

kl_status kl_fill(kl_stream *stream, const kl_array *target, const void *value) {
    TRY(stream_resolve(&stream));
    CopyOperand target_operand;
    target_operand.pinned_array.memory = NULL;
    kl_status status = init_operand(stream, target, &target_operand);
    if (!status && target_operand.size) status = fill_array(stream, target_operand.array, value);
    kl_memory_release(target_operand.pinned_array.memory);
    return status;
}
