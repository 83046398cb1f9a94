/* Assigns fault slots, and tracks which of them each wait covers. */
#include "runtime/core/device.h"
#include "runtime/core/module.h"
#include "runtime/core/stream.h"

#include <stdlib.h>
#include <string.h>

/* A port's token has the kernel's `fault_id` in its low KERNEL_ID_BITS bits, and the epoch above them. */
enum { KERNEL_ID_BITS = 24, KERNEL_ID_MASK = (1 << KERNEL_ID_BITS) - 1, RECORDS_PER_BLOCK = 64 };

const FaultScope all_faults = {.has_all_slots = true};

/* ---- Slots ---- */

/* Needs the lock. Takes ownership of `*new_slot` if no slot is free. Returns NULL if `free_records` is empty too. */
static FaultSlot *take_slot(DeviceFaults *faults, FaultSlot **new_slot) {
    FaultSlot *slot = faults->slots;
    while (slot && (slot->has_owner || is_fault_written(slot->record))) slot = slot->next;
    if (!slot && faults->free_record_count) {
        slot = *new_slot;
        *new_slot = NULL;
        *slot = (FaultSlot){faults->free_records++, .next = faults->slots};
        faults->free_record_count--;
        faults->slots = slot;
    }
    if (slot) slot->has_owner = true;
    return slot;
}

static kl_status allocate_records(kl_device *device) {
    kl_memory_info block = {device, KL_MEMORY_PINNED, .size = sizeof(kl_fault) * RECORDS_PER_BLOCK};
    TRY(RETRY_IF_OUT_OF_MEMORY(device, device->backend->allocate(&device->hal, &block)));
    memset(block.host_address, 0, block.size);
    pthread_mutex_lock(&device->lock);
    bool is_needed = !device->faults.free_record_count;
    if (is_needed) {
        device->faults.free_records = block.host_address;
        device->faults.free_record_count = RECORDS_PER_BLOCK;
    }
    pthread_mutex_unlock(&device->lock);
    if (!is_needed) device->backend->free(&device->hal, &block);
    return NULL;
}

static kl_status assign_slot(kl_device *device, FaultScope *scope) {
    FaultSlot *new_slot = malloc(sizeof *new_slot);
    kl_status status = new_slot ? NULL : status_no_memory();
    while (!status && !scope->slot) {
        pthread_mutex_lock(&device->lock);
        if (!scope->slot) scope->slot = take_slot(&device->faults, &new_slot);
        pthread_mutex_unlock(&device->lock);
        if (!scope->slot) status = allocate_records(device);
    }
    free(new_slot);
    return status;
}

void reset_fault_scope(kl_device *device, FaultScope *scope) {
    if (!scope->slot && !scope->dependency_count) return;
    pthread_mutex_lock(&device->lock);
    if (scope->slot) scope->slot->has_owner = false;
    scope->slot = NULL;
    scope->dependency_count = 0;
    atomic_store_explicit(&scope->last_dependency_epoch, 0, memory_order_relaxed);
    pthread_mutex_unlock(&device->lock);
}

/* ---- Tokens ---- */

kl_kernel *find_kernel_of_fault(const kl_device *device, const kl_fault *fault) {
    kl_kernel *kernel = device->faults.kernels;
    while (kernel && kernel->fault_id != (fault->kernel & KERNEL_ID_MASK)) kernel = kernel->next_raising;
    return kernel;
}

static void assign_kernel_id(kl_device *device, kl_kernel *kernel) {
    DeviceFaults *faults = &device->faults;
    pthread_mutex_lock(&device->lock);
    if (!kernel->fault_id) {
        kl_fault probe;
        do probe.kernel = ++faults->last_kernel_id & KERNEL_ID_MASK;
        while (!probe.kernel || (faults->last_kernel_id > KERNEL_ID_MASK && find_kernel_of_fault(device, &probe)));
        kernel->next_raising = faults->kernels;
        faults->kernels = kernel;
        kernel->fault_id = (uint32_t)probe.kernel;
    }
    pthread_mutex_unlock(&device->lock);
}

kl_status make_fault_port(kl_kernel *kernel, FaultScope *scope, kl_fault_port *out_port) {
    kl_device *device = kernel->info.device;
    if (!scope->slot) TRY(assign_slot(device, scope));
    if (!kernel->fault_id) assign_kernel_id(device, kernel);
    /* The next event gets this epoch. */
    *out_port = (kl_fault_port){scope->slot->record, (device->faults.epoch + 1) << KERNEL_ID_BITS | kernel->fault_id};
    return NULL;
}

