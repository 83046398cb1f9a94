/* Submits work to a stream, to the graph being recorded, or to another library's capture. */
#pragma once

#include "runtime/core/memory.h"
#include "runtime/hal/backend.h"

/* The resources that a command needs kept alive until it completes. */
typedef struct RetainedResources {
    Resource *code;             /* A kernel, a graph, or NULL. */
    kl_memory *const *memories; /* NULLs are skipped. */
    int memory_count;
} RetainedResources;

/* `stream` is resolved, and `resources.memories` have passed memory_check. */
kl_status submit_command(kl_stream *stream, const Command *command, RetainedResources resources);
kl_status submit_transfer(kl_stream *stream, const Transfer *transfer, kl_memory *target, kl_memory *source);

/* The steps of submit_command before and after the back end's call, for a caller that makes that call itself. */
kl_status submit_prepare(kl_stream *stream, RetainedResources resources);
kl_status submit_finish(kl_stream *stream, RetainedResources resources);
