/* The values of a few launches, which a variant is compiled for, and their entries in the disk cache. */
#pragma once

#include "jit/compiled_kernel.h"

enum { SAMPLE_COUNT = 3 };

/* The cache stores these bytes. They need no validation, because any values give a correct variant. */
typedef struct LaunchSamples {
    int candidate_index; /* Of the fastest variant so far. */
    int is_complete;     /* Every candidate has been timed. */
    uint64_t values[];
} LaunchSamples;

/* The size in bytes of the LaunchSamples for `baseline`. */
size_t get_samples_size(const CompiledKernel *baseline);
void record_sample(const CompiledKernel *baseline, LaunchSamples *samples, int index,
                   const LaunchValues *launch_values);

typedef struct VariantRequest {
    const CompiledKernel *baseline;
    const LaunchSamples *samples;
    int candidate_index;
    bool is_forced;
} VariantRequest;

/* An AssumptionProvider for a VariantRequest. It gives NULL if no variant would be faster. */
const Assumptions *provide_variant_assumptions(Arena *arena, const Program *program, const void *variant_request);
bool samples_justify_variant(const VariantRequest *request);

/* `slot` is the index of the variant among those accepted for `baseline`. A miss leaves `*out_samples` unchanged. */
bool load_cached_samples(const CompiledKernel *baseline, int slot, LaunchSamples *out_samples);
void store_cached_samples(const CompiledKernel *baseline, int slot, LaunchSamples *samples);
