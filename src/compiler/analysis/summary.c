#include "compiler/analysis/summary.h"

#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"

bool uses_intrinsic(const Module *module, IntrinsicId id) {
    EACH (function, module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                if (is_intrinsic(node, id)) return true;
    return false;
}

void summarise_kernel(PassContext *p) {
    Specialisation *specialisation = p->specialisation;
    if (p->assumptions) build_guard_table(p->arena, p->program, p->assumptions, &p->access_info);
    specialisation->assumptions = p->assumptions;
    specialisation->may_read = p->access_info.read;
    specialisation->may_write = p->access_info.written;
    specialisation->is_cooperative =
        uses_intrinsic(p->module, INTRINSIC_GRID_BARRIER) || uses_intrinsic(p->module, INTRINSIC_THIS_GRID);
    if (specialisation->is_cooperative && uses_intrinsic(p->module, INTRINSIC_THIS_CLUSTER))
        arena_throw(p->arena, status_new(KL_UNSUPPORTED, "%s cannot use both cg.this_grid() and cg.this_cluster()",
                                         p->program->name));
    specialisation->prints = uses_intrinsic(p->module, INTRINSIC_PRINT);
}

void count_branches(PassContext *p, Function *function) {
    int count = 0;
    EACH (block, function->blocks)
        EACH_NODE (node, block) count += node->op == OP_BRANCH || is_check(node);
    if (count > p->specialisation->branch_count) p->specialisation->branch_count = count;
}
