#include "system/process.h"

#include <stdlib.h>

void (*_Atomic driver_log)(const char *entry_point);
bool (*_Atomic interrupt_check)(void);
atomic_bool per_thread_default;
_Thread_local bool in_stream_callback;

static atomic_bool is_shut_down;
static atomic_int active_section_count;
static _Thread_local int thread_section_count;

void kl_set_driver_log(void (*log)(const char *entry_point)) { driver_log = log; }

void kl_set_per_thread_default(bool enabled) { per_thread_default = enabled; }

void kl_set_interrupt_check(bool (*check)(void)) { interrupt_check = check; }

bool shutdown_guard_enter(void) {
    active_section_count++;
    thread_section_count++;
    if (!is_shut_down) return true;
    shutdown_guard_leave();
    return false;
}

void shutdown_guard_leave(void) {
    thread_section_count--;
    active_section_count--;
}

static void shut_down(int64_t timeout) {
    is_shut_down = true;
    for (int64_t start_time = get_monotonic_time();
         active_section_count > thread_section_count && get_monotonic_time() - start_time < timeout;)
        back_off_polling(start_time);
}

kl_status kl_shutdown(void) {
    shut_down(INT64_MAX);
    return NULL;
}

/* The timeout keeps a callback that never returns from blocking the process's exit. */
static void shut_down_at_exit(void) { shut_down(1000 * MILLISECONDS); }

static void reset_after_fork(void) { active_section_count = thread_section_count; }

void register_shutdown_at_exit(void) {
    atexit(shut_down_at_exit);
    pthread_atfork(NULL, NULL, reset_after_fork);
}
