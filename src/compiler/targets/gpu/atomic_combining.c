#include "compiler/targets/gpu/atomic_combining.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/analysis/loops.h"
#include "compiler/analysis/ranges.h"
#include "compiler/analysis/thread_values.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/block_merging.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/logical_blocks.h"
#include "compiler/targets/gpu/private_tables.h"
#include "compiler/targets/gpu/shared_arrays.h"
#include "compiler/targets/gpu/warp_aggregation.h"
#include "compiler/transforms/gvn.h"

#include <math.h>

enum {
    MAX_THREAD_ROUNDS = 16,
    MIN_UNCONTENDED_REPLICAS = 8,
    MAX_SCALARS_PER_ARRAY = 16,
    MAX_TABLE_SIZE = 40 * 1024,
    SHARED_BYTES_PER_THREAD = 96, /* Replicas that need more would reduce the occupancy. */
    MIN_UPDATES_PER_SLOT = 4,     /* Each slot is initialised and flushed. */
    ASSUMED_TRIP_COUNT = 64,
};

typedef struct TablePlanner {
    PassContext *p;
    MergingPlan merging;
    const Ranges *ranges;
    Loop **loops;
    int64_t free_size; /* Of shared memory. */
    PrivateTables tables;
} TablePlanner;

/* ---- Array sizes ---- */

static int count_layout_components(const AtomicArray *array) {
    const Type *type = array->operand.type;
    return array->operand.layout ? 0 : type->layout == 'A' ? 2 * type->ndim : type->ndim;
}

/* In the baseline, this makes the extents constants of the variants. In those, it guards them. */
static void assume_layout(PassContext *p, const AtomicArray *array) {
    for (int i = 1; i <= count_layout_components(array); i++)
        p->assumptions->ranges[array->operand.component + i] = p->given->ranges[array->operand.component + i];
}

/* The extent or stride at `index` of the array's layout, or -1 if that is not a constant from 0 to MAX_TABLE_SIZE. */
static int64_t get_layout_value(const PassContext *p, const AtomicArray *array, int index) {
    const uint64_t *layout = array->operand.layout;
    ValueAssumption value = layout ? (ValueAssumption){(int64_t)layout[index], (int64_t)layout[index]}
                                   : p->given->ranges[array->operand.component + 1 + index];
    return assumption_is_constant(value) && value.low >= 0 && value.low <= MAX_TABLE_SIZE ? value.low : -1;
}

/* The bytes from the array's first element to the end of its last, or 0 if that is unknown or far too large. */
static int64_t get_array_span(const PassContext *p, const AtomicArray *array) {
    const Type *type = array->operand.type;
    int64_t span = (int64_t)type->element->size;
    for (int axis = 0; axis < type->ndim; axis++) {
        int64_t extent = get_layout_value(p, array, axis);
        int64_t stride = type->layout == 'A' ? get_layout_value(p, array, type->ndim + axis) : span;
        if (extent <= 0 || stride < 0 || span > INT32_MAX) return 0;
        span += (extent - 1) * stride;
    }
    return span > INT32_MAX ? 0 : span;
}

/* ---- Planning ---- */

/* How often a hardware block may run `atomic`. A loop without a known bound counts `unknown_trip_count` times. */
static double count_executions(const TablePlanner *planner, const Node *atomic, double unknown_trip_count) {
    double count = (double)multiply_extents(planner->merging.hardware.block) * (double)planner->merging.iteration_count;
    for (const Loop *loop = planner->loops[atomic->block->id]; loop; loop = loop->parent) {
        Int128 trip_count = planner->ranges->max_trip_counts[loop->header->id];
        count *= trip_count < 0 ? unknown_trip_count : (double)trip_count + 1;
    }
    return count;
}

/* The largest magnitude of the operand of `atomic`, if that is an integer; or a positive integer float constant. A zero
 * or a negative float is excluded, since a count of 0 would lose the sign of a zero sum. */
static double get_operand_bound(const TablePlanner *planner, const Node *atomic) {
    const Node *operand = atomic->args[1];
    if (node_is_constant(operand) && scalar_is_float(operand->type)) {
        double value = get_real_value(operand);
        return value >= 1 && value == floor(value) ? value : INFINITY;
    }
    if (node_is_constant(operand)) return fabs((double)get_integer_value(operand));
    if (scalar_is_float(operand->type) || !operand->block) return INFINITY;
    Interval range = planner->ranges->nodes[operand->id].value;
    return fmax(fabs((double)range.low), fabs((double)range.high));
}

