/* Runs the compilers in a child process, so that one that crashes or never terminates costs only that build. NVRTC
 * loops forever on a few sources, and a thread cannot be stopped inside it.
 *
 * The child is the executable `_build_worker`, in the directory of this library. Its standard input is an in-memory
 * file that holds the request, to which it appends the response. */
#pragma once

#include "toolchain/toolchain.h"

/* Like run_compilers. The child is killed after `options->cpu_time_limit` seconds. */
BuildResult run_compilers_in_worker(Arena *arena, const BuildOptions *options);
/* The child's main function. Returns its exit status. */
int serve_build_request(void);
