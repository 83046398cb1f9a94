/* The text that explain() shows for a specialisation's assumptions. */
#include "base/text.h"
#include "compiler/program/guard_operands.h"

#include <stdlib.h>
#include <string.h>

typedef struct PredicateLine {
    const char *predicate;
    Text operand_names; /* Separated by commas. */
} PredicateLine;

typedef struct AssumptionReport {
    Arena *arena;
    LIST(PredicateLine) lines;
} AssumptionReport;

static void add_predicate(AssumptionReport *report, const char *predicate, const char *operand_name) {
    int index = 0;
    while (index < report->lines.count && strcmp(report->lines.items[index].predicate, predicate) != 0) index++;
    if (index == report->lines.count) PUSH(report->arena, report->lines, ((PredicateLine){predicate, {report->arena}}));
    Text *names = &report->lines.items[index].operand_names;
    text_format(names, "%s%s", names->length ? ", " : "", operand_name);
}

static void describe_range(AssumptionReport *report, const char *name, ValueAssumption range) {
    Arena *arena = report->arena;
    if (range.zero_bits)
        add_predicate(report, arena_format(arena, "aligned to %d bytes", (int)range.zero_bits + 1), name);
    if (assumption_is_constant(range)) {
        add_predicate(report, "constants", arena_format(arena, "%s == %lld", name, (long long)range.low));
    } else if (range.high != INT64_MAX) {
        int bit_count = 64 - __builtin_clzll((uint64_t)range.high);
        add_predicate(report, arena_format(arena, range.low < 0 ? "within +-2**%d" : "in range(2**%d)", bit_count),
                      name);
    }
}

static bool is_written(const GuardTable *table, int component) {
    EACH (guard, table->spans)
        if (guard.reference.component == component) return guard.is_written;
    return false;
}

static void describe_operand(AssumptionReport *report, const Assumptions *assumptions, const GuardOperand *operand) {
    Arena *arena = report->arena;
    const ValueAssumption *ranges = assumptions->ranges + operand->component;
    int ndim = operand->type->kind == TYPE_ARRAY && !operand->layout ? operand->type->ndim : 0;
    describe_range(report, operand->name, ranges[0]);
    for (int i = 0; i < 2 * ndim; i++) {
        const char *name = arena_format(arena, "%s.%s[%d]", operand->name, i < ndim ? "shape" : "strides", i % ndim);
        describe_range(report, name, ranges[1 + i]);
    }
    int64_t max_span_size = assumptions->max_span_sizes[operand->component];
    if (max_span_size < INT64_MAX)
        add_predicate(report, arena_format(arena, "under %lld GiB", (long long)(max_span_size >> 30) + 1),
                      operand->name);
    if (assumptions->noalias[operand->component])
        add_predicate(report,
                      is_written(assumptions->guards, operand->component) ? "overlapping no other array" : "only read",
                      operand->name);
}

static const char *get_operand_name(Arena *arena, GuardOperands operands, int component_count, int index) {
    int offset = index - component_count;
    if (offset == OPERAND_SHARED_SIZE) return "dynamic shared bytes";
    if (offset >= 0)
        return arena_format(arena, "%s.%c", offset < OPERAND_GRID_SIZE ? "blockDim" : "gridDim", "xyz"[offset % 3]);
    EACH (operand, operands) {
        int ndim = operand.type->kind == TYPE_ARRAY && !operand.layout ? operand.type->ndim : 0;
        int axis = index - operand.component - 1;
        if (axis == -1) return operand.name;
        if (axis >= 0 && axis < 2 * ndim)
            return arena_format(arena, "%s.%s[%d]", operand.name, axis < ndim ? "shape" : "strides", axis % ndim);
    }
    return "an argument";
}

/* Writes the negative terms on the left of `<=`, and the positive ones on the right. */
static const char *describe_relation(Arena *arena, GuardOperands operands, int component_count, Relation relation) {
    Text sides[2] = {{arena}, {arena}};
    for (const RelationTerm *term = relation.terms; term < relation.terms + relation.term_count; term++) {
        Text *side = &sides[term->coefficient > 0];
        text_add(side, side->length ? " + " : "");
        if (llabs(term->coefficient) != 1) text_format(side, "%lld * ", llabs(term->coefficient));
        for (int i = 0; i < term->degree; i++)
            text_format(side, "%s%s", i ? " * " : "",
                        get_operand_name(arena, operands, component_count, term->operands[i]));
    }
    Text *side = &sides[relation.constant > 0];
    if (relation.constant) text_format(side, "%s%lld", side->length ? " + " : "", llabs(relation.constant));
    return arena_format(arena, "%s <= %s", sides[0].length ? text_get_string(&sides[0]) : "0",
                        sides[1].length ? text_get_string(&sides[1]) : "0");
}

const char *describe_assumptions(Arena *arena, const Program *program, const Assumptions *used_assumptions) {
    if (!used_assumptions) return "";
    AssumptionReport report = {arena};
    GuardOperands operands = list_guard_operands(arena, program);
    EACH (operand, operands) describe_operand(&report, used_assumptions, &operand);
    const ValueAssumption *geometry = used_assumptions->ranges + used_assumptions->component_count;
    for (int axis = 0; axis < 3; axis++) {
        char axis_name = "xyz"[axis];
        describe_range(&report, arena_format(arena, "blockDim.%c", axis_name), geometry[OPERAND_BLOCK_SIZE + axis]);
        describe_range(&report, arena_format(arena, "threads along %c", axis_name),
                       geometry[OPERAND_THREAD_COUNT + axis]);
    }
    EACH (relation, used_assumptions->relations)
        add_predicate(&report, "in place of bounds checks",
                      describe_relation(arena, operands, used_assumptions->component_count, relation));
    EACH (guard, used_assumptions->misalignments)
        add_predicate(&report, arena_format(arena, "not a multiple of %d", (int)guard.alignment),
                      get_operand_name(arena, operands, used_assumptions->component_count, guard.component));
    Text text = {arena};
    EACH (line, report.lines) text_format(&text, "%s: %s\n", line.predicate, text_get_string(&line.operand_names));
    return text_get_string(&text);
}
