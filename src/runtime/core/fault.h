/* Propagates a kernel's `raise`, and any other failure of queued work, to the host.
 *
 * Each stream and each graph has a slot: a kl_fault in pinned memory, which holds its first `raise` until a wait takes
 * it. A wait reads only the slots in its scope, so it costs nothing on the device.
 *
 * The device's epoch is incremented at each event record and each new graph. A launch stores it in the fault port's
 * token, so a scope can exclude kernels that were launched after the event that it waited for. */
#pragma once

#include "abi/kernel_abi.h"
#include "system/threads.h"

typedef struct FaultSlot { /* Never freed, since another library's graph may write to `record` at any time. */
    kl_fault *record;
    bool has_owner; /* Under the device's lock. */
    struct FaultSlot *next;
} FaultSlot;

typedef struct FaultBound { /* The launches up to `epoch` that use `slot`, or any slot if that is NULL. */
    const FaultSlot *slot;
    uint64_t epoch;
} FaultBound;

/* The work whose completion is implied by that of a stream, an event or a graph. A zeroed scope covers only the legacy
 * stream's work. */
typedef struct FaultScope {
    FaultSlot *_Atomic slot; /* NULL until a kernel that can raise is launched. */
    _Atomic uint64_t epoch;  /* For an event or a graph, bounds `slot` and `has_all_slots`. 0 means no bound. */
    atomic_bool has_all_slots;
    atomic_int dependency_count;            /* Of other work that it has waited for. Written under the device's lock. */
    _Atomic uint64_t last_dependency_epoch; /* Of the scope that was added last, which need not be added again. */
    int dependency_capacity;
    FaultBound *dependencies;
} FaultScope;

typedef struct DeviceFaults {
    FaultSlot *_Atomic slots; /* The list only grows, at the front, so it can be traversed without a lock. */
    kl_fault *free_records;   /* This and the next three members are guarded by the device's lock. */
    int free_record_count;
    kl_kernel *kernels; /* The kernels that have a `fault_id`. */
    uint32_t last_kernel_id;
    _Atomic uint64_t epoch;
    _Atomic kl_status posted_error;
    kl_kernel *_Atomic last_kernel; /* The most likely cause of a hardware fault. */
} DeviceFaults;

/* ---- Scopes (fault_scope.c) ---- */

extern const FaultScope all_faults;

/* Makes the port for a launch of `kernel`. `scope` is a stream's or a graph's, and is assigned a slot if it has
 * none. */
kl_status make_fault_port(kl_kernel *kernel, FaultScope *scope, kl_fault_port *out_port);
/* Sets `snapshot` to cover the work that is in `scope` now. Call it after recording an event. */
kl_status snapshot_fault_scope(kl_device *device, FaultScope *snapshot, const FaultScope *scope);
/* Adds to `scope` the work of a recorded event or graph. */
kl_status extend_fault_scope(kl_device *device, FaultScope *scope, const FaultScope *other);
/* Call this once the dependencies of `scope` have completed, and their faults have been reported. */
void clear_fault_dependencies(kl_device *device, FaultScope *scope);
/* For a stream or a graph whose work has completed. A `raise` in its slot is left for a wait on the whole device. */
void reset_fault_scope(kl_device *device, FaultScope *scope);
/* These two need the device's lock. */
bool is_fault_in_scope(const kl_device *device, const FaultSlot *slot, const FaultScope *scope);
kl_kernel *find_kernel_of_fault(const kl_device *device, const kl_fault *fault);

static inline bool is_fault_written(const kl_fault *fault) {
    return __atomic_load_n(&fault->written, __ATOMIC_ACQUIRE);
}

/* ---- Reporting (fault.c and fault_message.c) ---- */

/* Takes ownership of a back end's failure in queued work, and stores it for the next wait. */
void fault_post(kl_device *device, kl_status status);

/* Returns the back end's `status`, annotated with its likely cause. If `status` is NULL, consumes and returns the first
 * `raise` in `scope`, or else a posted failure. A NULL `scope` is empty. */
kl_status fault_take(kl_device *device, kl_status status, const FaultScope *scope);
/* Like fault_take, but leaves the failure for the next wait. */
kl_status fault_peek(kl_device *device, kl_status status, const FaultScope *scope);
/* Takes every failure that no wait has taken. The result is the first, with the messages of the others. */
kl_status take_all_faults(kl_device *device);
/* Converts a written `fault`, whose `kernel` must be the kl_kernel's address, to a status. `is_in_kernel` is false for
 * a host function, which has no block or thread index. */
kl_status fault_to_status(const kl_fault *fault, bool is_in_kernel);
/* Whether `status` is a sticky error of the driver: a kernel has crashed, or the GPU has failed. */
bool fault_is_crash(kl_status status);
/* Call this before destroying `kernel`. Returns false while an unreported `raise` still needs its `sites`. */
bool fault_try_unregister_kernel(kl_kernel *kernel);
