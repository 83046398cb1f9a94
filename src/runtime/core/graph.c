/* A graph is a list of commands, with references to all the resources that they use. Recording never calls the back
 * end, so any stream can be recorded, and no concurrent operation can invalidate the recording. */
#include "runtime/core/graph.h"

#include "base/map.h"
#include "runtime/core/device.h"
#include "runtime/core/stream.h"

#include <stdlib.h>

struct kl_graph {
    Resource resource;
    Arena arena;
    LIST(Command) commands;
    LIST(kl_memory *) memories;
    LIST(Resource *) code;
    Map retained_set;
    CommandList list; /* A view of `commands` for the back end, with its graph handle. */
    FaultScope faults;
};

static _Thread_local kl_graph *recording;

bool kl_graph_is_recording(void) { return recording; }

bool graph_is_recording_on(const kl_device *device) { return recording && recording->resource.device == device; }

FaultScope *get_recording_scope(const kl_device *device) {
    return graph_is_recording_on(device) ? &recording->faults : NULL;
}

static void destroy_graph(Resource *resource) {
    kl_graph *graph = (kl_graph *)resource;
    if (graph->list.graph) resource->device->backend->graph_destroy(&resource->device->hal, graph->list.graph);
    EACH (memory, graph->memories) kl_memory_release(memory);
    EACH (code, graph->code) resource_release(code);
    reset_fault_scope(resource->device, &graph->faults);
    free(graph->faults.dependencies);
    arena_free(&graph->arena);
    free(graph);
}

static const ResourceType graph_type = {destroy_graph};

kl_status kl_graph_begin(kl_device *device) {
    if (recording) return status_new(KL_INVALID_STATE, "this thread is already recording a graph");
    TRY(device_enter(device));
    recording = calloc(1, sizeof *recording);
    if (!recording) return status_no_memory();
    resource_init(&recording->resource, &graph_type, device);
    return NULL;
}

typedef struct RecordedCommand {
    const Command *command;
    RetainedResources resources;
} RecordedCommand;

static bool is_retained(const kl_graph *graph, const void *resource) {
    return !resource || map_get(&graph->retained_set, (const void *)&resource, sizeof resource);
}

static void retain_in_graph(kl_graph *graph, Resource *resource) {
    resource_retain(resource);
    map_put(&graph->arena, &graph->retained_set, (const void *)&resource, sizeof(Resource *), resource);
}

static void append_command(void *context) {
    const RecordedCommand *recorded = context;
    kl_graph *graph = recording;
    if (!is_retained(graph, recorded->resources.code)) {
        PUSH(&graph->arena, graph->code, recorded->resources.code);
        retain_in_graph(graph, recorded->resources.code);
    }
    for (int i = 0; i < recorded->resources.memory_count; i++) {
        kl_memory *memory = recorded->resources.memories[i];
        if (is_retained(graph, memory)) continue;
        PUSH(&graph->arena, graph->memories, memory);
        retain_in_graph(graph, &memory->resource);
    }
    Command command = *recorded->command;
    if (command.payload_size) command.payload = arena_copy(&graph->arena, command.payload, command.payload_size);
    PUSH(&graph->arena, graph->commands, command);
}

kl_status graph_record(const Command *command, RetainedResources resources) {
    return arena_try(&recording->arena, append_command, &(RecordedCommand){command, resources});
}

kl_status kl_graph_end(kl_graph **out_graph) {
    if (out_graph) *out_graph = NULL;
    kl_graph *graph = recording;
    if (!graph) return status_new(KL_INVALID_STATE, "this thread is not recording a graph");
    recording = NULL;
    kl_device *device = graph->resource.device;
    graph->faults.epoch = ++device->faults.epoch;
    graph->list = (CommandList){graph->commands.items, graph->commands.count};
    kl_status status = device_enter(device);
    if (!status && out_graph && device->backend->graph_create)
        status = RETRY_IF_OUT_OF_MEMORY(device, device->backend->graph_create(&device->hal, &graph->list));
    if (status || !out_graph)
        kl_graph_release(graph);
    else
        *out_graph = graph;
    return status;
}

kl_status kl_graph_launch(kl_stream *stream, kl_graph *graph) {
    TRY(stream_resolve(&stream));
    kl_device *device = kl_stream_device(stream);
    if (device != graph->resource.device)
        return status_new(KL_INVALID_ARGUMENT, "the graph was recorded on %s, but the stream belongs to %s",
                          graph->resource.device->label, device->label);
    EACH (memory, graph->memories) TRY(memory_check(memory, memory->info.device));
    Command command = {COMMAND_GRAPH, &graph->list, sizeof graph->list};
    TRY(submit_command(stream, &command,
                       (RetainedResources){&graph->resource, graph->memories.items, graph->memories.count}));
    FaultScope *scope = get_recording_scope(device);
    return extend_fault_scope(device, scope ? scope : &stream->faults, &graph->faults);
}

void kl_graph_release(kl_graph *graph) { resource_release((Resource *)graph); }
