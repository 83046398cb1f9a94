#include "compiler/targets/cpu/safepoints.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/analysis/loop_properties.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/cpu/plan.h"

/* ---- Before inlining ---- */

void mark_functions_to_inline(PassContext *p) {
    Module *module = p->module;
    bool *may_spin = NEW_ARRAY(module->arena, bool, module->functions.count);
    bool *has_spin_operation = NEW_ARRAY(module->arena, bool, module->functions.count);
    EACH (function, module->functions) function->id = function_index;
    EACH (function, module->functions) {
        if (function->external) continue;
        bool has_loop = false;
        cfg_order(module->arena, function);
        EACH (block, function->blocks) {
            has_loop |= is_loop_header(block);
            EACH_NODE (node, block) {
                has_spin_operation[function_index] |=
                    node->op == OP_CALL ? has_spin_operation[node->callee->id] : is_spin_operation(node);
                may_spin[function_index] |= node->op == OP_CALL && may_spin[node->callee->id];
                if (is_intrinsic(node, INTRINSIC_PRANGE_STOP) && function->inlining == INLINE_AUTO)
                    function->inlining = INLINE_ALWAYS;
            }
        }
        may_spin[function_index] |= has_loop && has_spin_operation[function_index];
        if (may_spin[function_index]) function->inlining = INLINE_ALWAYS;
    }
}

/* ---- Loops ---- */

/* If `site` is NULL, the thread exits without raising. */
static void exit_thread_if(Builder *b, Node *condition, const RaiseSite *site) {
    build_node(b, OP_CHECK, SCALAR_VOID, NODES(condition))->site = site;
}

/* A host function runs on the thread that must handle signals, so it polls for them. Each execution subtracts `weight`,
 * an estimate of the work since the previous one, from kl_cpu_work.poll_budget. */
static void add_interrupt_poll(PassContext *p, Function *function, Node *before, int weight) {
    Builder b = create_builder_before(p, function, before);
    Node *work = get_special_register(&b, SPECIAL_WORK);
    exit_thread_if(&b, build_intrinsic(&b, INTRINSIC_POLL_INTERRUPT, SCALAR_BOOL, NODES(work, build_int(&b, weight))),
                   NULL);
}

static void add_interrupt_check(PassContext *p, Function *function, Node *before) {
    if (p->program->convention == CONVENTION_HOST) {
        add_interrupt_poll(p, function, before, 1);
        return;
    }
    Builder b = create_builder_before(p, function, before);
    Node *work = get_special_register(&b, SPECIAL_WORK);
    exit_thread_if(&b, build_intrinsic(&b, INTRINSIC_IS_INTERRUPTED, SCALAR_BOOL, NODES(work)), NULL);
}

/* Returns the traits to add to the plan, as does add_call_safepoints. */
static unsigned add_loop_safepoints(PassContext *p, Function *function) {
    unsigned traits = 0;
    Loop **loops = find_loops(p->arena, function);
    const LoopProperties *by_header = analyse_loops(p->arena, function, loops);
    EACH (block, function->blocks) {
        if (!is_loop_header(block)) continue;
        LoopProperties properties = by_header[block->id];
        traits |= KL_HAS_LOOPS;
        if (function == get_entry_function(p->module) && function->inlining != INLINE_NEVER &&
            may_spin_wait(properties)) {
            Builder b = create_builder_before(p, function, get_first_non_phi(block));
            build_intrinsic(&b, INTRINSIC_YIELD, SCALAR_VOID, 0, NULL);
            function->effects |= SYNC_BLOCK;
            traits |= KL_MAY_SPIN;
        } else if (properties.has_inner_loop || !properties.has_32_bit_counter) {
            add_interrupt_check(p, function, get_first_non_phi(block));
        } else if (!loops[block->id]->parent) { /* It ends within seconds, so the check goes before it. */
            add_interrupt_check(p, function, block->immediate_dominator->last);
        }
    }
    return traits;
}

/* An innermost counted loop that accesses arrays gets no poll: it ends within the time of one pass over memory, and a
 * poll would stop the C compiler from vectorising it. */
void add_interrupt_polls(PassContext *p, Function *function) {
    enum { OUTER_LOOP_WEIGHT = KL_POLL_BUDGET / 32 };
    Loop **loops = find_loops(p->arena, function);
    const LoopProperties *by_header = analyse_loops(p->arena, function, loops);
    EACH (block, function->blocks) {
        LoopProperties properties = by_header[block->id];
        if (is_loop_header(block) && (properties.has_inner_loop || properties.has_call || !properties.is_counted ||
                                      !properties.computes_addresses))
            add_interrupt_poll(p, function, get_first_non_phi(block),
                               properties.has_inner_loop || properties.has_call ? OUTER_LOOP_WEIGHT : 1);
    }
}

/* ---- Recursion ---- */

static unsigned add_call_safepoints(PassContext *p, Function *function) {
    unsigned traits = 0;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_CALL) continue;
            traits |= KL_HAS_LOOPS; /* Like a loop, a call may run for any length of time. */
            if (node->callee->effects & CONVERGENT)
                arena_throw(p->arena, status_new(KL_UNSUPPORTED,
                                                 "%s:%d: the CPU device does not support a barrier or a warp operation "
                                                 "inside %s, which is recursive",
                                                 node->location->file, node->location->line, node->callee->name));
            if (!is_recursive_call(function, node)) continue;
            Builder b = create_builder_before(p, function, node);
            Node *work = get_special_register(&b, SPECIAL_WORK), *stack_probe = build_local(&b, 1, 1);
            exit_thread_if(&b, build_intrinsic(&b, INTRINSIC_IS_STACK_LOW, SCALAR_BOOL, NODES(work, stack_probe)),
                           create_recursion_site(p->arena, node->location));
            add_interrupt_check(p, function, node);
        }
    return traits;
}

void add_safepoints(PassContext *p, Function *function) {
    p->cpu_plan->traits |= add_call_safepoints(p, function);
    if (!is_host_function(p)) p->cpu_plan->traits |= add_loop_safepoints(p, function);
}
