/* Choosing the assumptions that a specialisation is compiled for.
 *
 * Each value gets the narrowest of a few standard ranges that contains it. The default range has 30 bits, so that the
 * sum of two such values, such as an index and a step, still fits in an int32. */
#include "compiler/program/guard_operands.h"

#include <string.h>

enum { DEFAULT_RANGE_BITS = 30, MAX_WIDENING_COUNT = 6, MAX_WIDENINGS_WITH_RELATIONS = 4 };

Assumptions *create_assumptions(Arena *arena, int component_count) {
    int operand_count = component_count + GEOMETRY_OPERAND_COUNT;
    Assumptions *assumptions = NEW(arena, Assumptions);
    *assumptions = (Assumptions){component_count,
                                 NEW_ARRAY(arena, ValueAssumption, operand_count),
                                 NEW_ARRAY(arena, bool, component_count),
                                 NEW_ARRAY(arena, int64_t, component_count),
                                 .profile_limits = NEW_ARRAY(arena, int64_t, operand_count),
                                 .noalias = NEW_ARRAY(arena, bool, component_count)};
    for (int operand = 0; operand < operand_count; operand++) assumptions->ranges[operand] = NO_ASSUMPTION;
    for (int component = 0; component < component_count; component++)
        assumptions->max_span_sizes[component] = INT64_MAX;
    return assumptions;
}

static void add_samples(Arena *arena, Assumptions *assumptions, const LaunchValues *samples, int count) {
    LaunchValues *all = NEW_ARRAY(arena, LaunchValues, assumptions->sample_count + count);
    for (int i = 0; i < assumptions->sample_count; i++) all[count + i] = assumptions->samples[i];
    for (int i = 0; i < count; i++) {
        all[i] = samples[i];
        all[i].components =
            arena_copy(arena, samples[i].components, (size_t)assumptions->component_count * sizeof(uint64_t));
    }
    assumptions->samples = all;
    assumptions->sample_count += count;
}

/* ---- Default assumptions ---- */

static ValueAssumption make_unsigned_range(int bit_count) {
    return (ValueAssumption){0, (int64_t)(((uint64_t)1 << bit_count) - 1)};
}

static ValueAssumption choose_count_range(int64_t value) {
    if (value >> DEFAULT_RANGE_BITS == 0) return make_unsigned_range(DEFAULT_RANGE_BITS);
    return make_unsigned_range(value <= INT32_MAX ? 31 : 63);
}

static ValueAssumption choose_integer_range(int64_t value) {
    if (value < INT32_MIN || value > INT32_MAX) return NO_ASSUMPTION;
    if (value >= 0) return choose_count_range(value);
    int64_t high = make_unsigned_range(value > -(1 << DEFAULT_RANGE_BITS) ? DEFAULT_RANGE_BITS : 31).high;
    return (ValueAssumption){high == INT32_MAX ? INT32_MIN : -high, high};
}

