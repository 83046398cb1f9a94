/* Loads the CUDA driver at first use, and wraps every call to it. */
#pragma once

#include "runtime/hal/backend.h"

#include <cuda.h>
#include <cudaTypedefs.h>

/* Each entry point of CUDA 12.0: its name without "cu", the version of its type, the suffix of its symbol, and the
 * additional suffix of its per-thread-stream symbol. */
#define DRIVER_ENTRIES(X) \
    X(Init, 2000, "", "") \
    X(DriverGetVersion, 2020, "", "") \
    X(GetErrorName, 6000, "", "") \
    X(GetErrorString, 6000, "", "") \
    X(DeviceGetCount, 2000, "", "") \
    X(DeviceGetName, 2000, "", "") \
    X(DeviceGetUuid, 11040, "_v2", "") \
    X(DeviceGetAttribute, 2000, "", "") \
    X(DeviceTotalMem, 3020, "_v2", "") \
    X(DeviceCanAccessPeer, 4000, "", "") \
    X(DevicePrimaryCtxRetain, 7000, "", "") \
    X(CtxGetCurrent, 4000, "", "") \
    X(CtxSetCurrent, 4000, "", "") \
    X(CtxGetDevice, 2000, "", "") \
    X(CtxGetLimit, 3010, "", "") \
    X(CtxSetLimit, 3010, "", "") \
    X(CtxSynchronize, 2000, "", "") \
    X(MemGetInfo, 3020, "_v2", "") \
    X(MemAlloc, 3020, "_v2", "") \
    X(MemAllocManaged, 6000, "", "") \
    X(MemFree, 3020, "_v2", "") \
    X(MemHostAlloc, 2020, "", "") \
    X(MemFreeHost, 2000, "", "") \
    X(MemHostRegister, 6050, "_v2", "") \
    X(MemHostUnregister, 4000, "", "") \
    X(MemHostGetDevicePointer, 3020, "_v2", "") \
    X(MemGetAddressRange, 3020, "_v2", "") \
    X(PointerGetAttributes, 7000, "", "") \
    X(IpcGetMemHandle, 4010, "", "") \
    X(IpcOpenMemHandle, 11000, "_v2", "") \
    X(IpcCloseMemHandle, 4010, "", "") \
    X(MemcpyHtoD, 3020, "_v2", "_ptds") \
    X(MemcpyDtoH, 3020, "_v2", "_ptds") \
    X(MemcpyAsync, 4000, "", "_ptsz") \
    X(MemcpyPeerAsync, 4000, "", "_ptsz") \
    X(MemsetD8Async, 3020, "", "_ptsz") \
    X(StreamCreate, 2000, "", "") \
    X(StreamDestroy, 4000, "_v2", "") \
    X(StreamGetId, 12000, "", "_ptsz") \
    X(StreamQuery, 2000, "", "_ptsz") \
    X(StreamSynchronize, 2000, "", "_ptsz") \
    X(StreamWaitEvent, 3020, "", "_ptsz") \
    X(StreamAddCallback, 5000, "", "_ptsz") \
    X(StreamIsCapturing, 10000, "", "_ptsz") \
    X(StreamGetCaptureInfo, 11030, "_v2", "_ptsz") \
    X(StreamBeginCapture, 10010, "_v2", "_ptsz") \
    X(StreamEndCapture, 10000, "", "_ptsz") \
    X(ThreadExchangeStreamCaptureMode, 10010, "", "") \
    X(EventCreate, 2000, "", "") \
    X(EventDestroy, 4000, "_v2", "") \
    X(EventRecord, 2000, "", "_ptsz") \
    X(EventQuery, 2000, "", "") \
    X(EventSynchronize, 2000, "", "") \
    X(EventElapsedTime, 2000, "", "") \
    X(ModuleLoadDataEx, 2010, "", "") \
    X(ModuleUnload, 2000, "", "") \
    X(ModuleGetFunction, 2000, "", "") \
    X(ModuleGetGlobal, 3020, "_v2", "") \
    X(FuncGetAttribute, 2020, "", "") \
    X(FuncSetAttribute, 9000, "", "") \
    X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050, "", "") \
    X(TensorMapEncodeTiled, 12000, "", "") \
    X(LaunchKernel, 4000, "", "_ptsz") \
    X(LaunchKernelEx, 11060, "", "_ptsz") \
    X(GraphInstantiateWithFlags, 11040, "", "") \
    X(GraphLaunch, 10000, "", "_ptsz") \
    X(GraphDestroy, 10000, "", "") \
    X(GraphExecDestroy, 10000, "", "") \
    X(UserObjectCreate, 11030, "", "") \
    X(UserObjectRelease, 11030, "", "") \
    X(GraphRetainUserObject, 11030, "", "")

#define AS_DRIVER_FIELD(name, version, ...) PFN_cu##name##_v##version name;
#define AS_DRIVER_ENTRY(name, ...) ENTRY_##name,

typedef struct Driver {
    DRIVER_ENTRIES(AS_DRIVER_FIELD)
} Driver;

typedef enum DriverEntry { DRIVER_ENTRIES(AS_DRIVER_ENTRY) ENTRY_COUNT } DriverEntry;

typedef struct AttributeQuery {
    int attribute;
    int *out_value;
} AttributeQuery;

/* Loads and initialises the driver. Call it once. KL_UNAVAILABLE means that there is no driver, or no GPU. */
kl_status driver_load(void);

/* Returns the thread's CUcontext, or NULL. The driver only reads a thread-local variable, so this is not logged. */
void *driver_get_current_context(void);

/* Calls an entry point and returns a kl_status. The context of `device` is current during the call, and the thread's
 * device is the same afterwards as before. A NULL `device` leaves the context unchanged. */
#define CALL(device, name, ...) driver_result_to_status(ENTRY_##name, CALL_FOR_RESULT(device, name, __VA_ARGS__))
#define CALL_FOR_RESULT(device, name, ...) driver_leave(driver_enter(device, ENTRY_##name, true)->name(__VA_ARGS__))
/* While any thread captures a graph, the driver rejects most calls on other threads, unless they are in relaxed capture
 * mode, which CALL sets. This macro skips that cost, for calls that are allowed during a capture. */
#define CALL_CAPTURABLE(device, name, ...) \
    driver_result_to_status(ENTRY_##name, driver_leave(driver_enter(device, ENTRY_##name, false)->name(__VA_ARGS__)))

const Driver *driver_enter(const BackendDevice *device, DriverEntry entry, bool should_relax_capture_mode);
CUresult driver_leave(CUresult result);
kl_status make_driver_error(DriverEntry entry, CUresult result) __attribute__((returns_nonnull));

static inline kl_status driver_result_to_status(DriverEntry entry, CUresult result) {
    return result == CUDA_SUCCESS ? NULL : make_driver_error(entry, result);
}

static inline CUdeviceptr to_device_pointer(const void *address) { return (uintptr_t)address; }
static inline void *from_device_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}
