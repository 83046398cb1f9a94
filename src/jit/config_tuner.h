/* Chooses the fastest of the configs that a user listed for a kernel, for one class of arguments.
 *
 * Each of the first launches runs another config, to compile it and warm it up. The next ones are timed trials
 * (trials.h). The tuner never waits for the device, and stores the winner in the disk cache. */
#pragma once

#include "jit/compiled_kernel.h"
#include "jit/trials.h"

enum { MAX_CONFIGS = 256 };

typedef struct ConfigTuner ConfigTuner;

typedef struct ConfigChoice {
    int index;
    bool is_final;                  /* Tuning has finished. */
    bool is_trial;                  /* If so, the launch must run no variant, and then call config_tuner_end_trial. */
    kl_event *const *timing_events; /* As in KernelSelection. */
} ConfigChoice;

typedef enum TrialOutcome {
    TRIAL_LAUNCHED,
    TRIAL_REJECTED,  /* The config cannot run these arguments, although another one can. */
    TRIAL_ABANDONED, /* The launch failed for any other reason. */
} TrialOutcome;

/* `description` identifies the configs and the class of arguments across processes. Returns NULL if out of memory. */
ConfigTuner *config_tuner_create(kl_device *device, int config_count, const char *description);
void config_tuner_free(ConfigTuner *tuner);

/* Call it with the options of each config before that runs. They complete the key in the disk cache, which the first
 * call reads. It may block. */
void config_tuner_add_program(ConfigTuner *tuner, int index, const CompileOptions *options);

/* Returns the index of the winner, or -1 until there is one. */
int config_tuner_get_winner(const ConfigTuner *tuner);
/* Runs one step of tuning, and may block. Launches with the same `workload` hash are expected to take the same time. */
ConfigChoice config_tuner_choose(ConfigTuner *tuner, kl_stream *stream, uint64_t workload);
void config_tuner_end_trial(ConfigTuner *tuner, TrialOutcome outcome);
