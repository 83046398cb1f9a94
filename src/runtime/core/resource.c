#include "runtime/core/resource.h"

#include "runtime/core/device.h"
#include "runtime/core/reclaimer.h"
#include "runtime/core/timeline.h"

#include <string.h>

void resource_init(Resource *resource, const ResourceType *type, kl_device *device) {
    resource->type = type;
    resource->device = device;
    resource->use_count = 0;
    atomic_store_explicit(&resource->last_sequence, 0, memory_order_relaxed);
    atomic_store_explicit(&resource->reference_count, 1, memory_order_release);
}

void resource_retain(Resource *resource) {
    atomic_fetch_add_explicit(&resource->reference_count, 1, memory_order_relaxed);
}

bool resource_try_retain(Resource *resource) {
    int count = resource->reference_count;
    while (count > 0)
        if (atomic_compare_exchange_weak(&resource->reference_count, &count, count + 1)) return true;
    return false;
}

bool resource_drop(Resource *resource) {
    /* The child of a fork must not destroy the resources that it inherited from the parent. */
    return --resource->reference_count == 0 && resource->device->state != DEVICE_FORKED;
}

void resource_retire(Resource *resource) {
    kl_device *device = resource->device;
    pthread_mutex_lock(&device->lock);
    resource->next_retired = device->retired;
    device->retired = resource;
    device->retired_count++;
    pthread_mutex_unlock(&device->lock);
    wake_reclaimer(device);
}

void resource_release(Resource *resource) {
    if (resource && resource_drop(resource)) resource_retire(resource);
}

int resource_prune_uses(Resource *resource) {
    int kept_count = 0;
    for (int i = 0; i < resource->use_count; i++)
        if (!use_is_complete(resource->uses[i])) resource->uses[kept_count++] = resource->uses[i];
    return resource->use_count = kept_count;
}

static void add_use(Resource *resource, StreamUse use) {
    for (int i = 0; i < resource->use_count; i++) {
        StreamUse *existing = &resource->uses[i];
        if (existing->stream != use.stream) continue;
        if (existing->sequence < use.sequence) existing->sequence = use.sequence;
        return;
    }
    if (resource_prune_uses(resource) == MAX_TRACKED_USES) {
        resource->use_count = 0;
        use = get_all_streams_use();
    }
    resource->uses[resource->use_count++] = use;
}

void resource_record_use(Resource *resource, StreamUse use) {
    if (atomic_load_explicit(&resource->last_sequence, memory_order_relaxed) == use.sequence) return;
    pthread_mutex_lock(&resource->device->lock);
    add_use(resource, use);
    atomic_store_explicit(&resource->last_sequence, use.sequence, memory_order_relaxed);
    pthread_mutex_unlock(&resource->device->lock);
}

int resource_get_pending_uses(Resource *resource, StreamUse out_uses[MAX_TRACKED_USES]) {
    pthread_mutex_lock(&resource->device->lock);
    int count = resource_prune_uses(resource);
    memcpy(out_uses, resource->uses, sizeof(StreamUse) * (size_t)count);
    pthread_mutex_unlock(&resource->device->lock);
    return count;
}

kl_status resource_wait(Resource *resource) {
    StreamUse uses[MAX_TRACKED_USES];
    int count = resource_get_pending_uses(resource, uses);
    for (int i = 0; i < count; i++) TRY(use_wait(uses[i]));
    return NULL;
}