static int get_bit_width(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

/* A contiguous array's strides are products of its item size and inner extents. To make those fit in an int32, the bits
 * that the actual extents leave unused are divided equally among the inner axes. */
static void bound_inner_extents(const Type *type, const uint64_t *extents, ValueAssumption *ranges) {
    int first_axis = type->layout == 'C', axis_count = type->ndim - 1;
    int unused_bits = 31 - get_bit_width(type->element->size - 1);
    for (int axis = first_axis; axis < first_axis + axis_count; axis++) unused_bits -= get_bit_width(extents[axis]);
    for (int axis = first_axis; unused_bits >= 0 && axis < first_axis + axis_count; axis++) {
        int bit_count = get_bit_width(extents[axis]) + unused_bits / axis_count;
        if (bit_count < DEFAULT_RANGE_BITS) ranges[axis] = make_unsigned_range(bit_count);
    }
}

static void choose_stride_ranges(const Type *type, const uint64_t *strides, ValueAssumption *out_ranges) {
    int64_t item_size = (int64_t)type->element->size;
    for (int axis = 0; axis < type->ndim; axis++) out_ranges[axis] = choose_integer_range((int64_t)strides[axis]);
    int unit_axis = (int64_t)strides[type->ndim - 1] == item_size ? type->ndim - 1 : 0;
    if ((int64_t)strides[unit_axis] == item_size) out_ranges[unit_axis] = (ValueAssumption){item_size, item_size};
}

/* `components` and `ranges` start at the operand's first component. */
static void choose_operand_ranges(const GuardOperand *operand, const uint64_t *components, ValueAssumption *ranges) {
    const Type *type = operand->type;
    if (!operand_is_reference(operand)) {
        ranges[0] = choose_integer_range((int64_t)components[0]);
        if (scalar_is_unsigned(type->scalar_type) && ranges[0].low < 0) ranges[0] = NO_ASSUMPTION;
        return;
    }
    if (components[0] % MAX_ACCESS_SIZE == 0) ranges[0].zero_bits = MAX_ACCESS_SIZE - 1;
    if (type->kind != TYPE_ARRAY || type->ndim == 0 || operand->layout) return;
    for (int axis = 0; axis < type->ndim; axis++) ranges[1 + axis] = choose_count_range((int64_t)components[1 + axis]);
    if (type->layout == 'A')
        choose_stride_ranges(type, components + 1 + type->ndim, ranges + 1 + type->ndim);
    else
        bound_inner_extents(type, components + 1, ranges + 1);
}

/* Sets `max_span_sizes` and `may_alias`. */
static void measure_spans(Arena *arena, GuardOperands operands, const uint64_t *components, Assumptions *assumptions) {
    bool *may_alias = assumptions->may_alias;
    MemorySpan *spans = NEW_ARRAY(arena, MemorySpan, operands.count);
    EACH (operand, operands) {
        if (!operand_is_reference(&operand)) continue;
        MemoryReference reference = get_operand_reference(&operand);
        spans[operand_index] = get_memory_span(&reference, components);
        assumptions->max_span_sizes[operand.component] = get_span_size(spans[operand_index]);
        for (int other_index = 0; other_index < operand_index; other_index++)
            if (spans_overlap(spans[operand_index], spans[other_index]))
                may_alias[operand.component] = may_alias[operands.items[other_index].component] = true;
    }
}

/* Returns a launch that satisfies every default assumption: arrays are empty with a unit stride, and scalars are 0. */
static const LaunchValues *create_default_launch_values(Arena *arena, GuardOperands operands, int component_count) {
    uint64_t *components = NEW_ARRAY(arena, uint64_t, component_count);
    EACH (operand, operands)
        if (operand.type->kind == TYPE_ARRAY && operand.type->ndim && !operand.layout)
            components[operand.component + 2 * operand.type->ndim] = operand.type->element->size;
    return arena_copy(arena, &(LaunchValues){components}, sizeof(LaunchValues));
}

Assumptions *get_default_assumptions(Arena *arena, const Program *program, const LaunchValues *launch_values) {
    int component_count = program->component_count + program->captures.count;
    Assumptions *assumptions = create_assumptions(arena, component_count);
    GuardOperands operands = list_guard_operands(arena, program);
    assumptions->has_few_threads = launch_values;
    if (launch_values) add_samples(arena, assumptions, launch_values, 1);
    if (!launch_values) launch_values = create_default_launch_values(arena, operands, component_count);
    EACH (operand, operands)
        choose_operand_ranges(&operand, launch_values->components + operand.component,
                              assumptions->ranges + operand.component);
    measure_spans(arena, operands, launch_values->components, assumptions);
    for (int axis = 0; axis < 3; axis++) {
        int operand = component_count + OPERAND_THREAD_COUNT + axis;
        int64_t thread_count = get_guard_operand_value(launch_values, component_count, operand);
        assumptions->ranges[operand] = choose_count_range(thread_count);
        assumptions->has_few_threads &= thread_count <= FEW_THREADS;
    }
    return assumptions;
}

/* ---- Widening ---- */

static ValueAssumption join_assumptions(ValueAssumption a, ValueAssumption b) {
    return (ValueAssumption){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high,
                             a.zero_bits & b.zero_bits};
}

Assumptions *widen_assumptions(Arena *arena, const Program *program, const Assumptions *given_assumptions,
                               const Assumptions *used_assumptions, const LaunchValues *launch_values) {
    if (!given_assumptions || !used_assumptions) return NULL;
    if (given_assumptions->widening_count == MAX_WIDENING_COUNT && !program->uses_tiles) return NULL;
    Assumptions *assumptions = get_default_assumptions(arena, program, launch_values);
    int component_count = assumptions->component_count;
    bool is_misaligned = false;
    for (int component = 0; component < component_count; component++) {
        assumptions->may_alias[component] |= given_assumptions->may_alias[component];
        if (given_assumptions->max_span_sizes[component] > assumptions->max_span_sizes[component])
            assumptions->max_span_sizes[component] = given_assumptions->max_span_sizes[component];
        is_misaligned |= (launch_values->components[component] & used_assumptions->ranges[component].zero_bits) != 0;
    }
    for (int operand = 0; operand < component_count + GEOMETRY_OPERAND_COUNT; operand++) {
        ValueAssumption previous = given_assumptions->ranges[operand], *range = &assumptions->ranges[operand];
        int64_t value = get_guard_operand_value(launch_values, component_count, operand);
        *range = assumption_holds(previous, value) ? previous : join_assumptions(previous, *range);
        if (is_misaligned) range->zero_bits = 0; /* A program that slices one array is likely to slice the others. */
    }
    add_samples(arena, assumptions, given_assumptions->samples, given_assumptions->sample_count);
    assumptions->widening_count = given_assumptions->widening_count + 1;
    assumptions->forbids_relations = assumptions->widening_count > MAX_WIDENINGS_WITH_RELATIONS;
    return assumptions;
}

/* ---- Variants ---- */

bool may_benefit_from_variant(const Assumptions *used_assumptions) {
    if (!used_assumptions) return false;
    for (int operand = 0; operand < used_assumptions->component_count + GEOMETRY_OPERAND_COUNT; operand++)
        if (used_assumptions->profile_limits[operand]) return true;
    return used_assumptions->benefits_from_variant || used_assumptions->benefits_from_geometry;
}

/* Assumes that `operand` is constant if every sample has the same value, of a magnitude within `profile_limit`. */
static bool try_assume_constant(Assumptions *assumptions, int operand, int64_t profile_limit,
                                const LaunchValues *samples, int sample_count) {
    int64_t value = get_guard_operand_value(&samples[0], assumptions->component_count, operand);
    for (int i = 1; i < sample_count; i++)
        if (get_guard_operand_value(&samples[i], assumptions->component_count, operand) != value) return false;
    if (!profile_limit || value > profile_limit || value < -profile_limit) return false;
    assumptions->ranges[operand] = (ValueAssumption){value, value};
    return true;
}

static bool have_same_geometry(const LaunchValues *samples, int sample_count) {
    for (int i = 1; i < sample_count; i++)
        if (memcmp(samples[i].grid, samples->grid, sizeof samples->grid) != 0 ||
            memcmp(samples[i].block, samples->block, sizeof samples->block) != 0)
            return false;
    return true;
}

Assumptions *get_variant_assumptions(Arena *arena, const Program *program, const Assumptions *used_assumptions,
                                     const LaunchValues *samples, int sample_count, int candidate_index) {
    if (!used_assumptions || sample_count == 0) return NULL;
    int component_count = used_assumptions->component_count, operand_count = component_count + GEOMETRY_OPERAND_COUNT;
    Assumptions *assumptions = create_assumptions(arena, component_count);
    assumptions->is_variant = used_assumptions->benefits_from_variant;
    memcpy(assumptions->ranges, used_assumptions->ranges, (size_t)operand_count * sizeof(ValueAssumption));
    memcpy(assumptions->max_span_sizes, used_assumptions->max_span_sizes, (size_t)component_count * sizeof(int64_t));
    memcpy(assumptions->may_alias, used_assumptions->may_alias, (size_t)component_count * sizeof(bool));
    assumptions->candidate_index = candidate_index;
    bool fixes_geometry = used_assumptions->benefits_from_geometry && candidate_index != PLAIN_CANDIDATE &&
                          have_same_geometry(samples, sample_count);
    for (int operand = 0; operand < operand_count; operand++) {
        bool is_fixed = fixes_geometry && (operand >= component_count || has_range(used_assumptions->ranges[operand]));
        int64_t profile_limit = is_fixed ? INT64_MAX : used_assumptions->profile_limits[operand];
        assumptions->is_variant |= try_assume_constant(assumptions, operand, profile_limit, samples, sample_count);
    }
    GuardOperands operands = list_guard_operands(arena, program);
    EACH (operand, operands) {
        uint64_t address_bits = 0;
        for (int i = 0; i < sample_count; i++) address_bits |= samples[i].components[operand.component];
        if (operand_is_reference(&operand) && address_bits % MAX_ACCESS_SIZE == 0)
            assumptions->ranges[operand.component].zero_bits = MAX_ACCESS_SIZE - 1;
    }
    bool *is_sampled = NEW_ARRAY(arena, bool, component_count);
    for (int i = 0; i < component_count; i++) is_sampled[i] = is_component_profiled(used_assumptions, i);
    assumptions->is_sampled = is_sampled;
    add_samples(arena, assumptions, samples, sample_count);
    return assumptions->is_variant ? assumptions : NULL;
}
