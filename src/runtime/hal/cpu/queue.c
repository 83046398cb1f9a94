#include "runtime/hal/cpu/queue.h"

#include "runtime/hal/cpu/execute.h"
#include "runtime/hal/cpu/memory.h"
#include "system/process.h"
#include "system/settings.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_QUEUED_TASKS = 1024 }; /* As on a GPU, submitting to a full queue blocks. */

typedef struct CpuQueue CpuQueue;

/* Reached once `queue` has completed `count` tasks. It holds a reference to `queue`, unless that is NULL. */
typedef struct QueuePosition {
    CpuQueue *queue;
    uint64_t count;
} QueuePosition;

typedef struct CpuEvent {
    int reference_count;
    bool has_timing;
    QueuePosition position;
    int64_t time;
} CpuEvent;

typedef enum QueueTaskKind { TASK_COMMAND, TASK_WAIT, TASK_CALLBACK, TASK_TIMESTAMP } QueueTaskKind;

typedef struct QueueTask {
    struct QueueTask *next;
    QueueTaskKind kind;
    QueuePosition awaited;
    kl_callback callback;
    void *context;
    CpuEvent *event;
    Command command;
    alignas(16) char payload[];
} QueueTask;

struct CpuQueue {
    BackendDevice *device;
    int reference_count;
    bool has_thread, is_destroyed;
    pthread_cond_t task_available;
    QueueTask *first, **end;
    _Atomic uint64_t queued_count, completed_count;
    /* How many of this queue's tasks the legacy queue already waits for, and how many of the legacy queue's this one
     * does. */
    uint64_t count_awaited_by_legacy, legacy_count_awaited;
    atomic_bool should_stop;
    uint64_t stop_until; /* After an interrupt, kernels are skipped until `completed_count` reaches this. */
    CpuQueue *next;
};

/* One lock for all CPU devices, whose streams may wait for each other. It is never held while a task runs. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t task_completed = PTHREAD_COND_INITIALIZER;
static CpuQueue *queues;

static kl_status unlock_and_return(kl_status status) {
    pthread_mutex_unlock(&lock);
    return status;
}

/* ---- Called with the lock held ---- */

static void release_queue(CpuQueue *queue) {
    if (!queue || --queue->reference_count) return;
    CpuQueue **link = &queues;
    while (*link != queue) link = &(*link)->next;
    *link = queue->next;
    pthread_cond_destroy(&queue->task_available);
    free(queue);
}

static QueuePosition retain_position(QueuePosition position) {
    if (position.queue) position.queue->reference_count++;
    return position;
}

static QueuePosition get_end_position(CpuQueue *queue) { return (QueuePosition){queue, queue->queued_count}; }

static bool is_reached(QueuePosition position) {
    return !position.queue || position.queue->completed_count >= position.count;
}

static void release_event(CpuEvent *event) {
    if (--event->reference_count) return;
    release_queue(event->position.queue);
    free(event);
}

static void run_command(CpuQueue *queue, const Command *command) {
    if (command->kind == COMMAND_GRAPH) {
        const CommandList *list = command->payload;
        for (int i = 0; i < list->count; i++) run_command(queue, &list->items[i]);
        return;
    }
    cpu_begin_memory_access();
    if (command->kind == COMMAND_TRANSFER) {
        transfer_run(command->payload);
    } else if (!queue->should_stop) {
        CpuLaunch launch = {command->function, command->payload, .shared_size = command->shared_size,
                            .is_cooperative = command->is_cooperative, .stop = &queue->should_stop};
        memcpy(launch.grid, command->grid, sizeof launch.grid);
        memcpy(launch.block, command->block, sizeof launch.block);
        memcpy(launch.cluster, command->cluster, sizeof launch.cluster);
        kl_status status = cpu_execute_grid(&launch);
        if (status && !queue->should_stop)
            queue->device->post_error(queue->device, status);
        else
            kl_status_free(status);
    }
    cpu_end_memory_access();
}

static void run_task(CpuQueue *queue, QueueTask *task) {
    switch (task->kind) {
    case TASK_WAIT:
        while (!is_reached(task->awaited)) pthread_cond_wait(&task_completed, &lock);
        release_queue(task->awaited.queue);
        break;
    case TASK_TIMESTAMP:
        task->event->time = get_monotonic_time();
        release_event(task->event);
        break;
    case TASK_CALLBACK:
    case TASK_COMMAND:
        pthread_mutex_unlock(&lock);
        if (task->kind == TASK_CALLBACK)
            task->callback(task->context, NULL);
        else
            run_command(queue, &task->command);
        spin_then_lock(&lock);
    }
}

