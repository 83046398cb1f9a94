/* Comparing kernels by timing the user's own launches, each of which runs one contestant, once. */
#pragma once

#include <kernlet.h>

typedef kl_event *TimingEvents[2]; /* Recorded before and after one launch. Both are NULL until they are created. */

/* Tuning is only an optimisation, so after a failure the incumbent runs and the status is discarded. */
bool discard_failure(kl_status status);
/* Also resolves `*stream`. A graph can record neither timing events nor a module load. */
bool may_be_recording_graph(kl_stream **stream);

/* Creates those that are NULL. Returns false if that fails. */
bool try_create_timing_events(kl_device *device, TimingEvents events);
void release_timing_events(TimingEvents *events, int count);
/* Returns false if the launch is unfinished. */
bool try_read_timing(const TimingEvents events, float *out_milliseconds);

/* The order is ABBA, or ABCCBA, so that neither a drift nor a period of two in the workload biases the comparison. */
static inline int get_trial_contestant(int trial, int contestant_count) {
    int position = trial % (2 * contestant_count);
    return position < contestant_count ? position : 2 * contestant_count - 1 - position;
}

/* Gives each contestant's total time, without its slowest launch, which may be an outlier. Returns false if a launch is
 * unfinished. */
bool try_score_trials(TimingEvents *events, int trial_count, int contestant_count, float *out_milliseconds);

/* A tuner calls the first in each launch that it may still make faster. The second returns whether any thread has done
 * so since the previous call. */
void note_tuning_activity(void);
bool take_tuning_activity(void);
