#include "compiler/analysis/call_graph.h"

enum { UNVISITED = -1, ON_STACK = -2 };

static void visit_callees(PassContext *p, Function *function) {
    function->id = ON_STACK;
    function->effects = function->external ? READS | WRITES | OBSERVABLE | ORDERS_MEMORY : PURE;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_CALL) continue;
            if (node->callee->id == UNVISITED) visit_callees(p, node->callee);
            if (node->callee->id != ON_STACK) continue;
            node->callee->inlining = INLINE_NEVER;
            node->callee->effects |= OBSERVABLE; /* It may raise RecursionError. */
        }
    function->id = p->module->functions.count;
    PUSH(p->arena, p->module->functions, function);
}

/* Returns whether a recursive caller, which was visited earlier, must be visited again. */
static bool accumulate_effects(Function *function) {
    Effects old_effects = function->effects;
    EACH (block, function->blocks)
        for (Node *node = block->first; node != block->last; node = node->next)
            function->effects |= get_node_effects(node);
    return function->effects != old_effects && function->inlining == INLINE_NEVER;
}

void order_functions(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    EACH (function, p->module->functions) function->id = UNVISITED;
    p->module->functions.count = 0;
    visit_callees(p, entry);
    for (bool changed = true; changed;) {
        changed = false;
        EACH (function, p->module->functions) changed |= accumulate_effects(function);
    }
}
