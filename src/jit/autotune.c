/* Tuning is a state machine that advances one step inside a launch. After the first launch, it never waits for the
 * compiler or the device. Each round has these stages:
 *
 *   sample     record the values of a few launches;
 *   measure    time a launch of the incumbent, which is the fastest kernel so far for those values;
 *   threshold  once the kernel has used enough device time, start compiling candidates in the background;
 *   compile    load the next candidate when any launch finds the device idle (idle_loading.h);
 *   trial      time the user's launches, alternating incumbent and candidate, because no launch can be repeated;
 *   compare    accept the candidate if it was faster, and cache its samples so that a later process starts with it.
 *
 * The first threshold starts only the candidate that the cost model prefers. If there are others, the round returns to
 * `measure`, and a higher threshold starts them all. */
#include "jit/autotune.h"

#include "jit/idle_loading.h"
#include "jit/launch_samples.h"
#include "jit/trials.h"
#include "runtime/core/timeline.h"
#include "system/settings.h"

#include <stdlib.h>

enum { COMPILE_TIME_LIMIT_SECONDS = 20 };
enum { MAX_CANDIDATES = 7 }; /* In a round, with the plain one. */
enum { MAX_TRIALS = 8, MAX_ROUNDS = 12, MAX_POLLS = 24, MAX_GUARD_FAILURES = 64, POLL_PERIOD = 64 };
enum { MAX_ACTIVE_COUNTDOWN = 2000 }; /* A kernel that is too short to tune backs off further than this. */
#define STOP_TUNING INT64_MAX         /* As a countdown. */
/* A kernel that is shorter than this is limited by launch overhead. */
#define MIN_KERNEL_MILLISECONDS 0.006
/* A kernel that is longer than this has little noise in its timings, and gets half the trials. */
#define LONG_KERNEL_MILLISECONDS 2.0
/* The total run time that justifies compiling a variant, which takes about 50 ms of one core. */
#define GPU_THRESHOLD_MILLISECONDS 0.25
#define CPU_THRESHOLD_MILLISECONDS 100.0
/* The multiple of that which justifies compiling the other candidates. */
#define REFINEMENT_FACTOR 100
/* For a first launch: the speed of a typical baseline, the time that justifies a candidate before any sampling, and the
 * time that justifies waiting for it. */
#define OPERATIONS_PER_MILLISECOND 2e10
#define EAGER_MILLISECONDS 20.0
#define COMPILE_MILLISECONDS 500.0
/* A candidate is accepted if its time is at most this fraction of the incumbent's. The plain one needs no such margin,
 * because it keeps the user's threads, and a small gain from removing checks would otherwise be lost in the noise. */
#define MAX_TIME_RATIO 0.98

typedef enum TuningStage {
    STAGE_FIRST_LAUNCH,
    STAGE_SAMPLE,
    STAGE_MEASURE,
    STAGE_THRESHOLD,
    STAGE_COMPILE,
    STAGE_TRIAL,
    STAGE_COMPARE
} TuningStage;

typedef struct TuningState {
    atomic_bool is_busy; /* Locks the other members. A thread that finds it set takes no step. */
    bool is_forced;      /* KERNLET_CHECK includes "variants". */
    TuningStage stage;
    int progress;            /* The number of samples, polls or trials so far in this stage. */
    int guard_failure_count; /* The number of launches in this stage that had other values than the samples. */
    int round;
    int64_t launch_count;     /* Up to the next step. */
    CompiledKernel *variants; /* Owns every variant, in a list through `next`. */
    int compiled_round_count; /* The number of rounds that have compiled a candidate. */

    /* For the current round. */
    CompiledKernel *incumbent;
    int slot;                                   /* The index in `accepted` for the winner. */
    CompiledKernel *candidates[MAX_CANDIDATES]; /* Those started. The cost model's favourite is first. */
    int started_count, timed_count;
    int trial_count;
    TimingEvents timing_events[MAX_TRIALS];
    LaunchSamples *samples;
} TuningState;

/* ---- Variants ---- */

static int count_accepted_variants(const Autotuner *autotuner) {
    int count = 0;
    while (count < MAX_VARIANTS && autotuner->accepted[count]) count++;
    return count;
}

static VariantRequest make_variant_request(const CompiledKernel *baseline, int candidate_index) {
    const TuningState *state = baseline->autotuner->state;
    return (VariantRequest){baseline, state->samples, candidate_index, state->is_forced};
}

