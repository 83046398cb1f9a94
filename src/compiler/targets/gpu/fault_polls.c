#include "compiler/targets/gpu/fault_polls.h"

#include "compiler/analysis/loop_properties.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"

static bool may_raise(const Module *module) {
    EACH (function, module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                if (is_check(node) && node->site) return true;
    return false;
}

static void end_thread_if(Builder *b, Node *condition) { build_node(b, OP_CHECK, SCALAR_VOID, NODES(condition)); }

static void add_poll(PassContext *p, Function *function, Block *header) {
    Builder b = create_builder_before(p, function, header->immediate_dominator->last);
    Node *iteration_count = build_local(&b, sizeof(uint32_t), sizeof(uint32_t));
    build_store(&b, iteration_count, build_constant(&b, SCALAR_U32, 0));
    b = create_builder_before(p, function, get_first_non_phi(header));
    end_thread_if(&b, build_intrinsic(&b, INTRINSIC_POLL_FAULT, SCALAR_BOOL, NODES(iteration_count)));
}

static void add_polls_to_function(PassContext *p, Function *function) {
    const LoopProperties *by_header = analyse_loops(p->arena, function, find_loops(p->arena, function));
    EACH (block, function->blocks) {
        if (may_spin_wait(by_header[block->id])) add_poll(p, function, block);
        EACH_NODE (node, block) {
            if (!is_intrinsic(node, INTRINSIC_GRID_BARRIER)) continue;
            Builder b = create_builder_before(p, function, node);
            end_thread_if(&b, build_intrinsic(&b, INTRINSIC_GRID_BARRIER_OR_FAULT, SCALAR_BOOL, 0, NULL));
            node_remove(node);
        }
    }
}

void add_fault_polls(PassContext *p) {
    if (p->program->convention != CONVENTION_KERNEL || !may_raise(p->module)) return;
    EACH (function, p->module->functions)
        if (!function->external) add_polls_to_function(p, function);
}
