/* Process-wide state: the user's hooks, and the guard that blocks callbacks after shutdown. */
#pragma once

#include "system/threads.h"

extern void (*_Atomic driver_log)(const char *entry_point);
extern bool (*_Atomic interrupt_check)(void);
extern atomic_bool per_thread_default;
/* True while this thread runs a stream callback, in which the driver may not be called. */
extern _Thread_local bool in_stream_callback;

/* Bracket each call into user code, and the driver calls of the runtime's own threads: shutdown waits for these
 * sections. After shutdown, shutdown_guard_enter returns false, and shutdown_guard_leave must not be called. */
bool shutdown_guard_enter(void);
void shutdown_guard_leave(void);
/* Registers an atexit handler that shuts down, which runs before the exit handlers of the libraries loaded so far. */
void register_shutdown_at_exit(void);
