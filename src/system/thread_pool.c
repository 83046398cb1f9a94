#include "system/thread_pool.h"

#include "system/settings.h"
#include "system/threads.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>

enum { MAX_WORKERS = 1024, MAX_TASKS = 16, CACHE_LINE_SIZE = 64 };

/* Workers join a task without a lock, since contention among sixteen of them would cost more than a small task. Task
 * slots are never freed, so at worst a late worker joins the slot's next task. */
typedef struct PoolTask {
    _Alignas(CACHE_LINE_SIZE)
        atomic_int open_worker_count; /* A worker joins by decrementing this from a positive value. */
    atomic_bool is_in_use;
    void (*body)(void *context);
    void *context;
    _Atomic uint64_t finished_count;
} PoolTask;

static struct ThreadPool {
    pthread_mutex_t lock; /* For starting threads, and for going to sleep. */
    pthread_cond_t task_posted, worker_finished;
    atomic_int thread_count, sleeping_worker_count, sleeping_caller_count;
    _Alignas(CACHE_LINE_SIZE) _Atomic uint64_t post_count;
    PoolTask tasks[MAX_TASKS];
} pool;

static int thread_limit;
static pthread_once_t once = PTHREAD_ONCE_INIT;

/* Also runs in the child of a fork, which inherits none of the threads. */
static void reset_pool(void) {
    pool = (struct ThreadPool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

static void initialise_pool(void) {
    cpu_set_t cores;
    long count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    count = (long)get_numeric_setting(NUMERIC_CPU_THREADS, (double)count);
    thread_limit = count < MAX_WORKERS ? (int)count : MAX_WORKERS;
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

int thread_pool_get_size(void) {
    pthread_once(&once, initialise_pool);
    return thread_limit;
}

/* Returns NULL if no task needs another worker. */
static PoolTask *join_task(void) {
    for (PoolTask *task = pool.tasks; task < pool.tasks + MAX_TASKS; task++)
        if (task->open_worker_count > 0 && task->open_worker_count-- > 0) return task;
    return NULL;
}

/* Tasks come in bursts, so spin for the next one before sleeping. */
static void wait_for_task(uint64_t last_post_count) {
    if (spin_until(&pool.post_count, last_post_count + 1)) return;
    spin_then_lock(&pool.lock);
    pool.sleeping_worker_count++;
    if (pool.post_count == last_post_count) pthread_cond_wait(&pool.task_posted, &pool.lock);
    pool.sleeping_worker_count--;
    pthread_mutex_unlock(&pool.lock);
}

/* Wakes `count` of the `sleeper_count` threads that wait on `condition`. Taking the lock first prevents a lost wake-up:
 * a thread holds it from its decision to sleep until it sleeps. */
static void wake_threads(pthread_cond_t *condition, int count, int sleeper_count) {
    if (count <= 0 || !sleeper_count) return;
    spin_then_lock(&pool.lock);
    pthread_mutex_unlock(&pool.lock);
    if (count >= sleeper_count)
        pthread_cond_broadcast(condition);
    else
        for (int i = 0; i < count; i++) pthread_cond_signal(condition);
}

static void *run_worker(void *unused) {
    for (;;) {
        uint64_t last_post_count = pool.post_count;
        PoolTask *task = join_task();
        if (!task) {
            wait_for_task(last_post_count);
            continue;
        }
        task->body(task->context);
        task->finished_count++;
        wake_threads(&pool.worker_finished, INT_MAX, pool.sleeping_caller_count);
    }
    return unused;
}

static void start_threads(int count) {
    spin_then_lock(&pool.lock);
    for (; pool.thread_count < count; pool.thread_count++) {
        kl_status status = thread_start("kernlet worker", run_worker, NULL);
        if (!status) continue;
        kl_status_free(status); /* The caller can complete the task without workers. */
        break;
    }
    pthread_mutex_unlock(&pool.lock);
}

/* Returns NULL if all task slots are in use, in which case no thread would be idle anyway. */
static PoolTask *post_task(int worker_count, void (*body)(void *context), void *context) {
    PoolTask *task = pool.tasks;
    while (atomic_exchange(&task->is_in_use, true))
        if (++task == pool.tasks + MAX_TASKS) return NULL;
    task->body = body;
    task->context = context;
    task->finished_count = 0;
    task->open_worker_count = worker_count;
    pool.post_count++;
    if (pool.thread_count < worker_count) start_threads(worker_count);
    /* If another task is running, the threads that are awake may all be busy with it. */
    int sleeping_worker_count = pool.sleeping_worker_count,
        idle_count = task == pool.tasks ? pool.thread_count - sleeping_worker_count : 0;
    wake_threads(&pool.task_posted, worker_count - idle_count, sleeping_worker_count);
    return task;
}

static void wait_for_workers(PoolTask *task, int worker_count) {
    int unclaimed_count = atomic_exchange(&task->open_worker_count, 0);
    uint64_t joined_count = (uint64_t)(unclaimed_count > 0 ? worker_count - unclaimed_count : worker_count);
    if (task->finished_count < joined_count && !spin_until(&task->finished_count, joined_count)) {
        spin_then_lock(&pool.lock);
        pool.sleeping_caller_count++;
        while (task->finished_count < joined_count) pthread_cond_wait(&pool.worker_finished, &pool.lock);
        pool.sleeping_caller_count--;
        pthread_mutex_unlock(&pool.lock);
    }
    task->is_in_use = false;
}

void thread_pool_run(int worker_count, void (*body)(void *context), void *context) {
    if (worker_count >= thread_pool_get_size()) worker_count = thread_pool_get_size() - 1;
    PoolTask *task = worker_count > 0 ? post_task(worker_count, body, context) : NULL;
    body(context);
    if (task) wait_for_workers(task, worker_count);
}
