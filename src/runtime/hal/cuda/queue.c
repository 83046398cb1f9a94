#include "runtime/hal/cuda/queue.h"

#include "runtime/hal/cuda/driver.h"
#include "runtime/hal/cuda/strided_copy.h"

#include <stdlib.h>

kl_status cuda_stream_create(BackendDevice *device, bool is_per_thread, void **out_stream) {
    CUstream stream = CU_STREAM_PER_THREAD;
    if (!is_per_thread) TRY(CALL(device, StreamCreate, &stream, CU_STREAM_DEFAULT));
    *out_stream = stream;
    return NULL;
}

void cuda_stream_destroy(BackendDevice *device, void *stream) {
    if (stream != CU_STREAM_PER_THREAD) CALL_FOR_RESULT(device, StreamDestroy, stream);
}

kl_status cuda_stream_get_id(BackendDevice *device, void *stream, uint64_t *out_id) {
    unsigned long long id = 0;
    /* cuStreamGetId fails during a capture, when no tracked work can run on the stream anyway. */
    if (!cuda_is_capturing(device, stream)) TRY(CALL_CAPTURABLE(device, StreamGetId, stream, &id));
    *out_id = id;
    return NULL;
}

static kl_status make_query_status(DriverEntry entry, CUresult result, bool *out_done) {
    *out_done = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? NULL : driver_result_to_status(entry, result);
}

kl_status cuda_stream_query(BackendDevice *device, void *stream, bool *out_done) {
    if (!out_done) return CALL(device, StreamSynchronize, stream);
    return make_query_status(ENTRY_StreamQuery, CALL_FOR_RESULT(device, StreamQuery, stream), out_done);
}

kl_status cuda_stream_wait_event(BackendDevice *device, void *stream, void *event) {
    return CALL_CAPTURABLE(device, StreamWaitEvent, stream, event, 0);
}

typedef struct CudaCallback {
    kl_callback callback;
    void *context;
} CudaCallback;

static void CUDA_CB invoke_callback(CUstream stream, CUresult result, void *context) {
    (void)stream;
    CudaCallback closure = *(CudaCallback *)context;
    free(context);
    closure.callback(closure.context, driver_result_to_status(ENTRY_StreamAddCallback, result));
}

/* Unlike cuLaunchHostFunc, cuStreamAddCallback runs the callback even after a kernel has crashed. */
kl_status cuda_stream_add_callback(BackendDevice *device, void *stream, kl_callback callback, void *context) {
    CudaCallback *closure = malloc(sizeof *closure);
    if (!closure) return status_no_memory();
    *closure = (CudaCallback){callback, context};
    kl_status status = CALL(device, StreamAddCallback, stream, invoke_callback, closure, 0);
    if (status) free(closure);
    return status;
}

static kl_status launch_kernel(BackendDevice *device, CUstream stream, const Command *command) {
    size_t size = command->payload_size;
    void *packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, command->payload, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                      CU_LAUNCH_PARAM_END};
    void **extra = size ? packed : NULL;
    const unsigned *grid = command->grid, *block = command->block;
    const uint8_t *cluster = command->cluster;
    if (!command->is_cooperative && !cluster[0])
        return CALL_CAPTURABLE(device, LaunchKernel, command->function, grid[0], grid[1], grid[2], block[0], block[1],
                               block[2], command->shared_size, stream, NULL, extra);
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    if (cluster[0])
        attribute = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                        .value.clusterDim = {cluster[0], cluster[1], cluster[2]}};
    CUlaunchConfig config = {grid[0], grid[1],    grid[2], block[0], block[1], block[2], command->shared_size,
                             stream,  &attribute, 1};
    return CALL_CAPTURABLE(device, LaunchKernelEx, &config, command->function, NULL, extra);
}

/* cuMemcpyAsync fails for memory that only its own device maps, such as that of a stream-ordered pool, or torch's
 * expandable segments. */
static kl_status copy_from_peer(BackendDevice *device, CUstream stream, const Command *command) {
    const Transfer *transfer = command->payload;
    return CALL(device, MemcpyPeerAsync, to_device_pointer(transfer->target), device->context,
                to_device_pointer(transfer->source), command->source_device->context, (size_t)transfer->run_size,
                stream);
}

