/* Value profiling and A/B timing. A variant of a kernel, its baseline, is compiled with the values that do not change
 * between launches as constants, and replaces the baseline for those values if it is faster. The compiler may offer
 * several candidates for the same values, which differ in how they map threads to the hardware. */
#pragma once

#include "jit/execute.h"

enum { MAX_VARIANTS = 4 }; /* For each baseline: the limit on the sets of values that get candidates. */

typedef struct Autotuner {
    _Atomic(CompiledKernel *) accepted[MAX_VARIANTS]; /* The variants that were faster. Unused items are NULL. */
    _Atomic int64_t countdown;                        /* The number of launches until the next tuning step. */
    _Atomic(CompiledKernel *) rejected;               /* NULL, or the variant that was no faster, which ends tuning. */
    atomic_bool is_refining;                          /* The last accepted variant is being compared with others. */
    struct TuningState *state;
} Autotuner;

/* The first call for a loaded kernel creates its `autotuner` if a variant might be faster, and loads the variants that
 * earlier processes accepted. */
kl_status autotuner_start(CompiledKernel *baseline);
/* Whether more launches with the same values may still find a faster kernel. */
bool autotuner_is_active(const Autotuner *autotuner);
/* Blocks while a variant's job is running. */
void autotuner_free(Autotuner *autotuner);

/* These select the baseline or one of its variants. `baseline` must have an autotuner and be able to run the launch.
 * The first returns NULL if a tuning step is due, and the second then runs that step. */
CompiledKernel *autotuner_try_select(CompiledKernel *baseline, const LaunchValues *launch_values);
kl_status autotuner_select(CompiledKernel *baseline, const LaunchValues *launch_values, kl_stream *stream,
                           KernelSelection *out_selection);
