/* Translating the assumptions that a specialisation relies on into its guard table. */
#include "compiler/program/guard_operands.h"

void build_guard_table(Arena *arena, const Program *program, Assumptions *assumptions,
                       const MemoryAccessInfo *access_info) {
    for (int component = 0; component < assumptions->component_count; component++)
        assumptions->noalias[component] |= access_info->noalias[component];
    GuardTable *table = NEW(arena, GuardTable);
    table->component_count = assumptions->component_count;
    for (int operand = 0; operand < assumptions->component_count + GEOMETRY_OPERAND_COUNT; operand++)
        guard_table_add_range(arena, table, operand, assumptions->ranges[operand]);
    table->misalignments = assumptions->misalignments;
    table->relations = assumptions->relations.items;
    table->relation_count = assumptions->relations.count;
    GuardOperands operands = list_guard_operands(arena, program);
    EACH (operand, operands) {
        int component = operand.component;
        if (!access_info->read[component] && !access_info->written[component]) continue;
        SpanGuard guard = {get_operand_reference(&operand), assumptions->max_span_sizes[component],
                           access_info->written[component], assumptions->noalias[component]};
        guard_table_add_span(arena, table, guard);
    }
    assumptions->guards = table;
}
