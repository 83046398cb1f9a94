#include "compiler/targets/gpu/segment_loops.h"

#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/gpu/access_groups.h"
#include "compiler/transforms/loop_unrolling.h"

enum { UNROLL_FACTOR = 4, MAX_BODY_NODES = 80, MAX_LOOPS = 4 };

/* Whether `load` reads the counter's element of an aligned row. */
static bool reads_segment(const PassContext *p, const AffineAnalysis *analysis, const CountedLoop *loop,
                          const Node *load) {
    AffineForm form = get_affine_form(analysis, load->args[0]);
    const Node *base = get_base_address(load->args[0]);
    int alignment = reduce_alignment(get_base_alignment(p, base), form.constant);
    for (const AffineTerm *term = form.terms; term < form.terms + form.count; term++)
        if (term->atom != base && term->atom != loop->counter)
            alignment = reduce_alignment(alignment, term->coefficient);
    return alignment == MAX_ACCESS_SIZE && get_affine_coefficient(&form, loop->counter) == get_scalar_size(load->type);
}

static bool is_segment_loop(const PassContext *p, const AffineAnalysis *analysis, const CountedLoop *loop) {
    const SourceLocation *location = loop->header->last->location;
    if (loop->blocks.count != 2 || !loop->has_unit_step || node_is_constant(loop->start) ||
        get_scalar_size(loop->counter->type) < 4 || !location || location->unroll_count)
        return false;
    bool has_segment = false;
    int node_count = 0;
    EACH (block, loop->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_LOCAL || ++node_count > MAX_BODY_NODES) return false;
            has_segment |= node->op == OP_LOAD && reads_segment(p, analysis, loop, node);
        }
    return has_segment;
}

/* The resulting loops have an unroll hint, so they do not match again. */
static bool align_one_loop(PassContext *p, const ThreadSpace *space) {
    CountedLoops loops = find_counted_loops(p->arena, space->function, find_loops(p->arena, space->function));
    if (!loops.count) return false;
    AffineAnalysis analysis = analyse_thread_space(p, space);
    EACH (loop, loops) {
        if (!is_segment_loop(p, &analysis, &loop)) continue;
        unroll_aligned_loop(p, space->function, &loop, UNROLL_FACTOR);
        return true;
    }
    return false;
}

void align_segment_loops(PassContext *p, const ThreadSpace *space) {
    for (int i = 0; i < MAX_LOOPS && align_one_loop(p, space); i++) continue;
}
