/* Runs a child process to completion. */
#pragma once

#include "base/arena.h"

#include <spawn.h>

/* `command` is a NULL-terminated argv, and `attributes` may be NULL. Destroys `actions`. Throws if the child cannot be
 * started, or is killed by a signal. Returns whether it exited with status 0, or its status was discarded because this
 * process ignores SIGCHLD: so the caller must check the child's output too. */
bool run_subprocess(Arena *arena, const char *description, const char *const *command,
                    posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes);