static bool has_candidate(const CompiledKernel *baseline, int candidate_index) {
    VariantRequest request = make_variant_request(baseline, candidate_index);
    return samples_justify_variant(&request);
}

/* Creates a variant for the current samples. */
static kl_status create_variant(CompiledKernel *baseline, int candidate_index, CompiledKernel **out_variant) {
    TuningState *state = baseline->autotuner->state;
    VariantRequest variant_request = make_variant_request(baseline, candidate_index);
    CompileRequest request = {baseline->device, .generates_in_job = true,
                              .max_registers = baseline->build_options.max_registers,
                              .get_assumptions = provide_variant_assumptions, .assumptions_context = &variant_request};
    TRY(compiled_kernel_create(baseline->options, &request, out_variant));
    (*out_variant)->next = state->variants;
    state->variants = *out_variant;
    return NULL;
}

/* Creates, loads and accepts a variant for the current samples, with no trials. */
static kl_status add_untimed_variant(CompiledKernel *baseline, int candidate_index) {
    TuningState *state = baseline->autotuner->state;
    CompiledKernel *variant;
    TRY(create_variant(baseline, candidate_index, &variant));
    TRY(compiled_kernel_add_gpu_check(variant));
    TRY(compiled_kernel_load(variant));
    state->slot = count_accepted_variants(baseline->autotuner);
    baseline->autotuner->accepted[state->slot] = state->incumbent = variant;
    return NULL;
}

static bool can_run_launch(const CompiledKernel *variant, const LaunchValues *launch_values) {
    return assumptions_hold(variant->specialisation->assumptions, launch_values) &&
           count_hardware_threads(variant, launch_values) <= (uint64_t)variant->max_threads;
}

/* ---- The stages. Each function returns the number of launches until the next step. ---- */

typedef struct TuningStep {
    CompiledKernel *baseline;
    TuningState *state;
    const LaunchValues *launch_values;
    kl_stream *stream;
    KernelSelection *selection; /* For the current launch. It starts as an accepted variant or the baseline, untimed. */
} TuningStep;

static int64_t enter_stage(TuningState *state, TuningStage stage) {
    state->stage = stage;
    state->progress = state->guard_failure_count = 0;
    return 1;
}

/* `keep_first_sample` prevents a value that has changed since that sample from being assumed constant again. */
static int64_t start_next_round(TuningStep *step, bool keep_first_sample) {
    TuningState *state = step->state;
    step->baseline->autotuner->is_refining = false;
    enter_stage(state, STAGE_SAMPLE);
    state->progress = keep_first_sample;
    bool is_finished = ++state->round == MAX_ROUNDS || state->compiled_round_count == MAX_VARIANTS ||
                       count_accepted_variants(step->baseline->autotuner) == MAX_VARIANTS;
    return is_finished ? STOP_TUNING : INT64_C(2) << 2 * state->round;
}

static int64_t count_guard_failure(TuningStep *step) {
    int limit = step->state->trial_count == MAX_TRIALS / 2 ? MAX_GUARD_FAILURES / 8 : MAX_GUARD_FAILURES;
    return ++step->state->guard_failure_count == limit ? start_next_round(step, true) : 1;
}

/* Makes the current launch record `timing_events[index]`. Returns false if they cannot be created. */
static bool request_timing(TuningStep *step, int index) {
    kl_event **events = step->state->timing_events[index];
    if (!try_create_timing_events(step->baseline->device, events)) return false;
    step->selection->timing_events = events;
    return true;
}

/* Backs off exponentially. */
static int64_t schedule_poll(TuningState *state) {
    return ++state->progress == MAX_POLLS ? STOP_TUNING : INT64_C(1) << state->progress / 2;
}

static int64_t measure_incumbent(TuningStep *step) {
    if (step->selection->kernel != step->state->incumbent) return count_guard_failure(step);
    return request_timing(step, 0) ? enter_stage(step->state, STAGE_THRESHOLD) : STOP_TUNING;
}

static void begin_candidates(TuningStep *step) {
    TuningState *state = step->state;
    state->incumbent = step->baseline;
    state->slot = count_accepted_variants(step->baseline->autotuner);
    state->started_count = state->timed_count = 0;
}

static int64_t sample_launch(TuningStep *step) {
    TuningState *state = step->state;
    record_sample(step->baseline, state->samples, state->progress++, step->launch_values);
    if (state->progress < SAMPLE_COUNT) return 1;
    if (!has_candidate(step->baseline, 0)) return start_next_round(step, false);
    begin_candidates(step);
    return measure_incumbent(step);
}

