#include "runtime/hal/cuda/driver.h"

#include "runtime/hal/cuda/sticky_errors.h"
#include "system/process.h"

#include <dlfcn.h>
#include <string.h>

enum { API_VERSION = 12000 };

typedef struct DriverEntryInfo {
    const char *name, *symbols[2];
    size_t offset;
} DriverEntryInfo;

#define AS_INFO(name, version, suffix, per_thread_suffix) \
    {"cu" #name, {"cu" #name suffix, "cu" #name suffix per_thread_suffix}, offsetof(Driver, name)},
static const DriverEntryInfo entries[ENTRY_COUNT] = {DRIVER_ENTRIES(AS_INFO)};

static Driver drivers[2]; /* The legacy entry points, and the per-thread ones. */

/* The state that driver_leave restores. */
static _Thread_local struct {
    CUcontext context;
    bool must_restore_context, has_changed_mode;
    CUstreamCaptureMode mode;
} saved_state;

void *driver_get_current_context(void) {
    CUcontext context = NULL;
    drivers[0].CtxGetCurrent(&context);
    return context;
}

const Driver *driver_enter(const BackendDevice *device, DriverEntry entry, bool should_relax_capture_mode) {
    int table_index = atomic_load_explicit(&per_thread_default, memory_order_relaxed);
    void (*log)(const char *) = atomic_load_explicit(&driver_log, memory_order_relaxed);
    if (log) log(entries[entry].symbols[table_index]);
    const Driver *driver = &drivers[table_index];
    if (!device) return driver;
    CUcontext current = driver_get_current_context();
    if (current != device->context) {
        driver->CtxSetCurrent(device->context);
        saved_state.context = current;
        /* A thread with no context is on device 0, so that device's context can stay. */
        saved_state.must_restore_context = current || device->info->ordinal != 0;
    }
    if (should_relax_capture_mode) {
        saved_state.mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        saved_state.has_changed_mode = driver->ThreadExchangeStreamCaptureMode(&saved_state.mode) == CUDA_SUCCESS;
    }
    return driver;
}

CUresult driver_leave(CUresult result) {
    if (saved_state.has_changed_mode) drivers[0].ThreadExchangeStreamCaptureMode(&saved_state.mode);
    if (saved_state.must_restore_context) drivers[0].CtxSetCurrent(saved_state.context);
    saved_state.has_changed_mode = saved_state.must_restore_context = false;
    return result;
}

static bool is_wait_or_query(DriverEntry entry) {
    return entry == ENTRY_CtxSynchronize || entry == ENTRY_StreamSynchronize || entry == ENTRY_EventSynchronize ||
           entry == ENTRY_StreamQuery || entry == ENTRY_EventQuery;
}

kl_status make_driver_error(DriverEntry entry, CUresult result) {
    if (is_wait_or_query(entry)) cuda_record_wait_failure(result);
    const char *name = NULL, *description = NULL;
    drivers[0].GetErrorName(result, &name);
    drivers[0].GetErrorString(result, &description);
    kl_status status = status_new(result == CUDA_ERROR_OUT_OF_MEMORY ? KL_OUT_OF_MEMORY : KL_DRIVER_ERROR,
                                  "Call to %s results in %s: %s", entries[entry].name, name ? name : "an unknown error",
                                  description ? description : "the driver does not say more");
    return status_with_detail(status, result);
}

static kl_status make_old_driver_error(const char *missing_symbol) {
    return status_new(KL_DRIVER_ERROR,
                      "the NVIDIA driver is too old: it has no %s. Install driver 525 or later, for CUDA 12.",
                      missing_symbol);
}

static kl_status resolve_entry_points(void *library) {
    PFN_cuGetProcAddress_v12000 get_proc_address = (PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2");
    if (!get_proc_address) return make_old_driver_error("cuGetProcAddress_v2");
    const cuuint64_t flags[] = {CU_GET_PROC_ADDRESS_LEGACY_STREAM, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM};
    for (int table_index = 0; table_index < 2; table_index++)
        for (int i = 0; i < ENTRY_COUNT; i++) {
            void *function = NULL;
            CUresult result = get_proc_address(entries[i].name, &function, API_VERSION, flags[table_index], NULL);
            if (result == CUDA_ERROR_STUB_LIBRARY)
                return status_new(KL_UNAVAILABLE, "the only NVIDIA driver found is the toolkit's stub");
            if (result != CUDA_SUCCESS || !function) return make_old_driver_error(entries[i].name);
            void *newer_function = NULL; /* CUDA 12.8 has a version with the same type that is five times as fast. */
            if (i == ENTRY_EventElapsedTime &&
                !get_proc_address(entries[i].name, &newer_function, 12080, flags[table_index], NULL) && newer_function)
                function = newer_function;
            memcpy((char *)&drivers[table_index] + entries[i].offset, (const void *)&function, sizeof function);
        }
    return NULL;
}

kl_status driver_load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *reason = dlerror();
        if (strncmp(reason, "libcuda.so.1:", strlen("libcuda.so.1:")) == 0)
            return status_new(KL_UNAVAILABLE, "no NVIDIA driver was found (libcuda.so.1)");
        return status_new(KL_DRIVER_ERROR, "the NVIDIA driver cannot be loaded: %s. Reinstall it.", reason);
    }
    TRY(resolve_entry_points(library));
    CUresult result = CALL_FOR_RESULT(NULL, Init, 0);
    if (result == CUDA_SUCCESS) return NULL;
    if (result == CUDA_ERROR_NO_DEVICE)
        return status_with_detail(
            status_new(KL_UNAVAILABLE, "the NVIDIA driver found no GPU (check nvidia-smi and CUDA_VISIBLE_DEVICES)"),
            result);
    return status_annotate(
        make_driver_error(ENTRY_Init, result),
        "The NVIDIA driver is installed but does not start. Check nvidia-smi; after a driver update, "
        "reboot. If this process was forked from one that used CUDA, use the 'spawn' start method.");
}
