/* The stream, event and graph entries of the CUDA back end. */
#pragma once

#include "runtime/hal/backend.h"

kl_status cuda_stream_create(BackendDevice *device, bool is_per_thread, void **out_stream);
void cuda_stream_destroy(BackendDevice *device, void *stream);
kl_status cuda_stream_get_id(BackendDevice *device, void *stream, uint64_t *out_id);
kl_status cuda_stream_query(BackendDevice *device, void *stream, bool *out_done);
kl_status cuda_stream_wait_event(BackendDevice *device, void *stream, void *event);
kl_status cuda_stream_add_callback(BackendDevice *device, void *stream, kl_callback callback, void *context);
kl_status cuda_submit(BackendDevice *device, void *stream, const Command *command);

kl_status cuda_event_create(BackendDevice *device, bool has_timing, void **out_event);
void cuda_event_destroy(BackendDevice *device, void *event);
kl_status cuda_event_record(BackendDevice *device, void *event, void *stream);
kl_status cuda_event_query(BackendDevice *device, void *event, bool *out_done);
kl_status cuda_event_get_elapsed_time(BackendDevice *device, void *start, void *end, float *out_milliseconds);

kl_status cuda_graph_create(BackendDevice *device, CommandList *commands);
void cuda_graph_destroy(BackendDevice *device, void *graph);
bool cuda_is_capturing(BackendDevice *device, void *stream);
kl_status cuda_capture_retain(BackendDevice *device, void *stream, kl_release release, void *owner);
