/* The stream and event entries of the CPU back end.
 *
 * A stream is a queue of tasks, which has a thread of its own while it is not empty. An event is a position in a
 * queue. */
#pragma once

#include "runtime/hal/backend.h"

kl_status cpu_open(BackendDevice *device, void **out_legacy_stream);
kl_status cpu_synchronize(BackendDevice *device);

kl_status cpu_stream_create(BackendDevice *device, bool is_per_thread, void **out_stream);
void cpu_stream_destroy(BackendDevice *device, void *stream);
kl_status cpu_stream_get_id(BackendDevice *device, void *stream, uint64_t *out_id);
kl_status cpu_stream_query(BackendDevice *device, void *stream, bool *out_done);
kl_status cpu_stream_wait_event(BackendDevice *device, void *stream, void *event);
kl_status cpu_stream_add_callback(BackendDevice *device, void *stream, kl_callback callback, void *context);
kl_status cpu_submit(BackendDevice *device, void *stream, const Command *command);

kl_status cpu_event_create(BackendDevice *device, bool has_timing, void **out_event);
void cpu_event_destroy(BackendDevice *device, void *event);
kl_status cpu_event_record(BackendDevice *device, void *event, void *stream);
kl_status cpu_event_query(BackendDevice *device, void *event, bool *out_done);
kl_status cpu_event_get_elapsed_time(BackendDevice *device, void *start, void *end, float *out_milliseconds);