static void start_candidate(TuningStep *step, int candidate_index) {
    TuningState *state = step->state;
    CompiledKernel **candidate = &state->candidates[state->started_count];
    if (!has_candidate(step->baseline, candidate_index) ||
        discard_failure(create_variant(step->baseline, candidate_index, candidate)))
        return;
    (*candidate)->build_options.cpu_time_limit = COMPILE_TIME_LIMIT_SECONDS;
    job_start(&(*candidate)->job);
    state->started_count++;
}

static void start_other_candidates(TuningStep *step) {
    int count = step->state->candidates[0]->specialisation->candidate_count;
    for (int index = 1; index < count && index < MAX_CANDIDATES - 1; index++) start_candidate(step, index);
    start_candidate(step, PLAIN_CANDIDATE);
}

/* A round in which no candidate was faster ends tuning. */
static int64_t complete_round(TuningStep *step) {
    TuningState *state = step->state;
    if (state->incumbent == step->baseline) {
        step->baseline->autotuner->rejected = state->started_count ? state->candidates[0] : NULL;
        return STOP_TUNING;
    }
    state->samples->is_complete = true;
    store_cached_samples(step->baseline, state->slot, state->samples);
    return start_next_round(step, false);
}

static int64_t check_compile_threshold(TuningStep *step) {
    TuningState *state = step->state;
    float milliseconds;
    if (!try_read_timing(state->timing_events[0], &milliseconds)) return schedule_poll(state);
    bool is_first = !state->started_count;
    if (milliseconds < MIN_KERNEL_MILLISECONDS) return is_first ? start_next_round(step, false) : complete_round(step);
    double threshold = step->baseline->build_options.is_cpu ? CPU_THRESHOLD_MILLISECONDS : GPU_THRESHOLD_MILLISECONDS;
    if (!is_first) threshold *= REFINEMENT_FACTOR;
    int64_t remaining_launches = (int64_t)(threshold / milliseconds) - state->launch_count;
    if (remaining_launches > 0) return remaining_launches;
    state->trial_count = milliseconds > LONG_KERNEL_MILLISECONDS ? MAX_TRIALS / 2 : MAX_TRIALS;
    state->compiled_round_count += is_first;
    if (is_first)
        start_candidate(step, 0);
    else
        start_other_candidates(step);
    return state->timed_count < state->started_count ? enter_stage(state, STAGE_COMPILE) : complete_round(step);
}

static int64_t advance_to_next_candidate(TuningStep *step) {
    TuningState *state = step->state;
    if (++state->timed_count < state->started_count) return enter_stage(state, STAGE_COMPILE);
    if (state->started_count == 1 && state->candidates[0]->specialisation->candidate_count)
        return enter_stage(state, STAGE_MEASURE);
    return complete_round(step);
}

static int64_t load_candidate_when_idle(TuningStep *step) {
    TuningState *state = step->state;
    CompiledKernel *candidate = state->candidates[state->timed_count];
    if (!job_is_done(&candidate->job)) return 1;
    /* If the program synchronises through another library, only polling reveals that the device is idle. */
    if (state->launch_count % POLL_PERIOD == 0) timeline_poll_all(step->stream);
    if (!candidate->runtime_kernel && !timeline_is_device_idle(candidate->device)) {
        request_idle_load(candidate);
        return 1;
    }
    if (discard_failure(compiled_kernel_load(candidate)))
        return state->timed_count ? advance_to_next_candidate(step) : STOP_TUNING;
    /* The first launch includes the upload of the code, so it is an untimed warm-up. */
    if (can_run_launch(candidate, step->launch_values)) step->selection->kernel = candidate;
    return enter_stage(state, STAGE_TRIAL);
}

enum { INCUMBENT, CANDIDATE, CONTESTANT_COUNT };

static int64_t run_trial(TuningStep *step) {
    TuningState *state = step->state;
    CompiledKernel *candidate = state->candidates[state->timed_count];
    if (step->selection->kernel != state->incumbent || !can_run_launch(candidate, step->launch_values))
        return count_guard_failure(step);
    if (!request_timing(step, state->progress)) return STOP_TUNING;
    if (get_trial_contestant(state->progress, CONTESTANT_COUNT) == CANDIDATE) step->selection->kernel = candidate;
    return ++state->progress < state->trial_count ? 1 : enter_stage(state, STAGE_COMPARE);
}

