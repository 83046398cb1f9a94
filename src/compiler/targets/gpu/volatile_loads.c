#include "compiler/targets/gpu/volatile_loads.h"

#include "compiler/analysis/loops.h"

static bool depends_on_phi_of(const Block *header, const Node *node, int *budget) {
    if (node->op == OP_PHI || --*budget < 0) return node->op == OP_PHI && node->block == header;
    for (int i = 0; i < node->arg_count; i++)
        if (depends_on_phi_of(header, node->args[i], budget)) return true;
    return false;
}

/* A counted loop that computes a new address in each iteration reads an array, and does not poll. */
static bool may_poll(Loop *const *loops, const Node *load) {
    for (const Loop *loop = loops[load->block->id]; loop; loop = loop->parent) {
        Node *condition = get_exit_condition(loops, loop->header);
        int budget = 64;
        if (!condition || !compares_induction_variable(loop, condition) ||
            !depends_on_phi_of(loop->header, load->args[0], &budget))
            return true;
    }
    return false;
}

void mark_repeated_volatile_loads(PassContext *p, Function *function) {
    bool is_called = function != get_entry_function(p->module) || p->program->convention == CONVENTION_C ||
                     p->program->convention == CONVENTION_NUMBA;
    Loop **loops = find_loops(p->arena, function);
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_intrinsic(node, INTRINSIC_VOLATILE_LOAD) && (is_called || may_poll(loops, node)))
                node->args[1] = module_intern(p->module, OP_CONSTANT, SCALAR_BOOL, true);
}
