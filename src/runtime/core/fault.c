#include "runtime/core/fault.h"

#include "runtime/core/device.h"
#include "runtime/core/module.h"
#include "runtime/core/stream.h"
#include "runtime/hal/cuda/sticky_errors.h"

void fault_post(kl_device *device, kl_status status) {
    kl_status expected = NULL;
    pthread_mutex_lock(&device->lock);
    if (!atomic_compare_exchange_strong(&device->faults.posted_error, &expected, status)) kl_status_free(status);
    pthread_mutex_unlock(&device->lock);
}

static void reset_fault(kl_fault *fault) {
    __atomic_store_n(&fault->written, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&fault->claimed, 0, __ATOMIC_RELEASE);
}

bool fault_is_crash(kl_status status) {
    return kl_status_code(status) == KL_DRIVER_ERROR && cuda_is_sticky_error(kl_status_detail(status));
}

static kl_status annotate_crash(kl_device *device, kl_status status) {
    const kl_kernel *kernel = device->faults.last_kernel;
    if (!fault_is_crash(status)) return status;
    if (!kernel || !cuda_is_kernel_fault(kl_status_detail(status)))
        return status_annotate(status, "After this error, this process cannot use %s again.", device->label);
    return status_annotate(status,
                           "A kernel crashed, and this process cannot use %s again. The last that Kernlet launched was "
                           "%s. To find the line, run with KERNLET_DEVICE=cpu, which checks every index, or compile "
                           "with lineinfo=True and run under compute-sanitizer.",
                           device->label, kernel->name);
}

/* Needs the lock. Of the faults in `scope`, returns one with the earliest epoch. */
static kl_fault *find_first_fault(const kl_device *device, const FaultScope *scope) {
    kl_fault *first = NULL;
    for (const FaultSlot *slot = scope ? device->faults.slots : NULL; slot; slot = slot->next) {
        if (!is_fault_written(slot->record) || !is_fault_in_scope(device, slot, scope)) continue;
        if (!first || (int64_t)(first->kernel - slot->record->kernel) >= 0) first = slot->record;
    }
    return first;
}

/* Needs no lock. Most stream waits cover only two slots: the stream's and the legacy stream's. */
static bool may_have_fault(const kl_device *device, const FaultScope *scope) {
    const FaultSlot *slot = device->faults.slots;
    if (!slot || !scope) return false;
    const FaultScope *legacy = &device->streams[KL_STREAM_LEGACY]->faults;
    if (!scope->has_all_slots && !scope->dependency_count && !legacy->dependency_count) {
        const FaultSlot *own = scope->slot, *legacy_slot = legacy->slot;
        return (own && is_fault_written(own->record)) || (legacy_slot && is_fault_written(legacy_slot->record));
    }
    while (slot && !is_fault_written(slot->record)) slot = slot->next;
    return slot;
}

static kl_status describe_queued_fault(const kl_device *device, const kl_fault *fault) {
    kl_fault resolved = *fault;
    resolved.kernel = (uintptr_t)find_kernel_of_fault(device, fault);
    if (!resolved.kernel) return status_new(KL_INTERNAL_ERROR, "a kernel that is no longer loaded raised");
    return fault_to_status(&resolved, true);
}

static kl_status report_fault(kl_device *device, kl_status status, const FaultScope *scope, bool should_consume) {
    DeviceFaults *faults = &device->faults;
    if (!status && !faults->posted_error && !may_have_fault(device, scope)) return NULL;
    pthread_mutex_lock(&device->lock);
    kl_fault *fault = find_first_fault(device, scope);
    if (status) {
        status = annotate_crash(device, status);
    } else if (fault) {
        status = describe_queued_fault(device, fault);
        if (should_consume) reset_fault(fault);
    } else {
        status = should_consume ? atomic_exchange(&faults->posted_error, NULL) : status_copy(faults->posted_error);
    }
    pthread_mutex_unlock(&device->lock);
    return status;
}

kl_status fault_take(kl_device *device, kl_status status, const FaultScope *scope) {
    return report_fault(device, status, scope, true);
}

kl_status fault_peek(kl_device *device, kl_status status, const FaultScope *scope) {
    return report_fault(device, status, scope, false);
}

kl_status take_all_faults(kl_device *device) {
    kl_status first = fault_take(device, NULL, &all_faults);
    /* Running kernels may keep raising, so take at most one fault for each slot. */
    for (const FaultSlot *slot = first ? device->faults.slots : NULL; slot; slot = slot->next) {
        kl_status other = fault_take(device, NULL, &all_faults);
        if (!other) break;
        first = status_annotate(first, "Another kernel failed too: %s", kl_status_message(other));
        kl_status_free(other);
    }
    return first;
}

bool fault_try_unregister_kernel(kl_kernel *kernel) {
    kl_device *device = kernel->info.device;
    DeviceFaults *faults = &device->faults;
    bool is_needed = false;
    pthread_mutex_lock(&device->lock);
    for (const FaultSlot *slot = kernel->fault_id ? faults->slots : NULL; slot; slot = slot->next)
        is_needed |= is_fault_written(slot->record) && find_kernel_of_fault(device, slot->record) == kernel;
    if (kernel->fault_id && !is_needed) {
        kl_kernel **link = &faults->kernels;
        while (*link != kernel) link = &(*link)->next_raising;
        *link = kernel->next_raising;
        kernel->fault_id = 0;
    }
    kl_kernel *expected = kernel;
    atomic_compare_exchange_strong(&faults->last_kernel, &expected, NULL);
    pthread_mutex_unlock(&device->lock);
    return !is_needed;
}
