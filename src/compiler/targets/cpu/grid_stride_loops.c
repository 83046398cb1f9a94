#include "compiler/targets/cpu/grid_stride_loops.h"

#include "compiler/analysis/counted_loop.h"
#include "compiler/analysis/loop_properties.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/cpu/block_merging.h"
#include "compiler/targets/cpu/uniform_barriers.h"
#include "compiler/transforms/gvn.h"

enum { MAX_BLOCK_THREADS = 1024 };

/* Barriers would move local arrays to the frame, and would reorder the output of `print`. A thread that spins must
 * not wait at a barrier that the program does not have. */
static bool accepts_barriers(const PassContext *p, const Function *kernel) {
    EACH (block, kernel->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_LOCAL || node->op == OP_CALL ||
                (node->op == OP_INTRINSIC && get_node_effects(node) & OBSERVABLE &&
                 !is_intrinsic(node, INTRINSIC_BARRIER)))
                return false;
            for (int i = 0; i < node->arg_count; i++)
                if (is_special(node->args[i], SPECIAL_THREAD_INDEX + 1) ||
                    is_special(node->args[i], SPECIAL_THREAD_INDEX + 2))
                    return false;
        }
    Loop **loops = find_loops(p->arena, kernel);
    const LoopProperties *properties = analyse_loops(p->arena, kernel, loops);
    EACH (block, kernel->blocks)
        if (is_loop_header(block) && may_spin_wait(properties[block->id])) return false;
    return has_only_plain_barriers(p, kernel);
}

/* Whether only the other phis of the header are used after the loop, and the rest of the header cannot trap. */
static bool has_simple_header(const Function *kernel, const CountedLoop *loop) {
    for (const Node *node = get_first_non_phi(loop->header); node != loop->header->last; node = node->next)
        if (!is_arithmetic(node) || is_division(node)) return false;
    EACH (block, kernel->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count && !is_defined_in_loop(loop, node); i++)
                if (node->args[i] == loop->counter ||
                    (node->args[i]->block == loop->header && node->args[i]->op != OP_PHI))
                    return false;
    return loop->header->successors[0] != loop->header;
}

static bool can_interchange(const PassContext *p, const UniformityInfo *info, const CountedLoop *loop) {
    EACH (block, loop->blocks)
        EACH_NODE (node, block)
            if (get_node_effects(node) & CONVERGENT) return false;
    /* The threads that are not in the loop must all be waiting at its exit. */
    const ScheduleEntry *header = &info->schedule[info->block_positions[loop->header->id]];
    return loop->is_innermost && !loop->loop->parent && is_global_index(p, loop->start, 0) &&
           is_grid_size(p, loop->step, 0) && is_uniform(get_uniformity(info, loop->stop, loop->header)) &&
           info->schedule[info->block_positions[loop->exit->id]].is_convergent &&
           header->pending == get_position_bit(info->block_positions[loop->exit->id]) &&
           loop->exit->predecessors.count == 1 && has_simple_header(info->function, loop);
}

/* Gives the back edges, and the exit edge of `guard`, a common latch. The header keeps its entry edge, at index 0. */
static Builder create_latch(PassContext *p, Function *kernel, const CountedLoop *loop, Block *guard) {
    Block *header = loop->header, *entry = header->predecessors.items[loop->entry_index];
    Builder b = {p->arena, p->module, kernel, block_new(p->arena, kernel), .location = guard->last->location};
    EACH (predecessor, header->predecessors) {
        Block *from = predecessor == entry ? guard : predecessor;
        replace_successor(from, from == guard ? loop->exit : header, b.block);
        PUSH(p->arena, b.block->predecessors, from);
    }
    for (Node *phi = header->first; phi && phi->op == OP_PHI; phi = phi->next) {
        Node *merged = build_node(&b, OP_PHI, phi->type, phi->arg_count, phi->args);
        merged->args[loop->entry_index] = phi;
        phi->args[0] = phi->args[loop->entry_index];
        phi->args[1] = merged;
        phi->arg_count = 2;
    }
    header->predecessors.items[0] = entry;
    header->predecessors.count = 1;
    return b;
}

/* The counter becomes that of thread 0, and the body runs if `thread < stop - counter`. */
static void interchange_loop(PassContext *p, Function *kernel, const CountedLoop *loop) {
    Block *header = loop->header;
    Node *counter = loop->counter;
    const Node *increment = counter->args[!loop->entry_index];
    bool is_thread_first = is_extended_special(loop->start->args[0], SPECIAL_THREAD_INDEX);
    Node *thread = loop->start->args[!is_thread_first];
    Block *guard = split_block_after(p->arena, kernel, get_first_non_phi(header)->previous);

    /* `thread` is less than the step, so this overflows only if the increment can. */
    Builder b = create_builder_before(p, kernel, guard->first);
    b.flags = increment->op == OP_ADD ? increment->flags & NODE_WELL_DEFINED : 0;
    Node *index = build_binary(&b, OP_ADD, counter, thread);
    EACH (block, kernel->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count && node != index; i++)
                if (node->args[i] == counter) node->args[i] = index;
    b.flags = 0;
    guard->last->args[0] = build_binary(&b, OP_LT, thread, build_binary(&b, OP_SUB, loop->stop, counter));

    b = create_latch(p, kernel, loop, guard);
    b.flags = increment->flags & NODE_WELL_DEFINED;
    counter->args[0] = loop->start->args[is_thread_first];
    counter->args[1] = build_binary(&b, increment->op, counter, loop->step);
    b.flags = 0;
    build_jump(&b, header);

    b.block = header;
    loop->exit->predecessors.count = 0;
    build_intrinsic(&b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL);
    build_branch(&b, build_binary(&b, OP_LT, counter, loop->stop), guard, loop->exit);
    kernel->effects |= get_intrinsic(INTRINSIC_BARRIER)->effects;
    simplify_function(p, kernel);
}

static bool interchange_next_loop(PassContext *p, Function *kernel) {
    CountedLoops loops = find_counted_loops(p->arena, kernel, find_loops(p->arena, kernel));
    const UniformityInfo *info = loops.count ? analyse_uniformity(p, kernel, WHOLE_BLOCK) : NULL;
    EACH (loop, loops) {
        if (!info || !can_interchange(p, info, &loop)) continue;
        if (p->assumptions->is_variant)
            interchange_loop(p, kernel, &loop);
        else
            p->assumptions->benefits_from_variant = true;
        return p->assumptions->is_variant;
    }
    return false;
}

void interchange_grid_stride_loops(PassContext *p) {
    Function *kernel = get_entry_function(p->module);
    if (!p->assumptions || !accepts_barriers(p, kernel)) return;
    bool can_merge = can_merge_blocks(p, kernel, 0);
    while (interchange_next_loop(p, kernel))
        if (can_merge) p->cpu_plan->max_merged_size = MAX_BLOCK_THREADS;
}
