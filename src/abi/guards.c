#include "abi/guards.h"

void guard_table_add_range(Arena *arena, GuardTable *table, int operand, ValueAssumption assumption) {
    if (assumption.low > INT64_MIN || assumption.high < INT64_MAX || assumption.zero_bits)
        PUSH(arena, table->ranges, ((RangeGuard){operand, assumption}));
}

void guard_table_add_span(Arena *arena, GuardTable *table, SpanGuard guard) {
    EACH (other, table->spans)
        if ((guard.is_written || other.is_written) && (guard.is_noalias || other.is_noalias))
            PUSH(arena, table->overlaps, ((OverlapGuard){other_index, table->spans.count}));
    PUSH(arena, table->spans, guard);
}

static inline MemorySpan compute_span(const MemoryReference *reference, const uint64_t *components) {
    if (reference->ndim == UNBOUNDED_NDIM) return (MemorySpan){0, UINT64_MAX};
    uint64_t address = components[reference->component];
    const uint64_t *extents = reference->layout ? reference->layout : components + reference->component + 1;
    const uint64_t *strides = extents + reference->ndim;
    MemorySpan span = {address, address + reference->item_size};
    for (int axis = 0; axis < reference->ndim; axis++) {
        if (extents[axis] == 0) return (MemorySpan){0, 0};
        uint64_t last_offset = (extents[axis] - 1) * strides[axis];
        if ((int64_t)last_offset < 0)
            span.start += last_offset;
        else
            span.end += last_offset;
    }
    return span;
}

MemorySpan get_memory_span(const MemoryReference *reference, const uint64_t *components) {
    return compute_span(reference, components);
}

static inline bool evaluate_relation(const Relation *relation, const LaunchValues *launch_values, int component_count) {
    int64_t sum = relation->constant;
    for (const RelationTerm *term = relation->terms; term < relation->terms + relation->term_count; term++) {
        int64_t product = term->coefficient;
        for (int i = 0; i < term->degree; i++)
            if (__builtin_mul_overflow(
                    product, get_guard_operand_value(launch_values, component_count, term->operands[i]), &product))
                return false;
        if (__builtin_add_overflow(sum, product, &sum)) return false;
    }
    return sum >= 0;
}

bool relation_holds(const Relation *relation, const LaunchValues *launch_values, int component_count) {
    return evaluate_relation(relation, launch_values, component_count);
}

bool guards_hold(const GuardTable *table, const LaunchValues *launch_values) {
    EACH (guard, table->ranges) {
        int64_t value = get_guard_operand_value(launch_values, table->component_count, guard.operand);
        if (!assumption_holds(guard.assumption, value)) return false;
    }
    for (int i = 0; i < table->relation_count; i++)
        if (!evaluate_relation(&table->relations[i], launch_values, table->component_count)) return false;
    MemorySpan spans[table->spans.count + 1];
    EACH (guard, table->spans) {
        spans[guard_index] = compute_span(&guard.reference, launch_values->components);
        if (get_span_size(spans[guard_index]) > guard.max_size) return false;
    }
    EACH (guard, table->overlaps)
        if (spans_overlap(spans[guard.first], spans[guard.second])) return false;
    EACH (guard, table->misalignments)
        if (!(launch_values->components[guard.component] & (guard.alignment - 1))) return false;
    return true;
}

kl_launch_shape apply_geometry(const LaunchGeometry *geometry, const kl_launch_shape *configuration,
                               const LaunchValues *launch_values) {
    kl_launch_shape result = *configuration;
    for (int axis = 0; axis < 3; axis++) {
        if (configuration->grid[axis] != launch_values->grid[axis] ||
            configuration->block[axis] != launch_values->block[axis])
            return *configuration;
        result.grid[axis] = geometry->grid[axis];
        result.block[axis] = geometry->block[axis];
    }
    return result;
}
