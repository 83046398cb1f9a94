/* The C interface's calls, each paired with the equivalent driver calls. */
#include <cuda.h>
#include <kernlet.h>

enum { SIZE = 4096 };

static kl_device *device;
static kl_stream *stream;
static kl_event *event;
static kl_array first, second;
static CUstream raw_stream;
static CUevent raw_event;
static char host[SIZE];

int prepare(void) {
    if (kl_device_current(&device) || kl_device_select(device) || kl_stream_create(device, &stream) ||
        kl_event_create(device, true, &event) || kl_event_record(event, stream) ||
        kl_array_create(stream, KL_MEMORY_DEVICE, 1, 1, (int64_t[]){SIZE}, &first) ||
        kl_array_create(stream, KL_MEMORY_DEVICE, 1, 1, (int64_t[]){SIZE}, &second))
        return 1;
    raw_stream = (CUstream)kl_stream_handle(stream);
    raw_event = (CUevent)kl_event_handle(event);
    return 0;
}

#define LOOP(function, call_fails) \
    int function(int count) { \
        for (int i = 0; i < count; i++) { \
            union { \
                kl_memory *memory; \
                kl_stream *stream; \
                kl_event *event; \
                CUdeviceptr address; \
                CUstream raw_stream; \
                CUevent raw_event; \
                size_t sizes[2]; \
                float time; \
                bool done; \
            } out __attribute__((unused)); \
            if (call_fails) return 1; \
        } \
        return 0; \
    }
#define PAIR(name, kernlet_call, driver_call) LOOP(kernlet_##name, kernlet_call) LOOP(driver_##name, driver_call)
#define ADDRESS(array) ((CUdeviceptr)(array).data)

PAIR(allocate, kl_allocate(stream, KL_MEMORY_DEVICE, SIZE, &out.memory) || (kl_memory_release(out.memory), 0),
     cuMemAllocAsync(&out.address, SIZE, raw_stream) || cuMemFreeAsync(out.address, raw_stream))
PAIR(upload, kl_copy_bytes(stream, first.memory, first.data, NULL, host, SIZE, KL_COPY_QUEUE),
     cuMemcpyHtoDAsync(ADDRESS(first), host, SIZE, raw_stream))
PAIR(download, kl_copy_bytes(stream, NULL, host, first.memory, first.data, SIZE, KL_COPY_QUEUE),
     cuMemcpyDtoHAsync(host, ADDRESS(first), SIZE, raw_stream))
PAIR(copy, kl_copy(stream, &first, &second, KL_COPY_QUEUE),
     cuMemcpyDtoDAsync(ADDRESS(first), ADDRESS(second), SIZE, raw_stream))
PAIR(fill, kl_fill(stream, &first, "\7"), cuMemsetD8Async(ADDRESS(first), 7, SIZE, raw_stream))
PAIR(new_stream, kl_stream_create(device, &out.stream) || (kl_stream_release(out.stream), 0),
     cuStreamCreate(&out.raw_stream, 0) || cuStreamDestroy(out.raw_stream))
PAIR(synchronize_stream, kl_stream_synchronize(stream), cuStreamSynchronize(raw_stream))
PAIR(query_stream, kl_stream_query(stream, &out.done), cuStreamQuery(raw_stream))
PAIR(new_event, kl_event_create(device, true, &out.event) || (kl_event_release(out.event), 0),
     cuEventCreate(&out.raw_event, 0) || cuEventDestroy(out.raw_event))
PAIR(record_event, kl_event_record(event, stream), cuEventRecord(raw_event, raw_stream))
PAIR(wait_for_event, kl_stream_wait_event(stream, event), cuStreamWaitEvent(raw_stream, raw_event, 0))
PAIR(synchronize_event, kl_event_synchronize(event), cuEventSynchronize(raw_event))
PAIR(query_event, kl_event_query(event, &out.done), cuEventQuery(raw_event))
PAIR(elapsed_time, kl_event_elapsed(event, event, &out.time), cuEventElapsedTime(&out.time, raw_event, raw_event))
PAIR(synchronize, kl_device_synchronize(device), cuCtxSynchronize())
PAIR(memory_info, kl_device_memory(device, &out.sizes[0], &out.sizes[1]), cuMemGetInfo(&out.sizes[0], &out.sizes[1]))
