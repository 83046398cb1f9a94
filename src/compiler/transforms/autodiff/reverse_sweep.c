#include "compiler/transforms/autodiff/reverse_sweep.h"

#include "compiler/transforms/autodiff/adjoint_memory.h"
#include "compiler/transforms/autodiff/adjoints.h"
#include "compiler/transforms/autodiff/control_flow.h"
#include "compiler/transforms/autodiff/convergence.h"
#include "compiler/transforms/autodiff/memory_objects.h"
#include "compiler/transforms/autodiff/primal_values.h"
#include "compiler/transforms/autodiff/tape.h"
#include "compiler/transforms/autodiff/trip_counts.h"
#include "compiler/transforms/autodiff/variables.h"

/* ---- Nodes ---- */

static bool has_adjoint_code(const Differentiator *d, Node *node) {
    return is_active(d, node) || get_value_info(d, node)->adjoint_address || is_reversed_synchronisation(d, node);
}

static void reverse_node(ReverseSweep *sweep, Node *node) {
    sweep->b.location = node->location;
    sweep->b.flags = node->flags & (NODE_FAST | NODE_UNALIGNED);
    if (is_access(node))
        propagate_access_adjoint(sweep, node);
    else if (is_active(sweep->d, node))
        propagate_adjoint(sweep, node);
    else if (is_intrinsic(node, INTRINSIC_WARP_BARRIER))
        build_intrinsic(&sweep->b, INTRINSIC_WARP_BARRIER, SCALAR_VOID, NODES(get_primal(sweep, node->args[0])));
    else
        build_intrinsic(&sweep->b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL);
}

static void accumulate_scalar_gradients(ReverseSweep *sweep) {
    Differentiator *d = sweep->d;
    for (int i = 0; i < d->gradient->input_count; i++) {
        Node *argument = d->function->parameters.items[get_differentiated_component(d, i)];
        if (!is_active(d, argument)) continue;
        const GuardOperand *gradient = get_gradient_array(d, i);
        build_accumulation(&sweep->b, get_array_component(d, gradient, 0), get_item_type(gradient)->scalar_type,
                           take_adjoint(sweep, argument), CONTENTION_IN_ROW);
    }
}

/* ---- Edges ---- */

