#include "runtime/core/reclaimer.h"

#include "runtime/core/device.h"
#include "runtime/core/timeline.h"
#include "system/process.h"

enum { MIN_PASS_THRESHOLD = 96 };

static _Thread_local bool is_reclaiming_on_this_thread; /* An owner's `release` callback may re-enter the runtime. */

static bool can_destroy(Resource *resource, bool may_stall_device) {
    const ResourceType *type = resource->type;
    if (type->stalls_device && !may_stall_device) return false;
    return resource_prune_uses(resource) == 0 && !(type->is_still_needed && type->is_still_needed(resource));
}

/* Returns whether it destroyed any resource, which may have retired others. */
static bool reclaim_resources(kl_device *device, bool may_stall_device) {
    if (is_reclaiming_on_this_thread) return false;
    is_reclaiming_on_this_thread = true;
    Reclaimer *reclaimer = &device->reclaimer;
    reclaimer->active_pass_count++;
    pthread_mutex_lock(&device->lock);
    Resource *list = device->retired;
    device->retired = NULL;
    pthread_mutex_unlock(&device->lock);

    int destroyed_count = 0;
    Resource **link = &list;
    for (Resource *resource; (resource = *link);) {
        if (can_destroy(resource, may_stall_device)) {
            *link = resource->next_retired;
            resource->type->destroy(resource);
            destroyed_count++;
        } else {
            link = &resource->next_retired;
        }
    }

    pthread_mutex_lock(&device->lock);
    *link = device->retired;
    device->retired = list;
    device->retired_count -= destroyed_count;
    reclaimer->pass_threshold = device->retired_count + device->retired_count / 2 + MIN_PASS_THRESHOLD;
    pthread_mutex_unlock(&device->lock);
    reclaimer->pass_count++;
    reclaimer->active_pass_count--;
    is_reclaiming_on_this_thread = false;
    return destroyed_count > 0;
}

void reclaim_if_due(kl_stream *stream) {
    kl_device *device = kl_stream_device(stream);
    if (device->retired_count <= device->reclaimer.pass_threshold) return;
    timeline_poll_all(stream);
    reclaim_resources(device, false);
}

void reclaim_after_wait(kl_device *device) {
    if (!device->retired_count) return;
    timeline_poll_all(NULL);
    reclaim_resources(device, false);
}

void reclaim_completed(kl_device *device) { reclaim_resources(device, false); }

static bool has_work(kl_device *device) { return device->retired_count || pool_is_over_limit(device); }

void reclaim_all(kl_device *device) {
    if (!has_work(device)) return;
    timeline_poll_all(NULL);
    for (int64_t start_time = get_monotonic_time();
         device->reclaimer.active_pass_count && !is_reclaiming_on_this_thread;)
        back_off_polling(start_time);
    while (device->retired_count && reclaim_resources(device, !device->pool.deferral_count)) continue;
    pool_trim(device);
}

static void run_background_pass(kl_device *device) {
    timeline_poll_all(NULL);
    if (timeline_is_device_idle(device))
        reclaim_all(device);
    else
        reclaim_resources(device, false);
}

/* Sleeps for `*delay` nanoseconds, and increases `*delay` for the next time. If there is no work, it first sleeps until
 * there is. */
static void wait_for_work(kl_device *device, int64_t *delay) {
    Reclaimer *reclaimer = &device->reclaimer;
    pthread_mutex_lock(&device->lock);
    for (reclaimer->is_awake = false; !has_work(device); *delay = 0)
        pthread_cond_wait(&reclaimer->wake_condition, &device->lock);
    reclaimer->is_awake = true;
    /* Skip the first delay if the pool is over its limit: another library may be about to need that memory. */
    if (*delay || !pool_is_over_limit(device))
        condition_wait_for(&reclaimer->wake_condition, &device->lock, *delay + MILLISECONDS);
    pthread_mutex_unlock(&device->lock);
    if (*delay < 50 * MILLISECONDS) *delay = *delay * 2 + MILLISECONDS;
}

static void *run_reclaimer(void *context) {
    kl_device *device = context;
    for (int64_t delay = 0;;) {
        uint64_t previous_pass_count = device->reclaimer.pass_count;
        wait_for_work(device, &delay);
        /* While the program's own calls are running passes, another pass would only contend for their locks. */
        if (device->reclaimer.pass_count != previous_pass_count && !pool_is_over_limit(device)) continue;
        if (!shutdown_guard_enter()) return NULL;
        run_background_pass(device);
        shutdown_guard_leave();
    }
}

kl_status start_reclaimer(kl_device *device) {
    device->reclaimer.pass_threshold = MIN_PASS_THRESHOLD;
    return thread_start("kernlet reclaim", run_reclaimer, device);
}

void wake_reclaimer(kl_device *device) {
    if (!device->reclaimer.is_awake) wake_reclaimer_now(device);
}

void wake_reclaimer_now(kl_device *device) { pthread_cond_signal(&device->reclaimer.wake_condition); }
