#include "jit/config_tuner.h"

#include "base/text.h"
#include "compiler/ir/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    TRIALS_PER_CONFIG = 4,
    MAX_SKIPPED_WORKLOADS = 64, /* After this many, the sizes evidently keep changing, and every launch is a trial. */
};

struct ConfigTuner {
    kl_device *device;
    int config_count;
    char *description;
    _Atomic int winner, default_index; /* The second runs the launches that are not trials, until there is a winner. */
    _Atomic(const CompileOptions *) options[MAX_CONFIGS]; /* NULL until that config has been typed. */
    atomic_bool has_read_cache;

    /* Locks the members below, from config_tuner_choose to config_tuner_end_trial. Other threads take no step. */
    atomic_bool is_busy;
    int contestants[MAX_CONFIGS], contestant_count; /* The configs that have not been rejected. */
    int warmed_count, timed_count, skipped_count;
    uint64_t workload;     /* Of the first timed trial. */
    TimingEvents events[]; /* TRIALS_PER_CONFIG for each config. */
};

ConfigTuner *config_tuner_create(kl_device *device, int config_count, const char *description) {
    ConfigTuner *tuner = calloc(1, sizeof *tuner + (size_t)config_count * TRIALS_PER_CONFIG * sizeof(TimingEvents));
    if (!tuner || !(tuner->description = strdup(description))) {
        free(tuner);
        return NULL;
    }
    tuner->device = device;
    tuner->config_count = tuner->contestant_count = config_count;
    tuner->winner = -1;
    for (int i = 0; i < config_count; i++) tuner->contestants[i] = i;
    return tuner;
}

void config_tuner_free(ConfigTuner *tuner) {
    release_timing_events(tuner->events, tuner->config_count * TRIALS_PER_CONFIG);
    free(tuner->description);
    free(tuner);
}

int config_tuner_get_winner(const ConfigTuner *tuner) { return tuner->winner; }

/* ---- The cache ---- */

typedef struct WinnerCacheAccess {
    Arena arena;
    ConfigTuner *tuner;
    const CompileOptions *options;
    int winner; /* To store, or -1 to load it. */
} WinnerCacheAccess;

/* The key has the typed IR, so an edit to the kernel, or to anything that it calls, is a miss. */
static void transfer_winner(void *cache_access) {
    WinnerCacheAccess *access = cache_access;
    ConfigTuner *tuner = access->tuner;
    const char *code = print_ir(&access->arena, access->options->program->module);
    Text key_text = {&access->arena};
    text_format(&key_text, "config 1\n%s\n%s\n%" PRIx64, kl_device_describe(tuner->device)->name, tuner->description,
                hash_bytes(code, strlen(code)));
    Bytes key = {key_text.bytes, key_text.length};
    CacheLocation location = {access->options->cache_location.directory_override};
    int winner = access->winner;
    if (winner >= 0) {
        cache_store(&access->arena, &location, key, (Bytes){(const char *)&winner, sizeof winner});
        return;
    }
    Bytes stored = cache_find(&access->arena, &location, key);
    if (stored.size == sizeof winner) memcpy(&winner, stored.data, sizeof winner);
    if (winner >= 0 && winner < tuner->config_count) tuner->winner = winner;
}

static void access_winner_cache(ConfigTuner *tuner, const CompileOptions *options, int winner) {
    WinnerCacheAccess access = {.tuner = tuner, .options = options, .winner = winner};
    if (options && options->use_cache) kl_status_free(arena_try(&access.arena, transfer_winner, &access));
    arena_free(&access.arena);
}

void config_tuner_add_program(ConfigTuner *tuner, int index, const CompileOptions *options) {
    tuner->options[index] = options;
    if (!atomic_exchange(&tuner->has_read_cache, true)) access_winner_cache(tuner, options, -1);
}

/* ---- Tuning ---- */

static int count_trials(const ConfigTuner *tuner) {
    return tuner->contestant_count > 1 ? tuner->contestant_count * TRIALS_PER_CONFIG : 0;
}

/* The index in `contestants` of the config that the next trial runs. */
static int get_next_contestant(const ConfigTuner *tuner) {
    return tuner->warmed_count < tuner->contestant_count
               ? tuner->warmed_count
               : get_trial_contestant(tuner->timed_count, tuner->contestant_count);
}

/* A later process looks the winner up with whichever config it types first, so it is stored under each. */
static void try_select_winner(ConfigTuner *tuner) {
    float milliseconds[MAX_CONFIGS];
    if (!try_score_trials(tuner->events, count_trials(tuner), tuner->contestant_count, milliseconds)) return;
    int fastest = 0;
    for (int i = 1; i < tuner->contestant_count; i++)
        if (milliseconds[i] < milliseconds[fastest]) fastest = i;
    tuner->winner = tuner->contestants[fastest];
    for (int i = 0; i < tuner->config_count; i++) access_winner_cache(tuner, tuner->options[i], tuner->winner);
}

/* Returns false if this launch is no trial. */
static bool try_begin_trial(ConfigTuner *tuner, uint64_t workload, ConfigChoice *out_choice) {
    *out_choice = (ConfigChoice){tuner->contestants[get_next_contestant(tuner)], .is_trial = true};
    if (tuner->warmed_count < tuner->contestant_count) return true;
    if (tuner->timed_count == count_trials(tuner)) {
        try_select_winner(tuner);
        return false;
    }
    if (!tuner->timed_count) tuner->workload = workload;
    if (workload != tuner->workload && tuner->skipped_count++ < MAX_SKIPPED_WORKLOADS) return false;
    out_choice->timing_events = tuner->events[tuner->timed_count];
    return try_create_timing_events(tuner->device, tuner->events[tuner->timed_count]);
}

ConfigChoice config_tuner_choose(ConfigTuner *tuner, kl_stream *stream, uint64_t workload) {
    note_tuning_activity();
    if (!may_be_recording_graph(&stream) && !atomic_exchange(&tuner->is_busy, true)) {
        ConfigChoice trial;
        if (tuner->winner < 0 && try_begin_trial(tuner, workload, &trial)) return trial;
        tuner->is_busy = false;
    }
    int winner = tuner->winner;
    return (ConfigChoice){winner < 0 ? tuner->default_index : winner, winner >= 0};
}

/* That changes the order of the trials, so they restart. */
static void remove_contestant(ConfigTuner *tuner, int position) {
    tuner->contestant_count--;
    memmove(&tuner->contestants[position], &tuner->contestants[position + 1],
            (size_t)(tuner->contestant_count - position) * sizeof *tuner->contestants);
    tuner->warmed_count -= position < tuner->warmed_count;
    tuner->timed_count = 0;
    tuner->default_index = tuner->contestants[0];
}

void config_tuner_end_trial(ConfigTuner *tuner, TrialOutcome outcome) {
    if (outcome == TRIAL_REJECTED && tuner->contestant_count > 1)
        remove_contestant(tuner, get_next_contestant(tuner));
    else if (outcome == TRIAL_LAUNCHED && tuner->warmed_count < tuner->contestant_count)
        tuner->warmed_count++;
    else if (outcome == TRIAL_LAUNCHED)
        tuner->timed_count++;
    tuner->is_busy = false;
}