/* A dominator of `block` such that nothing between the two has to be reversed, or NULL. */
static Block *find_shortcut(const Differentiator *d, Block *block) {
    if (is_header_block(d, block)) return NULL;
    for (Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
        if (is_active(d, phi)) return NULL;
    Block *dominator = block->immediate_dominator;
    while (!is_in_loops_of(d, dominator, block)) dominator = d->loops[dominator->id]->header->immediate_dominator;
    if (block->predecessors.count == 1 && dominator == block->immediate_dominator) return dominator;
    bool *is_between = NEW_ARRAY(d->arena, bool, d->block_count);
    is_between[dominator->id] = true;
    mark_ancestors(d->arena, block, is_between);
    for (int id = dominator->id + 1; id < d->block_count; id++) {
        const BlockInfo *info = get_block_info(d->function->blocks.items[id]);
        if (is_between[id] && id != block->id && (info->has_adjoint_code || info->taped_values.count)) return NULL;
    }
    return dominator;
}

/* The outer loops come first, since the count of an inner one may depend on their counters. */
static void enter_exited_loops(ReverseSweep *sweep, const Block *exit) {
    NodeList counts = get_block_info(exit)->iteration_counts;
    for (int i = counts.count - 1; i >= 0; i--) {
        Node *iteration = i ? NULL : recompute_last_iteration(sweep, exit);
        if (!iteration) iteration = get_primal(sweep, counts.items[i]);
        const Loop *loop = sweep->d->loops[counts.items[i]->args[0]->block->id];
        write_variable(&sweep->b, get_iteration_variable(sweep->d, loop), iteration);
    }
}

/* Jumps to the reverse of `target`, through the `reverse_header` of each loop that contains it, up to `outer_loop`. */
static void jump_into_loops(ReverseSweep *sweep, const Block *target, const Loop *outer_loop) {
    Differentiator *d = sweep->d;
    Block *next = get_block_info(target)->reverse;
    for (const Loop *loop = d->loops[target->id]; loop != outer_loop; loop = loop->parent) {
        BlockInfo *info = get_block_info(loop->header);
        if (!info->needs_reverse_header) continue;
        PUSH(d->arena, info->resume_points, ((ResumePoint){target, next}));
        next = info->reverse_header;
        write_variable(&sweep->b, d->resume_target, build_i32(&sweep->b, target->id));
    }
    build_jump(&sweep->b, next);
}

static void build_reverse_header(const Differentiator *d, const Block *header) {
    const BlockInfo *info = get_block_info(header);
    Builder b = {d->arena, d->p->module, d->function, info->reverse_header, .location = header->last->location};
    EACH (point, info->resume_points) {
        if (point_index == info->resume_points.count - 1) {
            build_jump(&b, point.next);
            break;
        }
        Node *is_target = build_binary(&b, OP_EQ, read_variable(&b, d->resume_target), build_i32(&b, point.target->id));
        Block *otherwise = block_new(d->arena, d->function);
        build_branch(&b, is_target, point.next, otherwise);
        b.block = otherwise;
    }
}

/* `phi_adjoints` has an item for each active phi of `block`. */
static void reverse_edge(ReverseSweep *sweep, const Block *block, int predecessor_index, Node *const *phi_adjoints) {
    Builder *b = &sweep->b;
    for (Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
        if (is_active(sweep->d, phi)) add_adjoint(sweep, phi->args[predecessor_index], *phi_adjoints++);
    flush_adjoints(sweep);
    const Block *predecessor = block->predecessors.items[predecessor_index];
    const Loop *outer_loop = sweep->d->loops[predecessor->id];
    while (outer_loop && !loop_contains(sweep->d->loops, outer_loop, block)) outer_loop = outer_loop->parent;
    if (outer_loop && outer_loop->header == block) {
        outer_loop = outer_loop->parent;
        Node *iteration = get_iteration_variable(sweep->d, sweep->d->loops[block->id]);
        write_variable(b, iteration, build_binary(b, OP_SUB, read_variable(b, iteration), build_int(b, 1)));
    }
    jump_into_loops(sweep, predecessor, outer_loop);
}

static void reverse_decision(ReverseSweep *sweep, const Block *block, const Decision *decision,
                             Node *const *phi_adjoints) {
    if (!decision->condition) {
        reverse_edge(sweep, block, decision->predecessor_index, phi_adjoints);
        return;
    }
    Node *condition = get_primal(sweep, decision->condition);
    Block *arms[] = {block_new(sweep->d->arena, sweep->d->function), block_new(sweep->d->arena, sweep->d->function)};
    build_branch(&sweep->b, condition, arms[0], arms[1]);
    for (int i = 0, cached_count = sweep->cached_primals.count; i < 2; i++) {
        sweep->b.block = arms[i];
        reverse_decision(sweep, block, i ? decision->if_false : decision->if_true, phi_adjoints);
        forget_primals(sweep, cached_count);
    }
}

/* ---- Blocks ---- */

static void reverse_block_entry(ReverseSweep *sweep, const Tape *tape, Block *block) {
    Differentiator *d = sweep->d;
    const BlockInfo *info = get_block_info(block);
    NodeList phi_adjoints = {0};
    for (Node *phi = block->first; phi->op == OP_PHI; phi = phi->next) {
        Node *adjoint = is_active(d, phi) ? take_adjoint(sweep, phi) : NULL;
        if (adjoint) PUSH(d->arena, phi_adjoints, adjoint);
    }
    flush_adjoints(sweep);
    EACH (flag, info->overwritten_flags) write_variable(&sweep->b, flag, build_bool(&sweep->b, false));
    const Block *shortcut = find_shortcut(d, block);
    /* These read values of `block`, so they precede the pops. */
    if (!shortcut) enter_exited_loops(sweep, block);
    if (!shortcut && info->selector) get_primal(sweep, info->selector);
    if (tape) pop_taped_values(sweep, tape, block);
    if (shortcut)
        build_jump(&sweep->b, get_block_info(shortcut)->reverse);
    else
        reverse_decision(sweep, block, info->decision, phi_adjoints.items);
}

static void reverse_block(Differentiator *d, const Tape *tape, Block *block) {
    Block *reverse = get_block_info(block)->reverse;
    ReverseSweep sweep = {d, {d->arena, d->p->module, d->function, reverse, .location = block->last->location}};
    if (block == d->setup.block) {
        accumulate_scalar_gradients(&sweep);
        flush_adjoints(&sweep);
        build_node(&sweep.b, OP_RETURN, SCALAR_VOID, 0, NULL);
        return;
    }
    for (Node *node = block->last; node && node->op != OP_PHI; node = node->previous)
        if (has_adjoint_code(d, node)) reverse_node(&sweep, node);
    sweep.b.flags = 0;
    reverse_block_entry(&sweep, tape, block);
    forget_primals(&sweep, 0);
}

/* Discards the result of an earlier call. Without a `tape` it omits the pops. */
static void reverse_all_blocks(Differentiator *d, const Tape *tape) {
    d->function->blocks.count = d->block_count;
    for (int i = 0; i < d->block_count; i++) {
        BlockInfo *info = get_block_info(d->function->blocks.items[i]);
        if (info->reaches_return) info->reverse = block_new(d->arena, d->function);
        if (info->needs_reverse_header) info->reverse_header = block_new(d->arena, d->function);
        info->resume_points.count = 0;
    }
    for (int i = d->block_count - 1; i >= 0; i--)
        if (get_block_info(d->function->blocks.items[i])->reaches_return)
            reverse_block(d, tape, d->function->blocks.items[i]);
    for (int i = 0; i < d->block_count; i++)
        if (get_block_info(d->function->blocks.items[i])->needs_reverse_header)
            build_reverse_header(d, d->function->blocks.items[i]);
}

/* The reverse of a loop has a natural header if the loop has one exit, which each iteration tests. */
static void record_loop_exit(const Differentiator *d, const Block *exit) {
    EACH (count, get_block_info(exit)->iteration_counts) {
        const Block *header = count->args[0]->block, *branch = exit->predecessors.items[0];
        BlockInfo *info = get_block_info(header);
        info->needs_reverse_header |= info->has_exit || d->loops[branch->id] != d->loops[header->id] ||
                                      !block_dominates(branch, header->predecessors.items[LATCH_INDEX]);
        info->has_exit = true;
    }
}

static void find_adjoint_code(const Differentiator *d, Block *block) {
    EACH_NODE (node, block) {
        get_block_info(block)->has_adjoint_code |= has_adjoint_code(d, node);
        const PrivateElement *element = get_value_info(d, node)->element;
        const Loop *loop = element && element->loop_depth ? d->loops[block->id] : NULL;
        while (loop && loop->depth > element->loop_depth) loop = loop->parent;
        if (loop) PUSH(d->arena, get_block_info(loop->header)->overwritten_flags, element->is_overwritten);
    }
}

void build_reverse_sweep(Differentiator *d) {
    EACH (block, d->function->blocks) {
        find_adjoint_code(d, block);
        if (get_block_info(block)->reaches_return) record_loop_exit(d, block);
    }
    d->resume_target = create_variable(d->arena, build_i32(&d->setup, 0));
    create_adjoint_variables(d);
    /* Building the sweep finds the values to tape. Their pops may rule out a shortcut, which may need more values. */
    int taped_count = 0;
    for (int previous_count = -1; taped_count != previous_count; taped_count = count_taped_values(d)) {
        previous_count = taped_count;
        reverse_all_blocks(d, NULL);
    }
    Tape tape = taped_count ? create_tape(d) : (Tape){0};
    if (taped_count) reverse_all_blocks(d, &tape);
    save_primal_values(d, &tape);
    for (int i = 0; i < d->block_count; i++) {
        Block *block = d->function->blocks.items[i];
        if (block->last->op != OP_RETURN) continue;
        block->last->op = OP_JUMP;
        block->successors[0] = get_block_info(block)->reverse;
        PUSH(d->arena, block->successors[0]->predecessors, block);
    }
}
