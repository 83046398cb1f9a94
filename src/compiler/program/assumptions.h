/* Predicates on a launch's arguments and geometry, which a specialisation may rely on.
 *
 * A kernel's first specialisation is compiled for get_default_assumptions. It keeps the subset that its code relies on
 * (`used_assumptions` below), which each launch tests with assumptions_hold. If no specialisation's assumptions hold,
 * widen_assumptions gives those for a new one. A frequently launched kernel may also get a variant, compiled for
 * get_variant_assumptions. These functions are thread-safe. Those that take an arena must run under arena_try. */
#pragma once

#include "abi/guards.h"

struct Program;

enum { FEW_THREADS = 4, PLAIN_CANDIDATE = -1 };

typedef struct Assumptions {
    int component_count;     /* Of the arguments and the captures. */
    ValueAssumption *ranges; /* By operand index: the components, then the geometry operands. */
    bool *may_alias;         /* By address component: whether its memory may overlap that of another. */
    int64_t *max_span_sizes; /* By address component: an upper bound on the size of its MemorySpan. */
    int widening_count;      /* The number of calls of widen_assumptions that led to these. */
    /* No axis has more than FEW_THREADS threads, so vectorising for the CPU would only cost compile time. */
    bool has_few_threads;
    bool is_variant; /* These are for a variant, which justifies a longer compilation. */
    /* For a variant: the rank in the cost model of the thread mapping to use, or PLAIN_CANDIDATE for the user's. */
    int candidate_index;
    bool is_forced; /* A test requested the variant, so a pass applies wherever it is legal, even with no gain. */

    /* A relation may be assumed if it holds for these launches, oldest first. With none, any plausible one may. */
    const LaunchValues *samples;
    int sample_count;
    const bool *is_sampled; /* By component: whether the samples have its value. NULL if they have all. */
    bool forbids_relations;

    /* The remaining members are set only in Specialisation.assumptions. */

    /* By operand index: the largest magnitude at which a constant value would improve the code, or 0 if none would. */
    int64_t *profile_limits;
    bool *noalias; /* By address component: whether the code relies on its not overlapping any written reference. */
    /* A variant would be faster even with no constants, through optimisations that only variants get. */
    bool benefits_from_variant;
    bool benefits_from_geometry; /* Likewise, if the grid, the block and the values that have a range are constants. */
    LIST(Relation) relations;
    MisalignmentGuards misalignments;
    const GuardTable *guards;
} Assumptions;

/* Returns assumptions with unbounded ranges and span sizes, and with every flag false. */
Assumptions *create_assumptions(Arena *arena, int component_count);

/* Returns those of the common assumptions that `launch_values` satisfies, or all of them if it is NULL. Similar
 * launches give equal results. */
Assumptions *get_default_assumptions(Arena *arena, const struct Program *program, const LaunchValues *launch_values);

/* NULL, which is the generic specialisation's, always holds. */
static inline bool assumptions_hold(const Assumptions *used_assumptions, const LaunchValues *launch_values) {
    return !used_assumptions || guards_hold(used_assumptions->guards, launch_values);
}

/* Returns the assumptions for another specialisation, after `launch_values` failed the guards of the newest one: the
 * defaults for this launch, minus those that an earlier launch violated. `given_assumptions` is what the newest was
 * compiled for, and `used_assumptions` the subset that it kept. Each result is weaker than the previous one, and after
 * MAX_WIDENING_COUNT of them it is NULL, which gives the generic specialisation, unless the program uses tiles. */
Assumptions *widen_assumptions(Arena *arena, const struct Program *program, const Assumptions *given_assumptions,
                               const Assumptions *used_assumptions, const LaunchValues *launch_values);

bool may_assume_relation(const Assumptions *given_assumptions, const Relation *relation);
/* Adds copies of all the `relations`, or else returns false and adds none, because there would be too many. */
bool assume_relations(Arena *arena, Assumptions *used_assumptions, const Relation *relations, int count);
/* Whether a variant's samples need the whole value of `component`, and not only its low bits. */
bool is_component_profiled(const Assumptions *used_assumptions, int component);

/* If this is false, the specialisation's launches need no profiling. */
bool may_benefit_from_variant(const Assumptions *used_assumptions);
/* Returns the assumptions for a variant, or NULL if it would be no faster. All the `samples` are of launches that
 * satisfied `used_assumptions`. An operand becomes a constant if it has the same value in every sample, within its
 * profile limit. Only the low bits of an address matter, so stored samples give the same result in a later process. */
Assumptions *get_variant_assumptions(Arena *arena, const struct Program *program, const Assumptions *used_assumptions,
                                     const LaunchValues *samples, int sample_count, int candidate_index);

/* Returns a line for each predicate, which lists its operands by their names in the source. It is empty for NULL. */
const char *describe_assumptions(Arena *arena, const struct Program *program, const Assumptions *used_assumptions);
