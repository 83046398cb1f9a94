/* Thread creation, clocks, and polling and spinning primitives. */
#pragma once

#include "base/status.h"

#include <pthread.h>
#include <stdatomic.h>

#define MICROSECONDS 1000LL
#define MILLISECONDS 1000000LL

/* The thread is detached, and blocks all asynchronous signals. */
kl_status thread_start(const char *name, void *(*body)(void *context), void *context);
/* Returns nanoseconds. */
int64_t get_monotonic_time(void);
void sleep_nanoseconds(int64_t nanoseconds);
/* pthread_cond_wait with a timeout. Returns false if `nanoseconds` elapse first. */
bool condition_wait_for(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t nanoseconds);

/* Backs off in a polling loop that began at `start_time`: yields at first, then sleeps for a fraction of the elapsed
 * time. */
void back_off_polling(int64_t start_time);
/* Spins for about as long as a sleep and a wake-up would take. Returns whether `*counter` reached `target_value`. */
bool spin_until(const _Atomic uint64_t *counter, uint64_t target_value);
/* Locks a mutex, spinning before it sleeps. For locks that are held for only a few instructions. */
void spin_then_lock(pthread_mutex_t *lock);
/* Sets `*value` to the larger of itself and `minimum`. */
void atomic_store_max(_Atomic uint64_t *value, uint64_t minimum);
