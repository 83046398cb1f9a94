/* A process-wide pool with one thread for each core, for CPU kernels and large host copies. */
#pragma once

/* The number of threads that can run at once, including the caller: KERNLET_CPU_THREADS, or else the core count. */
int thread_pool_get_size(void);
/* Calls `body` on this thread, and on up to `worker_count` pool threads as they become idle. Returns when all those
 * calls have returned. No worker is guaranteed to join, so `body` must take chunks from a shared counter until none
 * remains. Several threads may call this concurrently. */
void thread_pool_run(int worker_count, void (*body)(void *context), void *context);
