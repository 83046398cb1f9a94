#include "toolchain/subprocess.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

bool run_subprocess(Arena *arena, const char *description, const char *const *command,
                    posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes) {
    pid_t child;
    int error = posix_spawn(&child, command[0], actions, attributes, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(actions);
    if (error) arena_throw(arena, status_new(KL_UNAVAILABLE, "cannot run %s: %s", command[0], strerror(error)));
    int wait_status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &wait_status, 0));
    if (WIFSIGNALED(wait_status))
        arena_throw(arena, status_new(KL_UNAVAILABLE, "%s was killed by a signal: %s", description,
                                      strsignal(WTERMSIG(wait_status))));
    return wait_status == 0;
}
