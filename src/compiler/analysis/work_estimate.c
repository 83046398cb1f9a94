#include "compiler/analysis/work_estimate.h"

#include "compiler/analysis/counted_loop.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"

static void multiply_by_trip_count(RelationTerm *term, const CountedLoop *loop) {
    const Node *stop = strip_conversions(loop->stop);
    if (!loop->has_unit_step || !node_is_constant(loop->start)) return;
    if (stop->op == OP_PARAMETER && term->degree < COUNT_OF(term->operands)) term->operands[term->degree++] = stop->id;
    if (node_is_constant(stop))
        term->coefficient = (int64_t)int128_min(term->coefficient * int128_max(get_integer_value(stop), 0), INT32_MAX);
}

void estimate_thread_work(PassContext *p) {
    const Function *entry = get_entry_function(p->module);
    CountedLoops loops = find_counted_loops(p->arena, entry, find_loops(p->arena, entry));
    EACH (block, entry->blocks) {
        RelationTerm term = {block->last->id - block->first->id};
        EACH (loop, loops)
            if (loop_contains(loop.loops, loop.loop, block)) multiply_by_trip_count(&term, &loop);
        PUSH(&p->specialisation->arena, p->specialisation->work_terms, term);
    }
}
