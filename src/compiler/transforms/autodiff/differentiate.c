#include "compiler/transforms/autodiff/differentiate.h"

#include "compiler/analysis/loops.h"
#include "compiler/transforms/autodiff/activity.h"
#include "compiler/transforms/autodiff/adjoint_memory.h"
#include "compiler/transforms/autodiff/argument_checks.h"
#include "compiler/transforms/autodiff/base_addresses.h"
#include "compiler/transforms/autodiff/control_flow.h"
#include "compiler/transforms/autodiff/convergence.h"
#include "compiler/transforms/autodiff/memory_objects.h"
#include "compiler/transforms/autodiff/operations.h"
#include "compiler/transforms/autodiff/ownership.h"
#include "compiler/transforms/autodiff/primal_values.h"
#include "compiler/transforms/autodiff/private_elements.h"
#include "compiler/transforms/autodiff/reverse_sweep.h"
#include "compiler/transforms/autodiff/stages.h"
#include "compiler/transforms/autodiff/variables.h"
#include "compiler/transforms/gvn.h"

void prepare_differentiation(PassContext *p) {
    EACH (function, p->module->functions) function->inlining = INLINE_ALWAYS;
    /* The launch plan checks that no written array overlaps another. */
    p->assumptions = create_assumptions(p->arena, p->program->component_count + p->program->captures.count);
}

static void clear_scratch(const Function *function) {
    EACH (parameter, function->parameters) parameter->scratch = NULL;
    EACH (block, function->blocks)
        EACH_NODE (node, block) node->scratch = NULL;
}

static void remove_custom_derivatives(const Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_intrinsic(node, INTRINSIC_CUSTOM_DERIVATIVE)) node_replace(node, node->args[0]);
}

/* Neither the steps here nor the optimiser's passes are right for a loop with several entries. */
static void check_reducible(const Differentiator *d) {
    const Block *header = find_irreducible_loop(d->function);
    if (header) reject_node(d, header->last, "a loop with several entries");
}

void differentiate_kernel(PassContext *p) {
    Differentiator state = {p, p->arena, get_entry_function(p->module), p->program->gradient,
                            list_guard_operands(p->arena, p->program)};
    Differentiator *d = &state;
    check_reducible(d);
    normalise_operations(d);
    resolve_base_addresses(d);
    hoist_index_arithmetic(d);
    clear_scratch(d->function);

    collect_memory_objects(d);
    promote_private_elements(d);
    find_thread_private_objects(d);
    make_bounds_checks_immediate(d);
    canonicalise_control_flow(d);

    analyse_activity(d);
    analyse_variance(d);
    add_convergence_checks(d);
    create_adjoint_memory(d);
    classify_primal_values(d);
    build_reverse_sweep(d);

    redirect_forward_accesses(d);
    int stage_count = add_stages(d);
    write_launch_plan(d, build_argument_checks(d), stage_count);
    remove_custom_derivatives(d->function);
    promote_variables(d->arena, d->function);
    simplify_function(p, d->function);
    check_reducible(d);
}
