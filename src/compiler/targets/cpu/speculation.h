/* Decides where a fast path (fast_path.h) may test an assumption about its threads. If the test fails, the threads
 * start again in the general code, so nothing that they have done may be observable twice. */
#pragma once

#include "compiler/program/pass_context.h"

/* Each array is by node id. */
typedef struct SpeculationInfo {
    /* Every side effect that any lane may have had before it stores to a local array, or to an array that `function`
     * does not read. Running those stores again gives the same memory. */
    bool *is_restartable;
    /* It depends on a loop counter that sweeps over many values, as `j` does in `for j in range(n): if j < i`. An
     * assumption about it would fail in some iteration of nearly every group. */
    bool *is_sweeping;
    bool *is_speculable; /* For analyse_speculative_uniformity. */
} SpeculationInfo;

SpeculationInfo analyse_speculation(PassContext *p, Function *function);

/* The site of a CHECK or BOUNDS whose failure restarts the threads, and raises nothing. */
extern const RaiseSite restart_site;