/* Returns false if no task arrives before the timeout, or the queue is destroyed. */
static bool wait_for_task(CpuQueue *queue) {
    if (queue->first) return true;
    pthread_mutex_unlock(&lock);
    spin_until(&queue->queued_count, queue->completed_count + 1);
    spin_then_lock(&lock);
    while (!queue->first && !queue->is_destroyed &&
           condition_wait_for(&queue->task_available, &lock, 500 * MILLISECONDS))
        continue;
    return queue->first;
}

static void *run_queue(void *context) {
    CpuQueue *queue = context;
    spin_then_lock(&lock);
    while (wait_for_task(queue)) {
        QueueTask *task = queue->first;
        if (!(queue->first = task->next)) queue->end = &queue->first;
        run_task(queue, task);
        free(task);
        if (queue->completed_count + 1 >= queue->stop_until) queue->should_stop = false;
        queue->completed_count++;
        pthread_cond_broadcast(&task_completed);
    }
    queue->has_thread = false;
    release_queue(queue);
    return unlock_and_return(NULL);
}

static kl_status push_task(CpuQueue *queue, const QueueTask *prototype) {
    if (!queue->has_thread) {
        TRY(thread_start("kernlet stream", run_queue, queue));
        queue->has_thread = true;
        queue->reference_count++;
    }
    QueueTask *task = malloc(sizeof *task + prototype->command.payload_size);
    if (!task) return status_no_memory();
    *task = *prototype;
    if (prototype->command.payload_size)
        memcpy(task->payload, prototype->command.payload, prototype->command.payload_size);
    task->command.payload = task->payload;
    *queue->end = task;
    queue->end = &task->next;
    queue->queued_count++;
    pthread_cond_signal(&queue->task_available);
    return NULL;
}

static kl_status push_wait(CpuQueue *queue, QueuePosition position) {
    if (is_reached(position) || position.queue == queue) return NULL;
    TRY(push_task(queue, &(QueueTask){.kind = TASK_WAIT, .awaited = position}));
    retain_position(position);
    return NULL;
}

static kl_status order_after_queue(CpuQueue *queue, CpuQueue *other, uint64_t *awaited_count) {
    if (*awaited_count == other->queued_count) return NULL;
    TRY(push_wait(queue, get_end_position(other)));
    *awaited_count = other->queued_count;
    return NULL;
}

/* Adds the implicit synchronisation between the legacy stream and all other streams of its device. */
static kl_status sync_with_legacy_stream(CpuQueue *queue) {
    CpuQueue *legacy = queue->device->context;
    if (queue != legacy) return order_after_queue(queue, legacy, &queue->legacy_count_awaited);
    for (CpuQueue *other = queues; other; other = other->next)
        if (other != legacy && other->device == queue->device)
            TRY(order_after_queue(legacy, other, &other->count_awaited_by_legacy));
    return NULL;
}

static kl_status interrupt_device(const BackendDevice *device) {
    for (CpuQueue *queue = queues; queue; queue = queue->next) {
        if (queue->device != device || is_reached(get_end_position(queue))) continue;
        queue->stop_until = queue->queued_count;
        queue->should_stop = true;
    }
    return status_new(KL_INTERRUPTED, "interrupted: the kernels queued on %s were stopped", device->label);
}

static kl_status wait_for_position(QueuePosition position) {
    if (is_reached(position)) return NULL;
    retain_position(position);
    pthread_mutex_unlock(&lock);
    spin_until(&position.queue->completed_count, position.count);
    spin_then_lock(&lock);
    kl_status status = NULL;
    for (int64_t last_check_time = get_monotonic_time(); !status && !is_reached(position);) {
        condition_wait_for(&task_completed, &lock, 50 * MILLISECONDS);
        bool (*check)(void) = interrupt_check;
        if (!check || get_monotonic_time() - last_check_time < 50 * MILLISECONDS) continue;
        pthread_mutex_unlock(&lock);
        bool is_interrupted = check();
        spin_then_lock(&lock);
        last_check_time = get_monotonic_time();
        if (is_interrupted) status = interrupt_device(position.queue->device);
    }
    release_queue(position.queue);
    return status;
}

static kl_status query_position(QueuePosition position, bool *out_done) {
    if (!out_done) return wait_for_position(position);
    *out_done = is_reached(position);
    return NULL;
}

static kl_status enqueue_task(CpuQueue *queue, const QueueTask *prototype) {
    if (prototype->kind == TASK_COMMAND && queue->queued_count - queue->completed_count >= MAX_QUEUED_TASKS)
        TRY(wait_for_position((QueuePosition){queue, queue->queued_count - MAX_QUEUED_TASKS / 2}));
    TRY(sync_with_legacy_stream(queue));
    return push_task(queue, prototype);
}

/* ---- Back-end entries ---- */