/* A GPU has shared-memory atomics for 32-bit integers. It emulates the others with compare-and-swap loops. */
static ScalarType choose_slot_type(const TablePlanner *planner, const PrivateTable *table) {
    ScalarType type = table->update.type;
    if (table->update.id != INTRINSIC_ATOMIC_ADD || type == SCALAR_I32 || type == SCALAR_U32) return type;
    double max_total = 0;
    EACH (atomic, table->atomics)
        max_total += count_executions(planner, atomic, INFINITY) * get_operand_bound(planner, atomic);
    return max_total < INT32_MAX && !find_irreducible_loop(planner->ranges->function) ? SCALAR_I32 : type;
}

static bool add_table(TablePlanner *planner, PrivateTable table) {
    double update_count = 0;
    EACH (atomic, table.atomics) update_count += count_executions(planner, atomic, ASSUMED_TRIP_COUNT);
    double max_slot_count = planner->p->given->is_forced ? INFINITY : update_count / MIN_UPDATES_PER_SLOT;
    int64_t thread_count = multiply_extents(planner->merging.hardware.block);
    int64_t preferred_size = (int64_t)int128_min(planner->free_size / 3 * 2, thread_count * SHARED_BYTES_PER_THREAD);
    table.replica_count = LANE_COUNT;
    while (table.replica_count > 1 &&
           (get_table_size(&table) > preferred_size ||
            (double)table.entry_count * table.replica_count > max_slot_count ||
            (table.is_scalar && (int64_t)table.replica_count * LANE_COUNT >= 2 * thread_count)))
        table.replica_count /= 2;
    if (get_table_size(&table) > planner->free_size || table.entry_count > max_slot_count) return false;
    planner->free_size -= (int64_t)align_up((size_t)get_table_size(&table), MAX_ACCESS_SIZE);
    PUSH(planner->p->arena, planner->tables, table);
    return true;
}

static PrivateTable *find_scalar_table(const PrivateTables *tables, int64_t offset) {
    EACH (table, *tables)
        if (table.offset == offset) return &tables->items[table_index];
    return NULL;
}

static void plan_array_tables(TablePlanner *planner, const AtomicArray *array) {
    PassContext *p = planner->p;
    PrivateTables scalars = {0};
    PrivateTable whole = {array->base};
    EACH (atomic, array->atomics) {
        int64_t offset;
        if (!get_constant_offset(atomic->args[0], &offset)) {
            if (has_element_strides(atomic->args[0], get_scalar_size(atomic->type)))
                PUSH(p->arena, whole.atomics, atomic);
            continue;
        }
        if (!find_scalar_table(&scalars, offset) && scalars.count < MAX_SCALARS_PER_ARRAY)
            PUSH(p->arena, scalars,
                 ((PrivateTable){array->base, offset, get_update(atomic), 1, .is_scalar = true,
                                 .slot_type = atomic->type}));
        PrivateTable *scalar = find_scalar_table(&scalars, offset);
        if (scalar) PUSH(p->arena, scalar->atomics, atomic);
    }
    int old_table_count = planner->tables.count;
    EACH (scalar, scalars) add_table(planner, scalar);
    if (whole.atomics.count) {
        whole.update = get_update(whole.atomics.items[0]);
        whole.slot_type = choose_slot_type(planner, &whole);
        whole.entry_count = (int)(get_array_span(p, array) / get_scalar_size(whole.update.type));
        if (whole.entry_count && add_table(planner, whole))
            assume_layout(p, array);
        else
            add_optimisation_note(p, "%s has no copy in shared memory, because it is large or rarely updated",
                                  array->operand.name);
    }
    if (planner->tables.count == old_table_count) return;
    p->assumptions->noalias[array->operand.component] = true;
    add_optimisation_note(p, "atomics on %s are combined in each block", array->operand.name);
}

