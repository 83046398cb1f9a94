/* Recording work into a graph. */
#pragma once

#include "runtime/core/fault.h"
#include "runtime/core/submit.h"

/* Whether the calling thread is recording a graph on `device`. */
bool graph_is_recording_on(const kl_device *device);
/* Returns the fault scope of the graph that the calling thread is recording on `device`, or NULL. */
FaultScope *get_recording_scope(const kl_device *device);
kl_status graph_record(const Command *command, RetainedResources resources);
