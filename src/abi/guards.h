/* Guards: the tests, made at every launch, of the assumptions that a specialisation was compiled with.
 *
 * The compiler builds a GuardTable for each specialisation, and the runtime builds one from the tables of an exported
 * kernel. Each kind of guard is one list in GuardTable and one test in guards_hold. */
#pragma once

#include "base/arena.h"

/* ---- Operands ---- */

typedef struct LaunchValues {
    /* Every component of the arguments, strides included, followed by the address of each capture. Integers are sign-
     * or zero-extended to 64 bits. Guards do not read floats. */
    const uint64_t *components;
    unsigned grid[3], block[3];
    unsigned shared_size; /* Of dynamic shared memory. */
    bool has_clusters;    /* If so, no specialisation with its own geometry may run the launch. */
} LaunchValues;

static inline bool has_clusters(const kl_launch_shape *configuration) {
    return (uint64_t)(configuration->cluster[0] | configuration->cluster[1] | configuration->cluster[2]) > 1;
}

/* An out-of-range size becomes 1: kl_launch will reject it, so it must not cause another compilation. */
static inline LaunchValues make_launch_values(const uint64_t *components, const kl_launch_shape *configuration) {
    LaunchValues launch_values = {components, .shared_size = (unsigned)configuration->shared_size,
                                  has_clusters(configuration)};
    for (int axis = 0; axis < 3; axis++) {
        int64_t grid = configuration->grid[axis], block = configuration->block[axis];
        launch_values.grid[axis] = grid >= 1 && grid <= INT32_MAX ? (unsigned)grid : 1;
        launch_values.block[axis] = block >= 1 && block <= 1024 ? (unsigned)block : 1;
    }
    return launch_values;
}

typedef kl_export_geometry LaunchGeometry;

/* For a specialisation that has its own `geometry`. The guards do not detect an invalid size, which make_launch_values
 * replaces, so such a `configuration` is returned unchanged for kl_launch to reject. */
kl_launch_shape apply_geometry(const LaunchGeometry *geometry, const kl_launch_shape *configuration,
                               const LaunchValues *launch_values);

static inline uint64_t count_block_threads(const LaunchValues *launch_values) {
    return (uint64_t)launch_values->block[0] * launch_values->block[1] * launch_values->block[2];
}

/* An operand index below `component_count` is a component. The geometry operands follow at these offsets, each for x,
 * y and z. A thread count is the grid size times the block size. kl_export_limit stores these indices. */
enum { OPERAND_BLOCK_SIZE = 0, OPERAND_THREAD_COUNT = 3, GEOMETRY_OPERAND_COUNT = 6 };
enum { OPERAND_GRID_SIZE = 6, OPERAND_SHARED_SIZE = 9 }; /* Only relations can have these. */

static inline int64_t get_guard_operand_value(const LaunchValues *launch_values, int component_count, int operand) {
    if (operand < component_count) return (int64_t)launch_values->components[operand];
    int offset = operand - component_count;
    if (offset < OPERAND_THREAD_COUNT) return launch_values->block[offset];
    if (offset == OPERAND_SHARED_SIZE) return launch_values->shared_size;
    if (offset >= OPERAND_GRID_SIZE) return launch_values->grid[offset - OPERAND_GRID_SIZE];
    int axis = offset - OPERAND_THREAD_COUNT;
    return (int64_t)((uint64_t)launch_values->block[axis] * launch_values->grid[axis]);
}

/* ---- Assumptions about one value ---- */

typedef struct ValueAssumption { /* About an integer or an address, read as an int64_t. */
    int64_t low, high;           /* Inclusive. */
    uint64_t zero_bits;          /* A mask of the bits that are zero. */
} ValueAssumption;

#define NO_ASSUMPTION ((ValueAssumption){INT64_MIN, INT64_MAX, 0})

static inline bool has_range(ValueAssumption assumption) {
    return assumption.low > INT64_MIN || assumption.high < INT64_MAX;
}

static inline bool assumption_is_constant(ValueAssumption assumption) { return assumption.low == assumption.high; }

static inline bool assumption_holds(ValueAssumption assumption, int64_t value) {
    return value >= assumption.low && value <= assumption.high && !((uint64_t)value & assumption.zero_bits);
}

/* ---- Relations between values ---- */

typedef kl_export_term RelationTerm;
typedef kl_export_relation Relation;

/* False also if the arithmetic overflows. */
bool relation_holds(const Relation *relation, const LaunchValues *launch_values, int component_count);

/* ---- The memory that an argument refers to ---- */

enum { UNBOUNDED_NDIM = -1 };

typedef struct MemoryReference { /* An array, a record or a raw pointer. */
    int component;               /* The index of its address. */
    int ndim;                    /* 0 for a record. UNBOUNDED_NDIM for a pointer, which may reach any address. */
    uint64_t item_size;
    const uint64_t *layout; /* Constant extents and strides, or NULL if they are the components after the address. */
} MemoryReference;

typedef struct MemorySpan { /* The addresses in [start, end). */
    uint64_t start, end;
} MemorySpan;

MemorySpan get_memory_span(const MemoryReference *reference, const uint64_t *components);

/* Saturates at INT64_MAX. */
static inline int64_t get_span_size(MemorySpan span) {
    return span.end - span.start > INT64_MAX ? INT64_MAX : (int64_t)(span.end - span.start);
}

static inline bool spans_overlap(MemorySpan a, MemorySpan b) { return a.start < b.end && b.start < a.end; }

/* ---- The table ---- */

typedef struct RangeGuard {
    int operand;
    ValueAssumption assumption;
} RangeGuard;

/* Sends a launch that is better aligned than the code could use to a faster specialisation. */
typedef struct MisalignmentGuard {
    int component;
    uint64_t alignment; /* The component must not be a multiple of this power of two. */
} MisalignmentGuard;

typedef LIST(MisalignmentGuard) MisalignmentGuards;

typedef struct SpanGuard {
    MemoryReference reference;
    int64_t max_size; /* In bytes. */
    bool is_written;
    bool is_noalias; /* It must not overlap another reference if either of the two is written. */
} SpanGuard;

typedef struct OverlapGuard { /* The indices in GuardTable.spans of two references that must not overlap. */
    int first, second;
} OverlapGuard;

typedef struct GuardTable { /* With only `component_count` set, it accepts every launch. */
    int component_count;
    LIST(RangeGuard) ranges;
    const Relation *relations;
    int relation_count;
    LIST(SpanGuard) spans;
    LIST(OverlapGuard) overlaps;
    MisalignmentGuards misalignments;
} GuardTable;

/* Adds nothing if every value satisfies `assumption`. */
void guard_table_add_range(Arena *arena, GuardTable *table, int operand, ValueAssumption assumption);
/* Also adds the overlap guards between `guard` and the earlier span guards. */
void guard_table_add_span(Arena *arena, GuardTable *table, SpanGuard guard);
/* Allocates nothing and takes no lock. */
bool guards_hold(const GuardTable *table, const LaunchValues *launch_values);
