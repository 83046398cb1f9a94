#include "jit/launch_samples.h"

#include "base/text.h"

#include <string.h>

typedef struct LaunchSample {
    unsigned grid[3], block[3], shared_size;
    uint64_t components[];
} LaunchSample;

static size_t get_sample_size(const CompiledKernel *baseline) {
    return sizeof(LaunchSample) + (size_t)baseline->specialisation->assumptions->component_count * sizeof(uint64_t);
}

size_t get_samples_size(const CompiledKernel *baseline) {
    return sizeof(LaunchSamples) + SAMPLE_COUNT * get_sample_size(baseline);
}

static LaunchSample *get_sample(const CompiledKernel *baseline, const LaunchSamples *samples, int index) {
    return (LaunchSample *)((char *)samples->values + (size_t)index * get_sample_size(baseline));
}

/* Of a component that is not profiled, stores only the low 8 bits, which give pointer alignment. This keeps the user's
 * other data out of the cache. */
void record_sample(const CompiledKernel *baseline, LaunchSamples *samples, int index,
                   const LaunchValues *launch_values) {
    const Assumptions *assumptions = baseline->specialisation->assumptions;
    LaunchSample *sample = get_sample(baseline, samples, index);
    memcpy(sample->grid, launch_values->grid, sizeof sample->grid);
    memcpy(sample->block, launch_values->block, sizeof sample->block);
    sample->shared_size = launch_values->shared_size;
    for (int i = 0; i < assumptions->component_count; i++)
        sample->components[i] =
            launch_values->components[i] & (is_component_profiled(assumptions, i) ? UINT64_MAX : 0xff);
}

const Assumptions *provide_variant_assumptions(Arena *arena, const Program *program, const void *variant_request) {
    const VariantRequest *request = variant_request;
    LaunchValues values[SAMPLE_COUNT];
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        const LaunchSample *sample = get_sample(request->baseline, request->samples, i);
        values[i] = (LaunchValues){sample->components, .shared_size = sample->shared_size};
        memcpy(values[i].grid, sample->grid, sizeof sample->grid);
        memcpy(values[i].block, sample->block, sizeof sample->block);
    }
    Assumptions *assumptions = get_variant_assumptions(arena, program, request->baseline->specialisation->assumptions,
                                                       values, SAMPLE_COUNT, request->candidate_index);
    if (assumptions) assumptions->is_forced = request->is_forced;
    return assumptions;
}

typedef struct SampleAnalysis {
    Arena arena;
    const VariantRequest *request;
    bool has_variant;
} SampleAnalysis;

static void analyse_samples(void *sample_analysis) {
    SampleAnalysis *analysis = sample_analysis;
    const VariantRequest *request = analysis->request;
    analysis->has_variant = provide_variant_assumptions(&analysis->arena, request->baseline->options->program, request);
}

bool samples_justify_variant(const VariantRequest *request) {
    SampleAnalysis analysis = {.request = request};
    kl_status_free(arena_try(&analysis.arena, analyse_samples, &analysis));
    arena_free(&analysis.arena);
    return analysis.has_variant;
}

/* ---- The cache ---- */

typedef struct SampleCacheAccess {
    Arena arena;
    const CompiledKernel *baseline;
    int slot;
    LaunchSamples *samples;
    bool is_store, is_hit;
} SampleCacheAccess;

static void transfer_samples(void *cache_access) {
    SampleCacheAccess *access = cache_access;
    const CompiledKernel *baseline = access->baseline;
    Text key_text = {&access->arena};
    text_format(&key_text, "samples 3\n%d %s\n", access->slot, kl_device_describe(baseline->device)->name);
    text_add_bytes(&key_text, baseline->build_result.code.data, baseline->build_result.code.size);
    Bytes key = {key_text.bytes, key_text.length},
          samples = {(const char *)access->samples, get_samples_size(baseline)};
    CacheLocation location = {baseline->options->cache_location.directory_override};
    if (access->is_store) {
        cache_store(&access->arena, &location, key, samples);
        return;
    }
    Bytes stored = cache_find(&access->arena, &location, key);
    access->is_hit = stored.size == samples.size;
    if (access->is_hit) memcpy(access->samples, stored.data, stored.size);
}

static bool access_sample_cache(SampleCacheAccess access) {
    if (access.baseline->options->use_cache) kl_status_free(arena_try(&access.arena, transfer_samples, &access));
    arena_free(&access.arena);
    return access.is_hit;
}

bool load_cached_samples(const CompiledKernel *baseline, int slot, LaunchSamples *out_samples) {
    return access_sample_cache((SampleCacheAccess){.baseline = baseline, .slot = slot, .samples = out_samples});
}

void store_cached_samples(const CompiledKernel *baseline, int slot, LaunchSamples *samples) {
    access_sample_cache((SampleCacheAccess){.baseline = baseline, .slot = slot, .samples = samples, .is_store = true});
}
