#include "toolchain/jobs.h"

#include <pthread.h>
#include <sched.h>

enum { MAX_THREADS = 12, STACK_SIZE = 64 << 20 }; /* NVRTC gains little from more threads, and recurses deeply. */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_completed = PTHREAD_COND_INITIALIZER;
static BackgroundJob queue = {.previous = &queue, .next = &queue};
static int thread_count, running_count, pause_count;

static void dequeue_job(BackgroundJob *job) {
    job->previous->next = job->next;
    job->next->previous = job->previous;
    job->state = JOB_IDLE;
}

/* The caller holds the lock, which is released while the job runs. */
static void run_job(BackgroundJob *job) {
    if (job->state == JOB_QUEUED) dequeue_job(job);
    job->state = JOB_RUNNING;
    running_count++;
    pthread_mutex_unlock(&lock);
    job->run(job);
    pthread_mutex_lock(&lock);
    running_count--;
    job->state = JOB_DONE;
    pthread_cond_broadcast(&job_completed);
}

static void *run_worker(void *unused) {
    pthread_mutex_lock(&lock);
    while (queue.next != &queue && !pause_count) run_job(queue.next);
    thread_count--;
    pthread_mutex_unlock(&lock);
    return unused;
}

static void add_thread(void) {
    cpu_set_t cores;
    int core_count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MAX_THREADS;
    if (pause_count || thread_count >= core_count || thread_count >= MAX_THREADS) return;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_t thread;
    /* If no thread can be created, job_wait runs the job. */
    if (pthread_create(&thread, &attributes, run_worker, NULL) == 0) thread_count++;
    pthread_attr_destroy(&attributes);
}

static void lock_and_pause(void) {
    pthread_mutex_lock(&lock);
    pause_count++;
    while (running_count) pthread_cond_wait(&job_completed, &lock);
}

static void resume_parent(void) {
    pause_count--;
    if (queue.next != &queue) add_thread();
    pthread_mutex_unlock(&lock);
}

static void resume_child(void) {
    pause_count = thread_count = 0;
    job_completed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

static void register_fork_handlers(void) { pthread_atfork(lock_and_pause, resume_parent, resume_child); }

static void lock_queue(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
    pthread_mutex_lock(&lock);
}

void job_start(BackgroundJob *job) {
    lock_queue();
    if (job->state == JOB_IDLE) {
        job->state = JOB_QUEUED;
        job->previous = queue.previous;
        job->next = &queue;
        job->previous->next = job;
        queue.previous = job;
        add_thread();
    }
    pthread_mutex_unlock(&lock);
}

void job_wait(BackgroundJob *job) {
    lock_queue();
    while (job->state == JOB_RUNNING) pthread_cond_wait(&job_completed, &lock);
    if (job->state != JOB_DONE) run_job(job);
    pthread_mutex_unlock(&lock);
}

void job_reset(BackgroundJob *job) {
    lock_queue();
    job->state = JOB_IDLE;
    pthread_mutex_unlock(&lock);
}

bool job_cancel(BackgroundJob *job) {
    lock_queue();
    if (job->state == JOB_QUEUED) dequeue_job(job);
    bool is_cancelled = job->state != JOB_RUNNING;
    pthread_mutex_unlock(&lock);
    return is_cancelled;
}

void jobs_stop(void) {
    pthread_mutex_lock(&lock);
    for (BackgroundJob *job = queue.next; job != &queue; job = job->next)
        if (!job->is_required_at_exit) dequeue_job(job);
    while (queue.next != &queue) run_job(queue.next);
    pthread_mutex_unlock(&lock);
    lock_and_pause();
    pthread_mutex_unlock(&lock);
}
