#include "jit/trials.h"

#include "runtime/core/stream.h"

static atomic_bool has_tuning_activity;

bool discard_failure(kl_status status) {
    bool has_failed = status;
    kl_status_free(status);
    return has_failed;
}

bool may_be_recording_graph(kl_stream **stream) {
    return discard_failure(stream_resolve(stream)) || kl_graph_is_recording() || stream_is_capturing(*stream);
}

bool try_create_timing_events(kl_device *device, TimingEvents events) {
    for (int i = 0; i < 2; i++)
        if (!events[i] && discard_failure(kl_event_create(device, true, &events[i]))) return false;
    return true;
}

void release_timing_events(TimingEvents *events, int count) {
    for (int i = 0; i < count; i++) {
        kl_event_release(events[i][0]);
        kl_event_release(events[i][1]);
    }
}

/* kl_event_query would consume an exception that the kernel raised, which the user's own wait must report. */
bool try_read_timing(const TimingEvents events, float *out_milliseconds) {
    return !discard_failure(kl_event_elapsed(events[0], events[1], out_milliseconds));
}

bool try_score_trials(TimingEvents *events, int trial_count, int contestant_count, float *out_milliseconds) {
    float maxima[contestant_count];
    for (int i = 0; i < contestant_count; i++) out_milliseconds[i] = maxima[i] = 0;
    for (int trial = trial_count - 1; trial >= 0; trial--) {
        float milliseconds;
        if (!try_read_timing(events[trial], &milliseconds)) return false;
        int contestant = get_trial_contestant(trial, contestant_count);
        out_milliseconds[contestant] += milliseconds;
        if (milliseconds > maxima[contestant]) maxima[contestant] = milliseconds;
    }
    for (int i = 0; i < contestant_count; i++) out_milliseconds[i] -= maxima[i];
    return true;
}

void note_tuning_activity(void) {
    if (!has_tuning_activity) has_tuning_activity = true;
}

bool take_tuning_activity(void) { return atomic_exchange(&has_tuning_activity, false); }