static void accept_candidate(TuningStep *step) {
    TuningState *state = step->state;
    Autotuner *autotuner = step->baseline->autotuner;
    autotuner->is_refining = true;
    autotuner->accepted[state->slot] = state->incumbent = state->candidates[state->timed_count];
    *state->samples = (LaunchSamples){state->incumbent->given_assumptions->candidate_index};
    store_cached_samples(step->baseline, state->slot, state->samples);
    if (can_run_launch(state->incumbent, step->launch_values)) step->selection->kernel = state->incumbent;
}

static int64_t compare_timings(TuningStep *step) {
    TuningState *state = step->state;
    float totals[CONTESTANT_COUNT];
    if (!try_score_trials(state->timing_events, state->trial_count, CONTESTANT_COUNT, totals))
        return schedule_poll(state);
    bool is_plain = state->candidates[state->timed_count]->given_assumptions->candidate_index == PLAIN_CANDIDATE;
    if (totals[CANDIDATE] <= (is_plain ? 1 : MAX_TIME_RATIO) * totals[INCUMBENT]) accept_candidate(step);
    return advance_to_next_candidate(step);
}

static double estimate_milliseconds(const CompiledKernel *baseline, const LaunchValues *launch_values) {
    double operation_count = 0;
    EACH (term, baseline->specialisation->work_terms) {
        double product = (double)term.coefficient;
        for (int i = 0; i < term.degree; i++) product *= (double)(int64_t)launch_values->components[term.operands[i]];
        operation_count += product > 0 ? product : 0;
    }
    for (int axis = 0; axis < 3; axis++)
        operation_count *= (double)launch_values->grid[axis] * launch_values->block[axis];
    return operation_count / OPERATIONS_PER_MILLISECOND;
}

/* A long kernel may be launched only once or twice, so its first launch starts a candidate. If it would take longer
 * than the compiler does, and the cost model is sure, that launch already runs the candidate. */
static int64_t examine_first_launch(TuningStep *step) {
    TuningState *state = step->state;
    double milliseconds = estimate_milliseconds(step->baseline, step->launch_values);
    enter_stage(state, STAGE_SAMPLE);
    if (step->baseline->build_options.is_cpu || milliseconds < EAGER_MILLISECONDS) return sample_launch(step);
    for (int i = 0; i < SAMPLE_COUNT; i++) record_sample(step->baseline, state->samples, i, step->launch_values);
    begin_candidates(step);
    start_candidate(step, 0);
    if (!state->started_count) return sample_launch(step);
    state->compiled_round_count++;
    state->trial_count = MAX_TRIALS / 2;
    CompiledKernel *candidate = state->candidates[0];
    if (milliseconds < COMPILE_MILLISECONDS || discard_failure(compiled_kernel_load(candidate)) ||
        !candidate->specialisation->is_surely_faster)
        return enter_stage(state, STAGE_COMPILE);
    accept_candidate(step);
    return advance_to_next_candidate(step);
}

static void run_tuning_step(TuningStep *step) {
    static int64_t (*const stage_functions[])(TuningStep *) = {
        [STAGE_FIRST_LAUNCH] = examine_first_launch, [STAGE_SAMPLE] = sample_launch,
        [STAGE_MEASURE] = measure_incumbent,         [STAGE_THRESHOLD] = check_compile_threshold,
        [STAGE_COMPILE] = load_candidate_when_idle,  [STAGE_TRIAL] = run_trial,
        [STAGE_COMPARE] = compare_timings,
    };
    TuningState *state = step->state;
    int64_t countdown = may_be_recording_graph(&step->stream) ? 1 : stage_functions[state->stage](step);
    step->baseline->autotuner->countdown = countdown;
    if (countdown == STOP_TUNING)
        step->baseline->autotuner->is_refining = false;
    else
        state->launch_count += countdown;
}

/* KERNLET_CHECK=variants compiles a variant for each launch's own values at once, so that tests can compare results. */
static kl_status force_variant(TuningStep *step) {
    CompiledKernel *baseline = step->baseline;
    TuningState *state = step->state;
    if (state->compiled_round_count == MAX_VARIANTS) return NULL;
    for (int i = 0; i < SAMPLE_COUNT; i++) record_sample(baseline, state->samples, i, step->launch_values);
    int candidate_index = (int)get_numeric_setting(NUMERIC_CANDIDATE, 0);
    if (!has_candidate(baseline, candidate_index)) return NULL;
    state->compiled_round_count++;
    TRY(add_untimed_variant(baseline, candidate_index));
    if (can_run_launch(state->incumbent, step->launch_values)) step->selection->kernel = state->incumbent;
    return NULL;
}

