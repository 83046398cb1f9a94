#include "compiler/analysis/counted_loop.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"

bool is_defined_in_loop(const CountedLoop *loop, const Node *node) {
    const Block *block = node->block, *last = loop->blocks.items[loop->blocks.count - 1];
    return block && block->id <= last->id && loop_contains(loop->loops, loop->loop, block);
}

static bool is_invariant_within(const CountedLoop *loop, const Node *node, int depth) {
    if (!is_defined_in_loop(loop, node)) return true;
    if (!depth || !is_arithmetic(node)) return false;
    for (int i = 0; i < node->arg_count; i++)
        if (!is_invariant_within(loop, node->args[i], depth - 1)) return false;
    return true;
}

bool is_loop_invariant(const CountedLoop *loop, const Node *node) {
    enum { MAX_DEPTH = 8 };
    return is_invariant_within(loop, node, MAX_DEPTH);
}

static bool depends_only_on_counter(const CountedLoop *loop, const Node *node, int *budget) {
    if (node == loop->counter || !is_defined_in_loop(loop, node)) return true;
    if (--*budget < 0 || !is_arithmetic(node)) return false;
    for (int i = 0; i < node->arg_count; i++)
        if (!depends_only_on_counter(loop, node->args[i], budget)) return false;
    return true;
}

bool is_function_of_counter(const CountedLoop *loop, const Node *node) {
    enum { MAX_NODE_COUNT = 128 };
    return depends_only_on_counter(loop, node, &(int){MAX_NODE_COUNT});
}

bool may_end_early(const CountedLoop *loop) {
    EACH (block, loop->blocks)
        for (const Node *node = block->first; node != block->last; node = node->next)
            if (get_node_effects(node) & OBSERVABLE && !(node->op == OP_BOUNDS && node->site->optional)) return true;
    return false;
}

bool runs_in_every_iteration(const CountedLoop *loop, const Block *block) {
    EACH (predecessor, loop->header->predecessors)
        if (predecessor_index != loop->entry_index && !block_dominates(block, predecessor)) return false;
    return true;
}

static bool has_one_entry_and_exit(CountedLoop *loop) {
    int entry_count = 0;
    EACH (predecessor, loop->header->predecessors) {
        if (loop_contains(loop->loops, loop->loop, predecessor)) continue;
        loop->entry_index = predecessor_index;
        entry_count++;
    }
    EACH (block, loop->blocks)
        for (int i = 0; i < 2 && block->successors[i]; i++)
            if (loop_contains(loop->loops, loop->loop, block->successors[i]) == (block == loop->header && i == 1))
                return false;
    loop->exit = loop->header->successors[1];
    return entry_count == 1 && loop->exit;
}

static bool match_counter(CountedLoop *loop) {
    const Node *test = loop->header->last->args[0];
    if (test->op != OP_LT || !scalar_is_integer(test->args[0]->type)) return false;
    Node *counter = loop->counter = test->args[0];
    loop->stop = test->args[1];
    if (counter->op != OP_PHI || counter->block != loop->header || is_defined_in_loop(loop, loop->stop)) return false;
    loop->start = counter->args[loop->entry_index];
    for (int i = 0; i < counter->arg_count; i++) {
        const Node *next = counter->args[i];
        if (i == loop->entry_index) continue;
        if ((next->op != OP_ADD && next->op != OP_STEP) || next->args[0] != counter) return false;
        if (is_defined_in_loop(loop, next->args[1]) || (loop->step && loop->step != next->args[1])) return false;
        loop->step = next->args[1];
    }
    loop->has_unit_step = loop->step && node_is_constant(loop->step) && loop->step->bits == 1;
    return loop->step;
}

CountedLoops find_counted_loops(Arena *arena, const Function *function, Loop *const *loops) {
    CountedLoop **by_header = NEW_ARRAY(arena, CountedLoop *, function->blocks.count);
    EACH (block, function->blocks)
        for (const Loop *loop = loops[block->id]; loop; loop = loop->parent) {
            CountedLoop **counted = &by_header[loop->header->id];
            if (!*counted)
                *counted = arena_copy(arena, &(CountedLoop){loops, loop, loop->header, .is_innermost = true},
                                      sizeof(CountedLoop));
            (*counted)->is_innermost &= loop == loops[block->id];
            PUSH(arena, (*counted)->blocks, block);
        }
    CountedLoops result = {0};
    EACH (block, function->blocks) {
        CountedLoop *loop = by_header[block->id];
        if (loop && has_one_entry_and_exit(loop) && match_counter(loop)) PUSH(arena, result, *loop);
    }
    return result;
}

Block *get_preheader(Arena *arena, Function *function, const CountedLoop *loop) {
    Block *entry = loop->header->predecessors.items[loop->entry_index];
    if (!entry->successors[1]) return entry;
    Block *preheader = split_edge(arena, function, entry, loop->header);
    Node *jump = node_new(arena, OP_JUMP, SCALAR_VOID, 0, NULL);
    jump->location = loop->header->last->location;
    node_insert(preheader, NULL, jump);
    return preheader;
}

Node *build_for_iteration(Builder *b, const CountedLoop *loop, Node *node, Node *counter_value) {
    if (node == loop->counter) return counter_value;
    if (!is_defined_in_loop(loop, node)) return node;
    Node *operands[3];
    for (int i = 0; i < node->arg_count; i++) operands[i] = build_for_iteration(b, loop, node->args[i], counter_value);
    Builder flagged = *b;
    flagged.flags = node->flags & NODE_FAST;
    return build_operation(&flagged, node->op, node->type, node->arg_count, operands);
}