kl_status cpu_stream_create(BackendDevice *device, bool is_per_thread, void **out_stream) {
    (void)is_per_thread;
    CpuQueue *queue = calloc(1, sizeof *queue);
    if (!queue) return status_no_memory();
    queue->device = device;
    queue->reference_count = 1;
    queue->end = &queue->first;
    pthread_cond_init(&queue->task_available, NULL);
    *out_stream = queue;
    spin_then_lock(&lock);
    queue->next = queues;
    queues = queue;
    return unlock_and_return(NULL);
}

kl_status cpu_open(BackendDevice *device, void **out_legacy_stream) {
    TRY(cpu_stream_create(device, false, out_legacy_stream));
    device->context = *out_legacy_stream;
    if (is_check_enabled("races")) device->poison = cpu_poison;
    return NULL;
}

void cpu_stream_destroy(BackendDevice *device, void *stream) {
    (void)device;
    CpuQueue *queue = stream;
    spin_then_lock(&lock);
    queue->is_destroyed = true;
    pthread_cond_signal(&queue->task_available);
    release_queue(queue);
    pthread_mutex_unlock(&lock);
}

/* Only external streams are asked for an id, and no other library creates CPU streams. */
kl_status cpu_stream_get_id(BackendDevice *device, void *stream, uint64_t *out_id) {
    *out_id = 0;
    return status_new(KL_INVALID_ARGUMENT, "%p is not the handle of a live stream on %s", stream, device->label);
}

kl_status cpu_stream_query(BackendDevice *device, void *stream, bool *out_done) {
    (void)device;
    spin_then_lock(&lock);
    kl_status status = sync_with_legacy_stream(stream);
    return unlock_and_return(status ? status : query_position(get_end_position(stream), out_done));
}

kl_status cpu_synchronize(BackendDevice *device) {
    /* Wait for each queue in turn. Waiting through the legacy stream would also block other threads' later work. */
    kl_status status = NULL;
    spin_then_lock(&lock);
    QueuePosition position = retain_position(get_end_position(queues));
    while (position.queue) {
        if (!status && position.queue->device == device) status = wait_for_position(position);
        QueuePosition next =
            position.queue->next ? retain_position(get_end_position(position.queue->next)) : (QueuePosition){0};
        release_queue(position.queue);
        position = next;
    }
    return unlock_and_return(status);
}

kl_status cpu_stream_wait_event(BackendDevice *device, void *stream, void *event) {
    (void)device;
    spin_then_lock(&lock);
    return unlock_and_return(push_wait(stream, ((CpuEvent *)event)->position));
}

kl_status cpu_stream_add_callback(BackendDevice *device, void *stream, kl_callback callback, void *context) {
    (void)device;
    spin_then_lock(&lock);
    return unlock_and_return(
        enqueue_task(stream, &(QueueTask){.kind = TASK_CALLBACK, .callback = callback, .context = context}));
}

kl_status cpu_submit(BackendDevice *device, void *stream, const Command *command) {
    (void)device;
    spin_then_lock(&lock);
    return unlock_and_return(enqueue_task(stream, &(QueueTask){.kind = TASK_COMMAND, .command = *command}));
}

kl_status cpu_event_create(BackendDevice *device, bool has_timing, void **out_event) {
    (void)device;
    CpuEvent *event = *out_event = malloc(sizeof *event);
    if (!event) return status_no_memory();
    *event = (CpuEvent){.reference_count = 1, .has_timing = has_timing};
    return NULL;
}

void cpu_event_destroy(BackendDevice *device, void *event) {
    (void)device;
    spin_then_lock(&lock);
    release_event(event);
    pthread_mutex_unlock(&lock);
}

static kl_status record_event(CpuEvent *event, CpuQueue *queue) {
    TRY(sync_with_legacy_stream(queue));
    if (event->has_timing) {
        TRY(push_task(queue, &(QueueTask){.kind = TASK_TIMESTAMP, .event = event}));
        event->reference_count++;
    }
    QueuePosition previous = event->position;
    event->position = retain_position(get_end_position(queue));
    release_queue(previous.queue);
    return NULL;
}

kl_status cpu_event_record(BackendDevice *device, void *event, void *stream) {
    (void)device;
    spin_then_lock(&lock);
    return unlock_and_return(record_event(event, stream));
}

kl_status cpu_event_query(BackendDevice *device, void *event, bool *out_done) {
    (void)device;
    spin_then_lock(&lock);
    return unlock_and_return(query_position(((CpuEvent *)event)->position, out_done));
}

kl_status cpu_event_get_elapsed_time(BackendDevice *device, void *start, void *end, float *out_milliseconds) {
    (void)device;
    const CpuEvent *first = start, *last = end;
    spin_then_lock(&lock);
    if (!is_reached(first->position) || !is_reached(last->position))
        return unlock_and_return(
            status_new(KL_INVALID_STATE, "both events must be done: wait for the later one first"));
    *out_milliseconds = (float)((double)(last->time - first->time) / MILLISECONDS);
    return unlock_and_return(NULL);
}