static PrivateTables privatise_arrays(PassContext *p, const AtomicArrays *arrays, const LaunchGeometry *geometry) {
    const char *obstacle = find_merging_obstacle(p, geometry);
    if (obstacle) {
        add_optimisation_note(p, "atomics are not combined within blocks, because the kernel %s", obstacle);
        return (PrivateTables){0};
    }
    Function *entry = get_entry_function(p->module);
    TablePlanner planner = {p, plan_block_merging(p, geometry), analyse_ranges(p, entry, get_argument_ranges(p)),
                            find_loops(p->arena, entry), get_free_shared_size(p)};
    EACH (array, *arrays) plan_array_tables(&planner, &array);
    if (planner.tables.count)
        privatise_tables(p, &planner.tables, planner.merging.hardware.block, merge_blocks(p, &planner.merging));
    return planner.tables;
}

/* Returns whether it combined any, and then `arrays` is out of date. */
static bool combine_within_threads(PassContext *p, const AtomicArrays *arrays) {
    EACH (array, *arrays) {
        if (!merge_repeated_atomics(p, &array) && !sink_invariant_atomics(p, &array)) continue;
        bool *is_guarded = &p->assumptions->noalias[array.operand.component];
        if (!*is_guarded) add_optimisation_note(p, "atomics on %s are combined in each thread", array.operand.name);
        *is_guarded = true;
        simplify_function(p, get_entry_function(p->module));
        return true;
    }
    return false;
}

/* Whether the lanes of a warp would still contend for one address. */
static bool is_contended(const PrivateTables *tables, const Node *atomic) {
    EACH (table, *tables)
        EACH (member, table.atomics)
            if (member == atomic) return !table.is_scalar && table.replica_count < MIN_UNCONTENDED_REPLICAS;
    return true;
}

static void combine_across_threads(PassContext *p, const AtomicArrays *arrays, const LaunchGeometry *geometry) {
    AggregatedAtomics sites = find_warp_uniform_atomics(p, geometry);
    PrivateTables tables = arrays->count ? privatise_arrays(p, arrays, geometry) : (PrivateTables){0};
    int noted_line = -1;
    EACH (site, sites) {
        if (!is_contended(&tables, site.atomic)) continue;
        aggregate_in_warp(p, site);
        if (get_line(site.atomic) == noted_line) continue;
        noted_line = get_line(site.atomic);
        add_optimisation_note(p, "the atomic at line %d is combined in each warp", noted_line);
    }
    simplify_function(p, get_entry_function(p->module));
    order_functions(p);
}

/* Whether a variant could gain, given the values of the launch that the baseline is compiled for. */
static bool may_gain(PassContext *p, const AtomicArray *array) {
    const LaunchValues *sample = p->given->samples;
    MemoryReference reference = get_operand_reference(&array->operand);
    if (!p->given->sample_count ||
        get_span_size(get_memory_span(&reference, sample->components)) <= 2 * (int64_t)MAX_TABLE_SIZE)
        return true;
    int64_t offset;
    EACH (atomic, array->atomics)
        if (get_constant_offset(atomic->args[0], &offset)) return true;
    return has_invariant_atomic(p, array);
}

static bool has_atomic(const Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (has_trait(node, TRAIT_ATOMIC)) return true;
    return false;
}

void combine_atomics(PassContext *p) {
    if (!p->assumptions || !has_atomic(get_entry_function(p->module))) return;
    const char *obstacle = find_remapping_obstacle(p);
    if (obstacle) {
        add_optimisation_note(p, "atomics are not combined, because the kernel %s", obstacle);
        return;
    }
    AtomicArrays arrays = find_combinable_atomics(p, &obstacle);
    if (obstacle) add_optimisation_note(p, "some atomics are not delayed, because %s", obstacle);
    EACH (array, arrays) {
        if (p->given->is_variant || !may_gain(p, &array)) continue;
        request_constant_geometry(p);
        assume_layout(p, &array);
    }
    LaunchGeometry geometry;
    if (!get_constant_geometry(p, &geometry)) return;
    for (int i = 0; i < MAX_THREAD_ROUNDS && combine_within_threads(p, &arrays); i++)
        arrays = find_combinable_atomics(p, &obstacle);
    combine_across_threads(p, &arrays, &geometry);
    if (!has_own_geometry(p->specialisation)) set_hardware_geometry(p, geometry, "the blocks are those of the launch");
}
