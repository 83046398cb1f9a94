#include "compiler/tiles/prefetching.h"

#include "compiler/tiles/array_access.h"

static bool has_varying_operand(const CountedLoop *loop, const Node *load) {
    for (int i = 0; i < load->arg_count; i++)
        if (!is_loop_invariant(loop, load->args[i])) return true;
    return false;
}

static void plan_prefetch(TileLowering *l, const CountedLoop *loop, Node *load) {
    Builder b = create_builder_before(l->p, l->function, load);
    Node *counter = build_binary(&b, OP_STEP, loop->counter, loop->step);
    NextLoad next = {build_binary(&b, OP_LT, counter, loop->stop), NEW_ARRAY(b.arena, Node *, load->arg_count)};
    for (int i = 0; i < load->arg_count; i++) next.operands[i] = build_for_iteration(&b, loop, load->args[i], counter);
    get_tile_info(load)->next_load = next;
}

void plan_prefetches(TileLowering *l, const CountedLoop *loop) {
    EACH (block, loop->blocks)
        EACH_NODE (node, block)
            if (is_predictable_load(loop, node) && has_varying_operand(loop, node)) plan_prefetch(l, loop, node);
}
