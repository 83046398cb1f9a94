#include "runtime/core/memory_order.h"

#include "runtime/core/device.h"
#include "runtime/core/graph.h"
#include "runtime/core/timeline.h"

#include <stdlib.h>

typedef kl_status (*UseVisitor)(StreamUse use, void *context);

static kl_status visit_device_uses(const kl_device *device, UseVisitor visit, void *context) {
    for (kl_stream *stream = get_stream_list(); stream; stream = stream->next)
        if (timeline_has_pending_work(stream) && stream->resource.device->backend == device->backend)
            TRY(visit((StreamUse){stream, stream->submitted_sequence}, context));
    return NULL;
}

/* Calls `visit` for each use of `memory` that is not known to be complete. */
static kl_status visit_pending_uses(kl_memory *memory, UseVisitor visit, void *context) {
    if (memory->parent) memory = memory->parent;
    /* Other kl_memory objects may wrap the same bytes, each with its own uses. */
    if (memory->origin == MEMORY_WRAPPED) return visit_device_uses(memory->info.device, visit, context);
    StreamUse uses[MAX_TRACKED_USES];
    int count = resource_get_pending_uses(&memory->resource, uses);
    for (int i = 0; i < count; i++)
        TRY(uses[i].stream == get_all_streams_use().stream ? visit_device_uses(memory->info.device, visit, context)
                                                           : visit(uses[i], context));
    return NULL;
}

static kl_status clear_idle_flag(StreamUse use, void *is_idle) {
    (void)use;
    *(bool *)is_idle = false;
    return NULL;
}

bool memory_is_idle(kl_memory *memory) {
    bool is_idle = true;
    visit_pending_uses(memory, clear_idle_flag, &is_idle);
    return is_idle;
}

static kl_status query_use(StreamUse use, void *is_idle) {
    *(bool *)is_idle &= use_query(use);
    return NULL;
}

kl_status memory_query(kl_memory *memory, bool *out_is_idle) {
    *out_is_idle = true;
    TRY(device_enter(memory->info.device));
    return visit_pending_uses(memory, query_use, out_is_idle);
}

static bool are_implicitly_ordered(const kl_stream *a, const kl_stream *b) {
    return a == b || (a->resource.device == b->resource.device && a->kind != STREAM_EXTERNAL &&
                      b->kind != STREAM_EXTERNAL && (a->kind == STREAM_LEGACY || b->kind == STREAM_LEGACY));
}

/* Makes the next wait for `later` report a `raise` in the work that is now on `earlier`. */
static kl_status inherit_faults(kl_stream *later, const kl_stream *earlier) {
    kl_device *device = kl_stream_device(later);
    if (later->faults.has_all_slots || kl_stream_device(earlier) != device) return NULL;
    FaultScope snapshot = {0};
    kl_status status = snapshot_fault_scope(device, &snapshot, &earlier->faults);
    if (!status) status = extend_fault_scope(device, &later->faults, &snapshot);
    free(snapshot.dependencies);
    return status;
}

static kl_status order_after_use(StreamUse use, void *stream) {
    if (are_implicitly_ordered(use.stream, stream)) return NULL;
    /* A capture cannot depend on an event outside it. Work that completes now precedes every replay. */
    if (stream_is_capturing(stream)) return use_wait(use);
    TRY(use_order_before(use, stream));
    return inherit_faults(stream, use.stream);
}

kl_status kl_stream_wait_memory(kl_stream *stream, kl_memory *memory) {
    TRY(stream_resolve(&stream));
    kl_device *device = kl_stream_device(stream);
    if (device->backend != memory->info.device->backend) return memory_check(memory, device);
    return graph_is_recording_on(device) ? NULL : visit_pending_uses(memory, order_after_use, stream);
}

kl_status memory_wait_for_untracked_work(kl_stream *stream, kl_memory *memory) {
    if (!memory->is_exposed && memory->origin != MEMORY_WRAPPED) return NULL;
    TRY(stream_resolve(&stream));
    kl_device *device = memory->info.device;
    /* The read itself then fails, with an error that leaves the recording or the capture valid. */
    if (graph_is_recording_on(device) || stream_is_capturing(stream)) return NULL;
    TRY(device_enter(device));
    return fault_peek(device, device_drain(device), NULL);
}
