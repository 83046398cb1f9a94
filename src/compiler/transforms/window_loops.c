#include "compiler/transforms/window_loops.h"

#include "compiler/analysis/affine.h"
#include "compiler/analysis/counted_loop.h"
#include "compiler/ir/cfg.h"
#include "compiler/transforms/gvn.h"

enum { MAX_WINDOW_LENGTH = 1 << 30 };

static bool may_be_window(const CountedLoop *loop) {
    return !node_is_constant(loop->start) && !node_is_constant(loop->stop) && node_is_constant(loop->step) &&
           get_scalar_size(loop->counter->type) >= 4 &&
           interval_contains((Interval){1, MAX_WINDOW_LENGTH}, get_integer_value(loop->step));
}

/* `stop - start`, or 0 unless that is a positive constant and the counter never overflows. */
static int64_t get_window_length(const AffineAnalysis *analysis, const CountedLoop *loop) {
    for (int i = 0; i < loop->counter->arg_count; i++)
        if (i != loop->entry_index && !loop->has_unit_step && !analysis->forms[loop->counter->args[i]->id]) return 0;
    AffineForm length = get_affine_form(analysis, loop->stop), start = get_affine_form(analysis, loop->start);
    if (!add_affine_form(analysis, &length, -1, &start) || length.count) return 0;
    return length.constant > 0 && length.constant <= MAX_WINDOW_LENGTH ? length.constant : 0;
}

static void rebase_loop(PassContext *p, Function *function, const CountedLoop *loop, int64_t length) {
    Block *header = loop->header;
    ScalarType type = loop->counter->type;
    Node *distance = node_new(p->arena, OP_PHI, type, header->predecessors.count, NULL);
    distance->location = loop->counter->location;
    node_insert(header, header->first, distance);
    EACH (predecessor, header->predecessors) {
        Builder b = create_builder_before(p, function, predecessor->last);
        distance->args[predecessor_index] = predecessor_index == loop->entry_index
                                                ? build_constant(&b, type, 0)
                                                : build_binary(&b, OP_ADD, distance, loop->step);
    }
    Builder b = create_builder_before(p, function, get_first_non_phi(header));
    header->last->args[0] = build_binary(&b, OP_LT, distance, build_constant(&b, type, (uint64_t)length));
    node_replace(loop->counter, build_binary(&b, OP_ADD, loop->start, distance));
}

bool rebase_window_loops_in(PassContext *p, Function *function, const Interval *parameters) {
    CountedLoops loops = find_counted_loops(p->arena, function, find_loops(p->arena, function)), windows = {0};
    EACH (loop, loops)
        if (may_be_window(&loop)) PUSH(p->arena, windows, loop);
    if (!windows.count) return false;
    AffineAnalysis analysis = analyse_affine_forms(analyse_ranges(p, function, parameters));
    int64_t *lengths = NEW_ARRAY(p->arena, int64_t, windows.count);
    EACH (loop, windows) lengths[loop_index] = get_window_length(&analysis, &loop);
    bool changed = false;
    EACH (loop, windows) {
        if (!lengths[loop_index]) continue;
        rebase_loop(p, function, &loop, lengths[loop_index]);
        changed = true;
    }
    if (changed) simplify_function(p, function);
    return changed;
}

void rebase_window_loops(PassContext *p) {
    rebase_window_loops_in(p, get_entry_function(p->module), get_argument_ranges(p));
}
