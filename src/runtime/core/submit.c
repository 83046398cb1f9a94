#include "runtime/core/submit.h"

#include "runtime/core/device.h"
#include "runtime/core/graph.h"
#include "runtime/core/retention.h"
#include "runtime/core/timeline.h"
#include "system/process.h"

#include <stdlib.h>

kl_status submit_prepare(kl_stream *stream, RetainedResources resources) {
    for (int i = 0; i < resources.memory_count; i++) {
        const kl_memory *memory = resources.memories[i];
        if (memory && memory->pending_use.stream) TRY(use_order_before(memory->pending_use, stream));
    }
    return NULL;
}

kl_status submit_finish(kl_stream *stream, RetainedResources resources) {
    StreamUse use;
    kl_status status = timeline_record_work(stream, &use);
    if (resources.code) resource_record_use(resources.code, use);
    for (int i = 0; i < resources.memory_count; i++)
        for (kl_memory *memory = resources.memories[i]; memory; memory = memory->parent)
            resource_record_use(&memory->resource, use);
    reclaim_if_due(stream);
    return status;
}

/* The references that another library's captured graph holds. */
typedef struct CaptureReferences {
    Resource *code;
    int memory_count;
    kl_memory *memories[];
} CaptureReferences;

static void release_capture_references(void *owner) {
    CaptureReferences *retained = owner;
    bool was_in_callback = in_stream_callback;
    in_stream_callback = true; /* This runs on the driver's thread, which may not call the driver either. */
    resource_release(retained->code);
    for (int i = 0; i < retained->memory_count; i++) kl_memory_release(retained->memories[i]);
    in_stream_callback = was_in_callback;
    free(retained);
}

static kl_status submit_to_capture(kl_stream *stream, const Command *command, RetainedResources resources) {
    kl_device *device = kl_stream_device(stream);
    /* The other library may replay the graph on any stream, so each memory is exposed, and the host waits for its
     * `pending_use` now. That fails only if its stream is itself part of the capture. */
    for (int i = 0; i < resources.memory_count; i++)
        if (resources.memories[i]) kl_status_free(kl_memory_expose(resources.memories[i], NULL));
    CaptureReferences *retained = malloc(sizeof *retained + sizeof(kl_memory *) * (size_t)resources.memory_count);
    if (!retained) return status_no_memory();
    retained->code = resources.code;
    retained->memory_count = resources.memory_count;
    if (resources.code) resource_retain(resources.code);
    for (int i = 0; i < resources.memory_count; i++) retained->memories[i] = kl_memory_retain(resources.memories[i]);
    TRY(device->backend->capture_retain(&device->hal, stream->handle, release_capture_references, retained));
    return device->backend->submit(&device->hal, stream->handle, command);
}

kl_status submit_command(kl_stream *stream, const Command *command, RetainedResources resources) {
    kl_device *device = kl_stream_device(stream);
    if (graph_is_recording_on(device)) return graph_record(command, resources);
    if (stream->kind != STREAM_LEGACY && stream_is_capturing(stream))
        return submit_to_capture(stream, command, resources);
    if (is_retention_check_due(device)) TRY(enforce_retention_limit(stream));
    TRY(submit_prepare(stream, resources));
    kl_status status = RETRY_IF_OUT_OF_MEMORY(device, device->backend->submit(&device->hal, stream->handle, command));
    if (!status) return submit_finish(stream, resources);
    kl_status_free(submit_finish(stream, resources)); /* Part of it may have been queued. */
    return fault_peek(device, status, NULL);
}

kl_status submit_transfer(kl_stream *stream, const Transfer *transfer, kl_memory *target, kl_memory *source) {
    Command command = {COMMAND_TRANSFER, (void *)transfer, transfer_get_struct_size(transfer)};
    if (source && !memory_is_accessible(source, kl_stream_device(stream)))
        command.source_device = &source->info.device->hal;
    kl_memory *memories[] = {target, source};
    return submit_command(stream, &command, (RetainedResources){NULL, memories, 2});
}
