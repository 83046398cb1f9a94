#include "compiler/targets/gpu/workload.h"

#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/access_groups.h"
#include "compiler/transforms/loop_unrolling.h"

#include <math.h>
#include <stdlib.h>

enum { ASSUMED_TRIP_COUNT = 16 };

typedef struct WorkloadMeter {
    PassContext *p;
    const ThreadSpace *space;
    AffineAnalysis analysis;
    DivergentRegions dependence; /* With no varying parameter, so it has only data dependence. */
    const CountedLoop **counted; /* By the id of a loop's header. */
    Loop **loops;
    double *footprints[2]; /* For loads and for stores, by the id of the base. */
} WorkloadMeter;

int64_t get_constant_trip_count(const CountedLoop *loop) {
    Int128 count = count_loop_iterations(loop);
    return count > 0 && count <= INT32_MAX ? (int64_t)count : 0;
}

bool is_unrollable_loop(const CountedLoop *loop) { return loop->blocks.count == 2 && get_constant_trip_count(loop); }

static double estimate_trip_count(const WorkloadMeter *s, const Loop *loop) {
    const CountedLoop *counted = s->counted[loop->header->id];
    if (!counted) return ASSUMED_TRIP_COUNT;
    if (get_constant_trip_count(counted)) return (double)get_constant_trip_count(counted);
    if (!node_is_constant(counted->stop) || !node_is_constant(counted->step)) return ASSUMED_TRIP_COUNT;
    return fmax(1, (double)get_integer_value(counted->stop) / fmax(1, (double)get_integer_value(counted->step)));
}

enum { SHORT_FUNCTION_SIZE = 10, LONG_FUNCTION_SIZE = 40 };

static int estimate_intrinsic_size(const Intrinsic *intrinsic) {
    switch (intrinsic->id) {
    case INTRINSIC_CEIL:
    case INTRINSIC_CLZ:
    case INTRINSIC_COPYSIGN:
    case INTRINSIC_FLOOR:
    case INTRINSIC_FMAX:
    case INTRINSIC_FMIN:
    case INTRINSIC_POPC:
    case INTRINSIC_RINT:
    case INTRINSIC_TRUNC: return 2;
    case INTRINSIC_EXP:
    case INTRINSIC_EXP2:
    case INTRINSIC_SQRT: return SHORT_FUNCTION_SIZE;
    default: return intrinsic->effects ? 2 : LONG_FUNCTION_SIZE;
    }
}

/* In issue slots. Integer sums and products that the affine analysis expands mostly fold into addresses. */
static double estimate_instructions(const WorkloadMeter *s, const Node *node) {
    if (s->analysis.forms[node->id]) return 0.1;
    if (node->op == OP_PHI || node->op == OP_RESULT || node->op == OP_JUMP || node->op == OP_LOCAL) return 0;
    bool is_double = node->type == SCALAR_F64 || (node->arg_count && node->args[0]->type == SCALAR_F64);
    if (node->op == OP_CONVERT)
        return is_double ? 8 : scalar_is_float(node->type) != scalar_is_float(node->args[0]->type) ? 4 : 0.5;
    if (node->op == OP_LOAD || node->op == OP_STORE) return 0;
    int size = node->op == OP_INTRINSIC ? estimate_intrinsic_size(node->intrinsic) : 1;
    if (is_division(node))
        size = scalar_is_integer(node->type) && node_is_constant(node->args[1]) ? 2 : SHORT_FUNCTION_SIZE;
    return size * (is_double || scalar_is_integer(node->type) ? 2 : 1);
}

static const CountedLoop *find_counter_loop(const WorkloadMeter *s, const Node *atom) {
    const CountedLoop *loop = atom->op == OP_PHI ? s->counted[atom->block->id] : NULL;
    return loop && loop->counter == atom && node_is_constant(loop->step) ? loop : NULL;
}

static void add_term_to_pattern(const WorkloadMeter *s, const Block *block, AccessPattern *pattern, AffineTerm term) {
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        if (term.atom != s->space->axes[axis]) continue;
        pattern->strides[axis] += term.coefficient;
        return;
    }
    const CountedLoop *loop = find_counter_loop(s, term.atom);
    if (!loop) {
        pattern->scattered_mask |= get_dependence_mask(&s->dependence, term.atom);
        pattern->alignment = reduce_alignment(pattern->alignment, term.coefficient);
        return;
    }
    int64_t stride = (int64_t)((uint64_t)term.coefficient * loop->step->bits);
    if (loop->loop == s->loops[block->id])
        pattern->loop_stride = stride;
    else
        pattern->alignment = reduce_alignment(pattern->alignment, stride);
    AffineForm start = get_affine_form(&s->analysis, loop->start);
    for (const AffineTerm *inner = start.terms; inner < start.terms + start.count; inner++)
        add_term_to_pattern(
            s, block, pattern,
            (AffineTerm){inner->atom, (int64_t)((uint64_t)inner->coefficient * (uint64_t)term.coefficient)});
}