static bool was_launched_by(const kl_fault *fault, uint64_t epoch) {
    return !epoch || (int64_t)((epoch << KERNEL_ID_BITS | KERNEL_ID_MASK) - fault->kernel) >= 0;
}

/* ---- Scopes ---- */

static bool is_fault_in_own_scope(const FaultSlot *slot, const FaultScope *scope) {
    bool is_covered = slot == scope->slot && was_launched_by(slot->record, scope->epoch);
    for (int i = 0; !is_covered && i < scope->dependency_count; i++) {
        const FaultBound *bound = &scope->dependencies[i];
        is_covered = (!bound->slot || bound->slot == slot) && was_launched_by(slot->record, bound->epoch);
    }
    return is_covered;
}

/* Every stream synchronises with the legacy stream, so every scope includes that stream's. */
bool is_fault_in_scope(const kl_device *device, const FaultSlot *slot, const FaultScope *scope) {
    const FaultScope *legacy = &device->streams[KL_STREAM_LEGACY]->faults;
    if ((scope->has_all_slots || is_fault_in_own_scope(slot, legacy)) && was_launched_by(slot->record, scope->epoch))
        return true;
    return is_fault_in_own_scope(slot, scope);
}

/* These two need the lock. */
static kl_status reserve_bounds(FaultScope *scope, int count) {
    if (count <= scope->dependency_capacity) return NULL;
    FaultBound *bounds = realloc(scope->dependencies, 2 * (size_t)count * sizeof *bounds);
    if (!bounds) return status_no_memory();
    scope->dependencies = bounds;
    scope->dependency_capacity = 2 * count;
    return NULL;
}

static void add_bound(FaultScope *scope, FaultBound bound) {
    int index = 0;
    while (index < scope->dependency_count && scope->dependencies[index].slot != bound.slot) index++;
    if (index == scope->dependency_count)
        scope->dependencies[scope->dependency_count++] = bound;
    else if (scope->dependencies[index].epoch < bound.epoch)
        scope->dependencies[index].epoch = bound.epoch;
}

kl_status snapshot_fault_scope(kl_device *device, FaultScope *snapshot, const FaultScope *scope) {
    atomic_store_explicit(&snapshot->slot, scope->slot, memory_order_relaxed);
    atomic_store_explicit(&snapshot->has_all_slots, scope->has_all_slots, memory_order_relaxed);
    atomic_store_explicit(&snapshot->epoch, ++device->faults.epoch, memory_order_release);
    if (!scope->dependency_count && !snapshot->dependency_count) return NULL;
    pthread_mutex_lock(&device->lock);
    int count = scope->dependency_count;
    kl_status status = reserve_bounds(snapshot, count);
    for (int i = 0; !status && i < count; i++) snapshot->dependencies[i] = scope->dependencies[i];
    if (!status) snapshot->dependency_count = count;
    pthread_mutex_unlock(&device->lock);
    return status;
}

kl_status extend_fault_scope(kl_device *device, FaultScope *scope, const FaultScope *other) {
    uint64_t epoch = other->epoch;
    if (epoch == scope->last_dependency_epoch || !device->faults.slots) return NULL;
    bool has_bound = other->slot || other->has_all_slots;
    if (!has_bound && !other->dependency_count) return NULL;
    FaultBound own = {other->has_all_slots ? NULL : other->slot, epoch};
    pthread_mutex_lock(&device->lock);
    kl_status status = reserve_bounds(scope, scope->dependency_count + other->dependency_count + 1);
    if (!status && has_bound) add_bound(scope, own);
    for (int i = 0; !status && i < other->dependency_count; i++) add_bound(scope, other->dependencies[i]);
    if (!status) atomic_store_explicit(&scope->last_dependency_epoch, epoch, memory_order_relaxed);
    pthread_mutex_unlock(&device->lock);
    return status;
}

void clear_fault_dependencies(kl_device *device, FaultScope *scope) {
    pthread_mutex_lock(&device->lock);
    scope->dependency_count = 0;
    atomic_store_explicit(&scope->last_dependency_epoch, 0, memory_order_relaxed);
    pthread_mutex_unlock(&device->lock);
}