static kl_status submit_commands(BackendDevice *device, void *stream, const CommandList *commands) {
    for (int i = 0; i < commands->count; i++) TRY(cuda_submit(device, stream, &commands->items[i]));
    return NULL;
}

kl_status cuda_submit(BackendDevice *device, void *stream, const Command *command) {
    if (command->kind == COMMAND_LAUNCH) return launch_kernel(device, stream, command);
    if (command->source_device) return copy_from_peer(device, stream, command);
    if (command->kind == COMMAND_TRANSFER) return cuda_submit_transfer(device, stream, command->payload);
    const CommandList *commands = command->payload;
    if (stream != CU_STREAM_LEGACY && cuda_is_capturing(device, stream))
        return submit_commands(device, stream, commands);
    return CALL(device, GraphLaunch, commands->graph, stream);
}

kl_status cuda_event_create(BackendDevice *device, bool has_timing, void **out_event) {
    CUevent event;
    TRY(CALL(device, EventCreate, &event, has_timing ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING));
    *out_event = event;
    return NULL;
}

void cuda_event_destroy(BackendDevice *device, void *event) { CALL_FOR_RESULT(device, EventDestroy, event); }

kl_status cuda_event_record(BackendDevice *device, void *event, void *stream) {
    return CALL_CAPTURABLE(device, EventRecord, event, stream);
}

kl_status cuda_event_query(BackendDevice *device, void *event, bool *out_done) {
    if (!out_done) return CALL(device, EventSynchronize, event);
    return make_query_status(ENTRY_EventQuery, CALL_FOR_RESULT(device, EventQuery, event), out_done);
}

kl_status cuda_event_get_elapsed_time(BackendDevice *device, void *start, void *end, float *out_milliseconds) {
    return CALL(device, EventElapsedTime, out_milliseconds, start, end);
}

static kl_status capture_commands(BackendDevice *device, CUstream stream, const CommandList *commands,
                                  CUgraph *out_graph) {
    TRY(CALL_CAPTURABLE(device, StreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    kl_status status = submit_commands(device, stream, commands);
    kl_status end_status = CALL_CAPTURABLE(device, StreamEndCapture, stream, out_graph);
    if (!status) return end_status;
    kl_status_free(end_status);
    return status;
}

/* Captures on a private non-blocking stream, which does not synchronise with the legacy stream. */
kl_status cuda_graph_create(BackendDevice *device, CommandList *commands) {
    CUstream stream;
    TRY(CALL(device, StreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    kl_status status = capture_commands(device, stream, commands, &graph);
    if (!status) status = CALL(device, GraphInstantiateWithFlags, &executable, graph, 0);
    if (!status) commands->graph = executable;
    if (graph) CALL_FOR_RESULT(device, GraphDestroy, graph);
    cuda_stream_destroy(device, stream);
    return status;
}

void cuda_graph_destroy(BackendDevice *device, void *graph) { CALL_FOR_RESULT(device, GraphExecDestroy, graph); }

bool cuda_is_capturing(BackendDevice *device, void *stream) {
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    kl_status status = CALL_CAPTURABLE(device, StreamIsCapturing, stream, &state);
    /* The legacy stream is implicitly part of the capture of any stream that synchronises with it. */
    bool is_implicit = kl_status_detail(status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    kl_status_free(status);
    return is_implicit || state != CU_STREAM_CAPTURE_STATUS_NONE;
}

kl_status cuda_capture_retain(BackendDevice *device, void *stream, kl_release release, void *owner) {
    CUuserObject object;
    kl_status status = CALL(device, UserObjectCreate, &object, owner, release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status) {
        release(owner);
        return status;
    }
    CUstreamCaptureStatus state;
    CUgraph graph = NULL;
    status = CALL(device, StreamGetCaptureInfo, stream, &state, NULL, &graph, NULL, NULL);
    if (!status && state != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        status = status_new(KL_INVALID_STATE, "the capture on this stream has already failed");
    if (!status) status = CALL(device, GraphRetainUserObject, graph, object, 1, 0);
    CALL_FOR_RESULT(device, UserObjectRelease, object, 1);
    return status;
}