/* ---- The autotuner ---- */

static CompiledKernel *find_fastest_kernel(CompiledKernel *baseline, const LaunchValues *launch_values) {
    const Autotuner *autotuner = baseline->autotuner;
    for (int i = 0; i < MAX_VARIANTS; i++) {
        CompiledKernel *variant = autotuner->accepted[i];
        if (!variant) break;
        if (can_run_launch(variant, launch_values)) return variant;
    }
    return baseline;
}

CompiledKernel *autotuner_try_select(CompiledKernel *baseline, const LaunchValues *launch_values) {
    Autotuner *autotuner = baseline->autotuner;
    CompiledKernel *kernel = find_fastest_kernel(baseline, launch_values);
    if (kernel != baseline && !autotuner->is_refining) return kernel;
    if (autotuner_is_active(autotuner)) note_tuning_activity();
    /* Concurrent launches may lose a decrement, which only delays the next step. */
    int64_t countdown = autotuner->countdown - 1;
    if (countdown <= 0) return NULL;
    atomic_store_explicit(&autotuner->countdown, countdown, memory_order_relaxed);
    return kernel;
}

kl_status autotuner_select(CompiledKernel *baseline, const LaunchValues *launch_values, kl_stream *stream,
                           KernelSelection *out_selection) {
    CompiledKernel *kernel = autotuner_try_select(baseline, launch_values);
    *out_selection = (KernelSelection){kernel ? kernel : find_fastest_kernel(baseline, launch_values)};
    TuningState *state = baseline->autotuner->state;
    if (kernel || atomic_exchange(&state->is_busy, true)) return NULL;
    TuningStep step = {baseline, state, launch_values, stream, out_selection};
    kl_status status = NULL;
    if (state->is_forced)
        status = force_variant(&step);
    else
        run_tuning_step(&step);
    state->is_busy = false;
    return status;
}

/* If the last cached round was incomplete, resumes it. */
static void restore_cached_variants(CompiledKernel *baseline) {
    Autotuner *autotuner = baseline->autotuner;
    TuningState *state = autotuner->state;
    LaunchSamples *samples = state->samples;
    for (int slot = 0; slot < MAX_VARIANTS && load_cached_samples(baseline, slot, samples); slot++)
        if (!has_candidate(baseline, samples->candidate_index) ||
            discard_failure(add_untimed_variant(baseline, samples->candidate_index)))
            return;
    if (state->incumbent && !samples->is_complete) {
        state->candidates[0] = state->incumbent;
        state->started_count = state->timed_count = 1;
        autotuner->is_refining = true;
        enter_stage(state, STAGE_MEASURE);
    } else if (count_accepted_variants(autotuner) == MAX_VARIANTS) {
        autotuner->countdown = STOP_TUNING;
    }
}

kl_status autotuner_start(CompiledKernel *baseline) {
    if (atomic_exchange(&baseline->is_autotuner_started, true)) return NULL;
    /* A cooperative grid is sized for the baseline's register count, which a variant might exceed. */
    if (!may_benefit_from_variant(baseline->specialisation->assumptions) || baseline->specialisation->is_cooperative ||
        baseline->options->callbacks.load_module || baseline->options->program->uses_tiles ||
        get_numeric_setting(NUMERIC_VARIANTS, 1) == 0)
        return NULL;
    Autotuner *autotuner = calloc(1, sizeof(Autotuner) + sizeof(TuningState) + get_samples_size(baseline));
    if (!autotuner) return status_no_memory();
    TuningState *state = autotuner->state = (TuningState *)(autotuner + 1);
    state->samples = (LaunchSamples *)(state + 1);
    state->is_forced = is_check_enabled("variants");
    state->is_busy = true;
    baseline->autotuner = autotuner;
    if (!state->is_forced) restore_cached_variants(baseline);
    state->is_busy = false;
    return NULL;
}

bool autotuner_is_active(const Autotuner *autotuner) {
    return autotuner->is_refining || (!autotuner->accepted[0] && autotuner->countdown < MAX_ACTIVE_COUNTDOWN);
}

void autotuner_free(Autotuner *autotuner) {
    if (!autotuner) return;
    TuningState *state = autotuner->state;
    for (CompiledKernel *variant = state->variants, *next; variant; variant = next) {
        next = variant->next;
        cancel_idle_load(variant);
        compiled_kernel_free(variant);
    }
    release_timing_events(state->timing_events, MAX_TRIALS);
    free(autotuner);
}
