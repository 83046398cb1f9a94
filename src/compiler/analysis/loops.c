#include "compiler/analysis/loops.h"

#include "compiler/ir/patterns.h"

static Loop *get_outermost_loop(Loop *loop) {
    while (loop->parent) loop = loop->parent;
    return loop;
}

/* The loops nested in this one must have been found already. */
static void find_loop(Arena *arena, Loop **loops, Block *header) {
    LIST(Block *) worklist = {0};
    EACH (predecessor, header->predecessors)
        if (block_dominates(header, predecessor)) PUSH(arena, worklist, predecessor);
    if (!worklist.count) return;
    Loop *loop = loops[header->id] = NEW(arena, Loop);
    loop->header = header;
    while (worklist.count) {
        Block *block = worklist.items[--worklist.count];
        if (loops[block->id]) {
            Loop *inner = get_outermost_loop(loops[block->id]);
            if (inner == loop) continue;
            inner->parent = loop;
            block = inner->header;
        } else {
            loops[block->id] = loop;
        }
        EACH (predecessor, block->predecessors) PUSH(arena, worklist, predecessor);
    }
}

Loop **find_loops(Arena *arena, const Function *function) {
    Loop **loops = NEW_ARRAY(arena, Loop *, function->blocks.count);
    for (int i = function->blocks.count - 1; i > 0; i--) find_loop(arena, loops, function->blocks.items[i]);
    EACH (block, function->blocks) {
        Loop *loop = loops[block->id];
        if (loop && loop->header == block) loop->depth = loop->parent ? loop->parent->depth + 1 : 1;
    }
    return loops;
}

bool loop_contains(Loop *const *loops, const Loop *loop, const Block *block) {
    const Loop *enclosing = block ? loops[block->id] : NULL;
    while (enclosing && enclosing != loop) enclosing = enclosing->parent;
    return enclosing;
}

Node *get_exit_condition(Loop *const *loops, const Block *block) {
    const Loop *loop = loops[block->id];
    if (!loop || !block->successors[1]) return NULL;
    bool stays_in_loop =
        loop_contains(loops, loop, block->successors[0]) && loop_contains(loops, loop, block->successors[1]);
    return stays_in_loop ? NULL : block->last->args[0];
}

/* Whether `node` is a header phi that arithmetic updates in every iteration, or is that update. */
static bool is_induction_variable(const Loop *loop, Node *node) {
    node = strip_conversions(node);
    if (node->op >= OP_ADD && node->op <= OP_SHR) node = strip_conversions(node->args[0]);
    if (node->op != OP_PHI || node->block != loop->header) return false;
    EACH (predecessor, loop->header->predecessors) {
        Node *next = strip_conversions(node->args[predecessor_index]);
        if (!block_dominates(loop->header, predecessor)) continue;
        if (next->op < OP_ADD || next->op > OP_SHR || strip_conversions(next->args[0]) != node) return false;
    }
    return true;
}

bool compares_induction_variable(const Loop *loop, const Node *condition) {
    if (condition->op == OP_SELECT) condition = condition->args[1];
    return is_comparison(condition) &&
           (is_induction_variable(loop, condition->args[0]) || is_induction_variable(loop, condition->args[1]));
}

Block *find_irreducible_loop(const Function *function) {
    EACH (block, function->blocks)
        EACH (predecessor, block->predecessors)
            if (predecessor->id > block->id && !block_dominates(block, predecessor)) return block;
    return NULL;
}
