#include "system/threads.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#define SECONDS 1000000000LL
#define THREAD_STACK_SIZE ((size_t)64 << 20) /* For CPU kernels' local arrays. Untouched pages are free. */

kl_status thread_start(const char *name, void *(*body)(void *context), void *context) {
    sigset_t blocked_signals, saved_mask;
    sigfillset(&blocked_signals);
    const int synchronous_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < sizeof synchronous_signals / sizeof *synchronous_signals; i++)
        sigdelset(&blocked_signals, synchronous_signals[i]);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &blocked_signals, &saved_mask);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, body, context);
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    pthread_attr_destroy(&attributes);
    if (error) return status_new(KL_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(thread, name);
    pthread_detach(thread);
    return NULL;
}

static struct timespec to_timespec(int64_t nanoseconds) {
    return (struct timespec){.tv_sec = nanoseconds / SECONDS, .tv_nsec = nanoseconds % SECONDS};
}

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECONDS + now.tv_nsec;
}

int64_t get_monotonic_time(void) { return read_clock(CLOCK_MONOTONIC); }

void sleep_nanoseconds(int64_t nanoseconds) {
    struct timespec duration = to_timespec(nanoseconds);
    nanosleep(&duration, NULL);
}

bool condition_wait_for(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t nanoseconds) {
    struct timespec deadline = to_timespec(read_clock(CLOCK_REALTIME) + nanoseconds);
    return pthread_cond_timedwait(condition, lock, &deadline) == 0;
}

void back_off_polling(int64_t start_time) {
    int64_t elapsed = get_monotonic_time() - start_time;
    if (elapsed < 200 * MICROSECONDS) {
        sched_yield();
        return;
    }
    sleep_nanoseconds(elapsed < 32 * MILLISECONDS ? elapsed / 32 : MILLISECONDS);
}

/* A spin-wait hint: idles for a few tens of nanoseconds, without using the memory bus or the sibling hardware
 * thread. */
static void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

bool spin_until(const _Atomic uint64_t *counter, uint64_t target_value) {
    for (int64_t start_time = get_monotonic_time(); get_monotonic_time() - start_time < 100 * MICROSECONDS;) {
        for (int i = 0; i < 32; i++, cpu_relax())
            if (atomic_load(counter) >= target_value) return true;
        sched_yield(); /* The awaited thread may need this core. */
    }
    return false;
}

void spin_then_lock(pthread_mutex_t *lock) {
    for (int attempt = 0; attempt < 200; attempt++) {
        if (pthread_mutex_trylock(lock) == 0) return;
        for (int i = 0; i <= attempt / 16; i++) cpu_relax();
    }
    pthread_mutex_lock(lock);
}

void atomic_store_max(_Atomic uint64_t *value, uint64_t minimum) {
    uint64_t current = atomic_load(value);
    while (current < minimum && !atomic_compare_exchange_weak(value, &current, minimum)) continue;
}