static AccessPattern *get_pattern(const WorkloadMeter *s, BlockWorkload *workload, const Node *access,
                                  const AffineForm *form) {
    bool is_store = get_node_effects(access) & WRITES;
    int size = get_scalar_size(get_accessed_type(access));
    if (!size) size = (int)sizeof(uint64_t);
    EACH (pattern, workload->patterns)
        if (pattern.is_store == is_store && pattern.element_size == size && have_same_terms(&pattern.form, form))
            return &workload->patterns.items[pattern_index];
    const Node *base = get_base_address(access->args[0]);
    AccessPattern pattern = {*form, base, is_store, size,
                             .alignment = access->op == OP_INTRINSIC ? 1 : get_base_alignment(s->p, base)};
    for (const AffineTerm *term = form->terms; term < form->terms + form->count; term++)
        if (term->atom != base) add_term_to_pattern(s, workload->block, &pattern, *term);
    PUSH(s->p->arena, workload->patterns, pattern);
    return &workload->patterns.items[workload->patterns.count - 1];
}

static void add_access(const WorkloadMeter *s, BlockWorkload *workload, const Node *access) {
    const Node *base = get_base_address(access->args[0]);
    if (base->op == OP_LOCAL) {
        workload->instructions[(1 << AXIS_COUNT) - 1] += 1;
        return;
    }
    AffineForm form = get_affine_form(&s->analysis, access->args[0]);
    AccessPattern *pattern = get_pattern(s, workload, access, &form);
    PUSH(s->p->arena, pattern->offsets, form.constant);
    if (base->op != OP_PARAMETER) return;
    double span = pattern->element_size;
    for (const AffineTerm *term = form.terms; term < form.terms + form.count; term++) {
        Interval range = term->atom->type == SCALAR_PTR ? (Interval){0, 0} : get_term_range(&s->analysis, *term);
        span += (double)(range.high - range.low);
    }
    double bytes =
        (double)count_logical_threads(s->space) * workload->frequency * pattern->element_size * pattern->offsets.count;
    double *footprint = &s->footprints[pattern->is_store][base->id];
    *footprint = fmax(*footprint, fmin(span, bytes));
}

static void measure_block(const WorkloadMeter *s, Workload *total, const Block *block) {
    BlockWorkload *workload = &total->blocks[block->id];
    *workload = (BlockWorkload){block, 1};
    for (const Loop *loop = s->loops[block->id]; loop; loop = loop->parent)
        workload->frequency *= estimate_trip_count(s, loop);
    const CountedLoop *loop = s->loops[block->id] ? s->counted[s->loops[block->id]->header->id] : NULL;
    workload->is_unrollable = loop && is_unrollable_loop(loop);
    workload->trip_count = loop ? get_constant_trip_count(loop) : 0;
    EACH_NODE (node, block) {
        unsigned mask = get_dependence_mask(&s->dependence, node);
        workload->instructions[mask] += estimate_instructions(s, node);
        if (node->op == OP_PHI && loop && block == loop->header)
            workload->carried_words[mask] += get_scalar_size(node->type) > 4 ? 2 : 1;
        if (estimate_instructions(s, node) >= SHORT_FUNCTION_SIZE)
            workload->serial_instructions += estimate_instructions(s, node);
        total->may_raise |= is_check(node);
        if (node->op == OP_LOCAL) total->local_bytes += node->data->size;
        if (is_access(node)) add_access(s, workload, node);
    }
}

Workload measure_workload(PassContext *p, const ThreadSpace *space) {
    const Function *function = space->function;
    int parameter_count = function->parameters.count;
    WorkloadMeter s = {p,
                       space,
                       analyse_thread_space(p, space),
                       find_divergent_regions(p->arena, function, space->axes, AXIS_COUNT, 0),
                       NEW_ARRAY(p->arena, const CountedLoop *, function->blocks.count),
                       find_loops(p->arena, function),
                       {NEW_ARRAY(p->arena, double, parameter_count), NEW_ARRAY(p->arena, double, parameter_count)}};
    CountedLoops loops = find_counted_loops(p->arena, function, s.loops);
    EACH (loop, loops) s.counted[loop.header->id] = &loops.items[loop_index];
    Workload workload = {space, NEW_ARRAY(p->arena, BlockWorkload, function->blocks.count)};
    EACH (block, function->blocks) measure_block(&s, &workload, block);
    for (int i = 0; i < parameter_count; i++) workload.memory_bytes += s.footprints[0][i] + s.footprints[1][i];
    return workload;
}
