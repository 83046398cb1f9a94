/* A queue of compilations that run concurrently in the background.
 *
 * Threads exist only while there are jobs. A fork waits for the running jobs, because the compilers' internal locks
 * would otherwise stay locked in the child. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef enum JobState { JOB_IDLE, JOB_QUEUED, JOB_RUNNING, JOB_DONE } JobState;

typedef struct BackgroundJob { /* Zero it and set `run`, which must not wait for another job or for the GIL. */
    void (*run)(struct BackgroundJob *job);
    bool is_required_at_exit; /* It runs before the process exits, even if nothing waits for it. */
    _Atomic JobState state;
    struct BackgroundJob *previous, *next;
} BackgroundJob;

/* Queues an idle job. `*job` must stay valid until job_wait or job_cancel returns. */
void job_start(BackgroundJob *job);
/* Returns once the job has run. It runs on this thread if no other has started it. Several threads may wait for one
 * job. */
void job_wait(BackgroundJob *job);
/* Returns a completed job to JOB_IDLE, so that it can run again. */
void job_reset(BackgroundJob *job);
/* Removes the job from the queue. Returns false if it is running. */
bool job_cancel(BackgroundJob *job);
static inline bool job_is_done(const BackgroundJob *job) { return job->state == JOB_DONE; }
/* Completes the jobs that are running or `is_required_at_exit`, and starts no more in the background. Call it before
 * the exit handlers run, since they crash a running compiler. */
void jobs_stop(void);
